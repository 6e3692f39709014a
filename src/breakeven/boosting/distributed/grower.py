"""The steps of growth that need no rows, which every worker repeats on its CPU."""

import numpy as np

from breakeven.boosting.cpu.backend import MIN_CELLS_PER_THREAD
from breakeven.boosting.cpu.columns import choose_columns
from breakeven.boosting.cpu.growth import init_root
from breakeven.boosting.cpu.histograms import NO_TASK
from breakeven.boosting.cpu.refit import restore_monotonicity
from breakeven.boosting.cpu.rounds import plan_trees
from breakeven.boosting.cpu.splits import find_splits
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.cpu.workspace import allocate_fit
from breakeven.boosting.structs import GROUP_WIDTH, N_BINS, BinnedData, Capacity, TrainParams
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, barrier, run_team, team_size
from breakeven.data.memory import Memory
from breakeven.utils.arrays import HostArray


class HostGrower:
    """Grows trees from all-reduced histograms, with the CPU's kernels on a fit that has no rows."""

    def __init__(
        self, params: TrainParams, capacity: Capacity, data: BinnedData, memory: Memory
    ) -> None:
        binned = np.empty((1, 0, 1), np.uint8)
        no_rows = binned, np.empty((0, 0)), np.empty(0), np.empty(0, bool)
        data = BinnedData(*no_rows, *map(memory.to_host, data[len(no_rows) :]))
        n_bins, params = (
            capacity.max_trees * capacity.n_pages * GROUP_WIDTH * N_BINS,
            params._replace(n_rows=0),
        )
        self._n_threads = team_size(n_bins, MIN_CELLS_PER_THREAD)
        self._fit = allocate_fit(params, capacity, data, np.empty((0, 0)), memory, self._n_threads)
        self._fit.workspace.partial_tasks[:, 0] = NO_TASK
        self.state = self._fit.state

    def init_trees(self, batch: TreeBatch, exponent_counts: HostArray) -> None:
        self._batch = batch
        _init_roots(self._fit, batch, exponent_counts)

    def pending_nodes(self) -> tuple[HostArray, HostArray]:
        """The tree and the index of each node that still needs its histogram."""
        growth = self.state.growth[: self._batch.n_trees]
        firsts, counts = growth["first_pending"], growth["n_nodes"] - growth["first_pending"]
        trees, positions = np.nonzero(np.arange(counts.max()) < counts[:, None])
        return trees, firsts[trees] + positions

    def set_histograms(self, trees: HostArray, nodes: HostArray, histograms: HostArray) -> None:
        self.state.histograms[trees, self.state.nodes["slot"][trees, nodes]] = histograms

    def step(self) -> None:
        """Find the pending nodes' splits, and expand the next leaves."""
        run_team(self._n_threads, _step, self._fit, self._batch)

    def restore_monotonicity(self, finished: HostArray) -> None:
        _restore_monotonicity(self._fit, finished)


@compiled
def _init_roots(fit: CpuFit, batch: TreeBatch, exponent_counts: HostArray) -> None:
    for tree in range(batch.n_trees):
        init_root(fit, batch, tree, exponent_counts[tree])


@compiled
def _step(member: Member, fit: CpuFit, batch: TreeBatch) -> None:
    choose_columns(member, fit, batch)
    if barrier(member):
        find_splits(member, fit, batch.n_trees)
        plan_trees(member, fit, batch)


@compiled
def _restore_monotonicity(fit: CpuFit, finished: HostArray) -> None:
    restore_monotonicity(fit, finished)
