"""Columns whose values will be shown or written again, and so must stay as they were written."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.auto.reading import csv_files, whole
from breakeven.data.arrow import ArrowSource
from breakeven.data.columns import numeric_dtype
from breakeven.data.files.csv.cells import Kind, Wanted
from breakeven.data.files.csv.notation import without_point_zero
from breakeven.data.table import Table

# Numbers that would not survive being numbers: 007, and what overflows 64 bits.
_CODE = r"^(0\d+|\d{19,})$"
_LOSSLESS_TYPES = pa.int64(), pa.float64(), pa.date32()


def labels(table: Table, name: str, may_be_mixed: bool) -> pa.ChunkedArray:
    """A column whose values will be shown again, so that 007 keeps its zeros.

    `may_be_mixed` allows 1, 2 and "3+", which would else be numbers with a fault.
    """
    try:
        column = whole(table.select(name))[0]
    except ValueError:
        if may_be_mixed and csv_files(table):
            return pa.chunked_array(_written(table, name))
        raise
    if csv_files(table) and numeric_dtype(column.type) is not None:
        texts = pa.chunked_array(_written(table, name), pa.string())
        if pc.any(pc.match_substring_regex(texts, _CODE)).as_py():
            return texts
    return column


def lossless_type(table: Table, name: str) -> pa.DataType:
    """The type in which a column can be copied. In a text file, each cell must read back alike."""
    source = table.select(name)._source
    if not csv_files(table):
        return (
            source.plain_type(0)
            if isinstance(source, ArrowSource)
            else pa.from_numpy_dtype(source.dtype)
        )
    types = list(_LOSSLESS_TYPES)
    for cells in _written(table, name):
        if not (types := [own for own in types if _reads_back(cells, own)]):
            return pa.large_string()
    return types[0]


def _reads_back(cells: pa.Array, arrow_type: pa.DataType) -> bool:
    try:
        again = cells.cast(arrow_type).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return again.equals(without_point_zero(cells))


def _written(table: Table, name: str) -> Iterator[pa.Array]:
    for file in csv_files(table):
        for part in file.stream([Wanted(name, Kind.TEXT)]):
            yield from part[0].chunks
