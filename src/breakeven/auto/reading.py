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
from breakeven.data.files.csv.converter import ColumnConverter, ColumnSpec, ColumnType
from breakeven.data.files.csv.fragment import CsvFragment
from breakeven.data.files.csv.notation import nullify_given
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.libsvm import LibsvmSource
from breakeven.data.files.plink.alignment import refuse_genotypes
from breakeven.data.fragments import split_table
from breakeven.data.memory import HostMemory
from breakeven.data.table import Table, csv_fragments
from breakeven.data.transfer import to_host
from breakeven.utils.errors import attempt, raise_all
from breakeven.utils.units import format_bytes

_MAX_NAMES_SHOWN = 5


class FeatureTable(NamedTuple):
    """The feature columns of the training data, before they are encoded."""

    values: pa.Table
    specs: dict[str, ColumnSpec]  # how the columns were read, where that is known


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
        return FeatureTable(values, _common_specs(files, table.columns))
    specs, converted = list(map(ColumnSpec, table.columns)), {*options.text, *options.strip_units}
    for index, stored in enumerate(source.types if isinstance(source, ArrowSource) else ()):
        if pa.types.is_dictionary(stored) and specs[index].name not in converted:
            specs[index] = specs[index]._replace(type=ColumnType.TEXT, na_values=options.na_values)
    converters = _converters(specs, source.origin, options)
    values = _convert(values, specs, converters)
    return FeatureTable(values, {own.spec.name: own.spec for own in converters})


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
    else:
        converters, raw = (
            _converters(specs, table._source.origin, options),
            _tables(selected, max_rows),
        )
        batches = (_convert(batch.select(names), specs, converters) for batch in raw)
    return (small for batch in batches for small in split_table(batch, max_rows))


def require_columns(table: Table, names: list[str]) -> Table:
    """Return the table if it has all of a model's columns. Otherwise raise, with a hint.

    A LIBSVM file is first widened, with zeros for the named features that lie beyond its last.
    """
    refuse_genotypes(table._source, "This model")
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


def _common_specs(files: list[CsvFragment], names: list[str]) -> dict[str, ColumnSpec]:
    """How the files were read. A format counts only if all agree on it."""
    common = {}
    for name in files[0].specs.keys() & names:
        specs = [file.specs[name] for file in files]
        format_ = specs[0].format if len({spec.format for spec in specs}) == 1 else None
        common[name] = specs[0]._replace(format=format_, unit=files[0].units.get(name))
    return common


def _converters(
    specs: Sequence[ColumnSpec], origin: str, options: CsvOptions
) -> list[ColumnConverter]:
    return [ColumnConverter(spec, origin, options, spec.format or ".") for spec in specs]


def _convert(
    table: pa.Table, specs: Sequence[ColumnSpec], converters: list[ColumnConverter]
) -> pa.Table:
    """Convert the columns of a format other than CSV, whose text is otherwise kept as it is."""
    columns = (
        nullify_given(cells, spec.na_values)
        if spec.type == ColumnType.TEXT or pa.types.is_binary(cells.type)
        else attempt(converter.convert, cells)
        for spec, converter, cells in zip(specs, converters, table.columns, strict=True)
    )
    return pa.table(raise_all(columns), table.column_names)


def _tables(table: Table, max_rows: int) -> Iterator[pa.Table]:
    if isinstance(source := table._source, ArrowSource):
        return source.tables(max_rows)
    blocks = source.blocks(max(max_rows * source.n_bytes // max(source.n_rows, 1), 1))
    return (_matrix_to_arrow(block.values, table.columns) for block in blocks)


def _matrix_to_arrow(matrix: Any, names: list[str]) -> pa.Table:
    dense = matrix.toarray() if hasattr(matrix, "toarray") else to_host(matrix)
    return pa.table(list(np.asfortranarray(dense).T), names)
