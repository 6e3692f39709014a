"""Reading columns that will be shown or written out again, and so must not change on the way.

These are class labels, and the columns that `breakeven predict --keep` copies. Type inference
would turn a CSV file's ID 007 into 7, and its version 1.10 into 1.1.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from breakeven.auto.reading import read_arrow
from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import numeric_dtype
from breakeven.data.files.csv.converter import ColumnSpec, ColumnType
from breakeven.data.files.csv.notation import strip_point_zero
from breakeven.data.table import Table, csv_fragments

# Digits that a number would not preserve: those with a leading zero, or too many for 64 bits.
_NUMERIC_ID = r"^(0\d+|\d{19,})$"
_CANDIDATE_TYPES = pa.int64(), pa.float64(), pa.date32()


def read_labels(table: Table, name: str, allow_mixed: bool) -> pa.ChunkedArray:
    """Read a column of labels, as text if numbers would lose digits, as 007 would.

    With `allow_mixed`, a CSV column such as 1, 2, "3+" is text too, rather than an error.
    """
    try:
        column = read_arrow(table.select(name))[0]
    except ValueError:
        if allow_mixed and csv_fragments(table):
            return pa.chunked_array(_stream_text(table, name))
        raise
    if csv_fragments(table) and numeric_dtype(column.type) is not None:
        text = pa.chunked_array(_stream_text(table, name), pa.string())
        if pc.any(pc.match_substring_regex(text, _NUMERIC_ID)).as_py():
            return text
    return column


def lossless_type(table: Table, name: str) -> pa.DataType:
    """The type in which to copy a column. For CSV, every cell must print as it was written."""
    source = table.select(name)._source
    if not isinstance(source, ArrowSource):
        return pa.from_numpy_dtype(source.dtype)
    if not csv_fragments(table):
        return source.decoded_type(0)
    types = list(_CANDIDATE_TYPES)
    for cells in _stream_text(table, name):
        if not (types := [candidate for candidate in types if _round_trips(cells, candidate)]):
            return pa.large_string()
    return types[0]


def _round_trips(cells: pa.Array, arrow_type: pa.DataType) -> bool:
    try:
        printed = cells.cast(arrow_type).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return printed.equals(strip_point_zero(cells))


def _stream_text(table: Table, name: str) -> Iterator[pa.Array]:
    """Yield a CSV column's cells as they are written."""
    for file in csv_fragments(table):
        for batch in file.stream([ColumnSpec(name, ColumnType.TEXT)]):
            yield from batch[0].chunks
