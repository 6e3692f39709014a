"""Checks on a loaded or imported model, which run before any kernel trusts its indices."""

from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray

MAX_COUNT = 2**31 - 1


def require(is_met: Any, fault: str) -> None:
    """Refuse the model unless the condition holds."""
    if not is_met:
        raise ValueError(f"The model is not valid: {fault}.")


def check_array(array: Any, name: str, dtype: Any, *shape: int | None) -> HostArray:
    """Check an array's type and shape. None allows any type, or any size on that axis."""
    require(isinstance(array, np.ndarray), f"{name} is no array")
    require(dtype is None or array.dtype == dtype, f"{name} has the type {array.dtype}")
    pairs = zip(array.shape, shape, strict=False)
    fits = array.ndim == len(shape) and all(wanted in (None, size) for size, wanted in pairs)
    require(fits, f"{name} has the shape {array.shape}")
    return array


def check_int(value: Any, name: str, low: int = 0, high: int = MAX_COUNT) -> int:
    """Check that the value is an integer from `low` to `high`, both included."""
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    require(is_integer and low <= value <= high, f"{name} is not from {low:,} to {high:,}")
    return int(value)


def check_range(array: HostArray, name: str, start: Any, stop: Any) -> None:
    """Check that all indices lie in [start, stop)."""
    require(((start <= array) & (array < stop)).all(), f"{name} has an index out of range")


def check_offsets(starts: Any, name: str, total: int, min_step: int) -> None:
    """Check offsets like CSR's: they rise from 0 to `total`, by at least `min_step` each."""
    check_range(check_array(starts, name, np.int64, None), name, 0, total + 1)
    covers = len(starts) > 1 and starts[0] == 0 and starts[-1] == total
    require(covers and (np.diff(starts) >= min_step).all(), f"{name} is out of order")
