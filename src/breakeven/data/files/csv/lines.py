"""Reading a CSV file with Python's `csv` module, which keeps line numbers.

It is slow, so it is used only for the first rows, and to locate an error that Arrow has found.
"""

import csv
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from breakeven.data.files.csv.options import CsvOptions

MAX_LINE_BYTES = 16 << 20
# The head has up to 200 lines, or as few as 12 once it has a million characters.
_MAX_HEAD_LINES, _MIN_HEAD_LINES, _HEAD_CHARACTERS = 200, 12, 1 << 20


class CsvRow(NamedTuple):
    """One row's cells, and the lines that it takes up, counted from 1."""

    cells: list[str]
    line: int
    last_line: int  # Later than `line` if a quoted cell holds a line break.

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The number of cells up to and including the last one that is not empty."""
        return next(end for end in range(len(self.cells), 0, -1) if self.cells[end - 1])


class LineReader:
    """Reads a CSV file line by line."""

    def __init__(self, path: Path | pa.Buffer, origin: str, options: CsvOptions) -> None:
        self._path, self.origin, self._options = path, origin, options
        self.head_is_whole_file = True  # Valid once `head` has been called.

    def head(self, delimiter: str) -> list[CsvRow]:
        """Split the first lines after `skip_rows`. Cells are trimmed and blank rows dropped."""
        reader = csv.reader(self._head_lines, delimiter=delimiter, skipinitialspace=True)
        rows, skipped = [], self._options.skip_rows or 0
        line = skipped + 1
        with _unlimited_cell_size():
            for cells in reader:
                row = CsvRow([cell.strip() for cell in cells], line, skipped + reader.line_num)
                if row.n_filled:
                    rows.append(row)
                line = row.last_line + 1
        return rows

    def check_rows(self, delimiter: str, n_header_lines: int, width: int) -> None:
        """Raise ValueError at the first row that has another width or an unclosed quote."""
        reader = csv.reader(self._read_lines(n_header_lines), delimiter=delimiter, strict=True)
        line = n_header_lines + 1
        try:
            with _unlimited_cell_size():
                for cells in reader:
                    self._check_row(cells, line, delimiter, width)
                    line = n_header_lines + reader.line_num + 1
        except csv.Error:
            raise ValueError(
                f"A quote opens in line {line:,} of {self.origin}, and is never closed where a "
                "cell ends. A quote inside a quoted cell must be doubled."
            ) from None

    def _check_row(self, cells: list[str], line: int, delimiter: str, width: int) -> None:
        if len(cells) != width and "".join(cells).strip():
            advice = "Correct or remove it, or name another separator, as in delimiter=';'."
            if any(cell.startswith(' "') for cell in cells):
                advice = "Remove the spaces between separators and quotes."
            raise ValueError(
                f"Line {line:,} of {self.origin} has {len(cells)} cells separated by "
                f"{delimiter!r}, where there should be {width}. {advice}"
            )
        # Two stray quotes in one column make a valid row out of all the rows between them.
        lines = delimiter.join(cells).splitlines()
        if min(width, len(lines)) > 1 and all(text.count(delimiter) == width - 1 for text in lines):
            warnings.warn(
                f"Quotes make one row of lines {line:,} to {line + len(lines) - 1:,} of "
                f"{self.origin}, though each looks like a row.",
                stacklevel=1,
            )

    @cached_property
    def _head_lines(self) -> list[str]:
        head, size = [], 0
        for line in self._read_lines(self._options.skip_rows or 0):
            head.append(line)
            size += len(line)
            if len(head) >= (_MAX_HEAD_LINES if size < _HEAD_CHARACTERS else _MIN_HEAD_LINES):
                self.head_is_whole_file = False
                break
        return head

    def _read_lines(self, n_skipped: int) -> Iterator[str]:
        """Yield the decompressed and decoded lines, without a byte-order mark."""
        stream = pa.input_stream(self._path)
        with io.TextIOWrapper(stream, self._options.encoding, "surrogateescape", "") as file:
            lines = iter(lambda: file.readline(MAX_LINE_BYTES), "")
            for number, line in enumerate(lines, 1):
                if len(line) == MAX_LINE_BYTES:
                    raise ValueError(
                        f"Line {number:,} of {self.origin} is too long; the limit is "
                        f"{MAX_LINE_BYTES >> 20} MiB."
                    )
                if number > n_skipped:
                    yield line.removeprefix("\ufeff") if number == 1 else line


@contextmanager
def _unlimited_cell_size() -> Iterator[None]:
    """Lift the `csv` module's global limit of 128 KiB for one cell."""
    previous = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous)
