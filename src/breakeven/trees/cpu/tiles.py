"""Reading input in tiles: `TILE_ROWS` rows, transposed so that each column is contiguous."""

from typing import NamedTuple

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled_inline
from breakeven.trees.structs import CategoryLookup
from breakeven.utils.arrays import HostArray, address_of, element_strides

TILE_ROWS = 64


class StridedMatrix(NamedTuple):
    """A host matrix as an address and strides, so that one compiled kernel serves every layout."""

    address: int
    n_rows: int
    row_step: int
    column_step: int

    @classmethod
    def of(cls, matrix: HostArray) -> "StridedMatrix":
        return cls(address_of(matrix), len(matrix), *element_strides(matrix))


@compiled_inline
def load_column(
    matrix: StridedMatrix, first_row: int, n_rows: int, column: int, out: HostArray
) -> None:
    """Copy part of a column into `out`, which must have the matrix's dtype."""
    values = pointer(matrix.address, out[0])
    offset = first_row * matrix.row_step + column * matrix.column_step
    for row in range(n_rows):
        out[row] = values[offset + row * matrix.row_step]


@compiled_inline
def category_index(lookup: CategoryLookup, column: int, value: float) -> int:
    """Find a value's index among a column's categories by binary search, or return -1."""
    first, count = lookup.starts[column], lookup.starts[column + 1] - lookup.starts[column]
    if count == 0:
        return -1
    index = first
    while count > 1:
        half = count >> 1
        index += half * (lookup.values[np.uint64(index + half)] <= value)
        count -= half
    if lookup.values[index] == value:
        return index - first
    # A last NaN marks a column of an imported model's category codes. See `Categories`.
    last = lookup.starts[column + 1] - 1
    if not np.isnan(lookup.values[last]) or np.isnan(value):
        return -1
    return (index if lookup.values[index] == np.floor(value) else last) - first
