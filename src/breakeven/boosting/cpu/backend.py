"""The CPU back end, which dispatches a team of threads once for each batch of rounds."""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.capacity import SPECULATION, plan_capacity
from breakeven.boosting.cpu.losses import merge_loss_sums
from breakeven.boosting.cpu.rounds import run_rounds
from breakeven.boosting.cpu.sparse_index import SparseBins, build_sparse_index
from breakeven.boosting.cpu.structs import RoundBatch
from breakeven.boosting.cpu.workspace import allocate_fit
from breakeven.boosting.structs import GROUP_WIDTH, BinnedData, TrainParams
from breakeven.cpu.team import run_team_interruptibly, team_size
from breakeven.data.memory import Memory
from breakeven.trees.structs import MAX_STRIPE_WIDTH
from breakeven.utils.arrays import HostArray, ceil_div, round_up

# A round needs this many cells of X to keep one more thread busy between its barriers.
MIN_CELLS_PER_THREAD = 1 << 15
# Speculation wastes some work, which only a larger team wins back through fewer barriers.
MIN_THREADS_TO_SPECULATE = 3


class CpuBoostingBackend:
    """A `BoostingBackend` on the CPU, for dense or sparse rows."""

    @staticmethod
    def stripe_width(n_columns: int, memory: Memory) -> int:
        return min(round_up(n_columns, GROUP_WIDTH), MAX_STRIPE_WIDTH)

    def __init__(
        self, params: TrainParams, data: BinnedData, raw: HostArray, memory: Memory
    ) -> None:
        sparse = data.binned if isinstance(data.binned, SparseBins) else None
        n_cells = sparse.by_row.nnz if sparse else params.n_rows * params.n_columns
        self._n_threads = n_threads = team_size(n_cells * params.n_outputs, MIN_CELLS_PER_THREAD)
        # Growing only about one tree per thread at a time keeps the histograms in the cache.
        n_trees = 1 if sparse else ceil_div(params.n_outputs, max(params.n_outputs // n_threads, 1))
        speculation = SPECULATION * (n_threads >= MIN_THREADS_TO_SPECULATE)
        self._sparse, n_groups, n_candidates = None, None, None
        if sparse:
            self._sparse = build_sparse_index(sparse, data.n_bins, n_threads, 2 * params.max_leaves)
            n_groups = ceil_div(2 * self._sparse.bin_offsets[-1], structs.GROUP_WORDS)
            n_candidates = n_threads  # Each thread proposes the best split of its columns.
            data = data._replace(binned=np.empty((0, 0, GROUP_WIDTH), np.uint8))
        width = data.binned.shape[2]
        capacity = plan_capacity(params, width, n_trees, speculation, memory.capacity, n_groups)
        self._fit = allocate_fit(params, capacity, data, raw, memory, n_threads, n_candidates)

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        params, n_rounds = self._fit.params, len(tree_columns)
        shape = n_rounds, params.n_outputs, 2 * params.max_leaves - 1
        trees = np.zeros(shape, structs.FinishedNode.dtype)
        losses = np.zeros((max(n_rounds, 1), self._n_threads, 2, structs.LOSS_WORDS), np.int64)
        rounds = RoundBatch(first_round, n_rounds, tree_columns, trees, losses)
        run_team_interruptibly(self._n_threads, run_rounds, self._fit, self._sparse, rounds)
        return trees, merge_loss_sums(losses)

    def raw_predictions(self, rows: HostArray) -> HostArray:
        return self._fit.state.raw[:, rows].T
