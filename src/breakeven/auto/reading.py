"""Any source as Arrow columns: whole for a fit, or in parts for predictions."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from breakeven.data.arrow import ArrowSource, is_text
from breakeven.data.files.csv.cells import CellReader, Kind, Wanted
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.shard import CsvShard
from breakeven.data.files.libsvm import LibsvmSource
from breakeven.data.memory import HostMemory
from breakeven.data.shards import ShardedSource, cut
from breakeven.data.table import Table
from breakeven.data.transfer import to_host
from breakeven.utils.units import format_bytes

_MOST_NAMES_SHOWN = 5


class Features(NamedTuple):
    values: pa.Table
    habits: dict[str, str | None]  # of the columns that were read from text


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


def whole_features(table: Table, options: CsvOptions) -> Features:
    """Text is read as CSV cells are, so that the format makes no difference. Factors stay so."""
    values, source = whole(table), table._source
    if files := csv_files(table):
        return Features(values, _agreed_habits(files, table.columns))
    if not isinstance(source, ArrowSource):
        return Features(values, {})
    named = zip(table.columns, source.types, strict=True)
    wanted = [
        Wanted(name, Kind.TEXT if pa.types.is_dictionary(own) else None) for name, own in named
    ]
    readers = _text_readers(wanted, source.origin, options)
    values = _interpreted(values, readers)
    return Features(values, {wanted[place].name: own.habit for place, own in readers.items()})


def in_parts(
    table: Table, wanted: Sequence[Wanted], max_rows: int, options: CsvOptions
) -> Iterator[pa.Table]:
    """A column may be wanted twice. Only text heeds the kinds; the rest keeps its type."""
    names = [column.name for column in wanted]
    own = table.select(dict.fromkeys(names))
    parts: Iterator[pa.Table]
    if files := csv_files(table):
        parts = (part for file in files for part in file.stream(wanted))
    elif isinstance(source := own._source, ArrowSource):
        readers = _text_readers(wanted, source.origin, options)
        parts = (_interpreted(part.select(names), readers) for part in source.tables(max_rows))
    else:
        blocks = source.blocks(max(max_rows * source.n_bytes // max(source.n_rows, 1), 1))
        parts = (_as_columns(block.values, own.columns).select(names) for block in blocks)
    return (piece for part in parts for piece in cut(part, max_rows))


def _agreed_habits(files: list[CsvShard], names: list[str]) -> dict[str, str | None]:
    found = {name: {file.habits.get(name) for file in files} for name in names}
    return {name: habits.pop() for name, habits in found.items() if len(habits) == 1}


def _text_readers(
    wanted: Sequence[Wanted], origin: str, options: CsvOptions
) -> dict[int, CellReader]:
    """By place, for the columns whose text may be numbers or dates."""
    return {
        place: CellReader(column, origin, options, column.habit or ".")
        for place, column in enumerate(wanted)
        if column.kind != Kind.TEXT
    }


def _interpreted(part: pa.Table, readers: dict[int, CellReader]) -> pa.Table:
    columns = [
        readers[place].read(cells) if place in readers and is_text(cells.type) else cells
        for place, cells in enumerate(part.columns)
    ]
    return pa.table(columns, part.column_names)


def with_absent_features(table: Table, names: Sequence[str]) -> Table:
    """A LIBSVM file with zeros for those of the features that lie beyond its last."""
    if not isinstance(source := table._source, LibsvmSource):
        return table
    absent = source.absent_features(names)
    return Table(source.with_columns([*source.names, *absent])) if absent else table


def check_columns(needed: list[str], table: Table) -> None:
    present = set(table._names)
    if absent := [name for name in needed if name not in present]:
        listed = ", ".join(map(repr, absent[:_MOST_NAMES_SHOWN]))
        more = f" and {len(absent) - _MOST_NAMES_SHOWN:,} more" * (len(absent) > _MOST_NAMES_SHOWN)
        near = get_close_matches(absent[0], present - set(needed), 1)
        hint = table._delimiter_hint(absent[0]) or "".join(f" Is {own!r} meant?" for own in near)
        raise ValueError(f"{table._source.origin} lacks the model's {listed}{more}.{hint}")


def csv_files(table: Table) -> list[CsvShard]:
    shards = table._source.shards if isinstance(table._source, ShardedSource) else ()
    return [shard for shard in shards if isinstance(shard, CsvShard)]


def _as_columns(matrix: Any, names: list[str]) -> pa.Table:
    dense = matrix.toarray() if hasattr(matrix, "toarray") else to_host(matrix)
    return pa.table(list(np.asfortranarray(dense).T), names)


def count_rows_quickly(table: Table) -> int | None:
    """None where it would take a pass over the files."""
    return None if csv_files(table) else len(table)
