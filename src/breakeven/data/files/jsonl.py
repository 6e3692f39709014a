"""JSON Lines files, which have one object on each line."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.json

from breakeven.data.arrow import prepare_arrow_threads
from breakeven.data.files.csv.lines import MAX_LINE_BYTES
from breakeven.data.files.fragment import FileFragment
from breakeven.data.fragments import split_table


class JsonLinesFragment(FileFragment):
    """One JSON Lines file. It is read whole, since a column's type depends on all its rows."""

    format_name = "JSON Lines"
    has_declared_types = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        use_threads = prepare_arrow_threads()
        options = pyarrow.json.ReadOptions(use_threads=use_threads, block_size=MAX_LINE_BYTES)
        with self.reading():
            self._table = pyarrow.json.read_json(self.path, options)
            if len(self._table) == 1 and any(map(pa.types.is_nested, self._table.schema.types)):
                raise ValueError("it is one JSON document. Save it with an object on each line.")
        self.names, self._schema = self._table.column_names, self._table.schema

    def count_rows(self, names: Sequence[str]) -> int:
        return self._table.num_rows

    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return split_table(self._table.select(names), max_rows)
