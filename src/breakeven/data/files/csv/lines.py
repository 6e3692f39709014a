"""A file row by row, with line numbers: slow, so only for its first rows, and to find a fault."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from breakeven.data.files.csv.options import CsvOptions

LONGEST_LINE = 16 << 20
_HEAD_LINES, _LEAST_HEAD_LINES, _HEAD_CHARACTERS = 200, 12, 1 << 20


class Row(NamedTuple):
    cells: list[str]
    line: int  # counted from 1
    last_line: int  # A quoted cell may hold line ends.

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The cells up to the last that is filled."""
        return next(place for place in range(len(self.cells), 0, -1) if self.cells[place - 1])


class Lines:
    def __init__(self, path: Path, origin: str, options: CsvOptions) -> None:
        self._path, self.origin, self._options = path, origin, options
        self.is_head_whole = True

    def head(self, delimiter: str) -> list[Row]:
        """The first rows that are not blank or skipped, with their cells trimmed."""
        reader = csv.reader(self._head, delimiter=delimiter, skipinitialspace=True)
        rows, skipped = [], self._options.skip_rows or 0
        done = skipped
        with _long_cells():
            for cells in reader:
                row = Row([cell.strip() for cell in cells], done + 1, skipped + reader.line_num)
                if row.n_filled:
                    rows.append(row)
                done = row.last_line
        return rows

    def check(self, delimiter: str, n_lines_above: int, width: int) -> None:
        """Raises at the first row of another width, or whose quotes do not pair."""
        reader = csv.reader(self._lines(n_lines_above), delimiter=delimiter, strict=True)
        line = n_lines_above + 1
        try:
            with _long_cells():
                for cells in reader:
                    self._check_row(cells, line, delimiter, width)
                    line = n_lines_above + reader.line_num + 1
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
        joined = delimiter.join(cells).splitlines()
        if min(width, len(joined)) > 1 and all(own.count(delimiter) == width - 1 for own in joined):
            warnings.warn(
                f"Quotes make one row of lines {line:,} to {line + len(joined) - 1:,} of "
                f"{self.origin}, though each looks like a row.",
                stacklevel=1,
            )

    @cached_property
    def _head(self) -> list[str]:
        head, size = [], 0
        for line in self._lines(self._options.skip_rows or 0):
            head.append(line)
            size += len(line)
            if len(head) >= (_HEAD_LINES if size < _HEAD_CHARACTERS else _LEAST_HEAD_LINES):
                self.is_head_whole = False
                break
        return head

    def _lines(self, n_skipped: int) -> Iterator[str]:
        stream = pa.input_stream(self._path)
        with io.TextIOWrapper(stream, self._options.encoding, "surrogateescape", "") as file:
            lines = iter(partial(file.readline, LONGEST_LINE), "")
            yield from islice(self._whole(lines), n_skipped, None)

    def _whole(self, lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if len(line) == LONGEST_LINE:
                raise ValueError(
                    f"Line {number:,} of {self.origin} is too long; the limit is "
                    f"{LONGEST_LINE >> 20} MiB."
                )
            yield line.removeprefix("\ufeff") if number == 1 else line


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)
