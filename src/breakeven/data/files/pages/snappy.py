"""Snappy's raw format. Calling a library for each small page would cost more than decoding it."""

import numpy as np

from breakeven.cpu.intrinsics import load_word, memcpy, store_word
from breakeven.cpu.jit import Integer, compiled_helper
from breakeven.data.files.pages.words import read_varint, read_word
from breakeven.utils.arrays import HostArray

_LITERAL, _SHORT_COPY, _MAX_INLINE_LENGTH = 0, 1, 60


@compiled_helper
def decompress(data: HostArray, out: HostArray) -> bool:
    """Return whether the data were valid, and filled `out` exactly."""
    size, position = read_varint(data, 0)
    if position < 0 or size != len(out):
        return False
    n_written = 0
    while position < len(data):
        # An element is a tag byte, and then up to four bytes of a length or a distance.
        word: Integer = np.int64(read_word(data, position))
        kind, length, operand = word & 3, (word >> 2 & 63) + 1, word >> 8
        if kind == _LITERAL:
            n_bytes = max(length - _MAX_INLINE_LENGTH, 0)
            length = (operand & (1 << 8 * n_bytes) - 1) + 1 if n_bytes else length
            position += 1 + n_bytes
            if length > min(len(data) - position, size - n_written):
                return False
            if length <= 8 <= min(len(data) - position, size - n_written):
                store_word(out, n_written, load_word(data, position))
            else:
                memcpy(out[n_written:].ctypes.data, data[position:].ctypes.data, length)
            position += length
        else:
            n_bytes = 1 << kind - 1
            distance, position = operand & (1 << 8 * n_bytes) - 1, position + 1 + n_bytes
            if kind == _SHORT_COPY:
                length, distance = (word >> 2 & 7) + 4, distance | (word >> 5 & 7) << 8
            if not 0 < distance <= n_written or length > size - n_written:
                return False
            if distance >= 8 and length + 8 <= size - n_written:
                for i in range(n_written, n_written + length, 8):
                    store_word(out, i, load_word(out, i - distance))
            else:
                for i in range(n_written, n_written + length):
                    out[np.uint64(i)] = out[np.uint64(i - distance)]
        n_written += length
    return position == len(data) and n_written == size
