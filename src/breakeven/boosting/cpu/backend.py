"""The CPU back end, which dispatches a team of threads once for each batch of rounds."""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.capacity import SPECULATION, count_pages, plan_capacity, share_of_memory
from breakeven.boosting.cpu.losses import merge_loss_sums
from breakeven.boosting.cpu.rounds import run_rounds
from breakeven.boosting.cpu.sparse_index import SparseBins, build_sparse_index
from breakeven.boosting.cpu.steps import CpuRowSteps
from breakeven.boosting.cpu.structs import CpuFit, RoundBatch
from breakeven.boosting.cpu.workspace import allocate_fit, for_one_thread
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.structs import GROUP_WIDTH, BinnedData, TrainParams
from breakeven.cpu.team import Member, run_team_interruptibly, team_size
from breakeven.data.memory import Memory
from breakeven.trees.structs import MAX_STRIPE_WIDTH
from breakeven.utils.arrays import HostArray, address_of, ceil_div, round_up

# A round needs this many cells of X to keep one more thread busy between its barriers.
MIN_CELLS_PER_THREAD = 1 << 15
_STEPWISE_FACTOR = 2  # A stepwise fit starts its team for each tree, and a large one starts slowly.
# A tree's barriers cost a thread as much as this many cells of X do.
_BARRIER_CELLS = 1 << 16
# Speculation wastes some work, which only a larger team wins back through fewer barriers.
MIN_THREADS_TO_SPECULATE = 3


class CpuBoostingBackend(CpuRowSteps):
    """A `BoostingBackend` on the CPU, for dense or sparse rows."""

    @staticmethod
    def stripe_width(n_columns: int, memory: Memory) -> int:
        return min(round_up(n_columns, GROUP_WIDTH), MAX_STRIPE_WIDTH)

    def __init__(
        self, params: TrainParams, data: BinnedData, raw: HostArray, memory: Memory
    ) -> None:
        sparse = data.binned if isinstance(data.binned, SparseBins) else None
        n_cells = sparse.by_row.nnz if sparse else params.n_rows * params.n_columns
        min_cells = MIN_CELLS_PER_THREAD * (_STEPWISE_FACTOR if params.is_stepwise else 1)
        n_cells *= params.leaf_size if params.grows_alone else params.n_outputs
        self._n_threads = n_threads = team_size(n_cells, min_cells)
        # Growing only about one tree per thread at a time keeps the histograms in the cache.
        n_trees = ceil_div(params.n_trees, max(params.n_trees // n_threads, 1))
        n_trees = 1 if sparse or params.grows_alone else n_trees
        speculation = SPECULATION * (n_threads >= MIN_THREADS_TO_SPECULATE)
        n_pages, n_candidates = count_pages(params, data), None
        if sparse:
            self._sparse = build_sparse_index(sparse, data.n_bins, n_threads, 2 * params.max_leaves)
            n_pages = ceil_div(2 * self._sparse.bin_offsets[-1], structs.PAGE_WORDS)
            n_candidates = n_threads  # Each thread proposes the best split of its columns.
            data = data._replace(binned=np.empty((0, 0, GROUP_WIDTH), np.uint8))
        capacity = plan_capacity(
            params, data.binned, n_pages, n_trees, speculation, memory.capacity
        )
        self._fit = allocate_fit(params, capacity, data, raw, memory, n_threads, n_candidates)
        self._thread_fits: list[CpuFit] = []
        is_divisible = not (sparse or params.grows_alone)
        if is_divisible and divides_trees(
            params.n_trees, params.n_rows * params.n_columns, n_threads
        ):
            share = share_of_memory(memory.capacity, n_threads)
            alone = plan_capacity(params, data.binned, n_pages, 1, 0.0, share)
            self._thread_fits = [for_one_thread(self._fit, alone) for _ in range(n_threads)]

    def boost(self, request: BoostRequest) -> BoostResult:
        first_round, columns, settings, first_output, _ = request
        shape = *columns.shape[:2], 2 * self._fit.params.max_leaves - 1
        trees = np.zeros(shape, structs.FinishedNode.dtype)
        losses = np.zeros((max(len(trees), 1), self._n_threads, 2, structs.LOSS_WORDS), np.int64)
        claims = np.zeros(len(trees), np.int64)
        address = address_of(claims) if self._thread_fits and len(trees) else 0
        rounds = RoundBatch(first_round, first_output, settings, columns, trees, losses, address)

        def run(member: Member) -> None:
            thread_fit = self._thread_fits[member.rank] if address else self._fit
            run_rounds(member, self._fit, thread_fit, self._sparse, rounds)

        run_team_interruptibly(self._n_threads, run)
        return BoostResult(trees, merge_loss_sums(losses))


def divides_trees(n_trees: int, n_cells: int, n_threads: int) -> bool:
    """Whether threads lose less by waiting for a round's last tree than by sharing every step."""
    if n_threads == 1 or n_trees == 1:
        return False
    busy_fraction = n_trees / round_up(n_trees, n_threads)
    return busy_fraction > n_cells / (n_cells + n_threads * _BARRIER_CELLS)
