"""Matrices of dot products, a tile to a thread."""

from collections.abc import Callable, Iterator
from itertools import product
from math import isqrt

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, is_cancelled, run_team, team_size
from breakeven.data.memory import Csr
from breakeven.utils.arrays import HostArray, slices

_MOST_TILE_ROWS, _TILES_A_THREAD = 512, 2
_LEAST_SHARE_FLOPS, _LEAST_SHARE_CELLS = 1 << 23, 1 << 17
_SPARSE_TILE_CELLS = 1 << 18
_LEAST_COLUMNS_TO_MIRROR = 48  # With fewer, a product is cheaper to compute than to copy.
_MIRRORED_ROWS = 64


def multiply_dense(left: HostArray, right: HostArray, out: HostArray) -> None:
    size = team_size(out.size * (16 + left.shape[1]), _LEAST_SHARE_FLOPS)
    # Few tiles a thread, since each one waits for the interpreter's lock.
    cells = out.size // (_TILES_A_THREAD * size if size > 1 else 1)
    side = min(max(isqrt(cells), cells // max(min(out.shape), 1), 1), _MOST_TILE_ROWS)
    is_symmetric = left is right and left.shape[1] >= _LEAST_COLUMNS_TO_MIRROR

    def fill(rows: slice, columns: slice) -> None:
        if is_symmetric and columns.start < rows.start:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            np.matmul(left[rows], right[columns].T, out=out[rows, columns])
        if is_symmetric and columns != rows:
            _mirror(out, rows.start, rows.stop, columns.start, columns.stop)

    tiles = list(product(slices(len(left), side), slices(len(right), side)))
    # In this order, threads fault in different pages.
    tiles.sort(key=lambda tile: tile[1].start - tile[0].start)
    run_team(size, _take_turns, fill, iter(tiles))


def multiply_sparse(by_row: Csr, by_column: Csr, out: HostArray) -> None:
    def fill(rows: slice) -> None:
        _scatter(by_row, by_column, rows.start, rows.stop, out)

    tiles = [(rows,) for rows in slices(len(out), _SPARSE_TILE_CELLS // out.shape[1])]
    run_team(team_size(out.size, _LEAST_SHARE_CELLS), _take_turns, fill, iter(tiles))


def _take_turns(
    member: Member, fill: Callable[..., None], tiles: Iterator[tuple[slice, ...]]
) -> None:
    for tile in tiles:
        if is_cancelled(member):
            return
        fill(*tile)


@compiled
def _mirror(matrix: HostArray, top: int, bottom: int, left: int, right: int) -> None:
    for first in range(top, bottom, _MIRRORED_ROWS):
        strip = matrix[first : min(first + _MIRRORED_ROWS, bottom)]
        for column in range(left, right):
            target, source = matrix[column, first:], strip[:, column]
            for row in range(len(strip)):
                target[row] = source[row]


@compiled
def _scatter(by_row: Csr, by_column: Csr, start: int, stop: int, out: HostArray) -> None:
    """Only pairs of entries that share a column cost anything."""
    for row in range(start, stop):
        sums = out[row]
        sums[:] = 0
        for entry in range(by_row.indptr[row], by_row.indptr[row + 1]):
            column, value = by_row.indices[entry], by_row.data[entry]
            span = slice(by_column.indptr[column], by_column.indptr[column + 1])
            others, values = by_column.indices[span], by_column.data[span]
            for i in range(len(others)):
                sums[np.uint32(others[i])] += value * values[i]
