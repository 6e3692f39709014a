"""PCA's Numba kernels. Each member of the team takes a share of the rows.

Dense data is read along its lines: rows if it is row-major, else columns. Four lines at a time
are standardised into a small tile, and every product is one of two vectorised loops over it.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.data.memory import Csr
from breakeven.runtime.arrays import HostArray, address_of, is_row_major, steps_of
from breakeven.runtime.intrinsics import pointer
from breakeven.runtime.jit import compiled, compiled_reordering
from breakeven.runtime.team import Member, share

LINES = 4
# float32 sums run over this many terms before they are added to a float64 total.
_SPAN = 1024


class Lines(NamedTuple):
    """A dense block by address, so that one compiled kernel serves every memory layout."""

    address: int
    example: Any  # A value of the block's type.
    n_lines: int
    length: int
    line_step: int
    step: int
    are_rows: bool

    @classmethod
    def of(cls, values: HostArray) -> "Lines":
        are_rows = is_row_major(values)
        lines = values if are_rows else values.T
        n_lines, length = lines.shape
        example = lines.dtype.type(0)
        return cls(address_of(lines), example, n_lines, length, *steps_of(lines), are_rows)


@compiled
def moments(member: Member, lines: Lines, out: HostArray) -> None:
    """out[rank] = count, mean and squares of each column, over this member's rows."""
    start, stop = share(member, lines.n_lines if lines.are_rows else lines.length, LINES)
    count, mean, squares = out[member.rank, 0], out[member.rank, 1], out[member.rank, 2]
    row_step = lines.line_step if lines.are_rows else lines.step
    column_step = lines.step if lines.are_rows else lines.line_step
    cells = pointer(lines.address, lines.example)
    # Sums are taken around each column's first value, which keeps a large mean from cancelling.
    shift = np.zeros(len(mean))
    for column in range(len(mean)):
        for row in range(start, stop):
            value = cells[row * row_step + column * column_step]
            if value == value:
                shift[column] = value
                break
    if lines.are_rows:
        for row in range(start, stop):
            _add_row(lines, row, shift, count, mean, squares)
    else:
        for column in range(len(mean)):
            sums = _sum_column(lines, column, start, stop, shift[column])
            count[column], mean[column], squares[column] = sums
    for column in range(len(mean)):
        distance = mean[column] / max(count[column], 1.0)
        squares[column] -= distance * mean[column]
        mean[column] = shift[column] + distance


@compiled
def _add_row(
    lines: Lines, row: int, shift: HostArray, count: HostArray, sums: HostArray, squares: HostArray
) -> None:
    cells, first = pointer(lines.address, lines.example), row * lines.line_step
    for column in range(lines.length):
        value = np.float64(cells[first + column * lines.step])
        distance = value - shift[column] if value == value else 0.0
        count[column] += value == value
        sums[column] += distance
        squares[column] += distance * distance


@compiled_reordering
def _sum_column(
    lines: Lines, column: int, start: int, stop: int, shift: float
) -> tuple[float, float, float]:
    cells, first = pointer(lines.address, lines.example), column * lines.line_step
    count = total = squares = 0.0
    for row in range(start, stop):
        value = np.float64(cells[first + row * lines.step])
        distance = _distance(value, shift)
        count += value == value
        total += distance
        squares += distance * distance
    return count, total, squares


@compiled
def _distance(value: float, shift: float) -> float:
    """Apart from its caller, so that reordering cannot move the subtraction."""
    return value - shift if value == value else 0.0


@compiled
def _standard(value: float, shift: float, factor: float, offset: float, fill: float) -> float:
    return (value - shift) * factor + offset if value == value else fill


@compiled
def _load(lines: Lines, line: int, start: int, constants: HostArray, out: HostArray) -> None:
    """Standardise `len(out)` values of a line, from `start` on."""
    cells, first = (
        pointer(lines.address, lines.example),
        line * lines.line_step + start * lines.step,
    )
    real = out.dtype.type
    if lines.are_rows:
        shifts, factors = constants[0, start:], constants[1, start:]
        offsets, fill = constants[2, start:], constants[3, 0]
        for i in range(len(out)):
            value = real(cells[first + i * lines.step])
            out[i] = _standard(value, shifts[i], factors[i], offsets[i], fill)
    else:
        shift, factor, offset, fill = constants[:, line]
        for i in range(len(out)):
            out[i] = _standard(real(cells[first + i * lines.step]), shift, factor, offset, fill)


@compiled
def standardize(member: Member, lines: Lines, constants: HostArray, out: HostArray) -> None:
    """`out` has a row for each line."""
    start, stop = share(member, lines.n_lines, 1)
    for line in range(start, stop):
        _load(lines, line, 0, constants, out[line])


@compiled
def multiply(
    member: Member,
    lines: Lines,
    constants: HostArray,
    vectors: HostArray,
    scores: HostArray,
    totals: HostArray,
) -> None:
    """scores = vectors Aᵀ, and then totals[rank] += scores A, in one pass over memory.

    Empty `vectors` mean that the scores are given; empty `totals`, that only they are wanted; and
    empty `scores`, that they are not kept. Vectors come in pairs, with zeros up to a multiple of
    LINES in length.
    """
    n_rows, n_columns = (
        (lines.n_lines, lines.length) if lines.are_rows else (lines.length, lines.n_lines)
    )
    forward, backward = len(vectors) > 0, len(totals) > 0
    width = max(len(vectors), len(scores))
    tile = np.zeros((LINES, n_columns if lines.are_rows else _SPAN), constants.dtype)
    span_scores = np.empty((width, _SPAN), constants.dtype)
    span_totals = np.empty((width, totals.shape[2]), constants.dtype)
    first_row, last_row = share(member, n_rows, LINES)
    for start in range(first_row, last_row, _SPAN):
        length = min(_SPAN, last_row - start)
        span_scores[:] = 0
        span_totals[:] = 0
        if not forward:
            _copy(scores, start, span_scores, 0, length)
        if lines.are_rows:
            for row in range(0, length, LINES):
                _load_tile(lines, start + row, 0, n_columns, constants, tile)
                if forward:
                    _add_dots(tile, n_columns, vectors, span_scores, row)
                if backward:
                    _add_multiples(tile, n_columns, span_scores, row, span_totals)
        else:
            for column in range(0, n_columns if forward else 0, LINES):
                _load_tile(lines, column, start, length, constants, tile)
                _add_multiples(tile, length, vectors, column, span_scores)
            for column in range(0, n_columns if backward else 0, LINES):
                _load_tile(lines, column, start, length, constants, tile)
                _add_dots(tile, length, span_scores, span_totals, column)
        if forward:
            _copy(span_scores, 0, scores, start, length)
        for vector in range(width if backward else 0):
            for column in range(n_columns):
                totals[member.rank, vector, column] += span_totals[vector, column]


@compiled
def _copy(source: HostArray, start: int, out: HostArray, out_start: int, length: int) -> None:
    for row in range(min(len(source), len(out))):
        for i in range(length):
            out[row, out_start + i] = source[row, start + i]


@compiled
def _load_tile(
    lines: Lines, first: int, start: int, length: int, constants: HostArray, tile: HostArray
) -> None:
    for line in range(LINES):
        if first + line < lines.n_lines:
            _load(lines, first + line, start, constants, tile[line, :length])
        else:
            tile[line] = 0


@compiled_reordering
def _add_dots(tile: HostArray, length: int, vectors: HostArray, out: HostArray, at: int) -> None:
    """out[v, at + line] += vectors[v] · tile[line]. Eight sums at once fill the registers."""
    zero = tile.dtype.type(0)
    for v in range(0, len(vectors), 2):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
        for i in range(length):
            a, b = vectors[v, i], vectors[v + 1, i]
            x0, x1, x2, x3 = tile[0, i], tile[1, i], tile[2, i], tile[3, i]
            a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
            b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
        for line, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
            out[v, at + line] += a
            out[v + 1, at + line] += b


@compiled_reordering
def _add_multiples(
    tile: HostArray, length: int, weights: HostArray, at: int, out: HostArray
) -> None:
    """out[v] += the sum over lines of weights[v, at + line] * tile[line]."""
    for v in range(len(out)):
        w0, w1, w2, w3 = weights[v, at], weights[v, at + 1], weights[v, at + 2], weights[v, at + 3]
        for i in range(length):
            out[v, i] += w0 * tile[0, i] + w1 * tile[1, i] + w2 * tile[2, i] + w3 * tile[3, i]


@compiled
def _deviation(value: float, column: int, constants: HostArray) -> float:
    """How a stored value, standardised, differs from a zero in its place."""
    if value == value:
        return value * constants[1, column]
    return constants[3, column] - constants[2, column] + constants[0, column] * constants[1, column]


@compiled
def project_stored(
    member: Member, values: Csr, constants: HostArray, vectors: HostArray, scores: HostArray
) -> None:
    """Here, and in `back_project_stored`, vectors are columns."""
    start, stop = share(member, len(scores), 1)
    for row in range(start, stop):
        for entry in range(values.indptr[row], values.indptr[row + 1]):
            column = values.indices[entry]
            deviation = _deviation(values.data[entry], column, constants)
            for v in range(scores.shape[1]):
                scores[row, v] += deviation * vectors[column, v]


@compiled
def back_project_stored(
    member: Member, values: Csr, constants: HostArray, weights: HostArray, totals: HostArray
) -> None:
    start, stop = share(member, len(weights), 1)
    total = totals[member.rank]
    for row in range(start, stop):
        for entry in range(values.indptr[row], values.indptr[row + 1]):
            column = values.indices[entry]
            deviation = _deviation(values.data[entry], column, constants)
            for v in range(weights.shape[1]):
                total[column, v] += deviation * weights[row, v]
