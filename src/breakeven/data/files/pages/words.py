"""Reading integers from untrusted bytes."""

import numpy as np

from breakeven.cpu.intrinsics import load_word
from breakeven.cpu.jit import Integer, compiled_inline
from breakeven.data.files.pages.structs import DECLINED
from breakeven.utils.arrays import HostArray


@compiled_inline
def read_word(data: HostArray, position: int) -> np.uint64:
    """The little-endian word at a position that is not negative. Bytes past the end count as 0."""
    if position + 8 <= len(data):
        return load_word(data, position)
    word = np.uint64(0)
    for i in range(position, len(data)):
        word |= np.uint64(data[i]) << np.uint64(8 * (i - position))
    return word


@compiled_inline
def read_varint(data: HostArray, position: int) -> tuple[int, int]:
    """A number of up to 56 bits in LEB128, and the position after it."""
    value: Integer = 0
    for i in range(min(8, len(data) - position)):
        byte = data[position + i]
        value |= (byte & 127) << 7 * i
        if byte < 128:
            return value, position + i + 1
    return 0, DECLINED
