"""Reading some column chunks of a file, with a few calls that each release the GIL."""

import zlib
from collections.abc import Sequence
from itertools import product
from pathlib import Path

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
    PageType,
    PhysicalType,
    StoredChunk,
)
from breakeven.data.structs import ColumnChunk
from breakeven.data.unpack import ChunkedColumns
from breakeven.utils.arrays import DType, HostArray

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
    path: Path, facts: HostArray, group_sizes: Sequence[int], fields: Sequence[pa.Field]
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
        stored = _read_chunks(path, chunks := located[is_chosen])
        pages = None if stored is None else _open_pages(stored, chunks, Codec(codec))
        if not (decoded := pages and _decode(pages, dtype := np.dtype(alias))):
            return None
        earlier = result.chunks.get(dtype)
        result.chunks[dtype] = decoded[0] if earlier is None else np.append(earlier, decoded[0])
        result.owners.append(decoded[1])
    return result


def _read_chunks(path: Path, chunks: HostArray) -> HostArray | None:
    """Read the chunks end to end, and change their positions from the file's to the result's."""
    starts, stops = chunks["start"].copy(), chunks["stop"].copy()
    if not ((starts >= 0) & (starts < stops) & (stops <= path.stat().st_size)).all():
        return None
    chunks["stop"] = np.cumsum(stops - starts)
    chunks["start"] = chunks["stop"] - (stops - starts)
    stored = _empty(chunks["stop"][-1], _BYTE)
    firsts = np.flatnonzero(np.append(True, starts[1:] != stops[:-1]))  # Neighbours take one read.
    with path.open("rb") as file:
        for first, part in zip(firsts, np.split(stored, chunks["start"][firsts[1:]]), strict=True):
            file.seek(starts[first])
            if file.readinto(part.data) != len(part):
                return None
    return stored


def _open_pages(stored: HostArray, chunks: HostArray, codec: Codec) -> Pages | None:
    """Find the pages, verify any checksums, and decompress all but Snappy's."""
    pages = np.empty(2 * len(chunks) + chunks["n_rows"].sum() // _USUAL_PAGE_ROWS, Page.dtype)
    if (n_pages := find_pages(stored, chunks, pages)) == DECLINED:
        return None
    if n_pages > len(pages):
        find_pages(stored, chunks, pages := np.empty(n_pages, Page.dtype))
    pages = pages[:n_pages]
    for start, stop, checksum in pages[pages["checksum"] >= 0][["start", "stop", "checksum"]]:
        if zlib.crc32(stored[start:stop].data) != checksum:
            return None
    if codec in (Codec.UNCOMPRESSED, Codec.SNAPPY):
        return Pages(stored, stored[:0], int(codec), chunks, pages)

    joined, size = _empty(len(stored), _BYTE), pages["body_bytes"] @ pages["is_compressed"]
    joined = joined[: gather_compressed(stored, pages, joined)]
    inflated = _empty(size + 1, _BYTE)  # The spare byte makes the stream check its own end.
    try:
        with pa.CompressedInputStream(pa.BufferReader(joined.data), codec.name) as stream:
            is_whole = stream.readinto(inflated) == size
    except OSError:
        return None
    return Pages(stored, inflated, int(codec), chunks, pages) if is_whole else None


def _decode(source: Pages, dtype: DType) -> tuple[HostArray, HostArray] | None:
    """Return the `ColumnChunk`s, and the memory that they point to."""
    pages, n_rows, unsigned = source.pages, source.chunks["n_rows"], np.dtype(f"u{dtype.itemsize}")
    n_entries = pages["n_values"][pages["kind"] == PageType.DICTIONARY].max(initial=0)
    scratch = Scratch(
        body=_empty(pages["body_bytes"].max(), _BYTE),
        dictionary=_empty(n_entries, unsigned),
        indices=_empty(pages["n_values"].max() + SLACK, np.dtype(np.uint32)),
        is_valid=_empty(n_rows.max() + SLACK, _BYTE),
    )
    space = _empty(max_decoded_items(n_rows).sum(), unsigned)
    out = np.zeros(len(n_rows), ColumnChunk.dtype)
    return (out, space) if decode_pages(source, scratch, space, out) else None


def _empty(length: int, dtype: DType) -> HostArray:
    """Arrow's pool reuses memory. Page faults on new memory would cost more than decoding."""
    return np.frombuffer(pa.allocate_buffer(int(length) * dtype.itemsize), dtype)
