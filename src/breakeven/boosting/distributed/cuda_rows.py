"""A worker's rows on a GPU."""

import numpy as np

from breakeven.boosting.cuda.launcher import BoostingLauncher
from breakeven.boosting.cuda.structs import BatchStage, Schedule
from breakeven.boosting.structs import LOSS_WORDS, MAX_EXPONENT, TrainState
from breakeven.utils.arrays import GpuArray, HostArray


class CudaLocalRows(BoostingLauncher):
    """`LocalRows` on a GPU. The host sets the `Schedule` before each step."""

    def set_sample(self, is_sampled: HostArray) -> None:
        if not self._workspace.uses_all_rows:
            sampled = np.flatnonzero(is_sampled).astype(np.int32)
            self._memory.copy_into(sampled, self._workspace.sampled[: len(sampled)])
            self._workspace.n_sampled[...] = len(sampled)

    def compute_gradients(self, first_output: int, n_trees: int) -> HostArray:
        self._batch = Schedule(BatchStage.NOT_STARTED, n_trees, first_output)
        self._set_schedule(self._batch)
        self._workspace.exponent_counts[...] = 0
        self._launch_over_rows("gradients.cu", "compute_gradients", n_trees)
        return self._memory.to_host(self._workspace.exponent_counts[:n_trees]).astype(np.int64)

    def count_lefts(self, view: TrainState) -> HostArray:
        self._send_records(view.splits, self.state.splits)
        self._send_records(view.growth, self.state.growth)
        self._send_records(view.nodes, self.state.nodes)
        n_trees, n_pairs = self._batch.n_trees, self._capacity.max_pending // 2
        counts = self._memory.xp.zeros((n_trees, n_pairs), np.int32)
        self._launch_over_rows("partition.cu", "count_lefts", n_trees, counts)
        return self._memory.to_host(counts)

    def build_histograms(self, view: TrainState, trees: HostArray, slots: HostArray) -> HostArray:
        memory, n_trees = self._memory, self._batch.n_trees
        nodes = view.nodes.copy()
        rights = nodes[:, 2::2]  # On a GPU, a right child's `start` is the end of its rows.
        rights["start"] += rights["hessian_count"].astype(np.int32)
        self._send_records(view.growth, self.state.growth)
        self._send_records(nodes, self.state.nodes)
        self._partition(n_trees)
        self._build_histograms(n_trees)
        built = self.state.histograms[memory.to_device(trees), memory.to_device(slots)]
        return memory.to_host(built)

    def update_predictions(self, view: TrainState, finished: HostArray) -> None:
        trees = self._memory.to_device(finished.view(np.uint8))
        self._set_schedule(self._batch._replace(stage=BatchStage.GROWN, trees=trees))
        self._launch_over_rows("predictions.cu", "update_predictions", len(finished))

    def sum_losses(self, min_exponents: HostArray) -> HostArray:
        start = np.zeros((2, LOSS_WORDS), np.int64)
        start[:, MAX_EXPONENT] = min_exponents
        losses = self._memory.to_device(start)
        self._set_schedule(Schedule(BatchStage.GROWN, self._params.n_trees, losses=losses))
        self._sum_losses()
        return self._memory.to_host(losses)

    def _send_records(self, records: HostArray, out: GpuArray) -> None:
        self._memory.copy_into(records.view(np.uint8).reshape(out.shape), out)
