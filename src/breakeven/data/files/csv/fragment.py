"""`CsvFragment`, which reads one CSV file as typed columns."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import pyarrow as pa

from breakeven.data.arrow import map_columns
from breakeven.data.files.csv.converter import ColumnConverter, ColumnSpec, ColumnType
from breakeven.data.files.csv.layout import detect_layout
from breakeven.data.files.csv.lines import LineReader
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.parser import CsvParser
from breakeven.data.files.csv.units import common_unit, describe
from breakeven.data.files.fragment import FileFragment
from breakeven.data.fragments import is_index_name, split_table
from breakeven.utils.errors import attempt, raise_all


class CsvFragment(FileFragment):
    """One CSV file.

    A column's type depends on all its rows, so columns are read whole and cached. A caller that
    already knows the types, such as a prediction, can use `stream` instead.
    """

    format_name = "CSV"
    has_declared_types = False

    def __init__(self, path: Path, options: CsvOptions, units: dict[str, str]) -> None:
        """All the files of a table share `units`, in which they record each column's unit."""
        super().__init__(path)
        self.units = units
        with self.reading():
            lines = LineReader(content := self._content(options), self.origin, options)
            self._options, self._layout = options, detect_layout(lines, options)
        self._parser = CsvParser(content, options, lines, self._layout)
        self._cache: dict[str, pa.ChunkedArray] = {}
        self.specs: dict[str, ColumnSpec] = {}  # how each cached column was read
        self.names = list(self._layout.column_indices)
        self.index_names = list(filter(is_index_name, self.names))

    def count_rows(self, names: Sequence[str]) -> int:
        if (names := self.stored_names(names)) or self._cache:
            return self._read_columns(names or [next(iter(self._cache))]).num_rows
        return sum(batch.num_rows for batch in self._stream_raw(self.names[:1]))

    def stream(self, specs: Sequence[ColumnSpec]) -> Iterator[pa.Table]:
        """Yield the specified columns in batches, in bounded memory."""
        names = [spec.name for spec in specs]
        stored = [spec for spec in specs if spec.name not in self.partition_values]
        converters = [self._converter(spec) for spec in stored]
        # If only partition columns are wanted, the first column is read to count the rows.
        for raw in self._stream_raw(self.stored_names(names) or self.names[:1]):
            batch = _convert(converters, raw) if converters else pa.table({})
            batch = self.add_partition_columns(batch, names, raw.num_rows)
            for index, spec in enumerate(specs):
                if spec.type == ColumnType.TEXT and spec.name in self.partition_values:
                    batch = batch.set_column(index, spec.name, batch[index].cast(pa.string()))
            yield batch

    def _content(self, options: CsvOptions) -> Path | pa.Buffer:
        """Where the text is."""
        return self.path

    def _stored_types(self, names: Sequence[str]) -> list[pa.DataType]:
        return self._read_columns(names).schema.types

    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return split_table(self._read_columns(names), max_rows)

    def _read_columns(self, names: Sequence[str]) -> pa.Table:
        """Return whole columns, reading those that are not cached in a single pass."""
        if unread := [name for name in names if name not in self._cache]:
            converters = [self._converter(ColumnSpec(name)) for name in unread]
            table = _convert(converters, self._read_raw(unread, converters))
            for name, column, converter in zip(unread, table.columns, converters, strict=True):
                if unit := converter.spec.unit:
                    self._record_unit(name, unit)
                self._cache[name], self.specs[name] = column, converter.spec
        return pa.table({name: self._cache[name] for name in names})

    def _record_unit(self, name: str, unit: str) -> None:
        if not (common := common_unit(known := self.units.setdefault(name, unit), unit)):
            raise ValueError(
                f"Column {name!r} has {describe(unit)} in {self.origin}, but {describe(known)} in "
                "another file."
            )
        self.units[name] = common

    def _converter(self, spec: ColumnSpec) -> ColumnConverter:
        default_mark = self._layout.default_mark(spec.format)
        return ColumnConverter(spec, self.origin, self._options, default_mark)

    def _stream_raw(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Yield cells as bytes. An empty batch comes first, so that there is always one."""
        yield pa.table([pa.array([], pa.binary())] * len(names), list(names))
        with self.reading():
            yield from self._parser.clean(self._parser.stream(), names)

    def _read_raw(self, names: Sequence[str], converters: list[ColumnConverter]) -> pa.Table:
        """Return whole columns as bytes, or as numbers where Arrow's parser could convert them."""
        # `read_all` is faster, but it holds every column, so it is used only if most are wanted.
        if 2 * len(names) > self._layout.width:
            may_parse = [converter.accepts_parsed_numbers for converter in converters]
            with self.reading():
                if batches := self._parser.read_all(list(compress(names, may_parse))):
                    return pa.concat_tables(self._parser.clean(batches, names))
        return pa.concat_tables(self._stream_raw(names))


def _convert(converters: list[ColumnConverter], raw: pa.Table) -> pa.Table:
    columns = map_columns(partial(attempt, ColumnConverter.convert), converters, raw)
    return pa.table(raise_all(columns), raw.column_names)
