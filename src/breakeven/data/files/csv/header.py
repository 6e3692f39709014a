"""Heuristics that tell a CSV file's header from the titles above it and the data below it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from breakeven.data.files.csv.dates import DATE
from breakeven.data.files.csv.lines import CsvRow
from breakeven.data.files.csv.notation import is_missing, is_number

# Heuristics look at only this many columns, so that they stay fast on wide files.
MAX_SAMPLED_COLUMNS = 100
# This many numbers in sorted order are more likely to be column names than a row of data.
_MIN_AXIS_LENGTH = 6
_DATE = re.compile(DATE)


def modal_width(rows: Sequence[CsvRow]) -> int:
    """The most common number of cells. Later rows win a tie, since titles come first."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def count_titles(rows: Sequence[CsvRow], width: int, origin: str) -> int:
    """Count the title rows above the header.

    Rows are skipped only if the row after them is clearly a header. If it is not, this raises,
    since the first row may be a header that lacks some names.
    """
    # Usually the header is the first row that is as wide as the data, with only words above it.
    extent = max(row.extent for row in rows if len(row.cells) == width)
    count = next(index for index, row in enumerate(rows) if row.extent >= extent)
    may_be_data = any(is_number(cell) for row in rows[:count] for cell in row.cells)
    if count and not may_be_data and _is_clear_header(rows[count], rows[count + 1 :]):
        return count

    # Otherwise a title is a row that is at least half empty, or does not line up with the data.
    max_filled = max(row.n_filled for row in rows if len(row.cells) == width)

    def is_title(index: int) -> bool:
        row = rows[index]
        is_sparse = row.cells[0] and 2 * row.n_filled <= max_filled
        return bool(is_sparse) or not covers_columns(row, rows[index + 1 :], width)

    count = next((index for index in range(len(rows)) if not is_title(index)), 0)
    if not count:
        return 0
    header, *body = rows[count:]
    are_single_cells = max_filled > 2 and all(row.n_filled == 1 for row in rows[:count])
    if not (_is_clear_header(header, body) or are_single_cells):
        raise ValueError(
            f"Line {rows[0].line} of {origin} has {rows[0].n_filled} cells, and line {header.line} "
            f"has {header.n_filled}. Give the header a name for each column, or pass "
            f"skip_rows={header.line - 1} if line {header.line} is the header."
        )
    return count


def _is_clear_header(header: CsvRow, body: Sequence[CsvRow]) -> bool:
    """Whether the row has no numbers, and has a word above a numeric column."""
    has_words = not all(map(is_missing, _numeric_column_names(header, body)))
    return has_words and not any(map(is_number, header.cells))


def covers_columns(header: CsvRow, body: Sequence[CsvRow], width: int) -> bool:
    """Whether the header has one cell for each column of the data, ignoring trailing delimiters."""
    if len(header.cells) >= width:
        return header.extent <= width
    return all(row.extent <= header.extent for row in body if len(row.cells) == width)


def pad_header_for_row_numbers(rows: list[CsvRow]) -> list[CsvRow]:
    """Add the header cell that R's `write.table` omits above its column of row numbers."""
    header, *body = rows
    is_numbered = len(body) > 1 and all(
        row.cells[0] == str(number) and row.extent == len(header.cells) + 1
        for number, row in enumerate(body, 1)
    )
    return [header._replace(cells=["", *header.cells]), *body] if is_numbered else rows


def sample_columns(rows: Sequence[CsvRow], width: int) -> list[tuple[str, ...]]:
    """The first columns of those rows that have `width` cells."""
    complete = (row.cells[:MAX_SAMPLED_COLUMNS] for row in rows if len(row.cells) == width)
    return list(zip(*complete, strict=True))


def _numeric_column_names(header: CsvRow, body: Sequence[CsvRow]) -> list[str]:
    columns = sample_columns(body, modal_width(body)) if body else []
    return [
        name
        for name, column in zip(header.cells, columns, strict=False)
        if any(map(is_number, column)) and all(is_number(c) or is_missing(c) for c in column)
    ]


def looks_like_data(header: CsvRow, body: Sequence[CsvRow]) -> bool:
    """Whether the supposed header may be a row of data, which must not be lost silently.

    It may be if its cells resemble the columns below them, or if it is mostly numbers that do not
    form an axis, as the years 2019, 2020, 2021 do.
    """
    is_all_words = not any(map(is_number, header.cells))
    if is_all_words and len(header.cells) > 1 and body and body[0].cells == header.cells:
        return True
    others = [row for row in body if row.cells != header.cells]  # Joined files repeat a header.
    columns = sample_columns(others, modal_width(others)) if others else []
    matches = list(map(_resembles, header.cells, columns))
    # One match is not enough, since a column named "status" may hold the value "status".
    if False not in matches and matches.count(True) >= min(2, len(matches) or 1):
        return True

    names = header.cells if header.cells[0] else header.cells[1:]
    numbers = [name for name in names if is_number(name)]
    over_numbers = [name for name in _numeric_column_names(header, body) if not is_missing(name)]
    is_typed_like_body = bool(over_numbers) and all(map(is_number, over_numbers))
    is_mostly_numbers = bool(numbers) and (2 * len(numbers) >= len(names) or is_typed_like_body)
    pairs = zip(header.cells, matches, strict=False)
    has_word_from_body = any(match and not is_number(name) for name, match in pairs)
    return is_mostly_numbers and (has_word_from_body or not _is_axis(numbers, len(names)))


def _resembles(cell: str, column: Sequence[str]) -> bool | None:
    """Whether the cell could be one of the column's values, or None if there is no evidence."""
    values = [value for value in column if not is_missing(value)]
    if is_missing(cell) or not values:
        return None
    if all(map(is_number, values)):
        if not is_number(cell) or (cell.isdigit() and not any(map(_is_integer, values))):
            return False
        low, high = min(map(_to_float, values)), max(map(_to_float, values))
        margin = high - low or 1
        return low - margin <= _to_float(cell) <= high + margin
    if all(map(_DATE.match, values)):
        return bool(_DATE.match(cell))
    return True if cell in values else None


def _is_axis(numbers: list[str], n_names: int) -> bool:
    """Whether numbers make sense as column names: 0, 1, 2, ..., years, or a long sorted run."""
    if numbers == [str(i) for i in range(n_names if len(numbers) < 3 else len(numbers))]:
        return True
    directions = {(a < b) - (b < a) for a, b in pairwise(map(_to_float, numbers))}
    if len(numbers) >= _MIN_AXIS_LENGTH:
        return directions in ({1}, {-1})
    return all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers) and directions <= {1}


def _is_integer(number: str) -> bool:
    return number.lstrip("+-").isdigit()


def _to_float(number: str) -> float:
    """Parse a number, taking its last point or comma for the decimal mark."""
    return float(re.sub(r"[.,](?=.*[.,])", "", number).replace(",", "."))
