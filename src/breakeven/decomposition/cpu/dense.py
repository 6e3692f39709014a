"""PCA's Numba kernels. Each member of the team takes a share of the rows.

Dense data is read along its lines: rows if it is row-major, else columns. Four lines at a time
are standardised into a small tile, and every product is one of two vectorised loops over it.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled, compiled_reordering
from breakeven.cpu.team import Member, share
from breakeven.utils.arrays import HostArray, address_of, element_strides, is_row_major

LINES = 4
# float32 sums run over this many terms before they are added to a float64 total.
_SPAN = 1024
_JOINED_LENGTH = 256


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
        return cls(address_of(lines), example, n_lines, length, *element_strides(lines), are_rows)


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
        _sum_rows(lines, start, stop, shift, out[member.rank])
    else:
        for column in range(len(mean)):
            sums = _sum_column(lines, column, start, stop, shift[column])
            count[column], mean[column], squares[column] = sums
    for column in range(len(mean)):
        distance = mean[column] / max(count[column], 1.0)
        squares[column] -= distance * mean[column]
        mean[column] = shift[column] + distance


@compiled
def _rows_joined(lines: Lines) -> int:
    """Short rows that follow each other in memory are read as one, which vectorises better."""
    are_adjacent = lines.line_step == lines.length * lines.step
    return max(1, _JOINED_LENGTH // lines.length) if are_adjacent else 1


@compiled
def _repeated(values: HostArray, times: int) -> HostArray:
    out = np.empty(len(values) * times, values.dtype)
    for time in range(times):
        for i in range(len(values)):
            out[time * len(values) + i] = values[i]
    return out


@compiled
def _sum_rows(lines: Lines, start: int, stop: int, shift: HostArray, out: HostArray) -> None:
    cells, joined = pointer(lines.address, lines.example), _rows_joined(lines)
    shifts = _repeated(shift, joined)
    sums = np.zeros((3, len(shifts) + 24))  # Rows a multiple of 4 KiB apart stall the loads.
    for row in range(start, stop, joined):
        first = row * lines.line_step
        for i in range(min(joined, stop - row) * lines.length):
            value = cells[first + i * lines.step]
            count, total, squares = _tally(sums[0, i], sums[1, i], sums[2, i], value, shifts[i])
            sums[0, i], sums[1, i], sums[2, i] = count, total, squares
    for kind in range(3):
        for i in range(len(shifts)):
            out[kind, i % lines.length] += sums[kind, i]


@compiled
def _sum_column(
    lines: Lines, column: int, start: int, stop: int, shift: float
) -> tuple[float, float, float]:
    cells, first = pointer(lines.address, lines.example), column * lines.line_step
    count = total = squares = 0.0
    for row in range(start, stop):
        value = cells[first + row * lines.step]
        count, total, squares = _tally(count, total, squares, value, shift)
    return count, total, squares


@compiled_reordering
def _tally(
    count: float, total: float, squares: float, value: float, shift: float
) -> tuple[float, float, float]:
    wide = np.float64(value)
    distance = _distance(wide, shift)
    return count + (wide == wide), total + distance, squares + distance * distance


@compiled
def _distance(value: float, shift: float) -> float:
    """Apart from its caller, so that reordering cannot move the subtraction."""
    return value - shift if value == value else 0.0


@compiled
def _standard(value: float, shift: float, factor: float, offset: float, fill: float) -> float:
    return (value - shift) * factor + offset if value == value else fill


@compiled
def standardize(member: Member, lines: Lines, constants: HostArray, out: HostArray) -> None:
    """`out` has a row for each line."""
    start, stop = share(member, lines.n_lines, 1)
    if not lines.are_rows:
        _load(lines, start, 0, lines.length, constants, out[start:stop])
        return
    cells, joined = pointer(lines.address, lines.example), _rows_joined(lines)
    shifts, factors = _repeated(constants[0], joined), _repeated(constants[1], joined)
    offsets, fill, real = _repeated(constants[2], joined), constants[3, 0], out.dtype.type
    for row in range(start, stop, joined):
        first = row * lines.line_step
        results = pointer(np.int64(out.ctypes.data) + row * out.strides[0], fill)
        for i in range(min(joined, stop - row) * lines.length):
            value = real(cells[first + i * lines.step])
            results[i] = _standard(value, shifts[i], factors[i], offsets[i], fill)


@compiled
def _load(
    lines: Lines, first_line: int, start: int, length: int, constants: HostArray, tile: HostArray
) -> None:
    """Standardise a line into each row of `tile`: whole rows, or columns from row `start` on."""
    # No array is sliced here: that counts references atomically, and threads would contend.
    cells, real, fill = pointer(lines.address, lines.example), tile.dtype.type, constants[3, 0]
    for at in range(len(tile)):
        line = first_line + at
        first = line * lines.line_step + start * lines.step
        if line >= lines.n_lines:
            for i in range(length):
                tile[at, i] = 0
        elif lines.are_rows:
            for i in range(length):
                shift, factor, offset = constants[0, i], constants[1, i], constants[2, i]
                value = real(cells[first + i * lines.step])
                tile[at, i] = _standard(value, shift, factor, offset, fill)
        else:
            shift, factor, offset = constants[0, line], constants[1, line], constants[2, line]
            for i in range(length):
                value = real(cells[first + i * lines.step])
                tile[at, i] = _standard(value, shift, factor, offset, fill)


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
                _load(lines, start + row, 0, n_columns, constants, tile)
                if forward:
                    _add_dots(tile, n_columns, vectors, span_scores, row)
                if backward:
                    _add_multiples(tile, n_columns, span_scores, row, span_totals)
        else:
            for column in range(0, n_columns if forward else 0, LINES):
                _load(lines, column, start, length, constants, tile)
                _add_multiples(tile, length, vectors, column, span_scores)
            for column in range(0, n_columns if backward else 0, LINES):
                _load(lines, column, start, length, constants, tile)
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
        _add_four(out, v, at, a0, a1, a2, a3)
        _add_four(out, v + 1, at, b0, b1, b2, b3)


@compiled
def _add_four(out: HostArray, row: int, at: int, a: float, b: float, c: float, d: float) -> None:
    out[row, at] += a
    out[row, at + 1] += b
    out[row, at + 2] += c
    out[row, at + 3] += d


@compiled_reordering
def _add_multiples(
    tile: HostArray, length: int, weights: HostArray, at: int, out: HostArray
) -> None:
    """out[v] += the sum over lines of weights[v, at + line] * tile[line]."""
    for v in range(len(out)):
        w0, w1, w2, w3 = weights[v, at], weights[v, at + 1], weights[v, at + 2], weights[v, at + 3]
        for i in range(length):
            out[v, i] += w0 * tile[0, i] + w1 * tile[1, i] + w2 * tile[2, i] + w3 * tile[3, i]
