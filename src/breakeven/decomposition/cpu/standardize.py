"""The CPU kernels that make standardized copies of dense data.

`constants` is the array from `Standardizer.constants`.
"""

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, static_range
from breakeven.decomposition.cpu.lines import DenseLines, repeat_row, rows_to_merge
from breakeven.utils.arrays import HostArray


@compiled
def standardize(member: Member, lines: DenseLines, constants: HostArray, out: HostArray) -> None:
    """Standardize this thread's lines into `out`, which is contiguous and has a row per line."""
    start, stop = static_range(member, lines.n_lines, 1)
    if not lines.are_rows:
        load_tile(lines, start, 0, lines.length, constants, out[start:stop])
        return
    data, n_merged = pointer(lines.address, lines.zero), rows_to_merge(lines)
    shifts, factors = repeat_row(constants[0], n_merged), repeat_row(constants[1], n_merged)
    offsets, fill, real = repeat_row(constants[2], n_merged), constants[3, 0], out.dtype.type
    for row in range(start, stop, n_merged):
        first = row * lines.line_stride
        results = pointer(np.int64(out.ctypes.data) + row * out.strides[0], fill)
        for i in range(min(n_merged, stop - row) * lines.length):
            value = real(data[first + i * lines.stride])
            results[i] = _standardized(value, shifts[i], factors[i], offsets[i], fill)


@compiled
def load_tile(
    lines: DenseLines, top_line: int, start: int, length: int, constants: HostArray, tile: HostArray
) -> None:
    """Standardize one line into each row of `tile`, from `top_line` on, with zeros past the end.

    Rows are read whole. Columns are read for `length` values from row `start`.
    """
    # Slicing an array here would update its reference count atomically, and threads would contend.
    data, real, fill = pointer(lines.address, lines.zero), tile.dtype.type, constants[3, 0]
    for tile_row in range(len(tile)):
        line = top_line + tile_row
        first = line * lines.line_stride + start * lines.stride
        if line >= lines.n_lines:
            for i in range(length):
                tile[tile_row, i] = 0
        elif lines.are_rows:
            for i in range(length):
                shift, factor, offset = constants[0, i], constants[1, i], constants[2, i]
                value = real(data[first + i * lines.stride])
                tile[tile_row, i] = _standardized(value, shift, factor, offset, fill)
        else:
            shift, factor, offset = constants[0, line], constants[1, line], constants[2, line]
            for i in range(length):
                value = real(data[first + i * lines.stride])
                tile[tile_row, i] = _standardized(value, shift, factor, offset, fill)


@compiled
def _standardized(value: float, shift: float, factor: float, offset: float, fill: float) -> float:
    return (value - shift) * factor + offset if value == value else fill
