"""The words in which a model from outside is checked, before a kernel trusts its indices."""

from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray

MAX_COUNT = 2**31 - 1


def require(is_met: Any, fault: str) -> None:
    if not is_met:
        raise ValueError(f"The model is not sound: {fault}.")


def check_array(array: Any, name: str, dtype: Any, *shape: int | None) -> HostArray:
    """A size of None is free, and so is a `dtype` of None."""
    require(isinstance(array, np.ndarray), f"{name} is no array")
    require(dtype is None or array.dtype == dtype, f"{name} has the type {array.dtype}")
    pairs = zip(array.shape, shape, strict=False)
    fits = array.ndim == len(shape) and all(wanted in (None, size) for size, wanted in pairs)
    require(fits, f"{name} has the shape {array.shape}")
    return array


def check_number(value: Any, name: str, least: int = 0, most: int = MAX_COUNT) -> int:
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    require(is_integer and least <= value <= most, f"{name} is not from {least:,} to {most:,}")
    return int(value)


def check_range(array: HostArray, name: str, least: Any, limit: Any) -> None:
    require(((least <= array) & (array < limit)).all(), f"{name} has an index out of range")


def check_offsets(starts: Any, name: str, total: int, least_step: int) -> None:
    """Of runs that cover `total` items."""
    check_range(check_array(starts, name, np.int64, None), name, 0, total + 1)
    covers = len(starts) > 1 and starts[0] == 0 and starts[-1] == total
    require(covers and (np.diff(starts) >= least_step).all(), f"{name} is out of order")
