"""Parquet's hybrid of run-length encoding and bit packing, for indices and definition levels."""

import numpy as np

from breakeven.cpu.intrinsics import store_word
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.data.files.pages.words import read_varint, read_word
from breakeven.utils.arrays import HostArray

SLACK = 8  # Values are written eight at a time, so an output needs this many more.


@compiled_helper
def decode_runs(data: HostArray, width: int, count: int, out: HostArray) -> bool:
    """Decode `count` values of `width` bits into bytes or larger integers. False means damage."""
    if width > 8 * out.itemsize:
        return False
    position = n_done = 0
    while n_done < count:
        header, position = read_varint(data, position)
        is_packed = header & 1
        n_bytes = (header >> 1) * width if is_packed else (width + 7) >> 3
        length = min(header >> 1 << 3 * is_packed, count - n_done)  # The last run may be padded.
        if not length or position + n_bytes > len(data):
            return False
        if is_packed:
            _unpack(data, position, width, length, out[n_done:])
        else:
            value: Integer = np.int64(read_word(data, position)) & (1 << 8 * n_bytes) - 1
            if value >> width:
                return False
            _repeat(value, length, out[n_done:])
        position, n_done = position + n_bytes, n_done + length
    return position == len(data)


@compiled_inline
def _unpack(data: HostArray, position: int, width: int, length: int, out: HostArray) -> None:
    if out.itemsize == 1:
        for i in range((length + 7) >> 3):
            group = read_word(data, position + i * width)
            store_word(out, 8 * i, _bits_to_bytes(group, np.uint64(width)))
        return
    mask = np.uint64((1 << width) - 1)
    for i in range(length):
        out[i] = read_word(data, position + (i * width >> 3)) >> np.uint64(i * width & 7) & mask


@compiled_inline
def _repeat(value: int, length: int, out: HostArray) -> None:
    if out.itemsize == 1:
        for i in range(0, length, 8):
            store_word(out, i, np.uint64(value * 0x0101010101010101))
        return
    for i in range(length):
        out[i] = value


@compiled_inline
def _bits_to_bytes(word: np.uint64, width: np.uint64) -> np.uint64:
    """Give each of the word's eight lowest fields a byte, by moving apart halves of halves."""
    one = np.uint64(1)
    for n_fields, repeat in ((4, 1), (2, 0x100000001), (1, 0x1000100010001)):
        n_bits = np.uint64(n_fields) * width
        mask = ((one << n_bits) - one) * np.uint64(repeat)
        word = word & mask | (word >> n_bits & mask) << np.uint64(8 * n_fields)
    return word
