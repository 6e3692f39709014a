"""The CPU kernel that maps values to bin indices."""

import numpy as np

from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, static_range
from breakeven.trees.cpu.tiles import TILE_ROWS, StridedMatrix, category_index, load_column
from breakeven.trees.structs import CategoryLookup
from breakeven.utils.arrays import HostArray


@compiled
def map_to_bins(
    member: Member,
    matrix: StridedMatrix,
    thresholds: HostArray,
    lookup: CategoryLookup,
    category_bins: HostArray,
    missing_bin: int,
    binned: HostArray,
    first_row: int,
) -> None:
    """Write the bin indices of this thread's rows into `binned`, whose row `first_row` is row 0."""
    values, bins = np.zeros(TILE_ROWS, thresholds.dtype), np.zeros(TILE_ROWS, np.uint32)
    n_stripes, _, width = binned.shape
    start, stop = static_range(member, matrix.n_rows, TILE_ROWS)
    for tile_start in range(start, stop, TILE_ROWS):
        n_rows = min(TILE_ROWS, stop - tile_start)
        for column in range(n_stripes * width):
            if column >= len(thresholds):
                bins[:] = 0
            elif lookup.is_categorical[column]:
                load_column(matrix, tile_start, n_rows, column, values)
                for row in range(n_rows):
                    index = category_index(lookup, column, values[row])
                    column_bins = category_bins[lookup.starts[column] :]
                    bins[row] = column_bins[index] if index >= 0 else missing_bin
            else:
                load_column(matrix, tile_start, n_rows, column, values)
                _search_bins(thresholds[column], values, missing_bin, bins)
            out = binned[column // width, first_row + tile_start :, column % width]
            for row in range(n_rows):
                out[row] = bins[row]


@compiled_inline
def _search_bins(thresholds: HostArray, values: HostArray, missing: int, bins: HostArray) -> None:
    """Count the thresholds below each value of a tile, by binary search.

    All the searches take each step together, so that no load waits for the one before it.
    """
    for row in range(TILE_ROWS):
        bins[row] = 0
    for bit in range(int(np.log2(len(thresholds))) - 1, -1, -1):
        probes = thresholds[(1 << bit) - 1 :]
        for row in range(TILE_ROWS):
            # This is a shift, because on Intel LLVM turns a product or a select into a branch.
            bins[row] += np.uint32(probes[bins[row]] < values[row]) << bit
    for row in range(TILE_ROWS):
        bins[row] = missing if np.isnan(values[row]) else bins[row] + (bins[row] >= missing)
