"""Reading any `Table` as Arrow columns: whole for training, or in batches for prediction.

Text in any file format is converted by the rules for CSV, so it may turn out to be numbers or
dates. The same data then gives the same model, whether it was saved as CSV or as Parquet.
"""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import is_text
from breakeven.data.files.csv.converter import ColumnConverter, ColumnSpec, ColumnType
from breakeven.data.files.csv.fragment import CsvFragment
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.libsvm import LibsvmSource
from breakeven.data.fragments import FragmentedSource, split_table
from breakeven.data.memory import HostMemory
from breakeven.data.table import Table
from breakeven.data.transfer import to_host
from breakeven.utils.units import format_bytes

_MAX_NAMES_SHOWN = 5


class FeatureTable(NamedTuple):
    """The feature columns of the training data, before they are encoded."""

    values: pa.Table
    formats: dict[str, str | None]  # The date format or decimal mark of columns parsed from text.


def read_arrow(table: Table) -> pa.Table:
    """Read a whole table into memory, with its dictionary-encoded columns decoded."""
    source = table._source
    if isinstance(source, ArrowSource):
        # Asking for `types` first lets a CSV file read all its columns in one pass.
        columns = [source.column(index) for index, _ in enumerate(source.types)]
        return pa.table(columns, table.columns)
    if (n_bytes := source.n_rows * source.n_columns * 8) > HostMemory().capacity / 2:
        raise MemoryError(
            f"{source.origin} would take {format_bytes(n_bytes)} as dense columns. Fit it from "
            "Python, where sparse data stays sparse."
        )
    return _matrix_to_arrow(table.to_numpy(), table.columns)


def read_features(table: Table, options: CsvOptions) -> FeatureTable:
    """Read a whole table and convert its text. Columns stored as categoricals stay categorical."""
    values, source = read_arrow(table), table._source
    if files := csv_fragments(table):
        return FeatureTable(values, _common_formats(files, table.columns))
    if not isinstance(source, ArrowSource):
        return FeatureTable(values, {})
    types = [ColumnType.TEXT if pa.types.is_dictionary(stored) else None for stored in source.types]
    specs = list(map(ColumnSpec, table.columns, types))
    converters = _text_converters(specs, source.origin, options)
    values = _convert_text(values, converters)
    return FeatureTable(values, {specs[i].name: converters[i].format for i in converters})


def read_batches(
    table: Table, specs: Sequence[ColumnSpec], max_rows: int, options: CsvOptions
) -> Iterator[pa.Table]:
    """Yield the specified columns, at most `max_rows` rows at a time.

    A column may be specified twice. A spec's type applies only to a column that is stored as text.
    """
    names = [spec.name for spec in specs]
    selected = table.select(dict.fromkeys(names))
    batches: Iterator[pa.Table]
    if files := csv_fragments(table):
        batches = (batch for file in files for batch in file.stream(specs))
    elif isinstance(source := selected._source, ArrowSource):
        converters = _text_converters(specs, source.origin, options)
        batches = (_convert_text(raw.select(names), converters) for raw in source.tables(max_rows))
    else:
        blocks = source.blocks(max(max_rows * source.n_bytes // max(source.n_rows, 1), 1))
        columns = selected.columns
        batches = (_matrix_to_arrow(block.values, columns).select(names) for block in blocks)
    return (small for batch in batches for small in split_table(batch, max_rows))


def require_columns(table: Table, names: list[str]) -> Table:
    """Return the table if it has all of a model's columns. Otherwise raise, with a hint.

    A LIBSVM file is first widened, with zeros for the named features that lie beyond its last.
    """
    source = table._source
    if isinstance(source, LibsvmSource) and (omitted := source.absent_features(names)):
        table = Table(source.reindex([*source.names, *omitted]))
    present = set(table._names)
    if absent := [name for name in names if name not in present]:
        listed = ", ".join(map(repr, absent[:_MAX_NAMES_SHOWN]))
        more = f" and {n_more:,} more" if (n_more := len(absent) - _MAX_NAMES_SHOWN) > 0 else ""
        similar = get_close_matches(absent[0], present - set(names), 1)
        hint = table._delimiter_hint(absent[0]) or (f" Is {similar[0]!r} meant?" if similar else "")
        raise ValueError(f"{table._source.origin} lacks the model's {listed}{more}.{hint}")
    return table


def csv_fragments(table: Table) -> list[CsvFragment]:
    """The table's CSV files, or an empty list if it has another format."""
    fragments = table._source.fragments if isinstance(table._source, FragmentedSource) else ()
    return [fragment for fragment in fragments if isinstance(fragment, CsvFragment)]


def _common_formats(files: list[CsvFragment], names: list[str]) -> dict[str, str | None]:
    """The format of each column on which all the files agree."""
    found = {name: {file.formats.get(name) for file in files} for name in names}
    return {name: formats.pop() for name, formats in found.items() if len(formats) == 1}


def _text_converters(
    specs: Sequence[ColumnSpec], origin: str, options: CsvOptions
) -> dict[int, ColumnConverter]:
    """A converter for each column whose text may be numbers or dates, by the column's index."""
    return {
        index: ColumnConverter(spec, origin, options, spec.format or ".")
        for index, spec in enumerate(specs)
        if spec.type != ColumnType.TEXT
    }


def _convert_text(table: pa.Table, converters: dict[int, ColumnConverter]) -> pa.Table:
    columns = [
        converters[index].convert(cells) if index in converters and is_text(cells.type) else cells
        for index, cells in enumerate(table.columns)
    ]
    return pa.table(columns, table.column_names)


def _matrix_to_arrow(matrix: Any, names: list[str]) -> pa.Table:
    dense = matrix.toarray() if hasattr(matrix, "toarray") else to_host(matrix)
    return pa.table(list(np.asfortranarray(dense).T), names)
