"""Rows down trees on the CPU, a tile of rows at a time."""

import numpy as np

from breakeven.cpu.intrinsics import unlikely
from breakeven.cpu.jit import Integer, compiled, compiled_inline
from breakeven.cpu.simd import load, repeat, store, where
from breakeven.cpu.team import Member, is_cancelled, share
from breakeven.trees.categories import Lookup
from breakeven.trees.packing import CATEGORICAL, FLAG_BITS, FORKS_A_WALK, MISSING_LEFT, Packed
from breakeven.trees.tiles import TILE_ROWS, Cells, category_index, load_column
from breakeven.utils.arrays import HostArray

_SHEET_BYTES, _MOST_CACHED_NODES = 1 << 20, 1 << 16
_AT, _WALKING, _EVERYONE, _HEEDED = range(4)


@compiled
def descend(
    member: Member,
    cells: Cells,
    trees: Packed,
    lookup: Lookup,
    columns: HostArray,
    first_tree: int,
    last_tree: int,
    skipped: HostArray,
    sums: HostArray,
    leaves: HostArray,
) -> None:
    """Add the leaves' values to `sums`, or note the leaves. One of the two has no columns."""
    start, stop = share(member, cells.n_rows, TILE_ROWS)
    real = trees.nodes["threshold"]
    # Trees that overflow the cache take many tiles each, so as to be fetched less often.
    tile_bytes = TILE_ROWS * (len(columns) * real.itemsize + 8 * sums.shape[1])
    n_tiles = _SHEET_BYTES // tile_bytes if len(trees.nodes) > _MOST_CACHED_NODES else 1
    n_tiles = max(min(n_tiles, (stop - start + TILE_ROWS - 1) // TILE_ROWS), 1)
    tiles = np.zeros((n_tiles, len(columns), TILE_ROWS), real.dtype)
    totals = np.empty((n_tiles, sums.shape[1], TILE_ROWS))
    lanes = np.empty((4, TILE_ROWS), np.uint32)
    for row in range(TILE_ROWS):
        lanes[_EVERYONE, row] = row
    for sheet in range(start, stop, n_tiles * TILE_ROWS):
        firsts = range(sheet, min(sheet + n_tiles * TILE_ROWS, stop), TILE_ROWS)
        for i, first in enumerate(firsts):
            _load_tile(cells, first, min(TILE_ROWS, stop - first), columns, lookup, tiles[i])
            _copy(sums[first:].T, totals[i], min(TILE_ROWS, stop - first))
        for tree in range(first_tree, last_tree):
            if is_cancelled(member):
                return
            for i, first in enumerate(firsts):
                n_rows = min(TILE_ROWS, stop - first)
                _descend_tile(trees, tree, tiles[i], first, n_rows, skipped, lanes, totals[i])
                for row in range(n_rows if leaves.shape[1] else 0):
                    leaves[first + row, tree - first_tree] = lanes[_AT, row]
        for i, first in enumerate(firsts):
            _copy(totals[i], sums[first:].T, min(TILE_ROWS, stop - first))


@compiled_inline
def _descend_tile(
    trees: Packed,
    tree: int,
    tile: HostArray,
    first_row: int,
    n_rows: int,
    skipped: HostArray,
    lanes: HostArray,
    totals: HostArray,
) -> None:
    at, rows = lanes[_AT], lanes[_EVERYONE, :n_rows]
    if len(skipped):
        rows = lanes[_HEEDED, : _list_heeded(skipped, tree, first_row, n_rows, lanes[_HEEDED])]
    if 0 < trees.first_forks[tree + 1] - trees.first_forks[tree] <= FORKS_A_WALK * n_rows:
        _sweep(trees, tree, tile, at)
    else:
        _walk(trees, tree, tile, rows, at, lanes[_WALKING])
    _add_values(trees, tree, at, rows, totals)


@compiled_inline
def _copy(source: HostArray, destination: HostArray, n_rows: int) -> None:
    for output in range(len(source)):
        for row in range(n_rows):
            destination[output, row] = source[output, row]


@compiled_inline
def _load_tile(
    cells: Cells, first_row: int, n_rows: int, columns: HostArray, lookup: Lookup, tile: HostArray
) -> None:
    for place, column in enumerate(columns):
        values = tile[place]
        load_column(cells, first_row, n_rows, column, values)
        if lookup.is_categorical[place]:
            for row in range(n_rows):
                index = category_index(lookup, place, values[row])
                values[row] = index if index >= 0 else np.nan


@compiled_inline
def _list_heeded(skipped: HostArray, tree: int, first_row: int, n_rows: int, out: HostArray) -> int:
    count = 0
    for row in range(n_rows):
        out[count] = row
        count += 1 - (skipped[tree >> 3, first_row + row] >> (tree & 7) & 1)
    return count


@compiled_inline
def _place(trees: Packed, word: int) -> Integer:
    return np.uint64((word & (1 << trees.link_shift) - 1) >> FLAG_BITS)


@compiled_inline
def _sweep(trees: Packed, tree: int, tile: HostArray, at: HostArray) -> None:
    """For small trees: test all rows at every fork, in vectors, and move those that are there."""
    places = repeat(np.uint32(0), TILE_ROWS)
    for fork in trees.forks[trees.first_forks[tree] : trees.first_forks[tree + 1]]:
        word, threshold = trees.nodes[np.uint64(fork)]["word"], trees.nodes[fork]["threshold"]
        values = load(tile, np.int64(_place(trees, word)) * TILE_ROWS, TILE_ROWS)
        here, left = places == fork - trees.roots[tree], word >> trees.link_shift
        if word & MISSING_LEFT:
            places = where(here & (values > threshold), left + 1, where(here, left, places))
        else:
            places = where(here & (values <= threshold), left, where(here, left + 1, places))
    store(at, 0, places)


@compiled_inline
def _walk(
    trees: Packed, tree: int, tile: HostArray, rows: HostArray, at: HostArray, walking: HostArray
) -> None:
    """Rows take one step each in turn, so that no load waits for another."""
    nodes, set_starts = trees.nodes[trees.roots[tree] :], trees.set_starts[trees.roots[tree] :]
    for i, row in enumerate(rows):
        at[row], walking[i] = 0, row
    n_walking = len(rows) if nodes[0]["word"] >= 0 else 0
    while n_walking:
        for row in walking[:n_walking]:
            word, threshold = nodes[at[row]]["word"], nodes[at[row]]["threshold"]
            value = tile[_place(trees, word), row]
            goes_left = value <= threshold
            if unlikely(np.isnan(value)):
                goes_left = word & MISSING_LEFT != 0
            elif unlikely(word & CATEGORICAL != 0):
                bits = trees.set_words[np.uint64(set_starts[at[row]] + (int(value) >> 5))]
                goes_left = bits >> (int(value) & 31) & 1 != 0
            at[row] = (word >> trees.link_shift) + 1 - goes_left
        n_kept = 0
        for row in walking[:n_walking]:
            walking[np.uint64(n_kept)] = row
            n_kept += nodes[at[row]]["word"] >= 0
        n_walking = n_kept


@compiled_inline
def _add_values(
    trees: Packed, tree: int, at: HostArray, rows: HostArray, totals: HostArray
) -> None:
    nodes = trees.nodes[trees.roots[tree] :]
    if len(totals) == 1:
        for row in rows:
            totals[0, row] += trees.values[np.uint32(~nodes[at[row]]["word"])]["value"]
        return
    for row in rows if len(totals) else rows[:0]:
        link = np.uint32(~nodes[at[row]]["word"])
        while True:
            entry = trees.values[link]
            totals[np.uint32(entry["output"]), row] += entry["value"]
            if not unlikely(not entry["is_last"]):
                break
            link = np.uint32(link + 1)
