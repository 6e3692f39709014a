"""One CSV file. A column's type depends on all its rows, so a `Table` holds its columns whole."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import pyarrow as pa

from breakeven.data.files.csv.cells import CellReader, Kind, Wanted
from breakeven.data.files.csv.layout import find_layout
from breakeven.data.files.csv.lines import Lines
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.parser import Parser
from breakeven.data.files.reading import FileShard
from breakeven.data.shards import cut, is_index_name
from breakeven.utils.config import n_threads
from breakeven.utils.read_ahead import read_ahead


class CsvShard(FileShard):
    format_name = "CSV"
    has_declared_types = False

    def __init__(self, path: Path, options: CsvOptions) -> None:
        super().__init__(path)
        lines = Lines(self.path, self.origin, options)
        with self.reading():
            self._options, self._layout = options, find_layout(lines, options)
        self._parser = Parser(self.path, options.encoding, lines, self._layout)
        self._columns: dict[str, pa.ChunkedArray] = {}
        self.habits: dict[str, str | None] = {}  # of those columns
        self.names = list(self._layout.places)
        self.index_names = list(filter(is_index_name, self.names))

    def _stored_types(self, names: Sequence[str]) -> list[pa.DataType]:
        return self._read(names).schema.types

    def count_rows(self, names: Sequence[str]) -> int:
        if (names := self.stored(names)) or self._columns:
            return self._read(names or [next(iter(self._columns))]).num_rows
        return sum(part.num_rows for part in self._raw_parts(self.names[:1]))

    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return cut(self._read(names), max_rows)

    def stream(self, wanted: Sequence[Wanted]) -> Iterator[pa.Table]:
        """Those columns in bounded memory."""
        names = [column.name for column in wanted]
        stored = [column for column in wanted if column.name not in self.partition_values]
        readers = [self._reader(column) for column in stored]
        for raw in self._raw_parts(self.stored(names) or self.names[:1]):
            read = _converted(raw, readers) if readers else pa.table({})
            part = self.completed(read, names, raw.num_rows)
            for place, (name, kind, _) in enumerate(wanted):
                if kind == Kind.TEXT and name in self.partition_values:
                    part = part.set_column(place, name, part[place].cast(pa.string()))
            yield part

    def _read(self, names: Sequence[str]) -> pa.Table:
        if unread := [name for name in names if name not in self._columns]:
            readers = [self._reader(Wanted(name)) for name in unread]
            table = _converted(self._raw_columns(unread, readers), readers)
            self._columns.update(zip(unread, table.columns, strict=True))
            self.habits.update(zip(unread, (own.habit for own in readers), strict=True))
        return pa.table({name: self._columns[name] for name in names})

    def _reader(self, wanted: Wanted) -> CellReader:
        return CellReader(wanted, self.origin, self._options, self._layout.usual_mark(wanted.habit))

    def _raw_parts(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Cells as bytes, in at least one part."""
        yield pa.table([pa.array([], pa.binary())] * len(names), list(names))
        with self.reading():
            yield from self._parser.checked(self._parser.stream(), names)

    def _raw_columns(self, names: Sequence[str], readers: list[CellReader]) -> pa.Table:
        """Cells as bytes, or as numbers where they are plain."""
        # Reading at once holds the other columns too.
        if 2 * len(names) > self._layout.width:
            plain = compress(names, (reader.takes_plain_numbers for reader in readers))
            with self.reading():
                if batches := self._parser.at_once(list(plain)):
                    return pa.concat_tables(self._parser.checked(batches, names))
        return pa.concat_tables(self._raw_parts(names))


def _converted(raw: pa.Table, readers: list[CellReader]) -> pa.Table:
    jobs = (partial(own.read, cells) for own, cells in zip(readers, raw.columns, strict=True))
    return pa.table(list(read_ahead(jobs, n_threads())), raw.column_names)
