"""Type aliases and small helpers for code that runs on both NumPy and CuPy arrays."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

HostArray: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
# CuPy is optional, so its arrays have no type that can be named here.
GpuArray: TypeAlias = Any
Array: TypeAlias = Any
Count = TypeVar("Count", int, HostArray)

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
_CACHE_LINE = 64


def address_of(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def element_strides(matrix: Array) -> tuple[int, int]:
    """The strides to the next row and to the next column, in elements."""
    return matrix.strides[0] // matrix.itemsize, matrix.strides[1] // matrix.itemsize


def is_row_major(matrix: Array) -> bool:
    """Whether a walk along a row stays closer in memory than a walk down a column."""
    n_rows, n_columns = matrix.shape
    if n_rows == 1 or n_columns == 1:
        return n_rows == 1
    return abs(matrix.strides[1]) <= abs(matrix.strides[0])


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> HostArray:
    """An empty array that starts on a cache line, so that no SIMD vector straddles two."""
    n_bytes = math.prod(shape) * dtype.itemsize
    space = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -address_of(space) % _CACHE_LINE
    return space[start : start + n_bytes].view(dtype).reshape(shape)


def ceil_div(total: Count, part: int) -> Count:
    return -(-total // part)


def round_up(total: int, multiple: int) -> int:
    return ceil_div(total, multiple) * multiple


def slices(total: int, step: int) -> Iterator[slice]:
    """Cut `range(total)` into slices of length `step`, which is taken to be at least 1."""
    step = max(step, 1)
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def as_builtin(value: Any) -> Any:
    """Convert a NumPy scalar to Python's, which cannot overflow. Other values pass through."""
    return value.item() if isinstance(value, np.generic) else value
