"""Finding the pages of column chunks, by reading their headers."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled, compiled_helper
from breakeven.data.files.pages.structs import DECLINED, Encoding, PageType, Totals
from breakeven.data.files.pages.thrift import ABSENT, encode_path, read_fields
from breakeven.utils.arrays import HostArray

# These are the fields of `PageHeader`. The last three are structs, one for each type of page.
_TYPE, _SIZE, _STORED_SIZE, _CHECKSUM, _DATA, _DICTIONARY, _DATA_V2 = 1, 2, 3, 4, 5, 7, 8
_N_FIELDS = 8
# Field i is read into [0, i], and field j of the struct in field i into [i, j].
_PATHS = np.array([encode_path(i, j) for i in range(_DATA_V2 + 1) for j in range(_N_FIELDS)])
# No encoding needs more, so a damaged header cannot make us allocate much.
_MAX_BYTES_PER_VALUE, _MAX_EXTRA_BYTES = 16, 1024


@compiled
def find_pages(stored: HostArray, chunks: HostArray, pages: HostArray) -> Totals:
    """Fill `pages`. If there turn out to be too many, call again with more room."""
    record, paths, n_pages = np.empty((1, len(_PATHS)), np.int64), _PATHS.copy(), 0
    fields = record.reshape(-1, _N_FIELDS)
    max_values = max_bytes = n_inflated = has_checksums = 0
    for index, chunk in enumerate(chunks):
        data, position, n_rows_left = stored[: chunk["stop"]], chunk["start"], chunk["n_rows"]
        while n_rows_left:
            page, is_first = pages[min(n_pages, len(pages) - 1)], position == chunk["start"]
            position, _ = read_fields(data, position, 0, paths, record)
            if position == DECLINED or not _describe_page(fields, position, chunk, page):
                return Totals(DECLINED, 0, 0, 0, 0)
            is_dictionary = page["kind"] == PageType.DICTIONARY
            if page["n_values"] > n_rows_left or (is_dictionary and not is_first):
                return Totals(DECLINED, 0, 0, 0, 0)
            n_rows_left -= 0 if is_dictionary else page["n_values"]
            page["chunk"], position, n_pages = index, page["stop"], n_pages + 1
            max_values, max_bytes = (
                max(max_values, page["n_values"]),
                max(max_bytes, page["body_bytes"]),
            )
            page["inflated_start"] = n_inflated
            n_inflated += page["body_bytes"] * page["is_compressed"]
            has_checksums |= page["checksum"] >= 0
    return Totals(n_pages, max_values, max_bytes, n_inflated, has_checksums)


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
    page["checksum"] = -1 if fields[0, _CHECKSUM] == ABSENT else fields[0, _CHECKSUM] & 0xFFFFFFFF
    return (
        is_known
        and (chunk["is_nullable"] != 0 or not level_bytes)
        and (has_indices or encoding == Encoding.PLAIN)
        and n_values >= 0
        and start <= page["body_start"] <= page["stop"] <= chunk["stop"]
        and 0 <= page["body_bytes"] <= _MAX_BYTES_PER_VALUE * n_values + _MAX_EXTRA_BYTES
    )
