"""A spreadsheet's first or last rows that hold the columns' sums or means, and so are no data."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.files.csv.header import MOST_JUDGED_COLUMNS
from breakeven.data.files.csv.notation import NUMBER, OTHER_MARK, trimmed
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

# Gives all rows, in parts. It is called only if a row looks like a summary.
Reader: TypeAlias = Callable[[], Iterable[pa.Table]]

N_COMPARED_ROWS, _MAX_SUMMARIES, _MAX_NOTES = 64, 3, 20
_WORD = re.compile(r"[^\W\d_]{2}")
_LABEL = re.compile(
    r"\b(totals?|totaal|totale|totalt|sum|summe?|somme|suma|gesamt\w*|all|mean|average|avg)\b|合计|合計",
    re.IGNORECASE,
)
# Without a label, a short column such as 1, 2, 3 may end in its sum by chance.
_MIN_ROWS_WITH_LABEL, _MIN_ROWS_WITHOUT = 2, 10
_TOLERANCE_WITH_LABEL, _TOLERANCE_WITHOUT = 1e-3, 1e-9


def count_last_summaries(last: pa.Table, read_all: Reader, origin: str) -> int:
    """How many last rows are summaries, or notes below them. `last` ends as the whole does."""
    tail = last[max(len(last) - N_COMPARED_ROWS, 0) :]
    n_notes = _count_last(map(_is_note, _as_rows(tail[-_MAX_NOTES:])))
    tail = tail[: len(tail) - n_notes]
    n_labelled = _count_last(map(_has_label, _as_rows(tail[-_MAX_SUMMARIES:])))
    if not (n_suspects := n_labelled or int(_ends_in_its_largest_row(tail))):
        return 0
    totals = _totals(read_all())
    for count in range(n_suspects, 0, -1):
        if _are_summaries(tail[-count:], tail[:-count], totals):
            n_rows = count + n_notes
            rows, verb = (f"{n_rows} rows", "hold") if n_rows > 1 else ("row", "holds")
            warn(f"Left out the last {rows} of {origin}, which {verb} the columns' totals.")
            return n_rows
    return 0


def count_first_summaries(first: pa.Table, read_all: Reader, origin: str) -> int:
    """1 if the first row is labelled as a summary, and is one."""
    row, below = first[:1], first[1:N_COMPARED_ROWS]
    if any(map(_has_label, _as_rows(row))) and _are_summaries(row, below, _totals(read_all())):
        warn(f"Left out the first row of {origin}, which holds the columns' totals.")
        return 1
    return 0


def data_rows(table: pa.Table, origin: str) -> slice:
    """All rows but the summaries, of a table in memory."""
    counts = count_first_summaries, count_last_summaries
    n_first, n_last = (count(table, lambda: [table], origin) for count in counts)
    return slice(n_first, len(table) - n_last)


def _count_last(marks: Iterable[bool]) -> int:
    return [*reversed(list(marks)), False].index(False)


def _ends_in_its_largest_row(tail: pa.Table) -> bool:
    is_largest = [
        abs(own[-1]) > np.nanmax(abs(own[:-1]), initial=0)
        for own in map(_in_either_notation, tail.columns[:MOST_JUDGED_COLUMNS])
        if len(own) > _MIN_ROWS_WITHOUT and not np.isnan(own[-1])
    ]
    return 2 * sum(is_largest) > len(is_largest)


def _are_summaries(suspects: pa.Table, neighbours: pa.Table, totals: HostArray) -> bool:
    """`totals` are those of all rows, the suspects included."""
    rows = _as_rows(suspects)
    labels = {cell for row in rows for cell in row if _LABEL.search(cell)}
    if any(map(labels.intersection, _as_rows(neighbours))):
        return False  # A label that other rows have too is a category, such as "average".
    others = totals - _totals([suspects])
    return all(_is_summary(row, others) for row in rows)


def _is_summary(row: list[str], totals: HostArray) -> bool:
    """With a label, half of its numbers must fit. Without one, all must be sums."""
    has_label, fits = _has_label(row), list[bool]()
    min_rows = _MIN_ROWS_WITH_LABEL if has_label else _MIN_ROWS_WITHOUT
    tolerance = _TOLERANCE_WITH_LABEL if has_label else _TOLERANCE_WITHOUT
    for cell, by_mark in zip(row, totals, strict=False):
        readings = []
        for mark, (total, count) in zip(NUMBER, by_mark, strict=True):
            if re.match(NUMBER[mark], cell) and count >= min_rows:
                shown = Decimal(cell.replace(OTHER_MARK[mark], "").replace(mark, "."))
                if shown.is_finite() and shown:
                    slack = 0.5 * 10.0 ** min(int(shown.as_tuple().exponent), 0)
                    sizes = [total, total / count] if has_label else [total]
                    readings += [np.isclose(own, float(shown), tolerance, slack) for own in sizes]
        fits += [any(readings)] if readings else []
    return bool(fits) and (2 * sum(fits) >= len(fits) if has_label else all(fits))


def _has_label(row: list[str]) -> bool:
    """A summary's only text is its label."""
    words = [cell for cell in row if _WORD.search(cell)]
    return 0 < len(words) <= 2 and all(len(own) < 30 and _LABEL.search(own) for own in words)


def _is_note(row: list[str]) -> bool:
    """Such as a source or a footnote: one cell, with words."""
    cells = list(filter(None, row))
    return len(cells) == 1 and bool(_WORD.search(cells[0]))


def _as_rows(table: pa.Table) -> list[list[str]]:
    columns = (_as_text(own).fill_null("") for own in table.columns[:MOST_JUDGED_COLUMNS])
    return list(map(list, zip(*(column.to_pylist() for column in columns), strict=True)))


def _totals(tables: Iterable[pa.Table]) -> HostArray:
    """As [column, decimal mark, sum or count]."""
    by_table = []
    for table in tables:
        columns = table.columns[:MOST_JUDGED_COLUMNS]
        numbers = np.array([[_numbers(cells, mark) for mark in NUMBER] for cells in columns])
        is_number = np.isfinite(numbers)
        by_table.append(np.stack([numbers.sum(2, where=is_number), is_number.sum(2)], axis=2))
    return np.sum(by_table, axis=0)


def _in_either_notation(cells: pa.ChunkedArray) -> HostArray:
    with_point, with_comma = (_numbers(cells, mark) for mark in NUMBER)
    return np.where(np.isnan(with_point), with_comma, with_point)


def _numbers(cells: pa.ChunkedArray, mark: str) -> HostArray:
    """NaN for a cell that is no number."""
    text = _as_text(cells)
    text = pc.if_else(pc.match_substring_regex(text, NUMBER[mark]), text, None)
    digits = pc.replace_substring(pc.replace_substring(text, OTHER_MARK[mark], ""), mark, ".")
    return np.asarray(pc.utf8_ltrim(digits, "+").cast(pa.float64()))


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells that cannot be text count as empty. The column's own reader names them."""
    try:
        return trimmed(cells.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.chunked_array([pa.nulls(len(cells), pa.string())])
