"""One GPU's back end, in a fit whose workers all have GPUs that can sum each other's arrays.

Each grows the same trees with the kernels of a single GPU. A step is one all-reduce and one launch
of a graph, in which the `Schedule` decides whether to split a level of leaves or to end a batch of
trees and start the next. So the host issues steps without waiting, and checks only now and then.

It cannot know how many nodes those steps have, and each sends room for the most. Where that would
cost more than waiting, it checks after every step, and sends only what is needed.
"""

import numpy as np

from breakeven.boosting.cpu.losses import merge_loss_sums
from breakeven.boosting.cuda.backend import CudaBoostingBackend, plan_gpu_capacity
from breakeven.boosting.cuda.structs import THREADS, BatchStage, Schedule
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.structs import N_DIGITS, PAGE_WORDS, TrainParams
from breakeven.comm.reducer import Reducer
from breakeven.execution.local import Context
from breakeven.utils.arrays import GpuArray, HostArray, ceil_div

_MAX_STEPS_PER_CHECK = 128


class CudaShardBackend(CudaBoostingBackend):
    """A `BoostingBackend` for one worker's rows. All workers must make the same calls."""

    def __init__(
        self,
        params: TrainParams,
        rows: PreparedRows,
        context: Context,
        row_ranges: HostArray,
        reducer: Reducer,
    ) -> None:
        memory, self._comm, self._reducer = context.memory, context.comm, reducer
        # All must take the same steps, so the least memory and the most rows set the sizes.
        free_bytes, n_rows = zip(
            *self._comm.allgather((memory.capacity, params.n_rows)), strict=True
        )
        capacity = plan_gpu_capacity(params, rows.data, min(free_bytes), max(n_rows))
        if capacity.speculation < 1:
            # Every step costs an all-reduce, so any leaf that may yet be split is expanded. Steps
            # seldom have more nodes than this, and each sends room for all of them.
            max_pending = min(capacity.max_pending, 2 * ceil_div(params.max_leaves, 4))
            capacity = capacity._replace(max_pending=max_pending, speculation=1.0)
        super().__init__(params, rows.data, rows.raw, memory, capacity, row_ranges)
        # If every histogram is kept, one of two siblings always comes from subtraction.
        self._nodes_per_position = 2 if capacity.n_slots == capacity.n_kept_slots else 1
        shape = capacity.max_pending // self._nodes_per_position, capacity.max_trees
        self._exchanged = memory.xp.zeros((*shape, capacity.n_pages * PAGE_WORDS), np.int64)
        self.state.growth.fill(0)  # The first step must find no pending nodes.
        self._steps_per_batch = 1.0

    def _grow(self, n_batches: int) -> None:
        self._graph = self._graph or self._memory.gpu.cuda.capture_graph(self._launch_step)
        self._compute_gradients()
        self._exchange(is_incoming=False)
        schedule, n_steps = Schedule(BatchStage.NOT_STARTED, 0, n_batches_left=n_batches), 0
        while schedule.n_batches_left:
            buffers = self._next_buffers(schedule)
            self._reducer.allreduce_each(buffers, self._replay_step)
            schedule, n_steps = self._read_schedule(), n_steps + len(buffers)
            if schedule.stage == BatchStage.GROWN:  # Refitting needs sums of its own.
                self._end_batch()
                schedule = self._read_schedule()
            n_begun = n_batches - schedule.n_batches_left + (schedule.stage == BatchStage.GROWING)
            self._steps_per_batch = n_steps / n_begun

    def _next_buffers(self, schedule: Schedule) -> list[GpuArray]:
        """What to sum in each step before the next check."""
        if self._params.refits_leaves or self._exchanged.nbytes > self._reducer.max_padded_bytes:
            n_nodes = schedule.max_pending if schedule.stage == BatchStage.GROWING else 1
            return [self._exchanged[: ceil_div(n_nodes, self._nodes_per_position)]]
        # Guess a little low, since a needless step is a needless sum.
        n_unstarted = schedule.n_batches_left - (schedule.stage == BatchStage.GROWING)
        n_steps = max(int(0.95 * self._steps_per_batch * n_unstarted), 1)
        return [self._exchanged] * min(n_steps, _MAX_STEPS_PER_CHECK)

    def _replay_step(self) -> None:
        """Unlike the graph itself, this method keeps the fit's arrays alive."""
        assert self._graph is not None
        self._graph()

    def _launch_step(self) -> None:
        self._import_sums()
        self._split_pending_nodes()
        self._launch("growth.cu", "init_root", (self._capacity.max_trees,))
        self._launch("schedule.cu", "check_growth", (1,), threads=1)
        self._sum_pending_nodes()
        if self._params.refits_leaves:
            self._exchange(is_incoming=False)
        else:
            self._end_batch()

    def _end_batch(self) -> None:
        self._finish_batch()
        self._compute_gradients()
        self._exchange(is_incoming=False)

    def _sum_losses(self) -> None:
        """Only find their exponents. The sum follows an all-reduce, so that all use one unit."""
        self._launch_over_rows("losses.cu", "find_max_exponents")

    def _import_sums(self) -> None:
        self._exchange(is_incoming=True)
        self._launch_over_rows("losses.cu", "sum_losses")

    def _read_losses(self, losses: GpuArray) -> HostArray:
        """Sum the last round's losses, which no step has followed, and add up all workers'."""
        self._exchange(is_incoming=False)
        self._reducer.allreduce(self._exchanged[:1])
        self._import_sums()
        return merge_loss_sums(np.stack(self._comm.allgather(self._memory.to_host(losses)), axis=1))

    def _exchange(self, is_incoming: bool) -> None:
        n_trees, n_bins = self._capacity.max_trees, self._exchanged.shape[2] // 2
        grid = min(ceil_div(n_bins, THREADS), self._n_blocks(n_trees)), n_trees
        arguments = self._exchanged, self._nodes_per_position, int(is_incoming)
        self._launch("exchange.cu", "exchange", grid, *arguments)

    def _share_digit_counts(self) -> None:
        """Only LightGBM's method breaks ties by row number, and its fits are never divided."""
        xp, counts = self._memory.xp, self._workspace.selections.view(np.int64)[:, -N_DIGITS:]
        self._reducer.allreduce(totals := xp.ascontiguousarray(counts))
        xp.copyto(counts, totals)
