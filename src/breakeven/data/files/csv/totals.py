"""Detection of summary rows: the sums or means that a spreadsheet has above or below its data.

Such a row would be a huge outlier. Cheap tests pick candidates, by a label such as "Total" or by
their size. A candidate is dropped only if its numbers match the sums or means of the other rows.
"""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.files.csv.header import MAX_SAMPLED_COLUMNS
from breakeven.data.files.csv.notation import NUMBER, OTHER_MARK, normalize_numbers, trim
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

# Reads all rows again, in batches. It is called only if there is a candidate to verify.
Rescan: TypeAlias = Callable[[], Iterable[pa.Table]]

N_COMPARED_ROWS, _MAX_SUMMARIES, _MAX_NOTES = 64, 3, 20
_WORD = re.compile(r"[^\W\d_]{2}")
_LABEL = re.compile(
    r"\b(totals?|totaal|totale|totalt|sum|summe?|somme|suma|gesamt\w*|all|mean|average|avg)\b|合计|合計",
    re.IGNORECASE,
)
# A row without a label needs stronger evidence: a short column such as 1, 2, 3 ends in its sum.
_MIN_ROWS_LABELLED, _MIN_ROWS_UNLABELLED = 2, 10
_TOLERANCE_LABELLED, _TOLERANCE_UNLABELLED = 1e-3, 1e-9


def count_trailing_summaries(last_batch: pa.Table, rescan: Rescan, origin: str) -> int:
    """Count the summary rows at the end of a table, with any notes below them, and warn."""
    tail = last_batch[max(len(last_batch) - N_COMPARED_ROWS, 0) :]
    n_notes = _count_trailing_true(map(_is_note, _text_rows(tail[-_MAX_NOTES:])))
    tail = tail[: len(tail) - n_notes]
    n_labelled = _count_trailing_true(map(_has_label, _text_rows(tail[-_MAX_SUMMARIES:])))
    if not (n_candidates := n_labelled or int(_last_row_is_largest(tail))):
        return 0
    totals = _column_totals(rescan())
    for count in range(n_candidates, 0, -1):
        if _are_summaries(tail[-count:], tail[:-count], totals):
            n_rows = count + n_notes
            rows, verb = (f"{n_rows} rows", "hold") if n_rows > 1 else ("row", "holds")
            warn(f"Left out the last {rows} of {origin}, which {verb} the columns' totals.")
            return n_rows
    return 0


def count_leading_summaries(first_batch: pa.Table, rescan: Rescan, origin: str) -> int:
    """Return 1, and warn, if a table's first row is a labelled summary. Otherwise return 0."""
    row, below = first_batch[:1], first_batch[1:N_COMPARED_ROWS]
    is_labelled = any(map(_has_label, _text_rows(row)))
    if is_labelled and _are_summaries(row, below, _column_totals(rescan())):
        warn(f"Left out the first row of {origin}, which holds the columns' totals.")
        return 1
    return 0


def find_data_rows(table: pa.Table, origin: str) -> slice:
    """The rows of a table in memory that are not summaries."""
    n_leading = count_leading_summaries(table, lambda: [table], origin)
    return slice(n_leading, len(table) - count_trailing_summaries(table, lambda: [table], origin))


def _count_trailing_true(flags: Iterable[bool]) -> int:
    return [*reversed(list(flags)), False].index(False)


def _last_row_is_largest(tail: pa.Table) -> bool:
    """Whether most numeric columns end in their largest magnitude, as they would in a sum."""
    is_largest = [
        abs(column[-1]) > np.nanmax(abs(column[:-1]), initial=0)
        for column in map(_parse_with_either_mark, tail.columns[:MAX_SAMPLED_COLUMNS])
        if len(column) > _MIN_ROWS_UNLABELLED and not np.isnan(column[-1])
    ]
    return 2 * sum(is_largest) > len(is_largest)


def _are_summaries(candidates: pa.Table, neighbours: pa.Table, totals: HostArray) -> bool:
    """Whether every candidate summarises the other rows. `totals` includes the candidates."""
    rows = _text_rows(candidates)
    labels = {cell for row in rows for cell in row if _LABEL.search(cell)}
    if any(map(labels.intersection, _text_rows(neighbours))):
        return False  # A label that other rows have too is a category, such as "average".
    data_totals = totals - _column_totals([candidates])
    return all(_is_summary(row, data_totals) for row in rows)


def _is_summary(row: list[str], totals: HostArray) -> bool:
    """Whether half of a labelled row's numbers are sums or means, or all of another's are sums."""
    has_label, matches = _has_label(row), list[bool]()
    min_rows = _MIN_ROWS_LABELLED if has_label else _MIN_ROWS_UNLABELLED
    tolerance = _TOLERANCE_LABELLED if has_label else _TOLERANCE_UNLABELLED
    for cell, by_mark in zip(row, totals, strict=False):
        is_close = []
        for mark, (total, count) in zip(NUMBER, by_mark, strict=True):
            if re.match(NUMBER[mark], cell) and count >= min_rows:
                number = Decimal(cell.replace(OTHER_MARK[mark], "").replace(mark, "."))
                if number.is_finite() and number:
                    # The cell may be rounded, so it can be off by half of its last digit.
                    rounding = 0.5 * 10.0 ** min(int(number.as_tuple().exponent), 0)
                    expected = [total, total / count] if has_label else [total]
                    is_close += list(np.isclose(expected, float(number), tolerance, rounding))
        matches += [any(is_close)] if is_close else []
    return bool(matches) and (2 * sum(matches) >= len(matches) if has_label else all(matches))


def _has_label(row: list[str]) -> bool:
    """Whether the row's only text is one or two short labels such as "Grand total"."""
    texts = [cell for cell in row if _WORD.search(cell)]
    return 0 < len(texts) <= 2 and all(len(text) < 30 and _LABEL.search(text) for text in texts)


def _is_note(row: list[str]) -> bool:
    """Whether the row is a single cell of words, as a source or a footnote is."""
    cells = list(filter(None, row))
    return len(cells) == 1 and bool(_WORD.search(cells[0]))


def _text_rows(table: pa.Table) -> list[list[str]]:
    columns = (to_text(column).fill_null("") for column in table.columns[:MAX_SAMPLED_COLUMNS])
    return list(map(list, zip(*(column.to_pylist() for column in columns), strict=True)))


def _column_totals(tables: Iterable[pa.Table]) -> HostArray:
    """The sum and count of each column's numbers under each decimal mark: shape (columns, 2, 2)."""
    by_table = []
    for table in tables:
        columns = table.columns[:MAX_SAMPLED_COLUMNS]
        numbers = np.array([[_parse_numbers(cells, mark) for mark in NUMBER] for cells in columns])
        is_number = np.isfinite(numbers)
        by_table.append(np.stack([numbers.sum(2, where=is_number), is_number.sum(2)], axis=2))
    return np.sum(by_table, axis=0)


def _parse_with_either_mark(cells: pa.ChunkedArray) -> HostArray:
    with_point, with_comma = (_parse_numbers(cells, mark) for mark in NUMBER)
    return np.where(np.isnan(with_point), with_comma, with_point)


def _parse_numbers(cells: pa.ChunkedArray, mark: str) -> HostArray:
    """Parse cells to float64, with NaN for any that is not a number."""
    text = to_text(cells)
    text = pc.if_else(pc.match_substring_regex(text, NUMBER[mark]), text, None)
    return np.asarray(normalize_numbers(text, mark).cast(pa.float64()))


def to_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast to text. A column that cannot be cast counts as empty, and its converter reports it."""
    try:
        return trim(cells.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.chunked_array([pa.nulls(len(cells), pa.string())])
