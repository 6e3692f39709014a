"""A file's rows through Arrow's parser, with the checks that it lacks.

Arrow's threads go on reading ahead after an error. If they then call Python, to decode or to judge
a row, the process hangs or aborts as it exits. So they are given no Python to call.
"""

import codecs
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from breakeven.data.files.csv.layout import Layout
from breakeven.data.files.csv.lines import LONGEST_LINE, Lines
from breakeven.data.files.csv.notation import plain_type
from breakeven.data.files.csv.totals import (
    N_COMPARED_ROWS,
    count_first_summaries,
    count_last_summaries,
)
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import n_threads

_BLANK = r"^\s*$"
# Arrow reads dozens of blocks ahead, and needs a line to fit in one.
_LEAST_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 4 << 20, 16 << 10


class Parser:
    """Its batches have every column, since each has a say in which rows there are."""

    def __init__(self, path: Path, encoding: str, lines: Lines, layout: Layout) -> None:
        self._path, self._encoding, self._lines, self._layout = path, encoding, lines, layout
        usual = max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * layout.width)
        self._block_bytes = min(usual, LONGEST_LINE)
        self._unnamed = sorted(set(range(1, layout.width)) - {*layout.places.values()})
        self._quotes_pair = self._has_warned = False
        self._n_first_summaries: int | None = None  # Both are known after the first pass.
        self._n_last_summaries: int | None = None

    def stream(self) -> Iterator[pa.RecordBatch]:
        """Cells as bytes, in bounded memory, and on one core."""
        if self._layout.has_rows:
            with self._in_utf8() as path:
                yield from self._stream(path)

    def at_once(self, names: Sequence[str]) -> list[pa.RecordBatch]:
        """On all cores, and as numbers for those of the columns that start as plain numbers.

        If one does not go on so, or a row is amiss, this is `stream`.
        """
        if not self._layout.has_rows:
            return []
        reading, parsing, converting = self._options(self._block_bytes, self._plain_types(names))
        reading.use_threads = n_threads() > 1
        with self._in_utf8() as path:
            try:
                return list(pyarrow.csv.read_csv(path, reading, parsing, converting).to_batches())
            except pa.ArrowInvalid:
                return list(self._stream(path))

    def checked(
        self, batches: Iterable[pa.RecordBatch], names: Sequence[str]
    ) -> Iterator[pa.Table]:
        """Those columns, without the blank rows, and without rows of totals."""
        places = [self._layout.places[name] for name in names]
        for table in self._without_totals(self._without_blanks(batches)):
            yield pa.table(table.select(places).columns, list(names))

    def _without_totals(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """A table is held back until it is known not to hold the last rows."""
        if (held := next(tables, None)) is None:
            return
        origin = self._lines.origin
        if self._n_first_summaries is None:
            self._n_first_summaries = count_first_summaries(held, self._read_again, origin)
        held = held[self._n_first_summaries :]
        for table in tables:
            if len(table) < N_COMPARED_ROWS:
                held = pa.concat_tables([held, table])
            else:
                yield held
                held = table
        if self._n_last_summaries is None:
            self._n_last_summaries = count_last_summaries(held, self._read_again, origin)
        yield held[: len(held) - self._n_last_summaries]

    def _read_again(self) -> Iterator[pa.Table]:
        return self._without_blanks(self.stream())

    def _without_blanks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        n_blank = n_blank_among_data = 0
        for batch in batches:
            is_blank = _blank_rows(batch)
            if not is_blank.all():
                n_blank_among_data = n_blank + is_blank[: np.flatnonzero(~is_blank)[-1]].sum()
            n_blank += is_blank.sum()
            self._check_cells(batch)
            part = pa.Table.from_batches([batch])
            yield part.filter(~is_blank) if is_blank.any() else part
        # A lone column's last lines are only the file's end.
        count = n_blank if self._layout.width > 1 else n_blank_among_data
        if count and not self._has_warned:
            message = f"Skipped rows of {self._lines.origin} that have no values: {count:,} in all."
            warnings.warn(message, stacklevel=1)
            self._has_warned = True

    def _stream(self, path: Path) -> Iterator[pa.RecordBatch]:
        n_given = 0
        for block_bytes in sorted({self._block_bytes, LONGEST_LINE}):
            reading, parsing, converting = self._options(block_bytes, {})
            parsing.invalid_row_handler = partial(_skip_if_blank, self._layout.delimiter)
            n_read = 0
            try:
                with pyarrow.csv.open_csv(path, reading, parsing, converting) as reader:
                    for batch in reader:
                        n_read += batch.num_rows
                        if n_read > n_given:
                            yield batch[n_given - n_read :]
                            n_given = n_read
                return
            except pa.ArrowInvalid:
                if block_bytes == LONGEST_LINE:
                    self._check_lines()
                    raise

    @contextmanager
    def _in_utf8(self) -> Iterator[Path]:
        if codecs.lookup(self._encoding).name == "utf-8":
            yield self._path
            return
        with NamedTemporaryFile() as copy, pa.input_stream(self._path) as file:
            copyfileobj(pa.transcoding_input_stream(file, self._encoding, "utf-8"), copy)
            copy.flush()
            yield Path(copy.name)

    def _plain_types(self, names: Sequence[str]) -> dict[int, pa.DataType | None]:
        layout = self._layout
        head = self._lines.head(layout.delimiter)
        body = (row.cells for row in head if row.line > layout.n_lines_above)
        rows = [cells for cells in body if len(cells) == layout.width]
        places = (layout.places[name] for name in names)
        return {place: plain_type([cells[place] for cells in rows]) for place in places}

    def _options(
        self, block_bytes: int, types: Mapping[int, pa.DataType | None]
    ) -> tuple[Any, ...]:
        layout = self._layout
        columns = {str(place): types.get(place) or pa.binary() for place in range(layout.width)}
        return (
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=block_bytes,
                skip_rows=layout.n_lines_above,
                column_names=list(columns),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=layout.width > 1,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=columns,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=layout.width > 1,
            ),
        )

    def _check_cells(self, batch: pa.RecordBatch) -> None:
        """Arrow lets a stray quote swallow the rows after it as one cell."""
        if not self._quotes_pair and any(map(_has_line_end, batch.columns)):
            self._check_lines()
            self._quotes_pair = True
        for place in self._unnamed:
            if not _are_blank(batch[place]).all():
                raise ValueError(
                    f"Column {place + 1} of {self._lines.origin} has values, and no name in the "
                    "header."
                )

    def _check_lines(self) -> None:
        self._lines.check(self._layout.delimiter, self._layout.n_lines_above, self._layout.width)


def _skip_if_blank(delimiter: str, row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.replace(delimiter, "").strip() else "skip"


def _blank_rows(batch: pa.RecordBatch) -> HostArray:
    """Those that may have been missing values: a lone column's empty lines, or only separators."""
    if batch.num_columns == 1:
        return batch[0].is_null().to_numpy(zero_copy_only=False)
    rows = np.arange(batch.num_rows)
    for column in batch.columns:
        if not len(rows):
            break
        rows = rows[_are_blank(column if len(rows) == len(column) else column.take(rows))]
    return np.isin(np.arange(batch.num_rows), rows)


def _are_blank(cells: pa.Array) -> HostArray:
    if cells.type != pa.binary():
        return np.asarray(cells.is_null())
    return np.asarray(pc.match_substring_regex(cells, _BLANK).fill_null(True))


def _has_line_end(column: pa.Array) -> bool:
    text = bytes(column.buffers()[2] or b"") if column.type == pa.binary() else b""
    return b"\n" in text or b"\r" in text
