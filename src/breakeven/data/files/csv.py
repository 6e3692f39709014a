"""CSV with a header row. A column's type depends on all its rows, so columns are read whole."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from breakeven.data.arrow import NUMBER
from breakeven.data.files.reading import FileShard
from breakeven.data.shards import cut
from breakeven.runtime.settings import n_threads

_CHUNK_BYTES = 16 << 20  # Also the longest line that can be read.
_DELIMITERS = b",\t;|"
# A row of data is rarely in order for this long.
_LEAST_AXIS_LENGTH = 6


class CsvShard(FileShard):
    format_name = "CSV"
    has_declared_types = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._columns: dict[str, pa.ChunkedArray] = {}
        with self.reading():
            self._delimiter = _delimiter_of(self.path)
            with pyarrow.csv.open_csv(self.path, *self._options()) as reader:
                names = reader.schema.names
        # pandas and R save row labels as a first column with no name. They are no feature.
        self.names = names[1:] if names[1:] and not names[0] and all(names[1:]) else names
        if _looks_like_data(self.names):
            raise ValueError(
                f"The first line of {path} holds numbers, not column names. Add a header row; or "
                "if this is one, start its names with a letter."
            )

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        return self._read(names).schema.types

    def count_rows(self, names: Sequence[str]) -> int:
        return self._read(names or self.names[:1]).num_rows

    def tables(self, names: Sequence[str], max_rows: int) -> Iterator[pa.Table]:
        return cut(self._read(names), max_rows)

    def texts(self, name: str) -> pa.ChunkedArray:
        """A column as it is written, whatever it holds."""
        return _blank_to_null(self._parse([name], {name: pa.string()})[0])

    def _read(self, names: Sequence[str]) -> pa.Table:
        if unread := [name for name in names if name not in self._columns]:
            table = self._parse([*dict.fromkeys([*unread, self.names[-1]])], {})
            self._check_quotes(table[self.names[-1]])
            self._columns.update((name, _blank_to_null(table[name])) for name in unread)
        return pa.table({name: self._columns[name] for name in names})

    def _parse(self, names: Sequence[str], types: dict[str, pa.DataType]) -> pa.Table:
        # Only an empty cell is a missing text: "NA" may be Namibia.
        conversion = pyarrow.csv.ConvertOptions(include_columns=names, column_types=types)
        with self.reading():
            return pyarrow.csv.read_csv(self.path, *self._options(), conversion)

    def _options(self) -> tuple[pyarrow.csv.ReadOptions, pyarrow.csv.ParseOptions]:
        return (
            pyarrow.csv.ReadOptions(use_threads=n_threads() > 1, block_size=_CHUNK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
        )

    def _check_quotes(self, last_column: pa.ChunkedArray) -> None:
        """Arrow lets a quote that is never closed swallow the rest of the file as one cell."""
        if last_column.type not in (pa.string(), pa.binary()) or not len(last_column):
            return
        if not pc.match_substring_regex(last_column[-1], r"[\r\n]").as_py():
            return
        with self.reading(), pa.input_stream(self.path) as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            if sum(chunk.count(b'"') for chunk in chunks) % 2:
                raise ValueError(f"a quote opens in row {len(last_column)}, and is never closed.")


def _delimiter_of(path: Path) -> str:
    if ".tsv" in path.name.lower():
        return "\t"
    with pa.input_stream(path) as file:
        first_line = re.split(rb"[\r\n]", file.read(1 << 16).lstrip(b"\r\n"), maxsplit=1)[0]
    return chr(max(_DELIMITERS, key=re.sub(rb'"[^"]*"', b"", first_line).count))


def _blank_to_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string():
        return column
    return pc.if_else(pc.equal(column, ""), None, column)


def _looks_like_data(names: Sequence[str]) -> bool:
    """Mostly numbers, unless they run in order as wavelengths, years and pandas' 0, 1, 2 do."""
    numbers = [name for name in names if re.match(NUMBER, name)]
    if 2 * len(numbers) < len(names) or numbers == [str(i) for i in range(len(names))]:
        return False
    steps = np.diff([float(number) for number in numbers])
    if len(numbers) >= _LEAST_AXIS_LENGTH:
        return not ((steps > 0).all() or (steps < 0).all())
    are_years = all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers)
    return not (are_years and (steps > 0).all())
