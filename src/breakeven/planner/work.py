"""A call's work, counted in units that do not depend on the device."""

from dataclasses import dataclass
from typing import Self

from breakeven.data.source import Source, float_dtype
from breakeven.runtime.arrays import FLOAT32, FLOAT64, DType


@dataclass(frozen=True)
class Work:
    passes: float = 0  # over the input; each one reloads it if it does not fit in memory
    bytes: float = 0  # through the device's memory
    flops32: float = 0
    flops64: float = 0
    steps: float = 0  # dispatches that the host waits for
    eigen_orders: float = 0  # summed over dense eigenproblems, as are the cubes
    eigen_cubes: float = 0

    @classmethod
    def of_flops(cls, flops: float, dtype: DType) -> Self:
        return cls(flops32=flops) if dtype == FLOAT32 else cls(flops64=flops)

    @classmethod
    def of_eigenproblem(cls, order: float) -> Self:
        return cls(eigen_orders=order, eigen_cubes=float(order) ** 3)

    def __add__(self, other: "Work") -> "Work":
        return Work(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __rmul__(self, times: float) -> "Work":
        return Work(*(times * amount for amount in vars(self).values()))


@dataclass(frozen=True)
class DataProfile:
    """All that planning needs to know of an input."""

    n_rows: int
    n_columns: int
    n_stored: int
    n_bytes: int
    dtype: DType  # of the results
    is_file: bool = False
    is_sparse: bool = False
    gpu_index: int | None = None

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls(
            *source.shape,
            source.n_stored,
            source.n_bytes,
            float_dtype(source.dtype),
            source.is_file,
            source.is_sparse,
            source.gpu_index,
        )

    @classmethod
    def of_shape(cls, n_rows: int, n_columns: int, dtype: DType = FLOAT64) -> Self:
        """A dense array on the host."""
        cells = n_rows * n_columns
        return cls(n_rows, n_columns, cells, cells * dtype.itemsize, dtype)
