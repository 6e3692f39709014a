"""A file's delimiter, header and decimal mark, from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from breakeven.data.files.csv.lines import Lines, Row
from breakeven.data.files.csv.notation import decimal_mark_of, is_missing, is_number
from breakeven.data.files.csv.options import CsvOptions

MOST_COLUMNS = 250_000
_DELIMITERS = ",", "\t", ";", "|"
_MOST_JUDGED_COLUMNS = 100
# A row of data is rarely in order for this long.
_LEAST_AXIS_LENGTH = 6


class Layout(NamedTuple):
    delimiter: str
    n_lines_above: int  # the data: titles and the header
    width: int  # the cells in a row of data
    places: dict[str, int]  # each column's among those cells
    has_rows: bool
    decimal: str | None  # if some columns show which, and agree


def find_layout(lines: Lines, options: CsvOptions) -> Layout:
    delimiter, rows = _split(lines, options)
    if not rows:
        raise ValueError(f"{lines.origin} has no header: it ends after blank or skipped lines.")
    width = _usual_width(rows)
    if width > MOST_COLUMNS:
        raise ValueError(f"{lines.origin} has {width:,} columns; the limit is {MOST_COLUMNS:,}.")
    is_guess = options.skip_rows is None
    header, *body = rows[_count_titles(rows, width, lines.origin) if is_guess else 0 :]
    if any(re.search("[\0\udc80-\udcff]", name) for name in header.cells):
        raise ValueError(
            f"{lines.origin} is not {options.encoding.upper()} text. Name its encoding, as in "
            "encoding='cp1252' or encoding='utf-16'."
        )
    if is_guess and _looks_like_data(header, body):
        raise ValueError(
            f"Line {header.line} of {lines.origin} holds numbers, not column names. Add a header "
            f"row; or if this is one, pass skip_rows={header.line - 1}."
        )
    names = _without_trailing_blanks(header.cells)
    if len(names) > width or not _spans(header, body, width):
        width = len(header.cells)  # The first row that differs is the error.
    marks = {decimal_mark_of(column) for column in _columns(body, width)} - {None}
    return Layout(
        delimiter,
        header.last_line,
        width,
        _places(names, lines.origin),
        has_rows=bool(body) or not lines.is_head_whole,
        decimal=marks.pop() if len(marks) == 1 else None,
    )


def _split(lines: Lines, options: CsvOptions) -> tuple[str, list[Row]]:
    """The delimiter that leaves most rows alike, and then most cells numbers."""

    def merit(delimiter: str) -> tuple[float, float]:
        rows = by_delimiter[delimiter]
        if not rows or (width := _usual_width(rows)) == 1:
            return 0, 0
        alike = [row for row in rows if len(row.cells) == width]
        cells = [cell for row in alike[-5:] for cell in row.cells[:_MOST_JUDGED_COLUMNS]]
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


def _usual_width(rows: Sequence[Row]) -> int:
    """Of equally common widths the later, since titles come first."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _count_titles(rows: Sequence[Row], width: int, origin: str) -> int:
    """A row is passed over only where the one taken in its place is plainly a header."""
    most_filled = max(row.n_filled for row in rows if len(row.cells) == width)

    def is_title(position: int) -> bool:
        row = rows[position]
        is_sparse = row.cells[0] and 2 * row.n_filled <= most_filled
        return bool(is_sparse) or not _spans(row, rows[position + 1 :], width)

    count = next((position for position in range(len(rows)) if not is_title(position)), 0)
    if not count:
        return 0
    header, *body = rows[count:]
    over_numbers = _names_over_numbers(header, body)
    is_plain = bool(over_numbers) and not any(map(is_number, header.cells))
    are_headings = most_filled > 2 and all(row.n_filled == 1 for row in rows[:count])
    if not (is_plain or are_headings):
        raise ValueError(
            f"Line {rows[0].line} of {origin} has {rows[0].n_filled} cells, and line {header.line} "
            f"has {header.n_filled}. Give the header a name for each column, or pass "
            f"skip_rows={header.line - 1} if line {header.line} is the header."
        )
    return count


def _spans(header: Row, body: Sequence[Row], width: int) -> bool:
    """Whether it has a cell for each of the data's, a trailing delimiter aside."""
    n_names = len(_without_trailing_blanks(header.cells))
    if len(header.cells) >= width:
        return n_names <= width
    return n_names == width - 1 and not any(r.cells[-1] for r in body if len(r.cells) == width)


def _without_trailing_blanks(cells: list[str]) -> list[str]:
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _places(names: list[str], origin: str) -> dict[str, int]:
    """pandas and R save row labels as a first column with no name. They are no feature."""
    named = [(name or f"column {i + 1}", i) for i, name in enumerate(names) if name or i]
    if len(places := dict(named)) < len(named):
        name = Counter(name for name, _ in named).most_common(1)[0][0]
        raise ValueError(f"{origin} has more than one column named {name!r}.")
    return places


def _columns(rows: Sequence[Row], width: int) -> list[tuple[str, ...]]:
    whole = (row.cells[:_MOST_JUDGED_COLUMNS] for row in rows if len(row.cells) == width)
    return list(zip(*whole, strict=True))


def _names_over_numbers(header: Row, body: Sequence[Row]) -> list[str]:
    columns = _columns(body, _usual_width(body)) if body else []
    return [
        name
        for name, column in zip(header.cells, columns, strict=False)
        if any(map(is_number, column)) and all(is_number(c) or is_missing(c) for c in column)
    ]


def _looks_like_data(header: Row, body: Sequence[Row]) -> bool:
    """Numbers where the data has them, unless in order as wavelengths, years and 0, 1, 2 are."""
    names = header.cells[not header.cells[0] :]
    numbers = [name for name in names if is_number(name)]
    over_numbers = [name for name in _names_over_numbers(header, body) if not is_missing(name)]
    is_like_the_rest = bool(over_numbers) and all(map(is_number, over_numbers))
    if not (numbers and (2 * len(numbers) >= len(names) or is_like_the_rest)):
        return False
    if numbers == [str(i) for i in range(len(names) if len(numbers) < 3 else len(numbers))]:
        return False
    digits = [float(re.sub(r"[.,](?=.*[.,])", "", number).replace(",", ".")) for number in numbers]
    rises = {(a < b) - (b < a) for a, b in pairwise(digits)}
    if len(numbers) >= _LEAST_AXIS_LENGTH:
        return rises not in ({1}, {-1})
    return not (all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers) and rises <= {1})
