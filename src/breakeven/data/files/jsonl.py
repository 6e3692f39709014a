"""JSON Lines: an object on each line. A column's type depends on all rows, so the file is held."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.json

from breakeven.data.files.csv.lines import LONGEST_LINE
from breakeven.data.files.reading import FileShard
from breakeven.data.shards import cut, schema_types
from breakeven.utils.config import n_threads


class JsonLinesShard(FileShard):
    format_name = "JSON Lines"
    has_declared_types = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        options = pyarrow.json.ReadOptions(use_threads=n_threads() > 1, block_size=LONGEST_LINE)
        with self.reading():
            self._table = pyarrow.json.read_json(self.path, options)
            if len(self._table) == 1 and any(map(pa.types.is_nested, self._table.schema.types)):
                raise ValueError("it is one JSON document. Save it with an object on each line.")
        self.names = self._table.column_names

    def count_rows(self, names: Sequence[str]) -> int:
        return self._table.num_rows

    def _stored_types(self, names: Sequence[str]) -> list[pa.DataType]:
        return schema_types(self._table.schema, names)

    def _stored_tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return cut(self._table.select(names), max_rows)
