"""Python lists as arrays."""

from typing import Any

import numpy as np

from breakeven.cpu.intrinsics import as_integer, clear_error, list_item, pending_error
from breakeven.cpu.jit import compiled_with_gil
from breakeven.utils.arrays import HostArray

_LEAST_COMPILED_LENGTH = 100_000


def as_array(values: Any) -> HostArray:
    """`np.asarray`, but several times faster for a long list of integers."""
    if type(values) is list and len(values) >= _LEAST_COMPILED_LENGTH and type(values[0]) is int:
        integers = np.empty(len(values), np.int64)
        if _read_integers(id(values), integers):
            return integers
    return np.asarray(values)


@compiled_with_gil
def _read_integers(items: int, out: HostArray) -> bool:
    """False as soon as an item is no integer, or too large: nothing is ever truncated."""
    for index in range(len(out)):
        out[index] = as_integer(list_item(items, index))
        if out[index] == -1 and pending_error():
            clear_error()
            return False
    return True
