"""The CPU kernel that finds the values which the bin sample missed."""

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, static_range
from breakeven.trees.cpu.tiles import TILE_ROWS, StridedMatrix, load_column
from breakeven.utils.arrays import HostArray

_SLOTS_PER_VALUE, _HASH_FACTOR = 4, np.uint64(0x9E3779B97F4A7C15)


@compiled
def mark_unseen(
    member: Member,
    matrix: StridedMatrix,
    zero: float,
    columns: HostArray,
    seen: HostArray,
    n_seen: HostArray,
    marks: HostArray,
) -> None:
    """Mark each value of `columns[i]` that is not NaN and not among `seen[i, : n_seen[i]]`.

    `zero` gives the matrix's dtype. A direct-mapped cache of each column's seen values saves most
    of the binary searches.
    """
    n_slots = _SLOTS_PER_VALUE * seen.shape[1]
    caches, shift = np.full((len(columns), n_slots), np.nan), np.uint64(64 - np.log2(n_slots))
    values = np.full(TILE_ROWS, zero)
    start, stop = static_range(member, matrix.n_rows, TILE_ROWS)
    for tile_start in range(start, stop, TILE_ROWS):
        n_rows = min(TILE_ROWS, stop - tile_start)
        for i, column in enumerate(columns):
            load_column(matrix, tile_start, n_rows, column, values)
            for row in range(n_rows):
                value = np.float64(values[row])
                bits = np.float64(value).view(np.uint64)
                slot = (bits ^ bits >> np.uint64(32)) * _HASH_FACTOR >> shift
                if (caches[i, slot] == value) | np.isnan(value):
                    continue
                index, count = 0, n_seen[i]
                while count > 1:
                    index += (count >> 1) * (seen[i, index + (count >> 1)] <= value)
                    count -= count >> 1
                if count and seen[i, index] == value:
                    caches[i, slot] = value
                else:
                    marks[tile_start + row, i % marks.shape[1]] = True
