"""Rows down trees on the CPU, a tile of rows at a time."""

import numpy as np

from breakeven.runtime.arrays import HostArray
from breakeven.runtime.jit import compiled, compiled_inline
from breakeven.runtime.simd import load, repeat, store, where
from breakeven.runtime.team import Member, is_disbanded, share
from breakeven.trees.blocks import Cells
from breakeven.trees.categories import Lookup
from breakeven.trees.packing import CATEGORICAL, FLAG_BITS, MISSING_LEFT, Packed
from breakeven.trees.tiles import TILE_ROWS, category_index, load_column

# Testing a whole tile at one fork costs about as much as walking one row down a whole tree.
_FORKS_A_WALK = 2


@compiled
def descend(
    member: Member,
    cells: Cells,
    trees: Packed,
    lookup: Lookup,
    columns: HostArray,
    first_tree: int,
    last_tree: int,
    sums: HostArray,
    leaves: HostArray,
) -> None:
    """Add the leaves' values to `sums`, or note the leaves. One of the two has no columns."""
    tile = np.zeros((len(columns), TILE_ROWS), trees.nodes["threshold"].dtype)
    totals = np.empty((sums.shape[1], TILE_ROWS))
    at, walking = np.empty(TILE_ROWS, np.uint32), np.empty(TILE_ROWS, np.uint32)
    start, stop = share(member, cells.n_rows, TILE_ROWS)
    for first_row in range(start, stop, TILE_ROWS):
        if is_disbanded(member):
            return
        n_rows = min(TILE_ROWS, stop - first_row)
        _load_tile(cells, first_row, n_rows, columns, lookup, tile)
        _copy(sums[first_row:].T, totals, n_rows)
        for tree in range(first_tree, last_tree):
            links = trees.links[trees.roots[tree] :]
            n_forks = trees.first_forks[tree + 1] - trees.first_forks[tree]
            if n_forks <= _FORKS_A_WALK * n_rows and not trees.has_sets[tree]:
                _sweep(trees, tree, tile, at)
            else:
                _walk(trees, tree, tile, n_rows, at, walking)
            if leaves.shape[1]:
                for row in range(n_rows):
                    leaves[first_row + row, tree - first_tree] = at[row]
                continue
            for output in range(trees.values.shape[1]):
                total, values = totals[trees.first_outputs[tree] + output], trees.values[:, output]
                for row in range(n_rows):
                    total[row] += values[np.uint32(links[at[row]])]
        _copy(totals, sums[first_row:].T, n_rows)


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
def _sweep(trees: Packed, tree: int, tile: HostArray, at: HostArray) -> None:
    """For small trees: test all rows at every fork, in vectors, and move those that are there."""
    places = repeat(np.uint32(0), TILE_ROWS)
    for fork in trees.forks[trees.first_forks[tree] : trees.first_forks[tree + 1]]:
        node = trees.nodes[np.uint64(fork)]
        values = load(tile, (node["test"] >> FLAG_BITS) * TILE_ROWS, TILE_ROWS)
        here = places == fork - trees.roots[tree]
        left, right = node["link"], node["link"] + 1
        if node["test"] & MISSING_LEFT:
            places = where(here & (values > node["threshold"]), right, where(here, left, places))
        else:
            places = where(here & (values <= node["threshold"]), left, where(here, right, places))
    store(at, 0, places)


@compiled_inline
def _walk(
    trees: Packed, tree: int, tile: HostArray, n_rows: int, at: HostArray, walking: HostArray
) -> None:
    """Rows take one step each in turn, so that no load waits for another."""
    nodes, set_starts = trees.nodes[trees.roots[tree] :], trees.set_starts[trees.roots[tree] :]
    for row in range(n_rows):
        at[row], walking[row] = 0, row
    n_walking = n_rows if nodes[0]["test"] >= 0 else 0
    while n_walking:
        n_kept = 0
        for row in walking[:n_walking]:
            node = nodes[at[row]]
            value = tile[np.uint32(node["test"] >> FLAG_BITS), row]
            goes_left = value <= node["threshold"]
            if np.isnan(value):
                goes_left = node["test"] & MISSING_LEFT != 0
            elif node["test"] & CATEGORICAL:
                word = trees.set_words[np.uint64(set_starts[at[row]] + (int(value) >> 5))]
                goes_left = word >> (int(value) & 31) & 1 != 0
            at[row] = node["link"] + 1 - goes_left
            walking[np.uint64(n_kept)] = row
            n_kept += nodes[at[row]]["test"] >= 0
        n_walking = n_kept
