"""The decision function, f(x) = sum(coefficient * K(support vector, x)) + intercept."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.data.memory import GpuMemory, Memory
from breakeven.svm.cpu import decision_function as cpu
from breakeven.svm.cuda import decision_function as cuda
from breakeven.svm.kernel_cache import KernelCache
from breakeven.svm.kernel_functions import KernelParams
from breakeven.svm.one_vs_one import pair_table
from breakeven.svm.points import DensePoints, Points
from breakeven.svm.structs import QueryRows, SupportVectors
from breakeven.utils.arrays import FLOAT64, Array, HostArray, slices

_MAX_HOST_TILE_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class DecisionFunction:
    """The coefficients of all of a model's binary problems, with LIBSVM's layout and signs.

    Its values have a row for each query and a column for each binary problem. For a pair of
    classes, a positive value is a vote for the first.
    """

    kernel: KernelParams
    class_starts: HostArray  # among the support vectors, which are sorted by class
    coefficients: HostArray  # [other class, support vector]
    intercepts: HostArray

    def coefficients_by_problem(self) -> Any:
        """The coefficients as a sparse matrix with a row for each binary problem."""
        rows, vectors = np.nonzero(self.coefficients)
        classes = np.searchsorted(self.class_starts, vectors, side="right") - 1
        problems = pair_table(len(self.class_starts) - 1)[classes, rows]
        values = self.coefficients[rows, vectors]
        shape = len(self.intercepts), self.coefficients.shape[1]
        return scipy.sparse.csr_array((values, (problems, vectors)), shape)

    def evaluate(self, queries: Points, vectors: Points) -> Array:
        """Compute the values from the queries' dot products with `vectors`, a tile at a time."""
        memory, xp = queries.memory, queries.memory.xp
        out = self._start(len(queries), memory)
        if not len(vectors):
            return out
        columns = memory.to_device(np.arange(len(vectors), dtype=np.int32))
        support = self._upload(columns, vectors.sq_norms, memory)
        is_fused = memory.gpu_index is None and cpu.has_enough_queries(len(queries))
        if is_fused and isinstance(queries, DensePoints) and isinstance(vectors, DensePoints):
            matrices = vectors.matrix, queries.matrix
            cpu.add_dense_terms(self.kernel, support, *matrices, queries.sq_norms, out)
            return out
        max_bytes = memory.block_bytes if memory.gpu_index is not None else _MAX_HOST_TILE_BYTES
        height = min(max(max_bytes // vectors.sq_norms.nbytes, 1), len(queries))
        tile = xp.empty((height, len(vectors)), vectors.dtype)
        slots = memory.to_device(np.arange(height, dtype=np.int32))
        for rows in slices(len(queries), height):
            block = queries if height == len(queries) else queries.part(rows)
            block.multiply(vectors, tile[: len(block)])
            self._add_terms(support, QueryRows(tile, slots, block.sq_norms), out[rows], memory)
        return out

    def evaluate_cached(self, cache: KernelCache, queries: HostArray, vectors: HostArray) -> Array:
        """Compute the values from a full cache. The queries and vectors index its points."""
        memory, (dots, sq_norms, _) = cache.points.memory, cache.dot_products
        slots = memory.to_device(queries.astype(np.int32))
        columns = memory.to_device(vectors.astype(np.int32))
        out, take = self._start(len(queries), memory), memory.xp.take
        support = self._upload(columns, take(sq_norms, columns), memory)
        self._add_terms(support, QueryRows(dots, slots, take(sq_norms, slots)), out, memory)
        return out

    def _start(self, n_queries: int, memory: Memory) -> Array:
        shape = n_queries, len(self.intercepts)
        return memory.xp.full(shape, memory.to_device(self.intercepts), FLOAT64)

    def _upload(self, columns: Array, sq_norms: Array, memory: Memory) -> SupportVectors:
        # Numba would compile again for the read-only arrays of a model that was loaded from a file.
        arrays = (np.require(a, None, ["C", "W"]) for a in (self.coefficients, self.class_starts))
        coefficients, starts = map(memory.to_device, arrays)
        return SupportVectors(columns, sq_norms, coefficients, starts, len(self.class_starts) - 1)

    def _add_terms(
        self, support: SupportVectors, queries: QueryRows, out: Array, memory: Memory
    ) -> None:
        if not (len(out) and len(support.columns)):
            return
        if isinstance(memory, GpuMemory):
            cuda.add_kernel_terms(memory, self.kernel, support, queries, out)
        else:
            cpu.add_kernel_terms(self.kernel, support, queries, out)
