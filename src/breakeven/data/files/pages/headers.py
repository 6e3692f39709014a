"""Finding the pages of column chunks. Each header is a struct in Thrift's compact protocol."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import Integer, compiled, compiled_helper
from breakeven.data.files.pages.structs import DECLINED, Encoding, PageType
from breakeven.data.files.pages.words import read_varint
from breakeven.utils.arrays import HostArray

_TRUE, _FALSE, _INT32, _INT64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12  # Thrift's types
_N_FIELDS, _MAX_DEPTH, _ABSENT = 9, 2, -(1 << 40)
# These are the field numbers of `PageHeader`. The last three are structs, by the page's type.
_TYPE, _SIZE, _STORED_SIZE, _CHECKSUM, _DATA, _DICTIONARY, _DATA_V2 = 1, 2, 3, 4, 5, 7, 8
# No encoding needs more, so a damaged header cannot make us allocate much.
_MAX_BYTES_PER_VALUE, _MAX_EXTRA_BYTES = 16, 1024


@compiled
def find_pages(stored: HostArray, chunks: HostArray, pages: HostArray) -> int:
    """Fill `pages`, and return their number. If that is too many, call again with more room."""
    fields, n_pages = np.empty((_N_FIELDS, _N_FIELDS), np.int64), 0
    for index, chunk in enumerate(chunks):
        data, position, n_rows_left = stored[: chunk["stop"]], chunk["start"], chunk["n_rows"]
        while n_rows_left:
            page, is_first = pages[min(n_pages, len(pages) - 1)], position == chunk["start"]
            position = _read_struct(data, position, fields)
            if position == DECLINED or not _describe_page(fields, position, chunk, page):
                return DECLINED
            is_dictionary = page["kind"] == PageType.DICTIONARY
            if page["n_values"] > n_rows_left or (is_dictionary and not is_first):
                return DECLINED
            n_rows_left -= 0 if is_dictionary else page["n_values"]
            page["chunk"], position, n_pages = index, page["stop"], n_pages + 1
    return n_pages


@compiled_helper
def _describe_page(fields: HostArray, start: int, chunk: Any, page: Any) -> bool:
    """Fill in a page from its header's fields. Return whether it is one that we can decode."""
    kind, level_bytes, is_compressed = fields[0, _TYPE], np.int64(0), True
    if kind == PageType.DICTIONARY:
        n_values, encoding = fields[_DICTIONARY, 1], fields[_DICTIONARY, 2]
        is_known = encoding != Encoding.RLE_DICTIONARY
    elif kind == PageType.DATA:
        n_values, encoding = fields[_DATA, 1], fields[_DATA, 2]
        is_known = fields[_DATA, 3] == Encoding.RLE or not chunk["is_nullable"]
    else:
        n_values, encoding = fields[_DATA_V2, 1], fields[_DATA_V2, 4]
        level_bytes, is_compressed = fields[_DATA_V2, 5], fields[_DATA_V2, 7] != 0
        is_flat = (fields[_DATA_V2, 3] == n_values) & (fields[_DATA_V2, 6] == 0)
        is_known = kind == PageType.DATA_V2 and is_flat and 0 <= fields[_DATA_V2, 2] <= n_values
    has_indices = (encoding == Encoding.PLAIN_DICTIONARY) | (encoding == Encoding.RLE_DICTIONARY)
    page["kind"], page["n_values"], page["has_indices"] = kind, n_values, has_indices
    page["start"], page["body_start"] = start, start + level_bytes
    page["stop"], page["body_bytes"] = (
        start + fields[0, _STORED_SIZE],
        fields[0, _SIZE] - level_bytes,
    )
    page["is_compressed"] = is_compressed and page["stop"] > page["body_start"]
    page["checksum"] = -1 if fields[0, _CHECKSUM] == _ABSENT else fields[0, _CHECKSUM] & 0xFFFFFFFF
    return (
        is_known
        and (has_indices or encoding == Encoding.PLAIN)
        and n_values >= 0
        and start <= page["body_start"] <= page["stop"] <= chunk["stop"]
        and 0 <= page["body_bytes"] <= _MAX_BYTES_PER_VALUE * n_values + _MAX_EXTRA_BYTES
    )


@compiled_helper
def _read_struct(data: HostArray, position: int, fields: HostArray) -> int:
    """Read a struct, and return the position after it.

    Its integer or boolean field i goes to `fields[0, i]`, and field j of the struct in its field i
    goes to `fields[i, j]`. Deeper structs hold statistics, and are skipped.
    """
    fields[:] = _ABSENT
    number: Integer = 0
    depth = outer_numbers = 0  # The second is a stack, with 16 bits for each level.
    while 0 <= position < len(data):
        step, kind = np.int64(data[position] >> 4), data[position] & 15
        number, position, value = number + step, position + 1, int(kind == _TRUE)
        if not (step or kind):
            if not depth:
                return position
            depth, number, outer_numbers = depth - 1, outer_numbers & 0xFFFF, outer_numbers >> 16
            continue
        if not step or number > 0xFFFF:
            return DECLINED
        if kind == _STRUCT and depth < _MAX_DEPTH:
            depth, number, outer_numbers = depth + 1, 0, outer_numbers << 16 | number
            continue
        if kind in (_INT32, _INT64):
            zigzag, position = read_varint(data, position)
            value = zigzag >> 1 ^ -(zigzag & 1)
        elif kind == _BINARY:
            length, position = read_varint(data, position)
            position += length
        elif kind not in (_TRUE, _FALSE):
            return DECLINED
        if depth < _MAX_DEPTH and max(outer_numbers, number) < _N_FIELDS:
            fields[outer_numbers, number] = value
    return DECLINED
