"""Warnings for new data whose columns are empty, or full of categories unknown to the model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from breakeven.auto.columns import MissingCounts
from breakeven.utils.warnings import warn

# A warning needs a fraction of the rows to exceed that in the training data by this much.
_MIN_UNKNOWN_INCREASE, _MIN_MISSING_INCREASE = 0.1, 0.5
# Missing values are reported only for a column with this importance, or at least the average.
_MIN_IMPORTANCE = 0.05


class MonitoredColumn(NamedTuple):
    """One of a model's input columns, with the fractions that it had in the training data."""

    name: str
    count_missing: Callable[[pa.ChunkedArray], MissingCounts]
    importance: float
    missing_fraction: float = 0.0
    unknown_fraction: float = 0.0


class DriftMonitor:
    """Counts missing values and unknown categories over the batches of one prediction."""

    def __init__(self, columns: Sequence[MonitoredColumn]) -> None:
        self._columns, self._counts = columns, [MissingCounts()] * len(columns)

    def update(self, batch: pa.Table) -> None:
        """Count a batch, which has the monitored columns in order."""
        for index, (column, values) in enumerate(zip(self._columns, batch.columns, strict=True)):
            self._counts[index] = self._counts[index].merge(column.count_missing(values))

    def warn(self) -> None:
        """Warn about each column that has drifted in the batches so far."""
        for column, counts in zip(self._columns, self._counts, strict=True):
            missing, unknown = counts.fractions
            if unknown >= column.unknown_fraction + _MIN_UNKNOWN_INCREASE:
                warn(
                    f"In {unknown:.0%} of the rows, column {column.name!r} has a category that the "
                    f"model does not know, such as {counts.example!r}. Those count as missing."
                )
            is_important = column.importance >= min(_MIN_IMPORTANCE, 1 / len(self._columns))
            is_emptier = missing == 1 or missing >= column.missing_fraction + _MIN_MISSING_INCREASE
            if is_important and is_emptier and counts.n_rows > 1:
                warn(
                    f"Column {column.name!r}, which has {column.importance:.0%} of the model's "
                    f"importance, is empty in {missing:.0%} of the rows."
                )
