"""A worker's rows on the CPU."""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.backend import MIN_CELLS_PER_THREAD
from breakeven.boosting.cpu.gradients import compute_log_sum_exp
from breakeven.boosting.cpu.histograms import NO_TASK, build_histograms
from breakeven.boosting.cpu.losses import merge_loss_sums, sum_losses
from breakeven.boosting.cpu.partition import partition
from breakeven.boosting.cpu.predictions import update_predictions
from breakeven.boosting.cpu.rounds import init_rows
from breakeven.boosting.cpu.steps import CpuRowSteps
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.cpu.workspace import allocate_fit
from breakeven.boosting.structs import PAGE_WORDS, BinnedData, Capacity, TrainParams, TrainState
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, team_size
from breakeven.data.memory import Memory
from breakeven.utils.arrays import Array, HostArray

_GRADIENTS, _PARTITION, _HISTOGRAMS, _PREDICTIONS, _LOG_SUM_EXP, _LOSSES = range(6)


class CpuLocalRows(CpuRowSteps):
    """`LocalRows` on the CPU. Each method dispatches a team for one step."""

    def __init__(
        self, params: TrainParams, capacity: Capacity, data: BinnedData, raw: Array, memory: Memory
    ) -> None:
        n_cells = params.n_rows * params.n_columns * capacity.max_trees
        self._n_threads = team_size(n_cells, MIN_CELLS_PER_THREAD)
        self._fit = allocate_fit(params, capacity, data, raw, memory, self._n_threads)
        self._workspace = self._fit.workspace
        no_columns, no_trees = np.empty((0, 0), bool), np.empty((0, 0), structs.FinishedNode.dtype)
        self._batch = TreeBatch(0, 0, 0, 0, structs.TreeSettings(), no_columns, no_trees)
        self._losses = np.zeros((self._n_threads, 2, structs.LOSS_WORDS), np.int64)

    def set_sample(self, is_sampled: HostArray) -> None:
        sampled, others = np.flatnonzero(is_sampled), np.flatnonzero(~is_sampled)
        np.concatenate([sampled, others], out=self._workspace.sampled[0], casting="same_kind")
        self._batch = self._batch._replace(n_sampled=len(sampled))

    def compute_gradients(self, first_output: int, n_trees: int) -> HostArray:
        self._batch = self._batch._replace(first_output=first_output, n_trees=n_trees)
        self._run(_GRADIENTS)
        return self._workspace.exponent_counts[:, :n_trees].sum(axis=(0, 2))

    def count_lefts(self, view: TrainState) -> HostArray:
        self._run(_PARTITION, view)  # On the CPU, counting the rows also divides them.
        return self._workspace.n_left.sum(axis=0)

    def build_histograms(self, view: TrainState, trees: HostArray, slots: HostArray) -> HostArray:
        self._run(_HISTOGRAMS, view)
        # On a single machine, the split search would add the threads' partial sums.
        partials, tasks = self._workspace.partials, self._workspace.partial_tasks
        histograms = self.state.histograms
        for rank, (tree, node, page, n_pages) in enumerate(tasks[:, :4].tolist()):
            if tree != NO_TASK:
                histogram = histograms[tree, view.nodes["slot"][tree, node], page * PAGE_WORDS :]
                histogram[: n_pages * PAGE_WORDS] += partials[rank, : n_pages * PAGE_WORDS]
        return histograms[trees, slots]

    def update_predictions(self, view: TrainState, finished: HostArray) -> None:
        self._batch = self._batch._replace(trees=finished)
        self._run(_PREDICTIONS, view)

    def compute_log_sum_exp(self) -> None:
        if len(self.state.log_sum_exp):
            self._run(_LOG_SUM_EXP)

    def sum_losses(self, min_exponents: HostArray) -> HostArray:
        self._losses[..., structs.MAX_EXPONENT] = min_exponents
        self._run(_LOSSES)
        return merge_loss_sums(self._losses)

    def _run(self, step: int, view: TrainState | None = None) -> None:
        fit = self._fit
        if view is not None:
            state = self.state._replace(nodes=view.nodes, splits=view.splits, growth=view.growth)
            fit = fit._replace(state=state)
        run_team(self._n_threads, _run_step, step, fit, self._batch, self._losses)


@compiled
def _run_step(member: Member, step: int, fit: CpuFit, batch: TreeBatch, losses: HostArray) -> None:
    """Run any one step. Unpacking `fit` takes longer to compile than a step, so all share it."""
    if step == _GRADIENTS:
        init_rows(member, fit, batch)
    elif step == _PARTITION:
        partition(member, fit, None, batch.n_trees)
    elif step == _HISTOGRAMS:
        build_histograms(member, fit, batch)
    elif step == _PREDICTIONS:
        for tree in range(batch.n_trees):
            update_predictions(member, fit, None, batch, tree)
    elif step == _LOG_SUM_EXP:
        compute_log_sum_exp(member, fit)
    else:
        sum_losses(member, fit, losses)
