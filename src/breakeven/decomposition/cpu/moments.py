"""The CPU kernel for each column's count, mean and sum of squared deviations. NaN is skipped."""

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled, compiled_reordering
from breakeven.cpu.team import Member, static_range
from breakeven.decomposition.cpu.lines import LINES_PER_TILE, DenseLines, repeat_row, rows_to_merge
from breakeven.utils.arrays import HostArray


@compiled
def chunk_moments(member: Member, lines: DenseLines, out: HostArray) -> None:
    """Write the three rows of `Moments` for this thread's chunk of the rows to out[rank]."""
    start, stop = static_range(
        member, lines.n_lines if lines.are_rows else lines.length, LINES_PER_TILE
    )
    count, mean, squares = out[member.rank, 0], out[member.rank, 1], out[member.rank, 2]
    row_stride = lines.line_stride if lines.are_rows else lines.stride
    column_stride = lines.stride if lines.are_rows else lines.line_stride
    data = pointer(lines.address, lines.zero)
    # Shifting each column by its first value avoids cancellation when the mean is large.
    shift = np.zeros(len(mean))
    for column in range(len(mean)):
        for row in range(start, stop):
            value = data[row * row_stride + column * column_stride]
            if value == value:
                shift[column] = value
                break
    if lines.are_rows:
        _sum_rows(lines, start, stop, shift, out[member.rank])
    else:
        for column in range(len(mean)):
            sums = _sum_column(lines, column, start, stop, shift[column])
            count[column], mean[column], squares[column] = sums
    # So far, `mean` and `squares` hold the sums of the shifted values and of their squares.
    for column in range(len(mean)):
        shifted_mean = mean[column] / max(count[column], 1.0)
        squares[column] -= shifted_mean * mean[column]
        mean[column] = shift[column] + shifted_mean


@compiled
def _sum_rows(lines: DenseLines, start: int, stop: int, shift: HostArray, out: HostArray) -> None:
    """Add the three sums of every column of a row-major block to `out`."""
    data, n_merged = pointer(lines.address, lines.zero), rows_to_merge(lines)
    shifts = repeat_row(shift, n_merged)
    # The padding keeps these rows from being a multiple of 4 KiB apart, which stalls loads.
    sums = np.zeros((3, len(shifts) + 24))
    for row in range(start, stop, n_merged):
        first = row * lines.line_stride
        for i in range(min(n_merged, stop - row) * lines.length):
            value = data[first + i * lines.stride]
            count, total, squares = _add_value(sums[0, i], sums[1, i], sums[2, i], value, shifts[i])
            sums[0, i], sums[1, i], sums[2, i] = count, total, squares
    for moment in range(3):
        for i in range(len(shifts)):
            out[moment, i % lines.length] += sums[moment, i]


@compiled
def _sum_column(
    lines: DenseLines, column: int, start: int, stop: int, shift: float
) -> tuple[float, float, float]:
    """Return the three sums of one column of a column-major block."""
    data, first = pointer(lines.address, lines.zero), column * lines.line_stride
    count = total = squares = 0.0
    for row in range(start, stop):
        value = data[first + row * lines.stride]
        count, total, squares = _add_value(count, total, squares, value, shift)
    return count, total, squares


@compiled_reordering
def _add_value(
    count: float, total: float, squares: float, value: float, shift: float
) -> tuple[float, float, float]:
    x = np.float64(value)
    shifted = _shifted(x, shift)
    return count + (x == x), total + shifted, squares + shifted * shifted


@compiled
def _shifted(value: float, shift: float) -> float:
    """Subtract in a function of its own, where the caller's reassociation does not apply."""
    return value - shift if value == value else 0.0
