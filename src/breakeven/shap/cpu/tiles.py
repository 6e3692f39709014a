"""Tiles of `LANES` rows, in which the kernels read their input and keep their sums.

An array of tiles is [tile, column or cell, row]. `cell_index` numbers the cells.
"""

from typing import Any

import numpy as np

from breakeven.cpu import simd
from breakeven.cpu.jit import compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, static_range
from breakeven.shap.structs import LANES, MISSING_GOES_LEFT, Destination, SplitTable
from breakeven.trees.cpu.tiles import StridedMatrix, category_index, load_column
from breakeven.trees.ensemble import NUMERIC
from breakeven.trees.structs import CategoryLookup
from breakeven.utils.arrays import HostArray


@compiled
def read_tiles(
    member: Member,
    matrix: StridedMatrix,
    example: HostArray,
    columns: HostArray,
    lookup: CategoryLookup,
    tiles: HostArray,
) -> None:
    """Copy some columns, with each category's index in its place, or NaN if it is unknown.

    `example` has the matrix's dtype.
    """
    values = np.zeros(LANES, example.dtype)
    start, stop = static_range(member, len(tiles), 1)
    for tile in range(start, stop):
        n_rows = min(LANES, matrix.n_rows - tile * LANES)
        for column in range(len(columns)):
            load_column(matrix, tile * LANES, n_rows, columns[column], values)
            tiles[tile, column, n_rows:] = np.nan
            for row in range(n_rows):
                tiles[tile, column, row] = values[row]
                if lookup.is_categorical[column]:
                    index = category_index(lookup, column, tiles[tile, column, row])
                    tiles[tile, column, row] = index if index >= 0 else np.nan


@compiled
def write_values(member: Member, sums: HostArray, to: Destination, out: HostArray) -> None:
    """Write the sums of the used columns into a result.

    The sum of a pair is shared between its two orders, and taken off both columns' own values.
    """
    start, stop = static_range(member, len(out), LANES)
    for row in range(start, stop):
        cells = sums[row // LANES, :, row % LANES]
        for output in range(to.n_outputs):
            source, scale = to.sources[output], to.scales[output]
            for i, column in enumerate(to.used_columns):
                value = cells[cell_index(to.n_used, to.has_pairs, source, i, i)]
                for j in range(to.n_used * to.has_pairs):
                    if j != i:
                        half = cells[cell_index(to.n_used, True, source, i, j)] / 2
                        out[row, column, to.used_columns[j], output] = half * scale
                        value -= half
                out[row, column, column * to.has_pairs, output] = value * scale


@compiled_inline
def cell_index(n_used: int, has_pairs: int, output: int, i: int, j: int) -> int:
    """Number the sum of columns i and j, which are equal unless there are pairs."""
    if not has_pairs:
        return output * n_used + i
    high, low = max(i, j), min(i, j)
    return (output * n_used * (n_used + 1) + high * (high + 1)) // 2 + low


@compiled_inline
def get(array: HostArray, index: int) -> simd.Lanes:
    """Read a vector from a contiguous array of them."""
    return simd.load(array, index * LANES, LANES)


@compiled_inline
def put(array: HostArray, index: int, vector: simd.Lanes) -> None:
    simd.store(array, index * LANES, vector)


@compiled_inline
def add(array: HostArray, index: int, vector: simd.Lanes) -> None:
    put(array, index, get(array, index) + vector)


@compiled_inline
def goes_left(table: SplitTable, index: int, tile: HostArray, scratch: HostArray) -> simd.Lanes:
    """Test a tile's rows at a split. `scratch` is room for one vector."""
    split = table.splits[index]
    values, threshold = get(tile, split.column), table.thresholds[index]
    if split.set_start != NUMERIC:
        _mark_outside_set(table.set_words, split, tile, scratch)
        values, threshold = get(scratch, 0), 0.0
    if split.flags & MISSING_GOES_LEFT:
        return (values > threshold) ^ True
    return values <= threshold


@compiled_helper
def _mark_outside_set(words: HostArray, split: Any, tile: HostArray, out: HostArray) -> None:
    """Write 0 for a category in the split's set, 1 for any other, and NaN for a missing one."""
    for row in range(LANES):
        out[row] = value = tile[split.column, row]
        if not np.isnan(value):
            out[row] = ~words[split.set_start + (int(value) >> 5)] >> (int(value) & 31) & 1


@compiled_helper
def my_part(member: Member, sums: HostArray, n_items: int) -> tuple[int, int, int, int, int]:
    """Return a member's copy of the sums, its range of tiles, and its range of the model's items.

    If `sums` has a copy for each member, they divide the model. Otherwise they divide the tiles.
    """
    if len(sums) > 1:
        start, stop = static_range(member, n_items, 1)
        return member.rank, 0, sums.shape[1], start, stop
    start, stop = static_range(member, sums.shape[1], 1)
    return 0, start, stop, 0, n_items
