"""X, loaded and checked once. Points are made from it for any rows, centre and float type."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.memory import HostMemory, Memory
from breakeven.data.prepared import PreparedSource
from breakeven.data.source import Source
from breakeven.svm.points import DensePoints, Points, PrecomputedPoints, SparsePoints
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, slices
from breakeven.utils.units import format_bytes

# From this density on, dense products are faster, and a dense copy is hardly larger.
_MIN_DENSITY_TO_DENSIFY = 0.2
_MAX_CENTRING_ROWS = 127
_HOST_BLOCK_CELLS = 1 << 17  # small enough for the processor's cache
_MAX_MEMORY_FRACTION = 0.7  # for X and its centred copy


def is_worth_densifying(n_stored: int, shape: tuple[int, int]) -> bool:
    return n_stored >= _MIN_DENSITY_TO_DENSIFY * shape[0] * shape[1]


def load_features(
    source: Source,
    memory: Memory,
    is_precomputed: bool = False,
    is_sparse: bool | None = None,
    first_row: int = 0,
) -> "SvmFeatures":
    """Load a source, and check that it is finite. By default its density chooses the form.

    If the source is one block of the user's input, `first_row` locates it for error messages.
    """
    if is_sparse is None:
        is_sparse = not is_worth_densifying(source.n_stored, source.shape)
    cls = PrecomputedFeatures if is_precomputed else SparseFeatures if is_sparse else DenseFeatures
    return cls(source, memory, first_row)


class SvmFeatures(ABC):
    """A loaded input whose values are all finite."""

    is_precomputed = False
    n_bytes = 0  # that it takes in `memory`

    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        self.source, self.memory, self._first_row = source, memory, first_row

    @abstractmethod
    def to_points(self, rows: HostArray, centre: HostArray | None, dtype: DType) -> Points:
        """Subtract `centre` from those rows, and convert them to `dtype`."""

    @abstractmethod
    def fetch_rows(self, rows: HostArray) -> Any:
        """Copy those rows to the host as float64, for `support_vectors_`."""

    @property
    def centre(self) -> HostArray | None:
        """The column medians of a few rows, or None if the rows are not to be moved."""
        return None

    @property
    def _centring_rows(self) -> slice:
        return slice(None, None, 1 + self.source.n_rows // _MAX_CENTRING_ROWS)

    def variance(self, rows: HostArray) -> float:
        """The variance of all cells in those rows, for `gamma="scale"`."""
        means, variances = self._row_moments[:, rows]
        with np.errstate(over="ignore", invalid="ignore"):
            return float(variances.mean() + means.var())

    @cached_property
    def _row_moments(self) -> HostArray:
        """Each row's mean and variance, from which any fold's variance follows cheaply."""
        raise NotImplementedError

    def _check_finite(self, values: Array, first_row: int) -> None:
        xp = self.memory.xp
        if values.dtype.kind == "f" and not xp.all(xp.isfinite(values)):
            values = self.memory.to_host(values)
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise self._non_finite_error(values[row, column], first_row + row, column)

    def _non_finite_error(self, value: float, row: int, column: int) -> ValueError:
        found = "NaN" if np.isnan(value) else "infinity"
        return ValueError(
            f"Input X contains {found}, first in row {self._first_row + row} of "
            f"{self.source.describe_column(column)}. An SVM needs every value: impute or drop it."
        )


class DenseFeatures(SvmFeatures):
    """A dense matrix on the device, in the input's own type."""

    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        super().__init__(source, memory, first_row)
        self._matrix = self._load()
        self.n_bytes = self._matrix.nbytes
        for rows in self._blocks(source.n_rows):
            self._check_finite(self._matrix[rows], rows.start)

    @cached_property
    def centre(self) -> HostArray:
        return _medians(self.memory.to_host(self._matrix[self._centring_rows]))

    def to_points(self, rows: HostArray, centre: HostArray | None, dtype: DType) -> Points:
        memory, xp, shape = self.memory, self.memory.xp, (len(rows), self.source.n_columns)
        self._check_memory(self.n_bytes + shape[0] * shape[1] * dtype.itemsize)
        matrix, sq_norms = xp.empty(shape, dtype), xp.empty(len(rows), dtype)
        centre = np.zeros(shape[1]) if centre is None else centre
        # The subtraction comes before any rounding to `dtype`, so a large offset costs no digits.
        offset = memory.to_device(centre.astype(max(exact_float_dtype(self._matrix.dtype), dtype)))
        chosen = memory.to_device(rows)
        with np.errstate(over="ignore", invalid="ignore"):  # `Points.max_dot` shows an overflow.
            for block in self._blocks(len(rows)):
                points = xp.subtract(self._take(chosen[block]), offset, out=matrix[block])
                xp.copyto(sq_norms[block], xp.multiply(points, points).sum(axis=1))
        return DensePoints(memory, sq_norms, matrix)

    def fetch_rows(self, rows: HostArray) -> Any:
        if self.source.is_sparse:
            return _to_host_csr(self.source.take(rows)).astype(FLOAT64)
        vectors, chosen = np.empty((len(rows), self.source.n_columns)), self.memory.to_device(rows)
        for block in self._blocks(len(rows)):
            with self.memory.output_buffer(vectors[block]) as out:
                self.memory.xp.copyto(out, self._take(chosen[block]))
        return vectors

    def _take(self, rows: Array) -> Array:
        if self.memory.gpu_index is None:  # NumPy's `take` would first copy a strided matrix whole.
            return self._matrix[rows]
        return self.memory.xp.take(self._matrix, rows)

    @cached_property
    def _row_moments(self) -> HostArray:
        xp, (n_rows, n_columns) = self.memory.xp, self.source.shape
        moments = xp.empty((2, n_rows), FLOAT64)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in self._blocks(n_rows):
                block = xp.full(self._matrix[rows].shape, self._matrix[rows], FLOAT64)
                means = xp.divide(block.sum(axis=1), n_columns, out=moments[0, rows])
                xp.subtract(block, means[:, None], out=block)
                squares = xp.multiply(block, block, out=block)
                xp.divide(squares.sum(axis=1), n_columns, out=moments[1, rows])
        return self.memory.to_host(moments)

    def _load(self) -> Array:
        source, memory = self.source, self.memory
        if source.is_sparse:
            return memory.load_block(_to_host_csr(source).toarray(), source.dtype)
        if (matrix := PreparedSource.prepare(source, memory).resident) is None:
            # X is too large to stay on the device, so this raises.
            self._check_memory(2 * source.n_rows * source.n_columns * FLOAT64.itemsize)
        return matrix

    def _check_memory(self, n_bytes: int) -> None:
        if n_bytes > _MAX_MEMORY_FRACTION * self.memory.capacity:
            raise MemoryError(
                f"An SVM keeps X and a centred copy in memory: about {format_bytes(n_bytes)}, "
                f"which leaves too little of the {format_bytes(self.memory.capacity)} available."
            )

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        is_host = self.memory.gpu_index is None
        n_cells = _HOST_BLOCK_CELLS if is_host else self.memory.block_bytes // FLOAT64.itemsize
        return slices(n_rows, n_cells // self.source.n_columns)


class SparseFeatures(SvmFeatures):
    """A float64 CSR matrix on the host."""

    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        super().__init__(source, memory, first_row)
        self._matrix = matrix = _to_host_csr(source, memory).astype(FLOAT64, copy=False)
        if not np.isfinite(matrix.data).all():
            entry = np.isfinite(matrix.data).argmin()
            row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
            raise self._non_finite_error(matrix.data[entry], row, matrix.indices[entry])

    @cached_property
    def centre(self) -> HostArray | None:
        """The medians. Only mostly stored columns have a nonzero one, so the rows stay sparse."""
        rows, centre = self._matrix[self._centring_rows], np.zeros(self.source.n_columns)
        dense_columns = np.flatnonzero(2 * np.bincount(rows.indices) > rows.shape[0])
        centre[dense_columns] = _medians(rows[:, dense_columns].toarray())
        return centre if centre.any() else None

    def to_points(self, rows: HostArray, centre: HostArray | None, dtype: DType) -> Points:
        with np.errstate(over="ignore"):  # `Points.max_dot` shows an overflow.
            matrix = centre_rows(self._matrix[rows], centre).astype(dtype, copy=False)
            sq_norms = matrix.astype(FLOAT64).power(2).sum(axis=1).astype(dtype)
        return SparsePoints(self.memory, self.memory.to_device(sq_norms), matrix)

    def fetch_rows(self, rows: HostArray) -> Any:
        return self._matrix[rows]

    @cached_property
    def _row_moments(self) -> HostArray:
        with np.errstate(over="ignore", invalid="ignore"):
            means = self._matrix.mean(axis=1)
            return np.array([means, self._matrix.power(2).mean(axis=1) - means**2])


class PrecomputedFeatures(SvmFeatures):
    """A precomputed kernel matrix, which is checked block by block and stays where it is."""

    is_precomputed = True

    def __init__(self, source: Source, memory: Memory, first_row: int) -> None:
        if source.is_sparse:
            raise TypeError("Sparse precomputed kernels are not supported.")
        super().__init__(source, memory, first_row)
        self._peak = 0.0  # the largest absolute value
        for block in PreparedSource.streamed(source, memory).blocks():
            self._check_finite(block.values, block.first_row)
            self._peak = max(self._peak, float(block.values.max()), -float(block.values.min()))

    def to_points(self, rows: HostArray, centre: HostArray | None, dtype: DType) -> Points:
        # A linear kernel reads no norms, so these only carry the bound for `Points.max_dot`.
        with np.errstate(over="ignore"):
            sq_norms = np.full(len(rows), self._peak).astype(dtype)
        return PrecomputedPoints(self.memory, self.memory.to_device(sq_norms), self.source, rows)

    def fetch_rows(self, rows: HostArray) -> HostArray:
        return np.empty((0, 0))  # as scikit-learn's `support_vectors_`


def centre_rows(matrix: Any, centre: HostArray | None) -> Any:
    """Subtract `centre` from each row of a host matrix. A sparse matrix stays sparse."""
    if centre is None:
        return matrix
    if not scipy.sparse.issparse(matrix):
        return matrix - centre
    return matrix - scipy.sparse.csr_array(centre[None])[np.zeros(matrix.shape[0], np.intp)]


def _medians(rows: HostArray) -> HostArray:
    # A mean would follow one extreme cell, and give all other rows a large offset.
    return np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2].astype(FLOAT64)


def _to_host_csr(source: Source, memory: Memory | None = None) -> Any:
    """Read a whole source into one CSR matrix. `memory` is needed if the source is on a GPU."""
    memory = memory if memory and source.gpu_index is not None else HostMemory()
    parts = [
        values if source.is_sparse else memory.to_host(memory.load_block(values, source.dtype))
        for values, *_ in source.blocks()
    ]
    empty = scipy.sparse.csr_array((0, source.n_columns), dtype=source.dtype)
    return scipy.sparse.vstack([empty, *map(scipy.sparse.csr_array, parts)], format="csr")
