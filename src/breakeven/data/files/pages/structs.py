"""Parquet's enums, and the records that describe column chunks and their pages."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from breakeven.cuda.structs import Record

DECLINED = -1  # A function returns this in place of a position or a count.


class PhysicalType(IntEnum):
    INT32 = 1
    INT64 = 2
    FLOAT = 4
    DOUBLE = 5


class Codec(IntEnum):
    UNCOMPRESSED = 0
    SNAPPY = 1
    GZIP = 2
    ZSTD = 6


class PageType(IntEnum):
    DATA = 0
    DICTIONARY = 2
    DATA_V2 = 3


class Encoding(IntEnum):
    PLAIN = 0
    PLAIN_DICTIONARY = 2
    RLE = 3
    RLE_DICTIONARY = 8


class StoredChunk(Record):
    """One column of one row group. Positions are in the bytes that were read from the file."""

    start: np.int64
    stop: np.int64
    n_rows: np.int64
    is_nullable: np.int64  # whether its pages have definition levels
    first_row: np.int64
    column: np.int64


class Page(Record):
    """What a page's header says. Its body is the part that may be compressed."""

    chunk: np.int64
    kind: np.int64  # a `PageType`
    n_values: np.int64  # with the nulls
    has_indices: np.int64  # whether it refers to the dictionary
    start: np.int64  # In version 2, the definition levels lie between here and the body.
    body_start: np.int64
    stop: np.int64
    is_compressed: np.int64
    body_bytes: np.int64  # once decompressed
    inflated_start: np.int64  # its position in `Pages.inflated`
    checksum: np.int64  # the CRC-32 from `start` to `stop`, or -1 if there is none


class Totals(NamedTuple):
    """The sizes that decoding some pages needs."""

    n_pages: int
    max_values: int  # of a page, which may be a dictionary
    max_body_bytes: int
    inflated_bytes: int  # of all the compressed bodies
    has_checksums: int
