"""PCA on a cluster, with the rows left on the workers that hold them.

Only the root worker, of rank 0, runs the solver. For each product with the data, it broadcasts a
request, every worker multiplies its own rows, and a reduction sums the results at the root.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.comm.reducer import Reducer
from breakeven.data.memory import Memory
from breakeven.data.transfer import to_device
from breakeven.decomposition import pca
from breakeven.decomposition.blocks import BlockBackend
from breakeven.decomposition.moments import Standardizer
from breakeven.decomposition.params import PcaProblem
from breakeven.decomposition.pca import PcaResult
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard, row_numbers
from breakeven.utils.arrays import Array, DType, HostArray


def fit_on_cluster(cluster: DistributedFit, problem: PcaProblem) -> PcaResult:
    """Run the fit on the workers, and put any scores back in the order of the input's rows."""
    task = partial(_fit_on_worker, problem._replace(inputs=[]))  # The rows travel separately.
    outputs = cluster.run(lambda assignment: task)
    result = outputs[0][0]
    if not problem.wants_scores:
        return result
    scores = np.empty((problem.data.n_rows, len(result.components)), result.dtype)
    for _, row_ranges, shard_scores in outputs:
        scores[row_numbers(row_ranges)] = shard_scores
    if problem.data.gpu_index is not None:
        scores = to_device(scores, f"cuda:{problem.data.gpu_index}")
    return result._replace(scores=scores)


def _fit_on_worker(
    problem: PcaProblem, context: Context, comm: Communicator, shard: Shard
) -> tuple[PcaResult | None, HostArray, HostArray | None]:
    """Return the result (at the root only), this worker's row ranges, and their scores.

    Every worker runs this. `problem.data` describes the rows of all workers together.
    """
    params, data = problem.params, problem.data
    backend, moments = pca.load(context, params)
    moments, result = comm.reduce(moments), None
    local = _ShardProducts(backend, shard.row_ranges, comm, comm.open_reducer(context.memory))
    if comm.rank:
        while request := comm.broadcast():
            method, *arguments = request
            method(local, *arguments)
    else:
        pca.check_values(context.source, moments, problem)
        shape = data.n_rows, data.n_columns
        all_rows = DistributedPcaBackend(local, shape) if comm.size > 1 else backend
        result = pca.decompose(context, params, all_rows, data, moments)
        comm.broadcast(None)  # This ends the other workers' loops.
    if not problem.wants_scores:
        return result, shard.row_ranges, None
    message = result and (result.standardizer, pca.training_projection(result, params.whiten))
    standardizer, vectors = comm.broadcast(message)
    backend = backend.standardized(standardizer, data.dtype)
    scores = pca.project(context, backend, vectors, data.dtype)
    on_host = scores if isinstance(scores, np.ndarray) else context.memory.to_host(scores)
    return result, shard.row_ranges, on_host


@dataclass
class _ShardProducts:
    """One worker's terms of the products with A. Arguments are on the host.

    The root gets the sum over all workers. It is in the root's memory if the method says `Array`.
    """

    backend: BlockBackend
    row_ranges: HostArray
    comm: Communicator
    reducer: Reducer | None

    def set_standardizer(self, standardizer: Standardizer, dtype: DType) -> None:
        self.backend = self.backend.standardized(standardizer, dtype)

    def normal_product(self, vectors: HostArray) -> Array:
        return self._reduce(self.backend.normal_product(self.backend.memory.to_device(vectors)))

    def back_project(self, weights: HostArray) -> HostArray:
        return self.comm.reduce(self.backend.back_project(weights[:, row_numbers(self.row_ranges)]))

    def gram(self, rotation: HostArray | None) -> Array:
        return self._reduce(self.backend.gram(rotation))

    def panel(self, columns: slice) -> list[tuple[HostArray, HostArray]]:
        """Gather each worker's rows of a panel, as a sum of lists."""
        values = self.backend.memory.to_host(self.backend.panel(columns))
        return self.comm.reduce([(self.row_ranges, values)])

    def _reduce(self, term: Array) -> Array:
        memory = self.backend.memory
        if self.reducer:
            self.reducer.reduce(term := memory.xp.ascontiguousarray(term))
            return term
        total = self.comm.reduce(memory.to_host(term))
        return None if self.comm.rank else memory.to_device(total)


@dataclass(frozen=True)
class DistributedPcaBackend:
    """The root worker's `PcaBackend` over the rows of all workers.

    Each worker holds one standardizer at a time, so `standardized` changes this backend in place.
    """

    local: _ShardProducts
    shape: tuple[int, int]

    @property
    def memory(self) -> Memory:
        return self.local.backend.memory

    @property
    def prefers_float32_gram(self) -> bool:
        return self.local.backend.prefers_float32_gram

    def standardized(self, standardizer: Standardizer, dtype: DType) -> Self:
        self._call_all(_ShardProducts.set_standardizer, standardizer, dtype)
        return self

    def normal_product(self, vectors: Array) -> Array:
        return self._call_all(_ShardProducts.normal_product, self.memory.to_host(vectors))

    def back_project(self, weights: HostArray) -> HostArray:
        return self._call_all(_ShardProducts.back_project, weights)

    def gram(self, rotation: HostArray | None = None) -> Array:
        return self._call_all(_ShardProducts.gram, rotation)

    def row_gram(self) -> Array:
        # AAᵀ pairs every row with every other, so the data itself is sent to the root, in panels.
        return self.local.backend.row_gram_of_panels(self.shape[0], self._gather_panel)

    def _gather_panel(self, columns: slice) -> Array:
        panel = np.empty((self.shape[0], columns.stop - columns.start), self.local.backend.dtype)
        for row_ranges, values in self._call_all(_ShardProducts.panel, columns):
            panel[row_numbers(row_ranges)] = values
        return self.memory.to_device(panel)

    def _call_all(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Run a method of `_ShardProducts` on every worker, and return the sum of the results."""
        self.local.comm.broadcast((method, *arguments))
        return method(self.local, *arguments)
