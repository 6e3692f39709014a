"""The GPU back end, in which rounds follow each other without waiting for the host.

One CUDA graph holds the kernels that start a batch of trees, several steps of growth, and the
kernels that finish the batch. The `Schedule` on the GPU decides which of them act. Deep trees take
several launches of the graph, so the host keeps launching it and checks only now and then how many
batches are left.
"""

from collections.abc import Callable

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.capacity import (
    SPECULATION,
    count_pages,
    is_limited_by_depth,
    max_batch_trees,
    plan_capacity,
)
from breakeven.boosting.cuda.launcher import BoostingLauncher
from breakeven.boosting.cuda.structs import PLAN_THREADS, THREADS, BatchStage, Schedule
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.structs import LOSS_WORDS, BinnedData, Capacity, FinishedNode, TrainParams
from breakeven.data.memory import Memory
from breakeven.utils.arrays import GpuArray, HostArray, ceil_div
from breakeven.utils.threads import yield_turn

_WARP, _MAX_LAUNCHES_PER_CHECK = 32, 48
_SPLIT_WAVES = 2  # Many short blocks leave less of the GPU idle at the end than a few long ones.


def plan_gpu_capacity(
    params: TrainParams, data: BinnedData, free_bytes: int, n_rows: int
) -> Capacity:
    n_pages = count_pages(params, data)
    n_trees = max_batch_trees(params._replace(n_rows=n_rows), n_pages, free_bytes, on_gpu=True)
    return plan_capacity(params, data.binned, n_pages, n_trees, SPECULATION, free_bytes, True)


class CudaBoostingBackend(BoostingLauncher):
    """A `BoostingBackend` on one GPU."""

    def __init__(
        self,
        params: TrainParams,
        data: BinnedData,
        raw: GpuArray,
        memory: Memory,
        capacity: Capacity | None = None,
        row_ranges: HostArray | None = None,
    ) -> None:
        capacity = capacity or plan_gpu_capacity(params, data, memory.capacity, params.n_rows)
        super().__init__(params, capacity, data, raw, memory, row_ranges)
        self._graph: Callable[[], None] | None = None
        self._launches_per_batch = 1.0
        # A vector leaf's number reaches the rows while its tree grows, so it cannot change later.
        self._grows_by_level = is_limited_by_depth(params) and params.leaf_size == 1
        if not (self._workspace.uses_all_rows or params.samples_rows):
            # Every round trains on the same rows, so they are listed only once.
            self._set_schedule(Schedule(BatchStage.NOT_STARTED, capacity.max_trees))
            self._launch_over_rows("partition.cu", "sample_rows")

    def boost(self, request: BoostRequest) -> BoostResult:
        params, memory, max_trees = self._params, self._memory, self._capacity.max_trees
        first_round, columns, settings, first_output, keeps_history = request
        shape = (n_rounds := len(columns)), columns.shape[1], 2 * params.max_leaves - 1
        trees = memory.xp.zeros((*shape, FinishedNode.dtype.itemsize), np.uint8)
        losses = memory.xp.zeros((max(n_rounds, 1), 2, LOSS_WORDS), np.int64)
        history = memory.xp.empty((n_rounds, *self.state.raw.shape)) if keeps_history else None
        if self._graph is None or not n_rounds:
            # The initial predictions need what the end of a round computes.
            self._set_schedule(Schedule(BatchStage.GROWN, params.n_trees, losses=losses))
            self._end_round(measures_losses=not n_rounds)
        if n_rounds:
            n_batches = n_rounds * ceil_div(columns.shape[1], max_trees)
            arrays = memory.to_device(columns), trees, losses, 0 if history is None else history
            position = max_trees, first_output, first_round, n_batches
            self._set_schedule(Schedule(BatchStage.NOT_STARTED, *position, *settings, *arrays))
            self._grow(n_batches)
            trees = self._renumbered(trees) if self._grows_by_level else trees
        finished = memory.to_host(trees).view(FinishedNode.dtype).reshape(shape)
        has_losses = not n_rounds or (params.measures_losses and not params.is_stepwise)
        sums = self._read_losses(losses) if has_losses else np.zeros(losses.shape, np.int64)
        return BoostResult(finished, sums, history=history)

    def _read_losses(self, losses: GpuArray) -> HostArray:
        return self._memory.to_host(losses)

    def _renumbered(self, trees: GpuArray) -> GpuArray:
        n_trees, out = trees.shape[0] * trees.shape[1], self._memory.xp.zeros(trees.shape, np.uint8)
        queues = self._empty((n_trees, self._params.max_leaves), structs.QueuedLeaf.dtype)
        self._launch("levels.cu", "renumber_nodes", (n_trees,), trees, queues, out, threads=1)
        return out

    def _grow(self, n_batches: int) -> None:
        """Launch the graph until all batches of trees are done."""
        device = self._memory.gpu.cuda
        self._graph = self._graph or device.capture_graph(self._launch_batch)
        n_left, n_launches = n_batches, 0
        while n_left:
            n_expected = int(self._launches_per_batch * n_left + 0.25)
            for _ in range(min(n_expected, _MAX_LAUNCHES_PER_CHECK)):
                self._graph()
                n_launches += 1
            n_left = self._read_schedule().n_batches_left
            # Guess a little low, since a needless launch costs more than another check.
            self._launches_per_batch = max(0.9 * n_launches / max(n_batches - n_left, 1), 1)

    def _read_schedule(self) -> Schedule:
        """Wait for the GPU. Only the integer fields of the result are meaningful."""
        with yield_turn():
            self._memory.gpu.cuda.synchronize()
        return Schedule(*self._memory.to_host(self._workspace.schedule).tolist())

    def _launch_batch(self) -> None:
        """Launch the graph's kernels, with enough steps for a balanced tree."""
        params, n_trees = self._params, self._capacity.max_trees
        self._compute_gradients()
        self._launch("growth.cu", "init_root", (n_trees,))
        n_steps = params.max_depth + 1
        if self._grows_by_level:
            widths = (1 << depth for depth in range(params.max_depth))
            n_steps = sum(ceil_div(width, self._capacity.max_pending) for width in widths)
        for _ in range(min(int(params.max_leaves).bit_length() + 1, n_steps)):
            self._sum_pending_nodes()
            self._split_pending_nodes()
        self._launch("schedule.cu", "check_growth", (1,), threads=1)
        self._finish_batch()

    def _compute_gradients(self) -> None:
        if self._params.samples_rows:
            self._launch_over_rows("partition.cu", "sample_rows")
        self._launch_over_rows("gradients.cu", "compute_gradients", self._capacity.max_trees)

    def _finish_batch(self) -> None:
        if self._params.refits_leaves:
            self._refit_leaves()
        self._launch_over_rows("predictions.cu", "update_predictions", self._capacity.max_trees)
        if not self._params.is_stepwise:
            self._end_round(bool(self._params.measures_losses))
        self._launch("schedule.cu", "advance_schedule", (1,), threads=1)

    def _sum_pending_nodes(self) -> None:
        self._partition(n_trees := self._capacity.max_trees)
        if self._workspace.limits_nodes:
            n_blocks = ceil_div(self._capacity.max_pending * _WARP, THREADS)
            self._launch("columns.cu", "choose_columns", (n_blocks, n_trees))
        self._build_histograms(n_trees)

    def _split_pending_nodes(self) -> None:
        n_trees, n_groups = self._capacity.max_trees, self._capacity.n_groups
        max_pending = self._capacity.max_pending
        n_at_once = min(max_pending, ceil_div(_SPLIT_WAVES * self._n_blocks(n_trees), n_groups))
        grid = n_groups, n_at_once, n_trees
        if self._params.leaf_size > 1:
            self._launch("vector_splits.cu", "find_vector_splits", grid)
        elif self._workspace.columns_per_candidate > 1:
            self._launch("numeric_splits.cu", "find_numeric_splits", grid)
        else:
            self._launch("splits.cu", "find_splits", grid)
        if self._capacity.bin_bytes > 1:
            self._launch("splits.cu", "find_wide_splits", grid)
        plan = ("levels.cu", "plan_level") if self._grows_by_level else ("growth.cu", "plan_step")
        self._launch(*plan, (n_trees,), threads=PLAN_THREADS)

    def _refit_leaves(self) -> None:
        """Launch as many passes of radix selection as any leaf can need."""
        params = self._params
        n_bits = 64 - params.last_shift
        if params.quantile_method != structs.QuantileMethod.INVERTED_CDF:  # The others interpolate.
            n_bits += 64 - structs.ROW_BITS
        self._launch_over_rows("refit.cu", "compute_residuals")
        for _ in range(n_bits // structs.DIGIT_BITS):
            self._launch_over_rows("refit.cu", "count_digits")
            self._share_digit_counts()
            self._launch(
                "refit.cu", "choose_digits", (ceil_div(self._capacity.max_nodes, THREADS),)
            )
        if params.is_monotonic:
            self._launch("refit.cu", "restore_monotonicity", (1,), threads=1)

    def _share_digit_counts(self) -> None:
        """Add the counts of any other GPUs of the fit."""

    def _end_round(self, measures_losses: bool) -> None:
        self._compute_log_sum_exp()
        if measures_losses:
            self._sum_losses()
