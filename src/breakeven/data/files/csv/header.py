"""Which of a file's first rows is its header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from breakeven.data.files.csv.dates import DATE
from breakeven.data.files.csv.lines import Row
from breakeven.data.files.csv.notation import is_missing, is_number

MOST_JUDGED_COLUMNS = 100
# A row of data is rarely in order for this long.
_LEAST_AXIS_LENGTH = 6
_DATE = re.compile(DATE)


def usual_width(rows: Sequence[Row]) -> int:
    """Of equally common widths the later, since titles come first."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def count_titles(rows: Sequence[Row], width: int, origin: str) -> int:
    """A row is passed over only where the one taken in its place is plainly a header."""
    extent = max(row.extent for row in rows if len(row.cells) == width)
    first_whole = next(position for position, row in enumerate(rows) if row.extent >= extent)
    may_be_data = any(is_number(cell) for row in rows[:first_whole] for cell in row.cells)
    if first_whole and not may_be_data and _is_plain(rows[first_whole], rows[first_whole + 1 :]):
        return first_whole
    most_filled = max(row.n_filled for row in rows if len(row.cells) == width)

    def is_title(position: int) -> bool:
        row = rows[position]
        is_sparse = row.cells[0] and 2 * row.n_filled <= most_filled
        return bool(is_sparse) or not spans(row, rows[position + 1 :], width)

    count = next((position for position in range(len(rows)) if not is_title(position)), 0)
    if not count:
        return 0
    header, *body = rows[count:]
    are_headings = most_filled > 2 and all(row.n_filled == 1 for row in rows[:count])
    if not (_is_plain(header, body) or are_headings):
        raise ValueError(
            f"Line {rows[0].line} of {origin} has {rows[0].n_filled} cells, and line {header.line} "
            f"has {header.n_filled}. Give the header a name for each column, or pass "
            f"skip_rows={header.line - 1} if line {header.line} is the header."
        )
    return count


def _is_plain(header: Row, body: Sequence[Row]) -> bool:
    has_words = not all(map(is_missing, _names_over_numbers(header, body)))
    return has_words and not any(map(is_number, header.cells))


def spans(header: Row, body: Sequence[Row], width: int) -> bool:
    """Whether it has a cell for each of the data's, trailing delimiters aside."""
    if len(header.cells) >= width:
        return header.extent <= width
    return all(row.extent <= header.extent for row in body if len(row.cells) == width)


def with_room_for_row_numbers(rows: list[Row]) -> list[Row]:
    """R's `write.table` numbers the rows, and gives that column no cell in the header."""
    header, *body = rows
    is_numbered = len(body) > 1 and all(
        row.cells[0] == str(number) and row.extent == len(header.cells) + 1
        for number, row in enumerate(body, 1)
    )
    return [header._replace(cells=["", *header.cells]), *body] if is_numbered else rows


def first_columns(rows: Sequence[Row], width: int) -> list[tuple[str, ...]]:
    whole = (row.cells[:MOST_JUDGED_COLUMNS] for row in rows if len(row.cells) == width)
    return list(zip(*whole, strict=True))


def _names_over_numbers(header: Row, body: Sequence[Row]) -> list[str]:
    columns = first_columns(body, usual_width(body)) if body else []
    return [
        name
        for name, column in zip(header.cells, columns, strict=False)
        if any(map(is_number, column)) and all(is_number(c) or is_missing(c) for c in column)
    ]


def looks_like_data(header: Row, body: Sequence[Row]) -> bool:
    """Whether its cells could be those of the rows below, or are numbers in no order."""
    is_all_words = not any(map(is_number, header.cells))
    if is_all_words and len(header.cells) > 1 and body and body[0].cells == header.cells:
        return True
    others = [row for row in body if row.cells != header.cells]  # Joined files repeat a header.
    columns = first_columns(others, usual_width(others)) if others else []
    evidence = [_is_like(name, column) for name, column in zip(header.cells, columns, strict=False)]
    # One name may also be a value, as a column "status" may hold "status".
    if False not in evidence and evidence.count(True) >= min(2, len(evidence) or 1):
        return True
    names = header.cells if header.cells[0] else header.cells[1:]
    numbers = [name for name in names if is_number(name)]
    over_numbers = [name for name in _names_over_numbers(header, body) if not is_missing(name)]
    is_like_the_rest = bool(over_numbers) and all(map(is_number, over_numbers))
    is_mostly_numbers = bool(numbers) and (2 * len(numbers) >= len(names) or is_like_the_rest)
    has_known_word = any(
        is_like and not is_number(name)
        for name, is_like in zip(header.cells, evidence, strict=False)
    )
    return is_mostly_numbers and (has_known_word or not _is_an_axis(numbers, len(names)))


def _is_like(name: str, column: Sequence[str]) -> bool | None:
    """Whether the cell could be one of the column's. None if that cannot be told."""
    values = [cell for cell in column if not is_missing(cell)]
    if is_missing(name) or not values:
        return None
    if all(map(is_number, values)):
        if not is_number(name) or (name.isdigit() and not any(map(_is_whole, values))):
            return False
        low, high = min(map(_as_float, values)), max(map(_as_float, values))
        margin = high - low or 1
        return low - margin <= _as_float(name) <= high + margin
    if all(map(_DATE.match, values)):
        return bool(_DATE.match(name))
    return True if name in values else None


def _is_an_axis(numbers: list[str], n_names: int) -> bool:
    """Names may be numbers in order, as wavelengths, years and 0, 1, 2 are."""
    if numbers == [str(i) for i in range(n_names if len(numbers) < 3 else len(numbers))]:
        return True
    rises = {(a < b) - (b < a) for a, b in pairwise(map(_as_float, numbers))}
    if len(numbers) >= _LEAST_AXIS_LENGTH:
        return rises in ({1}, {-1})
    return all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers) and rises <= {1}


def _is_whole(number: str) -> bool:
    return number.lstrip("+-").isdigit()


def _as_float(number: str) -> float:
    """The last mark is taken for the decimal one."""
    return float(re.sub(r"[.,](?=.*[.,])", "", number).replace(",", "."))
