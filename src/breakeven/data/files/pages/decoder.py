"""Decoding pages into `ColumnChunk`s.

Values are only moved, so they are all unsigned integers here, of their column's size. Parquet keeps
smaller integers in 32 bits, of which the lowest are taken.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.intrinsics import memcpy
from breakeven.cpu.jit import Integer, compiled, compiled_helper, compiled_inline
from breakeven.data.files.pages import snappy
from breakeven.data.files.pages.runs import SLACK, decode_runs
from breakeven.data.files.pages.structs import DECLINED, Codec, PageType
from breakeven.data.files.pages.words import read_word
from breakeven.utils.arrays import HostArray

_MAX_KEPT_ENTRIES = 256  # The indices of such a dictionary fit in a byte.


class Pages(NamedTuple):
    """The pages of some column chunks that have one type and one codec."""

    stored: HostArray  # the chunks' bytes, as in the file
    inflated: HostArray  # under gzip or Zstandard, the compressed bodies, decompressed end to end
    codec: int
    chunks: HostArray
    pages: HostArray


class Scratch(NamedTuple):
    """Space for the largest page, dictionary and chunk. The last two include `SLACK`."""

    body: HostArray
    dictionary: HostArray
    indices: HostArray
    is_valid: HostArray


def max_decoded_items(n_rows: HostArray) -> HostArray:
    """The items that suffice for each chunk's values or indices, its dictionary and its bitmap."""
    return n_rows + _MAX_KEPT_ENTRIES + SLACK + n_rows // 8 + 1


@compiled
def gather_compressed(stored: HostArray, pages: HostArray, out: HostArray) -> int:
    """Join the compressed bodies, which gzip and Zstandard take as one stream. Return its size."""
    size = 0
    for page in pages:
        if page["is_compressed"]:
            body = stored[page["body_start"] : page["stop"]]
            memcpy(out[size:].ctypes.data, body.ctypes.data, len(body))
            size += len(body)
    return size


@compiled
def decode_pages(source: Pages, scratch: Scratch, space: HostArray, out: HostArray) -> bool:
    """Decode the chunks into `space`, and describe them in `out`. False means declined."""
    first, item_bytes = 0, space.itemsize
    for index, chunk in enumerate(source.chunks):
        stop, n_rows, result = first, chunk["n_rows"], out[index]
        while stop < len(source.pages) and source.pages[stop]["chunk"] == index:
            stop += 1
        pages, first = source.pages[first:stop], stop
        result["dictionary"] = result["n_entries"] = result["validity"] = result["first_bit"] = 0
        if item_bytes > 1 and _has_small_dictionary(pages):
            dictionary, space = space[:_MAX_KEPT_ENTRIES], space[_MAX_KEPT_ENTRIES:]
            result["dictionary"] = dictionary.ctypes.data
            result["n_entries"] = max(pages[0]["n_values"], 1)  # A null's index is 0.
            n_items = (n_rows + item_bytes - 1) // item_bytes
            n_valid = _decode_chunk(source, scratch, pages, dictionary, space, True)
        else:
            n_items = n_rows
            n_valid = _decode_chunk(source, scratch, pages, scratch.dictionary, space, False)
        if n_valid == DECLINED:
            return False
        result["values"], result["length"], space = space.ctypes.data, n_rows, space[n_items:]
        result["first_row"], result["column"] = chunk["first_row"], chunk["column"]
        if n_valid < n_rows:
            _pack_bits(scratch.is_valid[:n_rows], space.view(np.uint8))
            result["validity"], space = space.ctypes.data, space[n_rows // (8 * item_bytes) + 1 :]
    return True


@compiled_inline
def _has_small_dictionary(pages: HostArray) -> bool:
    """Whether there is one, which all the pages use. Writers give it up if it grows too large."""
    is_small = pages[0]["kind"] == PageType.DICTIONARY and pages[0]["n_values"] <= _MAX_KEPT_ENTRIES
    for i in range(1, len(pages)):
        is_small &= pages[i]["has_indices"] != 0
    return is_small


@compiled_helper
def _decode_chunk(
    source: Pages,
    scratch: Scratch,
    pages: HostArray,
    dictionary: HostArray,
    out: HostArray,
    keeps_indices: bool,
) -> int:
    """Write a chunk's values, or their indices as bytes. Return how many are not null."""
    row = n_entries = n_valid = 0
    for page in pages:
        body = source.stored[page["body_start"] : page["stop"]]
        if page["is_compressed"] and source.codec == Codec.SNAPPY:
            if not snappy.decompress(body, scratch.body[: page["body_bytes"]]):
                return DECLINED
            body = scratch.body[: page["body_bytes"]]
        elif page["is_compressed"] and source.codec != Codec.UNCOMPRESSED:
            body = source.inflated[page["inflated_start"] :][: page["body_bytes"]]
        count = n_rows = page["n_values"]
        if page["kind"] == PageType.DICTIONARY:
            if not _copy_plain(body, dictionary[:count]):
                return DECLINED
            n_entries = count
            continue

        is_valid = scratch.is_valid[row:]
        if source.chunks[page["chunk"]]["is_nullable"]:
            n_bytes, count = _read_levels(source.stored, page, body, is_valid)
            body = body[n_bytes:]
        if count == DECLINED:
            return DECLINED
        if keeps_indices:
            indices = out.view(np.uint8)[row:]
            is_whole = _read_indices(body, count, n_entries, indices)
            _make_room_for_nulls(indices, count, is_valid[:n_rows])
        else:
            values = out[row : row + count]
            if page["has_indices"]:
                is_whole = _read_indices(body, count, n_entries, scratch.indices)
                for i in range(count * is_whole):
                    values[i] = dictionary[scratch.indices[i]]
            else:
                is_whole = _copy_plain(body, values)
            _make_room_for_nulls(out[row:], count, is_valid[:n_rows])
        if not is_whole:
            return DECLINED
        row, n_valid = row + n_rows, n_valid + count
    return n_valid


@compiled_helper
def _read_levels(
    stored: HostArray, page: Any, body: HostArray, is_valid: HostArray
) -> tuple[Integer, Integer]:
    """Decode a page's definition levels. Return their bytes in its body, and their sum."""
    n_bytes: Integer = 0
    levels = stored[page["start"] : page["body_start"]]
    if page["kind"] == PageType.DATA:
        n_bytes = 4 + (np.int64(read_word(body, 0)) & 0xFFFFFFFF)
        levels = body[4:n_bytes]
    if n_bytes > len(body) or not decode_runs(levels, 1, page["n_values"], is_valid):
        return 0, DECLINED
    count = np.uint32(0)
    for i in range(page["n_values"]):
        count = np.uint32(count + is_valid[i])
    return n_bytes, np.int64(count)


@compiled_helper
def _read_indices(body: HostArray, count: int, n_entries: int, out: HostArray) -> bool:
    width: Integer = np.int64(body[0] if len(body) else 0)
    if not (decode_runs(body[1:], width, count, out)):
        return False
    largest = out.dtype.type(0)
    for i in range(count):
        largest = max(largest, out[i])
    return largest < n_entries or not count


@compiled_helper
def _copy_plain(body: HostArray, out: HostArray) -> bool:
    stored_bytes = max(out.itemsize, 4)
    if len(out) * stored_bytes != len(body):
        return False
    if stored_bytes == out.itemsize:
        memcpy(out.ctypes.data, body.ctypes.data, len(out) * stored_bytes)
    else:
        for i in range(len(out)):
            out[i] = read_word(body, stored_bytes * i)
    return True


@compiled_inline
def _make_room_for_nulls(values: HostArray, count: int, is_valid: HostArray) -> None:
    """Move the first `count` values to the valid rows, from the last, and put 0 in the others."""
    row = len(is_valid)
    while count < row:
        row -= 1
        count -= is_valid[np.uint64(row)]
        values[np.uint64(row)] = values[np.uint64(count)] * is_valid[np.uint64(row)]


@compiled_inline
def _pack_bits(flags: HostArray, bitmap: HostArray) -> None:
    for i in range((len(flags) + 7) >> 3):
        # The product gathers the lowest bit of each byte in the highest byte.
        bitmap[i] = read_word(flags, 8 * i) * np.uint64(0x0102040810204080) >> np.uint64(56)
