"""Picking integers out of structs in Thrift's compact protocol, in which Parquet keeps metadata.

A field is named by its path: the numbers of the fields that lead to it, with lists left out. So
(4, 1) in a file's footer is any column chunk of any row group.
"""

import numpy as np

from breakeven.cpu.jit import Integer, compiled
from breakeven.data.files.pages.structs import DECLINED
from breakeven.data.files.pages.words import read_varint
from breakeven.utils.arrays import HostArray

ABSENT = -(1 << 60)
_TRUE, _FALSE, _BYTE, _INT16, _INT32, _INT64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(
    1, 13
)
_NUMBER_BITS, _LONG_LIST = 6, 15
_MAX_DEPTH = 10
# A level of the stack is a struct, with its last field's number, or a list of one kind.
_PATH, _NUMBER, _KIND, _N_LEFT = range(4)


def encode_path(*numbers: int) -> int:
    return sum(number << _NUMBER_BITS * level for level, number in enumerate(reversed(numbers)))


@compiled
def read_fields(
    data: HostArray, position: int, record_path: int, paths: HostArray, out: HostArray
) -> tuple[int, int]:
    """Read a struct. Each struct at `record_path` fills a row of `out` with its fields at `paths`.

    Return the position after it, and the number of rows. Booleans count as integers.
    """
    stack = np.zeros((_MAX_DEPTH, 4), np.int64)
    kind: Integer = _STRUCT
    depth, path, n_rows, is_element = -1, 0, 0, False
    while 0 <= position < len(data):
        # Read a value of this kind, or else go down into it.
        value: Integer = kind == _TRUE
        if kind in (_STRUCT, _LIST, _SET):
            depth += 1
            if depth == _MAX_DEPTH:
                break
            level = stack[depth]
            level[_PATH], level[_NUMBER], level[_N_LEFT] = path, 0, -1
            if kind != _STRUCT:
                level[_KIND], level[_N_LEFT] = data[position] & 15, data[position] >> 4
                position += 1
                if level[_N_LEFT] == _LONG_LIST:
                    level[_N_LEFT], position = read_varint(data, position)
            elif path == record_path:
                if n_rows == len(out):
                    break
                out[n_rows], n_rows = ABSENT, n_rows + 1
        elif kind in (_INT16, _INT32, _INT64, _BINARY):
            value, position = read_varint(data, position)
            position += value * (kind == _BINARY)
            value = value >> 1 ^ -(value & 1)
        elif kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
            position += 8 if kind == _DOUBLE else is_element or kind == _BYTE
        else:
            break
        if kind in (_TRUE, _FALSE, _INT32, _INT64):
            for i in range(len(paths) if n_rows else 0):
                if paths[i] == path:
                    out[n_rows - 1, i] = value

        # Find the next value's kind and path, and leave each struct or list that has ended.
        while 0 <= position < len(data):
            level = stack[depth]
            is_element = level[_N_LEFT] >= 0
            if level[_N_LEFT] > 0:
                kind, path = level[_KIND], level[_PATH]
                level[_N_LEFT] -= 1
                break
            header = 0 if is_element else data[position]
            position += not is_element
            if header:
                level[_NUMBER] += header >> 4
                kind, path = header & 15, level[_PATH] << _NUMBER_BITS | level[_NUMBER]
                if header < 16 or level[_NUMBER] >> _NUMBER_BITS:  # Parquet has no such numbers.
                    return DECLINED, 0
                break
            depth -= 1
            if depth < 0:
                return position, n_rows
    return DECLINED, 0
