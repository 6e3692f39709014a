"""CSV with a header row. A column's type depends on all its rows, so columns are read whole."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from breakeven.data.arrow import NUMBER
from breakeven.data.files.errors import reading
from breakeven.data.shards import Shard, cut
from breakeven.runtime.settings import n_threads

_CHUNK_BYTES = 16 << 20  # Also the longest line that can be read.


class CsvShard(Shard):
    has_declared_types = False

    def __init__(self, path: Path) -> None:
        self.path, self.origin = path.absolute(), str(path)
        delimiter = "\t" if ".tsv" in path.name.lower() else ","
        self._dialect = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
        self._columns: dict[str, pa.ChunkedArray] = {}
        with (
            reading(path, "CSV"),
            pyarrow.csv.open_csv(self.path, _read_options(), self._dialect) as reader,
        ):
            self.names = reader.schema.names
        if _looks_like_data(self.names):
            raise ValueError(
                f"The first line of {path} holds numbers, not column names. Add a header row."
            )

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        return self._read(names).schema.types

    def count_rows(self, names: Sequence[str]) -> int:
        return self._read(names or self.names[:1]).num_rows

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return cut(self._read(names), max_rows)

    def _read(self, names: Sequence[str]) -> pa.Table:
        if unread := [name for name in names if name not in self._columns]:
            # Only an empty cell is a missing text: "NA" may be Namibia.
            options = pyarrow.csv.ConvertOptions(include_columns=unread)
            with reading(self.path, "CSV"):
                table = pyarrow.csv.read_csv(self.path, _read_options(), self._dialect, options)
            self._columns.update(zip(unread, map(_blank_to_null, table.columns), strict=True))
        return pa.table({name: self._columns[name] for name in names})


def _read_options() -> pyarrow.csv.ReadOptions:
    return pyarrow.csv.ReadOptions(use_threads=n_threads() > 1, block_size=_CHUNK_BYTES)


def _blank_to_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column
    return pc.if_else(pc.equal(column, ""), None, column)


def _looks_like_data(names: Sequence[str]) -> bool:
    """All numbers, other than the 0, 1, 2, ... that pandas writes for unnamed columns."""
    numbers = all(re.match(NUMBER, name) for name in names)
    return numbers and list(names) != [str(position) for position in range(len(names))]
