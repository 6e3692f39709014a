"""The fused CPU kernel, which standardizes dense data and multiplies it by a few vectors.

Four lines at a time are standardized into a small tile that stays in cache. Every product is then
one of two vectorized loops over that tile: dot products with its lines, or a weighted sum of them.

                    lines are rows       lines are columns
    vectors Aᵀ      _add_dot_products    _add_weighted_lines
    scores A        _add_weighted_lines  _add_dot_products
"""

import numpy as np

from breakeven.cpu.jit import compiled, compiled_reordering
from breakeven.cpu.team import Member, static_range
from breakeven.decomposition.cpu.lines import LINES_PER_TILE, DenseLines
from breakeven.decomposition.cpu.standardize import load_tile
from breakeven.utils.arrays import HostArray

# Sums over this many rows are added to a float64 total, which bounds float32's rounding error.
_CHUNK_ROWS = 1024


@compiled
def multiply(
    member: Member,
    lines: DenseLines,
    constants: HostArray,
    vectors: HostArray,
    scores: HostArray,
    totals: HostArray,
) -> None:
    """Compute scores = vectors Aᵀ and then totals[rank] += scores A, for this thread's rows.

    An empty argument leaves out a part:

    - With empty `vectors`, the scores are an input.
    - With empty `scores`, they are computed but not stored.
    - With empty `totals`, only the scores are computed.

    The input vectors must be padded with zeros to an even number, and to a length that is a
    multiple of `LINES_PER_TILE`.
    """
    n_rows = lines.n_lines if lines.are_rows else lines.length
    n_columns = lines.length if lines.are_rows else lines.n_lines
    projects, back_projects = len(vectors) > 0, len(totals) > 0
    n_vectors = max(len(vectors), len(scores))
    tile = np.zeros((LINES_PER_TILE, n_columns if lines.are_rows else _CHUNK_ROWS), constants.dtype)
    chunk_scores = np.empty((n_vectors, _CHUNK_ROWS), constants.dtype)
    chunk_totals = np.empty((n_vectors, totals.shape[2]), constants.dtype)
    first_row, stop_row = static_range(member, n_rows, LINES_PER_TILE)
    for start in range(first_row, stop_row, _CHUNK_ROWS):
        length = min(_CHUNK_ROWS, stop_row - start)
        chunk_scores[:] = 0
        chunk_totals[:] = 0
        if not projects:
            _copy_columns(scores, start, chunk_scores, 0, length)
        if lines.are_rows:
            for row in range(0, length, LINES_PER_TILE):
                load_tile(lines, start + row, 0, n_columns, constants, tile)
                if projects:
                    _add_dot_products(tile, n_columns, vectors, chunk_scores, row)
                if back_projects:
                    _add_weighted_lines(tile, n_columns, chunk_scores, row, chunk_totals)
        else:
            # A score needs every column, so the chunk is read once for each product.
            for column in range(0, n_columns if projects else 0, LINES_PER_TILE):
                load_tile(lines, column, start, length, constants, tile)
                _add_weighted_lines(tile, length, vectors, column, chunk_scores)
            for column in range(0, n_columns if back_projects else 0, LINES_PER_TILE):
                load_tile(lines, column, start, length, constants, tile)
                _add_dot_products(tile, length, chunk_scores, chunk_totals, column)
        if projects:
            _copy_columns(chunk_scores, 0, scores, start, length)
        for vector in range(n_vectors if back_projects else 0):
            for column in range(n_columns):
                totals[member.rank, vector, column] += chunk_totals[vector, column]


@compiled
def _copy_columns(source: HostArray, start: int, out: HostArray, out_start: int, n: int) -> None:
    for row in range(min(len(source), len(out))):
        for i in range(n):
            out[row, out_start + i] = source[row, start + i]


@compiled_reordering
def _add_dot_products(
    tile: HostArray, length: int, vectors: HostArray, out: HostArray, first: int
) -> None:
    """Add vectors[v] · tile[line] to out[v, first + line].

    Two vectors and four lines make eight running sums, which fill the vector registers.
    """
    zero = tile.dtype.type(0)
    for v in range(0, len(vectors), 2):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
        for i in range(length):
            a, b = vectors[v, i], vectors[v + 1, i]
            x0, x1, x2, x3 = tile[0, i], tile[1, i], tile[2, i], tile[3, i]
            a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
            b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
        _add_four(out, v, first, a0, a1, a2, a3)
        _add_four(out, v + 1, first, b0, b1, b2, b3)


@compiled
def _add_four(out: HostArray, row: int, first: int, a: float, b: float, c: float, d: float) -> None:
    out[row, first] += a
    out[row, first + 1] += b
    out[row, first + 2] += c
    out[row, first + 3] += d


@compiled_reordering
def _add_weighted_lines(
    tile: HostArray, length: int, weights: HostArray, first: int, out: HostArray
) -> None:
    """Add weights[v, first + line] * tile[line] to out[v], for each of the four lines."""
    for v in range(len(out)):
        w0, w1 = weights[v, first], weights[v, first + 1]
        w2, w3 = weights[v, first + 2], weights[v, first + 3]
        for i in range(length):
            out[v, i] += w0 * tile[0, i] + w1 * tile[1, i] + w2 * tile[2, i] + w3 * tile[3, i]
