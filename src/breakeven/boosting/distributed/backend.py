"""One worker's back end. It sums its own rows, and all-reduces the sums at every step of growth.

All sums are integers, so every worker then knows exactly what a single machine would, and grows the
same tree. No split is ever sent. Trees are grown on the host, whichever device holds the rows,
because a GPU expands leaves in no fixed order.

The device gets a *local view* of the growing trees. In its nodes, `hessian_count` and `start` count
only this worker's rows, and `slot` is the node's position among the pending ones. With that view,
the kernels of the single-machine back ends serve unchanged.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.backend import RowSteps
from breakeven.boosting.capacity import SPECULATION, count_pages, max_batch_trees, plan_capacity
from breakeven.boosting.cpu.losses import merge_loss_sums
from breakeven.boosting.cpu.partition import sampling_key
from breakeven.boosting.cpu.structs import TreeBatch
from breakeven.boosting.distributed.cpu_rows import CpuLocalRows
from breakeven.boosting.distributed.cuda_rows import CudaLocalRows
from breakeven.boosting.distributed.grower import HostGrower
from breakeven.boosting.distributed.refit import LeafResiduals, leaf_quantiles
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.structs import MAX_EXPONENT, TrainParams, TrainState, TreeSettings
from breakeven.cpu.jit import compiled
from breakeven.data.memory import HostMemory
from breakeven.execution.local import Context
from breakeven.execution.worker import row_numbers
from breakeven.trees.rng import uniform
from breakeven.utils.arrays import HostArray


class LocalRows(RowSteps, Protocol):
    """The steps that work on one worker's rows. `view` is the local view of the trees."""

    def set_sample(self, is_sampled: HostArray) -> None:
        """Choose the rows that the next trees learn from."""

    def compute_gradients(self, first_output: int, n_trees: int) -> HostArray:
        """Start a batch of trees. Return each one's counts of exponents, for `init_root`."""

    def count_lefts(self, view: TrainState) -> HostArray:
        """Count the rows that go to each pending left child, as [tree, pair]."""

    def build_histograms(self, view: TrainState, trees: HostArray, slots: HostArray) -> HostArray:
        """Build the pending nodes' histograms, and return those in the given trees and slots."""

    def update_predictions(self, view: TrainState, finished: HostArray) -> None:
        """Add the batch's finished trees to the raw predictions."""

    def compute_log_sum_exp(self) -> None:
        """Bring `state.log_sum_exp` up to date, if the objective has one."""

    def sum_losses(self, min_exponents: HostArray) -> HostArray:
        """Sum the losses, as [training or held out, word], in units no finer than those given."""


class DistributedBoostingBackend:
    """A `BoostingBackend` for one worker's rows. All workers must make the same calls."""

    def __init__(
        self, params: TrainParams, rows: PreparedRows, context: Context, row_ranges: HostArray
    ) -> None:
        data, raw, memory, comm = rows.data, rows.raw, context.memory, context.comm
        self._params, self._data, self._memory = params, data, memory
        self._comm, self._row_ranges = comm, row_ranges
        self._is_training = ~memory.to_host(data.is_held_out)
        # All workers must take the same steps, so the one with the least memory sets the sizes.
        free_bytes = min(memory.capacity, HostMemory().capacity)
        n_pages = count_pages(params, data)
        limits = comm.allgather((max_batch_trees(params, n_pages, free_bytes), free_bytes))
        n_trees, free_bytes = np.min(limits, axis=0).tolist()
        capacity = plan_capacity(params, data.binned, n_pages, n_trees, SPECULATION, free_bytes)
        self._grower = HostGrower(params, capacity, data, memory)
        local_nodes = np.zeros((n_trees, capacity.max_nodes), structs.GrowingNode.dtype)
        self._view = self._grower.state._replace(nodes=local_nodes)
        cls = CpuLocalRows if memory.gpu_index is None else CudaLocalRows
        capacity = capacity._replace(n_slots=capacity.max_pending)
        self._rows: LocalRows = cls(params, capacity, data, raw, memory)
        self._set_sample(self._is_training)
        self._rows.compute_log_sum_exp()
        self.state = self._rows.state
        self.evaluate_gradients = self._rows.evaluate_gradients
        self.add_trees, self.set_bins = self._rows.add_trees, self._rows.set_bins

    def boost(self, request: BoostRequest) -> BoostResult:
        first_round, columns, settings, first_output, _ = request
        params, n_rounds, max_trees = self._params, len(columns), len(self._view.nodes)
        trees = np.zeros(
            (*columns.shape[:2], 2 * params.max_leaves - 1), structs.FinishedNode.dtype
        )
        losses = np.zeros((n_rounds, 2, structs.LOSS_WORDS), np.int64)
        for index, round_ in enumerate(range(first_round, first_round + n_rounds)):
            if params.samples_rows and params.is_stepwise:
                self._set_sample(self._memory.to_host(self.state.is_sampled))
            elif params.samples_rows:
                self._set_sample(self._is_training & _sample(params, round_, self._row_numbers))
            for first in range(0, columns.shape[1], max_trees):
                batch = index, slice(first, first + max_trees)
                self._grow_trees(
                    round_, first_output + first, settings, columns[batch], trees[batch]
                )
            if not params.is_stepwise:
                self._rows.compute_log_sum_exp()
                if params.measures_losses:
                    losses[index] = self._sum_losses()
        if not n_rounds:
            self._rows.compute_log_sum_exp()
            losses = self._sum_losses()[None]
        return BoostResult(trees, losses)

    @cached_property
    def _row_numbers(self) -> HostArray:
        """The global number of each local row."""
        return row_numbers(self._row_ranges)

    def _set_sample(self, is_sampled: HostArray) -> None:
        self._is_sampled, self._n_sampled = is_sampled, np.count_nonzero(is_sampled)
        self._rows.set_sample(is_sampled)

    def _grow_trees(
        self,
        round_: int,
        first: int,
        settings: TreeSettings,
        columns: HostArray,
        finished: HostArray,
    ) -> None:
        """Grow a batch of trees into `finished`, and add them to the predictions."""
        grower, view, n_trees = self._grower, self._view, len(finished)
        counts = self._rows.compute_gradients(first, n_trees)
        totals = self._comm.allreduce(np.append(counts, self._n_sampled))
        batch = TreeBatch(round_, first, n_trees, int(totals[-1]), settings, columns, finished)
        grower.init_trees(batch, totals[:-1].reshape(counts.shape))
        while len((pending := grower.pending_nodes())[0]):
            self._update_view(*pending)
            trees, nodes = (indices[view.nodes["is_built"][pending]] for indices in pending)
            if len(trees):
                local = self._rows.build_histograms(view, trees, view.nodes["slot"][trees, nodes])
                grower.set_histograms(trees, nodes, self._comm.allreduce(local))
            grower.step()
        for field in ("left", "final_index"):
            view.nodes[field] = grower.state.nodes[field]
        if self._params.refits_leaves:
            self._refit_leaves(batch)
        self._rows.update_predictions(view, finished)

    def _update_view(self, trees: HostArray, nodes: HostArray) -> None:
        """Copy the pending nodes into the local view, with this worker's counts of rows."""
        local = self._view.nodes
        positions = nodes - self._view.growth["first_pending"][trees]
        local[trees, nodes] = self._grower.state.nodes[trees, nodes]
        local["slot"][trees, nodes], local["cursor"][trees, nodes] = positions, 0
        counts, starts = local["hessian_count"], local["start"]
        if not nodes[0]:  # These are the roots.
            counts[:, 0] = self._n_sampled
            return
        trees, lefts, pairs = trees[::2], nodes[::2], positions[::2] // 2
        parents = local[trees, local["parent"][trees, lefts]]
        n_left = self._rows.count_lefts(self._view)[trees, pairs]
        starts[trees, lefts], starts[trees, lefts + 1] = parents["start"], parents["start"] + n_left
        counts[trees, lefts], counts[trees, lefts + 1] = n_left, parents["hessian_count"] - n_left

    def _refit_leaves(self, batch: TreeBatch) -> None:
        memory, data, output, tree = self._memory, self._data, batch.first_output, batch.trees[0]
        raw, targets = self.state.raw[output], data.targets[min(output, len(data.targets) - 1)]
        is_leaf = (tree["left"] == 0) & (np.arange(len(tree)) < self._view.growth["n_final"][0])
        residuals = memory.to_host(targets - raw)
        # To find each row's leaf, add to zero predictions a tree whose values number the leaves.
        numbered, saved = batch.trees.copy(), raw.copy()
        numbered["value"][0], raw[...] = np.cumsum(is_leaf) - 1, 0
        self._rows.update_predictions(self._view, numbered)
        sampled = np.flatnonzero(self._is_sampled)
        leaves = memory.to_host(raw)[sampled].astype(np.int64)
        raw[...] = saved
        weights = memory.to_host(data.weights)[sampled] if len(data.weights) else np.empty(0)
        y, numbers = memory.to_host(targets)[sampled], self._row_numbers[sampled]
        rows = LeafResiduals(leaves, residuals[sampled], numbers, weights, y)
        quantile = float(data.alphas[output])
        values = leaf_quantiles(self._params, quantile, is_leaf.sum(), rows, self._comm)
        tree["value"][is_leaf] = values * batch.settings.learning_rate
        if self._params.is_monotonic:
            self._grower.restore_monotonicity(tree)

    def _sum_losses(self) -> HostArray:
        """Sum all workers' losses. A worker whose unit was too fine sums its rows again."""
        sums = np.array(self._comm.allgather(self._rows.sum_losses(np.zeros(2, np.int64))))
        exponents = sums[..., MAX_EXPONENT].max(axis=0)
        if not (agrees := (sums[..., MAX_EXPONENT] == exponents).all(axis=1)).all():
            rank = self._comm.rank
            local = sums[rank] if agrees[rank] else self._rows.sum_losses(exponents)
            sums = np.array(self._comm.allgather(local))
        return merge_loss_sums(sums)


@compiled
def _sample(params: TrainParams, round_: int, rows: HostArray) -> HostArray:
    """Mark the rows that `sample_rows` would draw, given their global numbers."""
    key = sampling_key(params, round_)
    return np.array([uniform(key, row) < params.row_fraction for row in rows])
