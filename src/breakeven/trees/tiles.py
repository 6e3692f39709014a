"""A few rows at a time, turned so that CPU kernels find each column's values side by side."""

from typing import NamedTuple

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled_inline
from breakeven.trees.categories import Lookup
from breakeven.utils.arrays import (
    HostArray,
    address_of,
    element_strides,
)

TILE_ROWS = 64


class Cells(NamedTuple):
    """A host matrix by address, so that one compiled kernel serves every layout."""

    address: int
    n_rows: int
    row_step: int
    column_step: int

    @classmethod
    def of(cls, matrix: HostArray) -> "Cells":
        return cls(address_of(matrix), len(matrix), *element_strides(matrix))


@compiled_inline
def load_column(cells: Cells, first_row: int, n_rows: int, column: int, out: HostArray) -> None:
    values = pointer(cells.address, out[0])
    corner = first_row * cells.row_step + column * cells.column_step
    for row in range(n_rows):
        out[row] = values[corner + row * cells.row_step]


@compiled_inline
def category_index(lookup: Lookup, place: int, value: float) -> int:
    """The index of `value` among the known categories of the lookup's column `place`, or -1."""
    first, count = lookup.starts[place], lookup.starts[place + 1] - lookup.starts[place]
    if count == 0:
        return -1
    at = first
    while count > 1:
        half = count >> 1
        at += half * (lookup.values[np.uint64(at + half)] <= value)
        count -= half
    if lookup.values[at] == value:
        return at - first
    last = lookup.starts[place + 1] - 1
    if not np.isnan(lookup.values[last]) or np.isnan(value):
        return -1
    return (at if lookup.values[at] == np.floor(value) else last) - first
