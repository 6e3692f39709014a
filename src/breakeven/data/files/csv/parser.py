"""Splitting a CSV file into cells with Arrow's parser, plus the checks that Arrow lacks.

Arrow's threads keep reading ahead after an error. If they then call into Python, the process hangs
or aborts as it exits. So other encodings are converted to UTF-8 beforehand, and only the
single-threaded reader is given a Python handler for invalid rows.
"""

import codecs
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from breakeven.data.arrow import prepare_arrow_threads
from breakeven.data.files.csv import totals
from breakeven.data.files.csv.layout import CsvLayout
from breakeven.data.files.csv.lines import MAX_LINE_BYTES, LineReader
from breakeven.data.files.csv.notation import plain_number_type
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.units import split_quantities
from breakeven.utils.arrays import HostArray

_BLANK = r"^\s*$"
# Blocks start small, since Arrow reads dozens of them ahead. But each line must fit in one.
_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 4 << 20, 16 << 10


class CsvParser:
    """Parses one file, any number of times.

    `stream` and `read_all` give raw batches, and `clean` turns those into the rows of data. Raw
    batches have every column, since whether a row is blank or a total depends on all its cells.
    """

    def __init__(
        self, path: Path | pa.Buffer, options: CsvOptions, lines: LineReader, layout: CsvLayout
    ) -> None:
        self._path, self._lines, self._layout = path, lines, layout
        self._encoding, indices = options.encoding, layout.column_indices
        self._with_units = [indices[name] for name in options.strip_units if name in indices]
        block_bytes = max(_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * layout.width)
        self._block_bytes = min(block_bytes, MAX_LINE_BYTES)
        self._unnamed = sorted(set(range(1, layout.width)) - {*layout.column_indices.values()})
        self._has_checked_quotes = self._has_warned = False
        # The first pass counts the summary rows at each end of the file.
        self._n_leading: int | None = None
        self._n_trailing: int | None = None

    def stream(self) -> Iterator[pa.RecordBatch]:
        """Yield cells as bytes, in bounded memory and on one thread."""
        if self._layout.has_rows:
            with self._as_utf8() as path:
                yield from self._stream(path)

    def read_all(self, names: Sequence[str]) -> list[pa.RecordBatch]:
        """Parse the whole file on all threads.

        Those of the named columns that start with plain numbers are converted in the same pass.
        If one of them holds something else later, or a row is invalid, the file is streamed.
        """
        if not self._layout.has_rows:
            return []
        read, parse, convert = self._arrow_options(self._block_bytes, self._guess_types(names))
        read.use_threads = prepare_arrow_threads()
        with self._as_utf8() as path:
            try:
                return list(pyarrow.csv.read_csv(path, read, parse, convert).to_batches())
            except pa.ArrowInvalid:
                return list(self._stream(path))

    def clean(self, batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[pa.Table]:
        """Check raw batches, drop blank rows and summary rows, and yield the named columns."""
        indices = [self._layout.column_indices[name] for name in names]
        for table in self._drop_summaries(self._drop_blank_rows(batches)):
            yield pa.table(table.select(indices).columns, list(names))

    def _drop_summaries(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        # Each table is held back until it is known not to hold the file's last rows.
        if (pending := next(tables, None)) is None:
            return
        origin = self._lines.origin
        if self._n_leading is None:
            first = self._without_units(pending[: totals.N_COMPARED_ROWS])
            self._n_leading = totals.count_leading_summaries(first, self._read_again, origin)
        pending = pending[self._n_leading :]
        for table in tables:
            if len(table) < totals.N_COMPARED_ROWS:
                pending = pa.concat_tables([pending, table])
            else:
                yield pending
                pending = table
        if self._n_trailing is None:
            last = self._without_units(pending[max(len(pending) - totals.N_COMPARED_ROWS, 0) :])
            self._n_trailing = totals.count_trailing_summaries(last, self._read_again, origin)
        yield pending[: len(pending) - self._n_trailing]

    def _read_again(self) -> Iterator[pa.Table]:
        return map(self._without_units, self._drop_blank_rows(self.stream()))

    def _without_units(self, table: pa.Table) -> pa.Table:
        for index in self._with_units:
            numbers = split_quantities(totals.to_text(table[index])).numbers
            table = table.set_column(index, table.column_names[index], numbers)
        return table

    def _drop_blank_rows(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        n_blank = n_blank_among_data = 0
        for batch in batches:
            is_blank = _is_blank_row(batch)
            if not is_blank.all():
                n_blank_among_data = n_blank + is_blank[: np.flatnonzero(~is_blank)[-1]].sum()
            n_blank += is_blank.sum()
            self._check_batch(batch)
            table = pa.Table.from_batches([batch])
            yield table.filter(~is_blank) if is_blank.any() else table
        # Empty lines at the end of a one-column file are not worth a warning.
        count = n_blank if self._layout.width > 1 else n_blank_among_data
        if count and not self._has_warned:
            message = f"Skipped rows of {self._lines.origin} that have no values: {count:,} in all."
            warnings.warn(message, stacklevel=1)
            self._has_warned = True

    def _stream(self, path: Path | pa.Buffer) -> Iterator[pa.RecordBatch]:
        """Stream a UTF-8 file.

        An error may only mean that a line was longer than a block. So the file is read again with
        the largest blocks, skipping the rows already yielded, before the error is reported.
        """
        n_yielded = 0
        for block_bytes in sorted({self._block_bytes, MAX_LINE_BYTES}):
            read, parse, convert = self._arrow_options(block_bytes, {})
            parse.invalid_row_handler = self._skip_if_blank
            n_read = 0
            try:
                with pyarrow.csv.open_csv(path, read, parse, convert) as reader:
                    for batch in reader:
                        n_read += batch.num_rows
                        if n_read > n_yielded:
                            yield batch[n_yielded - n_read :]
                            n_yielded = n_read
                return
            except pa.ArrowInvalid:
                if block_bytes == MAX_LINE_BYTES:
                    self._check_rows()  # This raises a better error, with a line number.
                    raise

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.replace(self._layout.delimiter, "").strip() else "skip"

    @contextmanager
    def _as_utf8(self) -> Iterator[Path | pa.Buffer]:
        """Yield the file's path, or that of a temporary UTF-8 copy."""
        if codecs.lookup(self._encoding).name == "utf-8":
            yield self._path
            return
        # Windows cannot delete a file that one of Arrow's threads is still reading ahead in.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "copy")
            with path.open("wb") as copy, pa.input_stream(self._path) as file:
                copyfileobj(pa.transcoding_input_stream(file, self._encoding, "utf-8"), copy)
            yield path

    def _guess_types(self, names: Sequence[str]) -> dict[int, pa.DataType | None]:
        """Map each named column's index to its numeric type in the first rows, or to None."""
        layout = self._layout
        head = self._lines.head(layout.delimiter)
        body = (row.cells for row in head if row.line > layout.n_header_lines)
        rows = [cells for cells in body if len(cells) == layout.width]
        indices = (layout.column_indices[name] for name in names)
        return {index: plain_number_type([cells[index] for cells in rows]) for index in indices}

    def _arrow_options(self, block_bytes: int, types: Mapping[int, Any]) -> tuple[Any, ...]:
        """Arrow's read, parse and convert options. A column without a type is read as bytes."""
        layout = self._layout
        columns = {str(index): types.get(index) or pa.binary() for index in range(layout.width)}
        # In a one-column file, "" is a missing value, and must stay distinct from an empty line.
        is_multicolumn, n_skipped = layout.width > 1, layout.n_header_lines
        read = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=block_bytes, skip_rows=n_skipped, column_names=[*columns]
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter, newlines_in_values=True, ignore_empty_lines=is_multicolumn
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=columns,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=is_multicolumn,
        )
        return read, parse, convert

    def _check_batch(self, batch: pa.RecordBatch) -> None:
        # Arrow lets a stray quote swallow the rows after it as one cell.
        if not self._has_checked_quotes and any(map(_has_line_break, batch.columns)):
            self._check_rows()
            self._has_checked_quotes = True
        for index in self._unnamed:
            if not _is_blank_cell(batch[index]).all():
                raise ValueError(
                    f"Column {index + 1} of {self._lines.origin} has values, and no name in the "
                    "header."
                )

    def _check_rows(self) -> None:
        layout = self._layout
        self._lines.check_rows(layout.delimiter, layout.n_header_lines, layout.width)


def _is_blank_row(batch: pa.RecordBatch) -> HostArray:
    """Mark the rows that hold only delimiters and spaces, or a one-column file's empty lines."""
    if batch.num_columns == 1:
        return batch[0].is_null().to_numpy(zero_copy_only=False)
    rows = np.arange(batch.num_rows)  # Those that are blank so far, which are soon none.
    for column in batch.columns:
        if not len(rows):
            break
        rows = rows[_is_blank_cell(column if len(rows) == len(column) else column.take(rows))]
    return np.isin(np.arange(batch.num_rows), rows)


def _is_blank_cell(cells: pa.Array) -> HostArray:
    if cells.type != pa.binary():
        return np.asarray(cells.is_null())
    return np.asarray(pc.match_substring_regex(cells, _BLANK).fill_null(True))


def _has_line_break(column: pa.Array) -> bool:
    text = bytes(column.buffers()[2] or b"") if column.type == pa.binary() else b""
    return b"\n" in text or b"\r" in text
