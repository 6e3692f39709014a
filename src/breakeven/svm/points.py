"""Points: rows on one device and in one float type, ready for dot products."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from breakeven.data.memory import GpuMemory, Memory
from breakeven.data.source import Source
from breakeven.data.transpose import csr_to_csc
from breakeven.svm.cost import FLOPS_PER_SCATTER
from breakeven.svm.cpu import dot_products as cpu
from breakeven.svm.cuda import dot_products as cuda
from breakeven.svm.cuda import tensor_cores
from breakeven.svm.structs import CsrArrays
from breakeven.utils.arrays import Array, DType, HostArray


class RowProducts(Protocol):
    """Computes the dot products of some points with all of them."""

    @property
    def stride(self) -> int:
        """The columns of a result: one for each point, and perhaps some padding."""

    def compute(self, rows: HostArray | None, out: Array) -> None:
        """Write a row of `out` for each of `rows`, or if that is None, for each point."""


@dataclass(frozen=True, eq=False)
class Points(ABC):
    """The interface that hides whether rows are dense, sparse or part of a precomputed kernel."""

    memory: Memory
    sq_norms: Array  # each row's squared norm

    def __len__(self) -> int:
        return len(self.sq_norms)

    @property
    def dtype(self) -> DType:
        return self.sq_norms.dtype

    @cached_property
    def max_dot(self) -> float:
        """A bound on the size of any dot product. It is not finite if the rows overflowed."""
        return float(self.sq_norms.max())

    @property
    @abstractmethod
    def n_bytes(self) -> int:
        """The memory that the rows take on their device."""

    @property
    @abstractmethod
    def flops_per_dot(self) -> float:
        """The cost of one dot product, in flops of a dense matrix product."""

    @abstractmethod
    def take(self, indices: HostArray) -> Self:
        """Select some of the points."""

    def part(self, rows: slice) -> Self:
        """Select adjacent points."""
        return self.take(np.r_[rows])

    @abstractmethod
    def multiply(self, others: Self, out: Array) -> None:
        """Write to `out[i, j]` the dot product of point i with point j of the others."""

    def row_products(self, n_slots: int) -> RowProducts:
        """The fastest way to fill a kernel cache of so many rows."""
        return _PlainProducts(self, len(self))


class _PlainProducts(NamedTuple):
    points: Points
    stride: int

    def compute(self, rows: HostArray | None, out: Array) -> None:
        (self.points if rows is None else self.points.take(rows)).multiply(self.points, out)


@dataclass(frozen=True, eq=False)
class DensePoints(Points):
    """The rows of a dense matrix on the device."""

    matrix: Array

    @property
    def n_bytes(self) -> int:
        return self.matrix.nbytes

    @property
    def flops_per_dot(self) -> float:
        return 2 * self.matrix.shape[1]

    def take(self, indices: HostArray) -> "DensePoints":
        chosen, take = self.memory.to_device(indices), self.memory.xp.take
        return DensePoints(self.memory, take(self.sq_norms, chosen), take(self.matrix, chosen, 0))

    def part(self, rows: slice) -> "DensePoints":
        return DensePoints(self.memory, self.sq_norms[rows], self.matrix[rows])

    def multiply(self, others: "DensePoints", out: Array) -> None:
        if isinstance(self.memory, GpuMemory):
            self.memory.xp.dot(self.matrix, others.matrix.T, out=out)
        else:
            cpu.multiply_dense(self.matrix, others.matrix, out)

    def row_products(self, n_slots: int) -> RowProducts:
        memory = self.memory
        if isinstance(memory, GpuMemory) and tensor_cores.is_faster(self.matrix, n_slots, memory):
            return tensor_cores.SplitRows(self.matrix, self.max_dot, memory)
        return super().row_products(n_slots)


@dataclass(frozen=True, eq=False)
class SparsePoints(Points):
    """The rows of a CSR matrix on the host, which goes to the device when first multiplied."""

    matrix: Any

    @property
    def n_bytes(self) -> int:
        return 2 * self.matrix.nnz * (4 + self.dtype.itemsize) + 8 * self.matrix.shape[1]

    @property
    def flops_per_dot(self) -> float:
        return FLOPS_PER_SCATTER * (1 + (self.matrix.nnz / len(self)) ** 2 / self.matrix.shape[1])

    def take(self, indices: HostArray) -> "SparsePoints":
        sq_norms = self.memory.xp.take(self.sq_norms, self.memory.to_device(indices))
        return SparsePoints(self.memory, sq_norms, self.matrix[indices])

    def multiply(self, others: "SparsePoints", out: Array) -> None:
        if isinstance(self.memory, GpuMemory):
            cuda.multiply_sparse(self.memory, self.by_row, others.by_column, out)
        else:
            cpu.multiply_sparse(self.by_row, others.by_column, out)

    @cached_property
    def by_row(self) -> CsrArrays:
        return self._upload(self.matrix)

    @cached_property
    def by_column(self) -> CsrArrays:
        return self._upload(csr_to_csc(self.matrix, self.matrix.data).T)

    def _upload(self, matrix: Any) -> CsrArrays:
        arrays = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)
        return CsrArrays(*(self.memory.to_device(np.require(a, None, ["C", "W"])) for a in arrays))


@dataclass(frozen=True, eq=False)
class PrecomputedPoints(Points):
    """Rows of a precomputed kernel, whose values are read from the input as they are needed."""

    source: Source | None  # None for support vectors, which only name columns of the queries
    rows: HostArray

    n_bytes = 0
    flops_per_dot = FLOPS_PER_SCATTER

    def take(self, indices: HostArray) -> "PrecomputedPoints":
        sq_norms = self.memory.xp.take(self.sq_norms, self.memory.to_device(indices))
        return PrecomputedPoints(self.memory, sq_norms, self.source, self.rows[indices])

    def multiply(self, others: "PrecomputedPoints", out: Array) -> None:
        assert self.source is not None
        memory, columns = self.memory, self.memory.to_device(others.rows)
        for block in self.source.take(self.rows).blocks(memory.block_bytes // 2):
            values = memory.load_block(block.values, self.source.dtype, transient=True)
            with np.errstate(over="ignore"):
                out[block.rows] = values[:, columns]  # type: ignore[call-overload]
