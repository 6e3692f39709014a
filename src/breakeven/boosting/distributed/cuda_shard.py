"""One GPU's back end, in a fit whose workers all have GPUs that can sum each other's arrays.

Each grows the same trees with the kernels of a single GPU, from histograms that are all-reduced on
the devices once a step. The host launches as many steps as it expects a tree to need, and only then
waits to see whether it is done.
"""

import numpy as np

from breakeven.boosting.cpu.losses import merge_loss_sums
from breakeven.boosting.cuda.backend import CudaBoostingBackend, plan_gpu_capacity
from breakeven.boosting.cuda.structs import THREADS, BatchStage
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.structs import N_DIGITS, PAGE_WORDS, TrainParams
from breakeven.comm.reducer import Reducer
from breakeven.execution.local import Context
from breakeven.utils.arrays import HostArray, ceil_div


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
        self._exponents = memory.xp.zeros((self._comm.size, 2), np.int64)
        self._n_expected_steps = 1

    def boost(self, request: BoostRequest) -> BoostResult:
        result = super().boost(request)
        if not (self._params.measures_losses or not len(request.tree_columns)):
            return result
        by_worker = np.stack(self._comm.allgather(result.losses), axis=1)
        return result._replace(losses=merge_loss_sums(by_worker))

    def _grow(self, n_batches: int) -> None:
        self._graph = self._graph or self._memory.gpu.cuda.capture_graph(self._launch_step)
        counts = self._workspace.exponent_counts
        for _ in range(n_batches):
            self._compute_gradients()
            self._reducer.allreduce(counts)
            self._launch("growth.cu", "init_root", (self._capacity.max_trees,))
            self._sum_and_export()
            self._take_steps(range(n_steps := self._n_expected_steps))
            while self._is_growing():
                self._take_steps(range(n_steps, n_steps + 1))
                n_steps += 1
            self._n_expected_steps = max(n_steps - (n_steps == self._n_expected_steps), 1)
            self._finish_batch()

    def _take_steps(self, numbers: range) -> None:
        # A step at most doubles the leaves, which bounds the nodes that it can have.
        sizes = (ceil_div(1 << min(number, 30), self._nodes_per_position) for number in numbers)
        self._reducer.allreduce_each([self._exchanged[:size] for size in sizes], self._replay_step)

    def _replay_step(self) -> None:
        """Unlike the graph itself, this method keeps the fit's arrays alive."""
        assert self._graph is not None
        self._graph()

    def _is_growing(self) -> bool:
        self._launch("schedule.cu", "check_growth", (1,), threads=1)
        return self._read_schedule().stage == BatchStage.GROWING

    def _launch_step(self) -> None:
        self._exchange(is_incoming=True)
        self._split_pending_nodes()
        self._sum_and_export()

    def _sum_and_export(self) -> None:
        self._sum_pending_nodes()
        self._exchange(is_incoming=False)

    def _exchange(self, is_incoming: bool) -> None:
        n_trees, n_bins = self._capacity.max_trees, self._exchanged.shape[2] // 2
        grid = min(ceil_div(n_bins, THREADS), self._n_blocks(n_trees)), n_trees
        arguments = self._exchanged, self._nodes_per_position, int(is_incoming)
        self._launch("exchange.cu", "exchange_histograms", grid, *arguments)

    def _share_digit_counts(self) -> None:
        """Only LightGBM's method breaks ties by row number, and its fits are never divided."""
        xp, counts = self._memory.xp, self._workspace.selections.view(np.int64)[:, -N_DIGITS:]
        self._reducer.allreduce(totals := xp.ascontiguousarray(counts))
        xp.copyto(counts, totals)

    def _share_exponents(self) -> None:
        """All sum their losses in the unit of the largest, so that the sums can be added."""
        arguments = self._exponents, self._comm.rank, self._comm.size
        self._launch("exchange.cu", "export_exponents", (1,), *arguments, threads=2)
        self._reducer.allreduce(self._exponents)
        self._launch(
            "exchange.cu", "import_exponents", (1,), self._exponents, self._comm.size, threads=2
        )
