"""Any source as Arrow columns: whole for a fit, or in parts for predictions."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.arrow import ArrowSource
from breakeven.data.columns import numeric_dtype
from breakeven.data.files.csv.cells import Kind, Wanted
from breakeven.data.files.csv.shard import CsvShard
from breakeven.data.memory import HostMemory
from breakeven.data.shards import ShardedSource, cut
from breakeven.data.table import Table
from breakeven.data.transfer import to_host
from breakeven.runtime.units import format_bytes

# Numbers that would not survive being numbers: 007, and what overflows 64 bits.
_CODE = r"^(0\d+|\d{19,})$"
_MOST_NAMES_SHOWN = 5
_LOSSLESS_TYPES = pa.int64(), pa.float64(), pa.date32()


def whole(table: Table) -> pa.Table:
    source = table._source
    if isinstance(source, ArrowSource):
        columns = [source.column(position) for position, _ in enumerate(source.types)]
        return pa.table(columns, table.columns)
    if (size := source.n_rows * source.n_columns * 8) > HostMemory().capacity / 2:
        raise MemoryError(
            f"{source.origin} would take {format_bytes(size)} as dense columns. Fit it from "
            "Python, where sparse data stays sparse."
        )
    return _as_columns(table.to_numpy(), table.columns)


def in_parts(table: Table, wanted: Sequence[Wanted], max_rows: int) -> Iterator[pa.Table]:
    """A column may be wanted twice. Only text files heed the kinds; others declare their types."""
    names = [name for name, _ in wanted]
    own = table.select(dict.fromkeys(names))
    if files := _csv_files(table):
        parts = (part for file in files for part in file.stream(wanted))
    elif isinstance(source := own._source, ArrowSource):
        parts = (part.select(names) for part in source.tables(max_rows))
    else:
        blocks = source.blocks(max(max_rows * source.n_bytes // max(source.n_rows, 1), 1))
        parts = (_as_columns(block.values, own.columns).select(names) for block in blocks)
    return (piece for part in parts for piece in cut(part, max_rows))


def check_columns(needed: list[str], table: Table) -> None:
    present = set(table.columns)
    if absent := [name for name in needed if name not in present]:
        listed = ", ".join(map(repr, absent[:_MOST_NAMES_SHOWN]))
        more = f" and {len(absent) - _MOST_NAMES_SHOWN:,} more" * (len(absent) > _MOST_NAMES_SHOWN)
        near = get_close_matches(absent[0], present - set(needed), 1)
        hint = "".join(f" Is {name!r} meant?" for name in near)
        raise ValueError(f"{table._source.origin} lacks the model's {listed}{more}.{hint}")


def labels(table: Table, name: str, may_be_mixed: bool) -> pa.ChunkedArray:
    """A column whose values will be shown again, so that 007 keeps its zeros.

    `may_be_mixed` allows 1, 2 and "3+", which would else be numbers with a fault.
    """
    try:
        column = whole(table.select(name))[0]
    except ValueError:
        if may_be_mixed and _csv_files(table):
            return pa.chunked_array(_written(table, name))
        raise
    if _csv_files(table) and numeric_dtype(column.type) is not None:
        texts = pa.chunked_array(_written(table, name), pa.string())
        if pc.any(pc.match_substring_regex(texts, _CODE)).as_py():
            return texts
    return column


def lossless_type(table: Table, name: str) -> pa.DataType:
    """The type in which a column can be copied. In a text file, each cell must read back alike."""
    source = table.select(name)._source
    if not _csv_files(table):
        return source.plain_type(0) if isinstance(source, ArrowSource) else pa.float64()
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
    return again.equals(pc.replace_substring_regex(cells, r"^(-?\d+)\.0$", r"\1"))


def _written(table: Table, name: str) -> Iterator[pa.Array]:
    for file in _csv_files(table):
        for part in file.stream([(name, Kind.TEXT)]):
            yield from part[0].chunks


def _csv_files(table: Table) -> list[CsvShard]:
    shards = table._source.shards if isinstance(table._source, ShardedSource) else ()
    return [shard for shard in shards if isinstance(shard, CsvShard)]


def _as_columns(matrix: Any, names: list[str]) -> pa.Table:
    dense = matrix.toarray() if hasattr(matrix, "toarray") else to_host(matrix)
    return pa.table(list(np.asfortranarray(dense).T), names)


def count_rows_quickly(table: Table) -> int | None:
    """None where it would take a pass over the files."""
    return None if _csv_files(table) else len(table)
