"""Reading some column chunks of a file.

Many threads do this at once, and passing the GIL between two takes as long as decoding 100,000
values. So the number of calls that release it, as NumPy's on large arrays do, is kept low.
"""

import zlib
from collections.abc import Sequence
from itertools import accumulate, product

import numpy as np
import pyarrow as pa

from breakeven.data.files.pages.decoder import (
    Pages,
    Scratch,
    decode_pages,
    gather_compressed,
    max_decoded_items,
)
from breakeven.data.files.pages.headers import find_pages
from breakeven.data.files.pages.runs import SLACK
from breakeven.data.files.pages.structs import (
    DECLINED,
    Codec,
    Page,
    PhysicalType,
    StoredChunk,
    Totals,
)
from breakeven.data.structs import ColumnChunk
from breakeven.data.unpack import ChunkedColumns
from breakeven.utils.arrays import DType, HostArray, round_up

_BYTE = np.dtype(np.uint8)
_PHYSICAL_TYPES = {
    **dict.fromkeys(("i1", "i2", "i4", "u1", "u2", "u4"), PhysicalType.INT32),
    **dict.fromkeys(("i8", "u8"), PhysicalType.INT64),
    "f4": PhysicalType.FLOAT,
    "f8": PhysicalType.DOUBLE,
}
_ALIASES = {pa.type_for_alias(alias): alias for alias in _PHYSICAL_TYPES}
_USUAL_PAGE_ROWS = 10_000  # Writers start a new page at 20,000 rows, or sooner.


def read_columns(
    file: pa.NativeFile, facts: HostArray, group_sizes: Sequence[int], fields: Sequence[pa.Field]
) -> ChunkedColumns | None:
    """Decode consecutive row groups. `facts` are the footer's, as [group, column]."""
    aliases, sizes = (
        np.array([_ALIASES.get(field.type, "") for field in fields]),
        np.c_[group_sizes],
    )
    if not (aliases != "").all() or (facts["n_values"] != sizes).any():
        return None
    located = np.empty(facts.shape, StoredChunk.dtype)
    has_dictionary = facts["dictionary_start"] > 0
    located["start"] = np.where(has_dictionary, facts["dictionary_start"], facts["data_start"])
    located["stop"], located["n_rows"] = located["start"] + facts["n_bytes"], sizes
    located["is_nullable"] = [field.nullable for field in fields]
    located["first_row"], located["column"] = sizes.cumsum(axis=0) - sizes, range(len(fields))

    result = ChunkedColumns((sum(group_sizes), len(fields)), {}, [])
    for alias, codec in product(set(aliases.tolist()), set(facts["codec"].ravel().tolist())):
        if not (is_chosen := (aliases == alias) & (facts["codec"] == codec)).any():
            continue
        if (
            codec not in list(Codec)
            or (facts["physical_type"][is_chosen] != _PHYSICAL_TYPES[alias]).any()
        ):
            return None
        stored = _read_chunks(file, chunks := located[is_chosen])
        pages = None if stored is None else _open_pages(stored, chunks, Codec(codec))
        if not (decoded := pages and _decode(*pages, dtype := np.dtype(alias))):
            return None
        earlier = result.chunks.get(dtype)
        result.chunks[dtype] = decoded[0] if earlier is None else np.append(earlier, decoded[0])
        result.owners.append(decoded[1])
    return result


def _read_chunks(file: pa.NativeFile, chunks: HostArray) -> HostArray | None:
    """Read the chunks end to end, and change their positions from the file's to the result's."""
    starts, stops = chunks["start"].copy(), chunks["stop"].copy()
    if not ((starts >= 0) & (starts < stops) & (stops <= file.size())).all():
        return None
    chunks["stop"] = np.cumsum(stops - starts)
    chunks["start"] = chunks["stop"] - (stops - starts)
    (stored,) = _allocate((chunks["stop"][-1], _BYTE))
    firsts = np.flatnonzero(np.append(True, starts[1:] != stops[:-1]))  # Neighbours take one read.
    for first, part in zip(firsts, np.split(stored, chunks["start"][firsts[1:]]), strict=True):
        if file.get_stream(starts[first], len(part)).readinto(part) != len(part):
            return None
    return stored


def _open_pages(stored: HostArray, chunks: HostArray, codec: Codec) -> tuple[Pages, Totals] | None:
    """Find the pages, verify any checksums, and decompress all but Snappy's."""
    pages = np.empty(2 * len(chunks) + chunks["n_rows"].sum() // _USUAL_PAGE_ROWS, Page.dtype)
    if (totals := find_pages(stored, chunks, pages)).n_pages == DECLINED:
        return None
    if totals.n_pages > len(pages):
        find_pages(stored, chunks, pages := np.empty(totals.n_pages, Page.dtype))
    pages = pages[: totals.n_pages]
    for start, stop, checksum in pages[["start", "stop", "checksum"]][
        : len(pages) * totals.has_checksums
    ]:
        if checksum >= 0 and zlib.crc32(stored[start:stop].data) != checksum:
            return None
    if codec in (Codec.UNCOMPRESSED, Codec.SNAPPY):
        return Pages(stored, stored[:0], int(codec), chunks, pages), totals

    # The spare byte makes the stream check its own end.
    joined, inflated = _allocate((len(stored), _BYTE), (totals.inflated_bytes + 1, _BYTE))
    joined = joined[: gather_compressed(stored, pages, joined)]
    try:
        size = pa.CompressedInputStream(pa.BufferReader(joined.data), codec.name).readinto(inflated)
    except OSError:
        return None
    return (
        (Pages(stored, inflated, int(codec), chunks, pages), totals)
        if size == totals.inflated_bytes
        else None
    )


def _decode(source: Pages, totals: Totals, dtype: DType) -> tuple[HostArray, HostArray] | None:
    """Return the `ColumnChunk`s, and the memory that they point to."""
    n_rows, unsigned = source.chunks["n_rows"], np.dtype(f"u{dtype.itemsize}")
    space, *scratch = _allocate(
        (max_decoded_items(n_rows).sum(), unsigned),
        (totals.max_body_bytes, _BYTE),
        (totals.max_values, unsigned),
        (totals.max_values + SLACK, np.dtype(np.uint32)),
        (n_rows.max() + SLACK, _BYTE),
    )
    out = np.empty(len(n_rows), ColumnChunk.dtype)
    return (out, space) if decode_pages(source, Scratch(*scratch), space, out) else None


def _allocate(*arrays: tuple[int, DType]) -> list[HostArray]:
    """Make arrays of these lengths and types, in one buffer from Arrow's pool.

    The pool reuses memory. Page faults on new memory would cost more than decoding.
    """
    sizes = [round_up(int(length) * dtype.itemsize, 64) for length, dtype in arrays]
    buffer, starts = pa.allocate_buffer(sum(sizes)), accumulate(sizes, initial=0)
    return [
        np.frombuffer(buffer, dtype, n, start)
        for (n, dtype), start in zip(arrays, starts, strict=False)
    ]
