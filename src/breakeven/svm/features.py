"""An input loaded once, from which points are made for any rows, centre and float type."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.data.dataset import Dataset
from breakeven.data.memory import HostMemory, Memory
from breakeven.data.source import Source, exact_float
from breakeven.svm.points import Dense, Points, Precomputed, Sparse
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, slices
from breakeven.utils.units import format_bytes

# From here on dense products are faster, and a dense copy is hardly larger.
_LEAST_DENSE_SHARE = 0.2
_MOST_CENTRING_ROWS = 127
_HOST_BLOCK_CELLS = 1 << 17
_MOST_MEMORY_SHARE = 0.7


def is_worth_densifying(n_stored: int, shape: tuple[int, int]) -> bool:
    return n_stored >= _LEAST_DENSE_SHARE * shape[0] * shape[1]


def load(
    source: Source,
    memory: Memory,
    is_precomputed: bool,
    is_sparse: bool | None = None,
    first_row: int = 0,
) -> "Features":
    """By default, in whichever of the dense and the sparse form suits the source."""
    if is_sparse is None:
        is_sparse = not is_worth_densifying(source.n_stored, source.shape)
    form = PrecomputedFeatures if is_precomputed else SparseFeatures if is_sparse else DenseFeatures
    return form(source, memory, first_row)


class Features(ABC):
    """Loading checks that all values are finite."""

    n_bytes = 0  # in `memory`

    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        """`first_row` is for messages, where the source is a block of the user's input."""
        self.source, self.memory, self._first_row = source, memory, first_row

    @abstractmethod
    def points(self, rows: HostArray, centre: HostArray | None, real: DType) -> Points: ...

    @abstractmethod
    def vectors(self, rows: HostArray) -> Any:
        """As float64 on the host, and sparse if the source is."""

    @property
    def centre(self) -> HostArray | None:
        """A point amid the rows, if they can be moved."""
        return None

    @property
    def _centring_rows(self) -> slice:
        return slice(None, None, 1 + self.source.n_rows // _MOST_CENTRING_ROWS)

    def variance(self, rows: HostArray) -> float:
        """Of all cells in those rows."""
        means, variances = self._row_moments[:, rows]
        with np.errstate(over="ignore", invalid="ignore"):
            return float(variances.mean() + means.var())

    @cached_property
    def _row_moments(self) -> HostArray:
        raise NotImplementedError

    def _check_finite(self, values: Array, first_row: int = 0) -> None:
        if values.dtype.kind == "f" and not self.memory.xp.isfinite(values).all():
            values = self.memory.fetch(values)
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise self._refusal(values[row, column], first_row + row, column)

    def _refusal(self, value: float, row: int, column: int) -> ValueError:
        found = "NaN" if np.isnan(value) else "infinity"
        return ValueError(
            f"Input X contains {found}, first in row {self._first_row + row} of "
            f"{self.source.describe_column(column)}. An SVM needs every value: impute or drop it."
        )


class DenseFeatures(Features):
    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        super().__init__(source, memory, first_row)
        self._matrix = self._gather()
        self._exact = exact_float(self._matrix.dtype)
        self.n_bytes = self._matrix.nbytes
        for rows in self._blocks(source.n_rows):
            self._check_finite(self._matrix[rows], rows.start)

    @cached_property
    def centre(self) -> HostArray:
        return _medians(self.memory.fetch(self._matrix[self._centring_rows].copy()))

    def points(self, rows: HostArray, centre: HostArray | None, real: DType) -> Points:
        memory, shape = self.memory, (len(rows), self.source.n_columns)
        self._check_room(self.n_bytes + shape[0] * shape[1] * real.itemsize)
        matrix, norms = memory.xp.empty(shape, real), memory.xp.empty(len(rows), real)
        centre = np.zeros(shape[1]) if centre is None else centre
        offset, chosen = memory.send(centre.astype(max(self._exact, real))), memory.send(rows)
        with np.errstate(over="ignore", invalid="ignore"):  # `Points.reach` shows it.
            for part in self._blocks(len(rows)):
                matrix[part] = self._matrix[chosen[part]] - offset
                norms[part] = memory.xp.square(matrix[part]).sum(axis=1)
        return Dense(memory, norms, matrix)

    def vectors(self, rows: HostArray) -> Any:
        if self.source.is_sparse:
            return _host_csr(self.source.take(rows)).astype(FLOAT64)
        vectors, chosen = np.empty((len(rows), self.source.n_columns)), self.memory.send(rows)
        for part in self._blocks(len(rows)):
            with self.memory.writing(vectors[part]) as out:
                out[...] = self._matrix[chosen[part]]
        return vectors

    @cached_property
    def _row_moments(self) -> HostArray:
        moments = self.memory.xp.empty((2, self.source.n_rows), FLOAT64)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in self._blocks(self.source.n_rows):
                block = self._matrix[rows].astype(FLOAT64)
                moments[0, rows] = means = block.mean(axis=1)
                block -= means[:, None]
                moments[1, rows] = self.memory.xp.square(block).mean(axis=1)
        return self.memory.fetch(moments)

    def _gather(self) -> Array:
        source, memory = self.source, self.memory
        if source.is_sparse:
            return memory.bring(_host_csr(source).toarray(), source.dtype)
        if (matrix := Dataset.prepare(source, memory).resident) is None:
            self._check_room(2 * source.n_rows * source.n_columns * FLOAT64.itemsize)
        return matrix

    def _check_room(self, n_bytes: int) -> None:
        if n_bytes > _MOST_MEMORY_SHARE * self.memory.capacity:
            raise MemoryError(
                f"An SVM keeps X and a centred copy in memory: about {format_bytes(n_bytes)}, "
                f"which leaves too little of the {format_bytes(self.memory.capacity)} available."
            )

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        """On the host, small enough for the cache."""
        is_host = self.memory.gpu_index is None
        n_cells = _HOST_BLOCK_CELLS if is_host else self.memory.block_bytes // FLOAT64.itemsize
        return slices(n_rows, n_cells // self.source.n_columns)


class SparseFeatures(Features):
    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        super().__init__(source, memory, first_row)
        self._matrix = matrix = _host_csr(source, memory).astype(FLOAT64, copy=False)
        if not np.isfinite(matrix.data).all():
            entry = np.isfinite(matrix.data).argmin()
            row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
            raise self._refusal(matrix.data[entry], row, matrix.indices[entry])

    @cached_property
    def centre(self) -> HostArray | None:
        """Only columns that are mostly stored have a median, so rows stay sparse."""
        some, centre = self._matrix[self._centring_rows], np.zeros(self.source.n_columns)
        full = np.flatnonzero(2 * np.bincount(some.indices) > some.shape[0])
        centre[full] = _medians(some[:, full].toarray())
        return centre if centre.any() else None

    def points(self, rows: HostArray, centre: HostArray | None, real: DType) -> Points:
        return Sparse.of(centred(self._matrix[rows], centre), self.memory, real)

    def vectors(self, rows: HostArray) -> Any:
        return self._matrix[rows]

    @cached_property
    def _row_moments(self) -> HostArray:
        with np.errstate(over="ignore", invalid="ignore"):
            means = self._matrix.mean(axis=1)
            return np.array([means, self._matrix.power(2).mean(axis=1) - means**2])


class PrecomputedFeatures(Features):
    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        if source.is_sparse:
            raise TypeError("Sparse precomputed kernels are not supported.")
        super().__init__(source, memory, first_row)
        self._peak = 0.0
        for block in Dataset.streamed(source, memory).blocks():
            self._check_finite(block.values, block.first_row)
            self._peak = max(self._peak, float(block.values.max()), -float(block.values.min()))

    def points(self, rows: HostArray, centre: HostArray | None, real: DType) -> Points:
        with np.errstate(over="ignore"):
            bounds = np.full(len(rows), self._peak).astype(real)
        return Precomputed(self.memory, self.memory.send(bounds), self.source, rows)

    def vectors(self, rows: HostArray) -> HostArray:
        return np.empty((0, 0))


def centred(matrix: Any, centre: HostArray | None) -> Any:
    if centre is None:
        return matrix
    if not scipy.sparse.issparse(matrix):
        return matrix - centre
    return matrix - scipy.sparse.csr_array(centre[None])[np.zeros(matrix.shape[0], np.intp)]


def _medians(rows: HostArray) -> HostArray:
    """A mean would follow one extreme cell, and give all other rows a large offset."""
    return np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2].astype(FLOAT64)


def _host_csr(source: Source, memory: Memory | None = None) -> Any:
    memory = memory if memory and source.gpu_index is not None else HostMemory()
    parts = [
        values if source.is_sparse else memory.fetch(memory.bring(values, source.dtype))
        for values, *_ in source.blocks()
    ]
    empty = scipy.sparse.csr_array((0, source.n_columns), dtype=source.dtype)
    return scipy.sparse.vstack([empty, *map(scipy.sparse.csr_array, parts)], format="csr")
