"""A spreadsheet's last rows, where they hold the columns' sums or means and so are no data."""

import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.files.csv.header import MOST_JUDGED_COLUMNS
from breakeven.data.files.csv.notation import NUMBER, OTHER_MARK, trimmed
from breakeven.runtime.arrays import HostArray

MAX_SUMMARY_ROWS, N_COMPARED_ROWS = 3, 64
_LABEL = re.compile(
    r"\b(totals?|totaal|totale|totalt|sum|summe?|somme|suma|gesamt\w*|all|mean|average|avg)\b|合计|合計",
    re.IGNORECASE,
)
# Without a label, a short column such as 1, 2, 3 may end in its sum by chance.
_MIN_ROWS_WITH_LABEL, _MIN_ROWS_WITHOUT = 2, 10
_TOLERANCE_WITH_LABEL, _TOLERANCE_WITHOUT = 1e-3, 1e-9


def count_suspects(tail: pa.Table) -> int:
    """How many of the last rows are labelled as summaries, or 1 if the last dwarfs the others."""
    labelled = [_has_label(row) for row in _last_rows(tail, MAX_SUMMARY_ROWS)]
    if count := [*reversed(labelled), False].index(False):
        return count
    is_largest = [
        abs(own[-1]) > np.nanmax(abs(own[:-1]), initial=0)
        for own in map(_in_either_notation, tail.columns[:MOST_JUDGED_COLUMNS])
        if len(own) > _MIN_ROWS_WITHOUT and not np.isnan(own[-1])
    ]
    return int(2 * sum(is_largest) > len(is_largest))


def count_summaries(tables: Iterable[pa.Table], tail: pa.Table, n_suspects: int) -> int:
    """How many of the suspects do sum or average the rows above. `tables` have all rows."""
    width = min(tail.num_columns, MOST_JUDGED_COLUMNS)
    totals = sum(_totals(table.columns[:width]) for table in tables)
    for count in range(n_suspects, 0, -1):
        above = totals - _totals(tail[-count:].columns[:width])
        if all(_is_summary(row, above) for row in _last_rows(tail, count)):
            return count
    return 0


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
    words = [cell for cell in row if re.search(r"[^\W\d_]{2}", cell)]
    return 0 < len(words) <= 2 and all(len(own) < 30 and _LABEL.search(own) for own in words)


def _last_rows(table: pa.Table, count: int) -> list[list[str]]:
    columns = (_as_text(own[-count:]).fill_null("") for own in table.columns[:MOST_JUDGED_COLUMNS])
    return list(map(list, zip(*(column.to_pylist() for column in columns), strict=True)))


def _totals(columns: list[pa.ChunkedArray]) -> HostArray:
    """As [column, decimal mark, sum or count]."""
    numbers = np.array([[_numbers(cells, mark) for mark in NUMBER] for cells in columns])
    is_number = np.isfinite(numbers)
    return np.stack([numbers.sum(axis=2, where=is_number), is_number.sum(axis=2)], axis=2)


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
    """Bytes that are not UTF-8 count as empty. The column's own reader names them."""
    try:
        return trimmed(cells.cast(pa.string()))
    except pa.ArrowInvalid:
        return pa.chunked_array([pa.nulls(len(cells), pa.string())])
