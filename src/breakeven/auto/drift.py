"""Warnings for columns that new data leaves empty, or fills with categories that are unknown."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from breakeven.auto.columns import Gaps
from breakeven.utils.warnings import warn

# By how much a share of the rows must exceed that in training.
_MIN_MORE_UNKNOWN, _MIN_MORE_MISSING = 0.1, 0.5
_MIN_MAIN_IMPORTANCE = 0.05


class Watched(NamedTuple):
    """One of a model's columns."""

    name: str
    count_gaps: Callable[[pa.ChunkedArray], Gaps]
    importance: float
    missing_share: float = 0.0  # These two are those of the training rows.
    unknown_share: float = 0.0


class DriftCheck:
    def __init__(self, columns: Sequence[Watched]) -> None:
        self._columns, self._gaps = columns, [Gaps()] * len(columns)

    def add(self, part: pa.Table) -> None:
        """`part` has the watched columns, in order."""
        triples = zip(self._gaps, self._columns, part.columns, strict=True)
        self._gaps = [gaps.joined(column.count_gaps(values)) for gaps, column, values in triples]

    def warn(self) -> None:
        for column, gaps in zip(self._columns, self._gaps, strict=True):
            missing, unknown = gaps.shares
            if unknown >= column.unknown_share + _MIN_MORE_UNKNOWN:
                warn(
                    f"In {unknown:.0%} of the rows, column {column.name!r} has a category that the "
                    f"model does not know, such as {gaps.example!r}. Those count as missing."
                )
            is_main = column.importance >= min(_MIN_MAIN_IMPORTANCE, 1 / len(self._columns))
            is_lost = missing == 1 or missing >= column.missing_share + _MIN_MORE_MISSING
            if is_main and is_lost and gaps.n_rows > 1:
                warn(
                    f"Column {column.name!r}, which has {column.importance:.0%} of the model's "
                    f"importance, is empty in {missing:.0%} of the rows."
                )
