"""A solution's decision values: tiles of dot products, weighed as the kernel is applied to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.data.memory import GpuMemory, Memory
from breakeven.svm import gpu
from breakeven.svm.cpu import decisions as cpu
from breakeven.svm.layout import Queries, Terms
from breakeven.svm.pairs import pair_table
from breakeven.svm.points import Points
from breakeven.svm.similarity import Kernel
from breakeven.utils.arrays import FLOAT64, Array, HostArray, slices

_MOST_HOST_TILE_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class Expansion:
    """For a pair of classes, a positive value votes for the first."""

    kernel: Kernel
    class_starts: HostArray  # among the support vectors
    coefficients: HostArray
    intercepts: HostArray

    def by_problem(self) -> Any:
        """The coefficients as a sparse matrix with a row for each binary problem."""
        rows, vectors = np.nonzero(self.coefficients)
        classes = np.searchsorted(self.class_starts, vectors, side="right") - 1
        problems = pair_table(len(self.class_starts) - 1)[classes, rows]
        shape = len(self.intercepts), self.coefficients.shape[1]
        return scipy.sparse.csr_array(
            (self.coefficients[rows, vectors], (problems, vectors)), shape
        )

    def at(self, queries: Points, vectors: Points) -> Array:
        """A row for each query, and a column for each binary problem."""
        memory, xp = queries.memory, queries.memory.xp
        out = self._intercepts(len(queries), memory)
        if not len(vectors):
            return out
        terms = self._terms(xp.arange(len(vectors), dtype=np.int32), vectors.norms, memory)
        budget = memory.block_bytes if memory.gpu_index is not None else _MOST_HOST_TILE_BYTES
        height = min(max(budget // vectors.norms.nbytes, 1), len(queries))
        tile, slots = xp.empty((height, len(vectors)), vectors.real), xp.arange(height, dtype="i4")
        for rows in slices(len(queries), height):
            some = queries if height == len(queries) else queries.take(np.r_[rows])
            some.multiply(vectors, tile[: len(some)])
            self._add(terms, Queries(tile, slots, some.norms), out[rows], memory)
        return out

    def within(self, points: Points, products: Array, rows: HostArray, support: HostArray) -> Array:
        """As `at`, where queries and support vectors are rows of a whole matrix of products."""
        memory = points.memory
        slots, columns = (memory.send(places.astype(np.int32)) for places in (rows, support))
        out = self._intercepts(len(rows), memory)
        terms = self._terms(columns, points.norms[columns], memory)
        self._add(terms, Queries(products, slots, points.norms[slots]), out, memory)
        return out

    def _intercepts(self, n_rows: int, memory: Memory) -> Array:
        out = memory.xp.empty((n_rows, len(self.intercepts)), FLOAT64)
        out[...] = memory.send(self.intercepts)
        return out

    def _terms(self, columns: Array, norms: Array, memory: Memory) -> Terms:
        # A model loaded from a read-only file would otherwise need kernels of its own.
        arrays = (np.require(a, None, ["C", "W"]) for a in (self.coefficients, self.class_starts))
        coefficients, starts = map(memory.send, arrays)
        return Terms(columns, norms, coefficients, starts, len(self.class_starts) - 1)

    def _add(self, terms: Terms, queries: Queries, out: Array, memory: Memory) -> None:
        if not (len(out) and len(terms.columns)):
            return
        if isinstance(memory, GpuMemory):
            gpu.add_terms(memory, self.kernel, terms, queries, out)
        else:
            cpu.add_terms(self.kernel, terms, queries, out)
