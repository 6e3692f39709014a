"""Matrices of dot products, which threads fill tile by tile."""

from collections.abc import Callable, Iterator
from itertools import product
from math import isqrt

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, is_cancelled, run_team, team_size
from breakeven.svm.structs import CsrArrays
from breakeven.utils.arrays import HostArray, slices

# A thread gets few tiles, since it waits for the GIL before each.
_MAX_TILE_SIDE, _TILES_PER_THREAD = 512, 2
_MIN_FLOPS_PER_THREAD, _MIN_CELLS_PER_THREAD = 1 << 23, 1 << 17
_SPARSE_TILE_CELLS = 1 << 18
_MIN_COLUMNS_TO_MIRROR = 48  # With fewer, a dot product is cheaper to compute than to copy.
_MIRRORED_ROWS = 64


def multiply_dense(left: HostArray, right: HostArray, out: HostArray) -> None:
    """Compute `left @ right.T`. A Gram matrix has only its upper tiles computed, and mirrored."""
    n_threads = team_size(out.size * (16 + left.shape[1]), _MIN_FLOPS_PER_THREAD)
    cells = out.size // (_TILES_PER_THREAD * n_threads if n_threads > 1 else 1)
    side = min(max(isqrt(cells), cells // max(min(out.shape), 1), 1), _MAX_TILE_SIDE)
    is_mirrored = left is right and left.shape[1] >= _MIN_COLUMNS_TO_MIRROR

    def fill(rows: slice, columns: slice) -> None:
        if is_mirrored and columns.start < rows.start:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            np.matmul(left[rows], right[columns].T, out=out[rows, columns])
        if is_mirrored and columns != rows:
            _mirror_tile(out, rows.start, rows.stop, columns.start, columns.stop)

    tiles = list(product(slices(len(left), side), slices(len(right), side)))
    # Going along the diagonals, threads take their page faults in different rows.
    tiles.sort(key=lambda tile: tile[1].start - tile[0].start)
    run_team(n_threads, _fill_tiles, fill, iter(tiles))


def multiply_sparse(by_row: CsrArrays, by_column: CsrArrays, out: HostArray) -> None:
    """Compute `left @ right.T`, from `left` by row and `right` by column."""

    def fill(rows: slice) -> None:
        _multiply_sparse_rows(by_row, by_column, rows.start, rows.stop, out)

    tiles = [(rows,) for rows in slices(len(out), _SPARSE_TILE_CELLS // out.shape[1])]
    run_team(team_size(out.size, _MIN_CELLS_PER_THREAD), _fill_tiles, fill, iter(tiles))


def _fill_tiles(
    member: Member, fill: Callable[..., None], tiles: Iterator[tuple[slice, ...]]
) -> None:
    """Take tiles from an iterator that all the threads share."""
    for tile in tiles:
        if is_cancelled(member):
            return
        fill(*tile)


@compiled
def _mirror_tile(matrix: HostArray, top: int, bottom: int, left: int, right: int) -> None:
    """Copy a tile across the diagonal, in strips that fit in the processor's cache."""
    for first in range(top, bottom, _MIRRORED_ROWS):
        strip = matrix[first : min(first + _MIRRORED_ROWS, bottom)]
        for column in range(left, right):
            target, source = matrix[column, first:], strip[:, column]
            for row in range(len(strip)):
                target[row] = source[row]


@compiled
def _multiply_sparse_rows(
    by_row: CsrArrays, by_column: CsrArrays, start: int, stop: int, out: HostArray
) -> None:
    """Gustavson's method, in which only pairs of entries that share a column cost anything."""
    for row in range(start, stop):
        sums = out[row]
        sums[:] = 0
        for entry in range(by_row.indptr[row], by_row.indptr[row + 1]):
            column, value = by_row.indices[entry], by_row.data[entry]
            span = slice(by_column.indptr[column], by_column.indptr[column + 1])
            others, values = by_column.indices[span], by_column.data[span]
            for i in range(len(others)):
                sums[np.uint32(others[i])] += value * values[i]
