"""Rows in one memory and one float type, ready to be multiplied: dense, sparse or precomputed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from breakeven.data.memory import Csr, GpuMemory, Memory
from breakeven.data.source import Source
from breakeven.data.transpose import by_column
from breakeven.svm import gpu, halves
from breakeven.svm.cost import FLOPS_A_SCATTER
from breakeven.svm.cpu import products as cpu
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray


@dataclass(frozen=True, eq=False)
class Points(ABC):
    memory: Memory
    norms: Array  # squared

    def __len__(self) -> int:
        return len(self.norms)

    @property
    def real(self) -> DType:
        return self.norms.dtype

    @cached_property
    def reach(self) -> float:
        """A bound on every product."""
        return float(self.norms.max())

    @property
    @abstractmethod
    def n_bytes(self) -> int: ...

    @property
    @abstractmethod
    def flops_a_product(self) -> float: ...

    @abstractmethod
    def take(self, rows: HostArray) -> Self: ...

    @abstractmethod
    def multiply(self, others: Self, out: Array) -> None:
        """Write to `out[i, j]` the dot product of row i with row j of the others."""

    def all_products(self) -> Array:
        """Of each row with each. The matrix may have spare columns at its end."""
        out = self.memory.xp.empty((len(self), len(self)), self.real)
        self.multiply(self, out)
        return out

    def _norms_of(self, rows: HostArray) -> Array:
        return self.norms[self.memory.send(rows)]


@dataclass(frozen=True, eq=False)
class Dense(Points):
    matrix: Array

    @property
    def n_bytes(self) -> int:
        return self.matrix.nbytes

    @property
    def flops_a_product(self) -> float:
        return 2 * self.matrix.shape[1]

    def take(self, rows: HostArray) -> "Dense":
        chosen = self.memory.send(rows)
        return Dense(self.memory, self.norms[chosen], self.matrix[chosen])

    def multiply(self, others: "Dense", out: Array) -> None:
        if isinstance(self.memory, GpuMemory):
            self.memory.xp.dot(self.matrix, others.matrix.T, out=out)
        else:
            cpu.multiply_dense(self.matrix, others.matrix, out)

    def all_products(self) -> Array:
        if isinstance(self.memory, GpuMemory) and halves.pays(self.matrix, self.memory):
            return halves.all_products(self.matrix, self.reach, self.memory)
        return super().all_products()


@dataclass(frozen=True, eq=False)
class Sparse(Points):
    matrix: Any  # CSR, on the host

    @classmethod
    def of(cls, matrix: Any, memory: Memory, real: DType) -> "Sparse":
        with np.errstate(over="ignore"):
            matrix = matrix.astype(real, copy=False)
            norms = matrix.astype(FLOAT64).power(2).sum(axis=1).astype(real)
        return cls(memory, memory.send(norms), matrix)

    @property
    def n_bytes(self) -> int:
        return 2 * self.matrix.nnz * (4 + self.real.itemsize) + 8 * self.matrix.shape[1]

    @property
    def flops_a_product(self) -> float:
        return FLOPS_A_SCATTER * (1 + (self.matrix.nnz / len(self)) ** 2 / self.matrix.shape[1])

    def take(self, rows: HostArray) -> "Sparse":
        return Sparse(self.memory, self._norms_of(rows), self.matrix[rows])

    def multiply(self, others: "Sparse", out: Array) -> None:
        if isinstance(self.memory, GpuMemory):
            gpu.multiply_sparse(self.memory, self._by_row, others._by_column, out)
        else:
            cpu.multiply_sparse(self._by_row, others._by_column, out)

    @cached_property
    def _by_row(self) -> Csr:
        return self._brought(self.matrix)

    @cached_property
    def _by_column(self) -> Csr:
        return self._brought(by_column(self.matrix, self.matrix.data).T)

    def _brought(self, matrix: Any) -> Csr:
        arrays = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)
        data, indices, indptr = (self.memory.send(np.require(a, None, ["C", "W"])) for a in arrays)
        return Csr(data, indices, indptr, matrix.shape)


@dataclass(frozen=True, eq=False)
class Precomputed(Points):
    """The products are read from the input, which stays where it is."""

    source: Source | None  # None for rows that only ever stand on the right
    rows: HostArray

    n_bytes = 0
    flops_a_product = FLOPS_A_SCATTER

    def take(self, rows: HostArray) -> "Precomputed":
        return Precomputed(self.memory, self._norms_of(rows), self.source, self.rows[rows])

    def multiply(self, others: "Precomputed", out: Array) -> None:
        assert self.source is not None
        memory, columns = self.memory, self.memory.send(others.rows)
        for block in self.source.take(self.rows).blocks(memory.block_bytes // 2):
            values = memory.bring(block.values, self.source.dtype, transient=True)
            with np.errstate(over="ignore"):
                out[block.rows] = values[:, columns]  # type: ignore[call-overload]
