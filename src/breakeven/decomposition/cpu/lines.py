"""A view of a dense block that lets one compiled kernel serve every memory layout.

A *line* is a row of a row-major block, or a column of a column-major one. Kernels read along
lines, because that follows the order of the values in memory.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.utils.arrays import HostArray, address_of, element_strides, is_row_major

# The fused product works on this many lines at once. Threads split rows at multiples of it.
LINES_PER_TILE = 4
_MERGED_LENGTH = 256


class DenseLines(NamedTuple):
    """A dense block as an address and strides. Strides count elements."""

    address: int
    zero: Any  # A value of the block's dtype, from which Numba infers the pointer's type.
    n_lines: int
    length: int
    line_stride: int
    stride: int
    are_rows: bool

    @classmethod
    def of(cls, values: HostArray) -> "DenseLines":
        are_rows = is_row_major(values)
        lines = values if are_rows else values.T
        (n_lines, length), zero = lines.shape, lines.dtype.type(0)
        return cls(address_of(lines), zero, n_lines, length, *element_strides(lines), are_rows)


@compiled
def rows_to_merge(lines: DenseLines) -> int:
    """Return how many short, adjacent rows to read as one long row, which vectorizes better."""
    are_adjacent = lines.line_stride == lines.length * lines.stride
    return max(1, _MERGED_LENGTH // lines.length) if are_adjacent else 1


@compiled
def repeat_row(values: HostArray, n_times: int) -> HostArray:
    """Repeat per-column values to match merged rows, like `np.tile`."""
    out = np.empty(len(values) * n_times, values.dtype)
    for copy in range(n_times):
        for i in range(len(values)):
            out[copy * len(values) + i] = values[i]
    return out
