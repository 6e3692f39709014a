"""Detection of a CSV file's delimiter, column names and decimal mark, from its first rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from breakeven.data.files.csv.header import (
    MAX_SAMPLED_COLUMNS,
    count_titles,
    covers_columns,
    looks_like_data,
    modal_width,
    pad_header_for_row_numbers,
    sample_columns,
)
from breakeven.data.files.csv.lines import CsvRow, LineReader
from breakeven.data.files.csv.notation import infer_decimal_mark, is_number
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.fragments import check_unique_names

MAX_COLUMNS = 250_000
_DELIMITERS = ",", "\t", ";", "|"


class CsvLayout(NamedTuple):
    """How a CSV file is laid out."""

    delimiter: str
    n_header_lines: int  # All lines above the data, including titles.
    width: int  # The number of cells in a row of data.
    column_indices: dict[str, int]  # Maps each column's name to its cell in a row.
    has_rows: bool
    decimal_mark: str | None  # None unless the first rows prove exactly one.

    def default_mark(self, training_format: str | None) -> str | None:
        """The decimal mark for a column that proves none itself, or None if both are as likely."""
        if self.decimal_mark:
            return self.decimal_mark
        if training_format:
            return None if training_format == self.delimiter else training_format
        return None if self.delimiter == ";" else "."  # Semicolons often go with decimal commas.


def detect_layout(lines: LineReader, options: CsvOptions) -> CsvLayout:
    """Work out whatever `options` leaves open. Raises ValueError if the file is ambiguous."""
    delimiter, rows = _detect_delimiter(lines, options)
    if not rows:
        raise ValueError(f"{lines.origin} has no header: it ends after blank or skipped lines.")
    rows = pad_header_for_row_numbers(rows) if options.header else rows
    width = modal_width(rows)
    if width > MAX_COLUMNS:
        raise ValueError(f"{lines.origin} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    infers_header = options.header and options.skip_rows is None
    header, *body = rows[count_titles(rows, width, lines.origin) if infers_header else 0 :]
    # Bytes that could not be decoded have become lone surrogates, and UTF-16 is full of zeros.
    if any(re.search("[\0\udc80-\udcff]", name) for name in header.cells):
        raise ValueError(
            f"{lines.origin} is not {options.encoding.upper()} text. Name its encoding, as in "
            "encoding='cp1252' or encoding='utf-16'. If it is compressed, end its name in .gz."
        )
    if not options.header:
        header, body = _generate_header(rows, width), rows
    elif infers_header and looks_like_data(header, body):
        found = "numbers" if any(map(is_number, header.cells)) else "values like those below"
        raise ValueError(
            f"Line {header.line} of {lines.origin} holds {found}, not column names. If it is data, "
            f"pass header=False; if it is the header, pass skip_rows={header.line - 1}."
        )
    if not covers_columns(header, body, width):
        width = len(header.cells)  # The parser then reports the first row of another width.
    marks = {infer_decimal_mark(column) for column in sample_columns(body, width)} - {None}
    decimal_mark = marks.pop() if len(marks) == 1 else None
    column_indices = _column_indices(header, body, lines.origin)
    has_rows = bool(body) or not lines.head_is_whole_file
    return CsvLayout(delimiter, header.last_line, width, column_indices, has_rows, decimal_mark)


def _generate_header(rows: Sequence[CsvRow], width: int) -> CsvRow:
    """A header x0, x1, ... just above the first row. Trailing delimiters make no column."""
    n_columns = width - all(row.extent < width for row in rows)
    return CsvRow([f"x{index}" for index in range(n_columns)], rows[0].line - 1, rows[0].line - 1)


def _detect_delimiter(lines: LineReader, options: CsvOptions) -> tuple[str, list[CsvRow]]:
    """Return the best delimiter, and the first rows as it splits them."""
    candidates = [options.delimiter] if options.delimiter else _DELIMITERS
    rows = {delimiter: lines.head(delimiter) for delimiter in candidates}
    scores = {delimiter: _score_split(rows[delimiter]) for delimiter in candidates}
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    if others and scores[best][0] and scores[best] == scores[others[0]]:
        if ".tsv" not in lines.origin.lower():
            raise ValueError(
                f"The cells of {lines.origin} may be separated by {best!r} or by {others[0]!r}. "
                f"Say which, as in delimiter={others[0]!r}."
            )
        best = "\t"
    return best, rows[best]


def _score_split(rows: Sequence[CsvRow]) -> tuple[float, float]:
    """The fraction of rows that have the same width, then the fraction of cells with numbers."""
    if not rows or (width := modal_width(rows)) == 1:
        return 0, 0
    complete = [row for row in rows if len(row.cells) == width]
    cells = [cell for row in complete[-5:] for cell in row.cells[:MAX_SAMPLED_COLUMNS]]
    return len(complete) / len(rows), sum(map(is_number, cells)) / len(cells)


def _column_indices(header: CsvRow, body: Sequence[CsvRow], origin: str) -> dict[str, int]:
    """Name the columns. An unnamed one is dropped if it is empty, or if it is the first.

    An unnamed first column is how pandas and R save row labels, which must not become a feature.
    """
    named = [
        (name or f"column {index + 1}", index)
        for index, name in enumerate(header.cells[: header.extent])
        if name or (index and any(any(row.cells[index : index + 1]) for row in body))
    ]
    check_unique_names([name for name, _ in named], origin)
    return dict(named)
