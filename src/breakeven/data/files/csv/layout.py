"""A file's delimiter, columns and decimal mark, from its first rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from breakeven.data.files.csv.header import (
    MOST_JUDGED_COLUMNS,
    count_titles,
    first_columns,
    looks_like_data,
    spans,
    usual_width,
    with_room_for_row_numbers,
)
from breakeven.data.files.csv.lines import Lines, Row
from breakeven.data.files.csv.notation import decimal_mark_of, is_number
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.shards import check_unique

MOST_COLUMNS = 250_000
_DELIMITERS = ",", "\t", ";", "|"


class Layout(NamedTuple):
    delimiter: str
    n_lines_above: int  # the data: titles and the header
    width: int  # the cells in a row of data
    places: dict[str, int]  # each column's among those cells
    has_rows: bool
    shown_mark: str | None  # the decimal mark, if the first rows agree on one

    def usual_mark(self, habit: str | None) -> str | None:
        """For a column that shows no decimal mark itself. None if either is as likely."""
        if self.shown_mark:
            return self.shown_mark
        if habit:
            return None if habit == self.delimiter else habit
        return None if self.delimiter == ";" else "."


def find_layout(lines: Lines, options: CsvOptions) -> Layout:
    delimiter, rows = _split(lines, options)
    if not rows:
        raise ValueError(f"{lines.origin} has no header: it ends after blank or skipped lines.")
    rows = with_room_for_row_numbers(rows) if options.header else rows
    width = usual_width(rows)
    if width > MOST_COLUMNS:
        raise ValueError(f"{lines.origin} has {width:,} columns; the limit is {MOST_COLUMNS:,}.")
    is_guess = options.header and options.skip_rows is None
    header, *body = rows[count_titles(rows, width, lines.origin) if is_guess else 0 :]
    if any(re.search("[\0\udc80-\udcff]", name) for name in header.cells):
        raise ValueError(
            f"{lines.origin} is not {options.encoding.upper()} text. Name its encoding, as in "
            "encoding='cp1252' or encoding='utf-16'. If it is compressed, end its name in .gz."
        )
    if not options.header:
        header, body = _made_up_header(rows, width), rows
    elif is_guess and looks_like_data(header, body):
        held = "numbers" if any(map(is_number, header.cells)) else "values like those below"
        raise ValueError(
            f"Line {header.line} of {lines.origin} holds {held}, not column names. If it is data, "
            f"pass header=False; if it is the header, pass skip_rows={header.line - 1}."
        )
    if not spans(header, body, width):
        width = len(header.cells)  # The first row that differs is the error.
    marks = {decimal_mark_of(column) for column in first_columns(body, width)} - {None}
    return Layout(
        delimiter,
        header.last_line,
        width,
        _places(header, body, lines.origin),
        has_rows=bool(body) or not lines.is_head_whole,
        shown_mark=marks.pop() if len(marks) == 1 else None,
    )


def _made_up_header(rows: Sequence[Row], width: int) -> Row:
    """It lies just above the first row. A separator at the end of every row makes no column."""
    n_columns = width - all(row.extent < width for row in rows)
    return Row([f"x{place}" for place in range(n_columns)], rows[0].line - 1, rows[0].line - 1)


def _split(lines: Lines, options: CsvOptions) -> tuple[str, list[Row]]:
    """The delimiter that leaves most rows alike, and then most cells numbers."""

    def merit(delimiter: str) -> tuple[float, float]:
        rows = by_delimiter[delimiter]
        if not rows or (width := usual_width(rows)) == 1:
            return 0, 0
        alike = [row for row in rows if len(row.cells) == width]
        cells = [cell for row in alike[-5:] for cell in row.cells[:MOST_JUDGED_COLUMNS]]
        return len(alike) / len(rows), sum(map(is_number, cells)) / len(cells)

    given = options.delimiter
    by_delimiter = {mark: lines.head(mark) for mark in ([given] if given else _DELIMITERS)}
    merits = {delimiter: merit(delimiter) for delimiter in by_delimiter}
    best, *rivals = sorted(merits, key=merits.__getitem__, reverse=True)
    if rivals and merits[best][0] and merits[best] == merits[rivals[0]]:
        if ".tsv" not in lines.origin.lower():
            raise ValueError(
                f"The cells of {lines.origin} may be separated by {best!r} or by {rivals[0]!r}. "
                f"Say which, as in delimiter={rivals[0]!r}."
            )
        best = "\t"
    return best, by_delimiter[best]


def _places(header: Row, body: Sequence[Row], origin: str) -> dict[str, int]:
    """pandas and R save row labels as a first column with no name. They are no feature."""
    named = [
        (name or f"column {place + 1}", place)
        for place, name in enumerate(header.cells[: header.extent])
        if name or (place and any(any(row.cells[place : place + 1]) for row in body))
    ]
    check_unique([name for name, _ in named], origin)
    return dict(named)
