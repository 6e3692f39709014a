"""Reading the target column, and inferring whether it calls for classification or regression."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import spearmanr

from breakeven.auto.columns import as_floats, as_labels
from breakeven.data.dtypes import numeric_dtype
from breakeven.utils.arrays import HostArray

MAX_CLASSES = 2000
_MAX_INTEGER_CLASSES = 20  # A target with more distinct integers is a quantity.
_MIN_ROWS_PER_CLASS = 2  # On average.
# The rank correlation test for counts needs this many distinct values, and this strong a decline.
_MIN_RANKED_VALUES, _MAX_RANK_CORRELATION = 8, -0.7


class TaskType(StrEnum):
    """The values of the `--task` option."""

    classification = "classification"
    regression = "regression"


class Target(NamedTuple):
    """The column to predict."""

    name: str
    is_present: HostArray  # Marks the table's rows that have a value.
    y: HostArray  # The values of those rows: numbers, or indices into `classes`.
    classes: HostArray | None  # None for regression.


def read_target(values: pa.ChunkedArray, name: str, task: TaskType | None, is_text: bool) -> Target:
    """Check and encode a target. With `is_text`, each value is a label as written, even "N/A"."""
    if is_text or numeric_dtype(values.type) is None:
        values = as_labels(values, name, as_written=is_text)
    is_present = ~np.asarray(pc.is_null(values, nan_is_null=True))
    y = _to_integers_if_exact(values.filter(is_present), name)
    classes = y.unique()
    if len(classes) < 2:
        found = f"only the value {classes[0].as_py()!r}" if len(classes) else "no values"
        raise ValueError(f"The target {name!r} has {found}, so there is nothing to learn.")
    if (task or _infer_task(y, classes, name)) == TaskType.regression:
        if numeric_dtype(y.type) is None:
            raise ValueError(
                f"Regression needs numbers, and the target {name!r} has {y[0].as_py()[:40]!r}."
            )
        return Target(name, is_present, as_floats(y), None)
    check_class_count(len(classes), len(y), name)
    if not is_text and numeric_dtype(classes.type) is None:
        _check_consistent_case(classes.to_pylist(), name)
    classes = classes.take(pc.sort_indices(classes))
    return Target(name, is_present, np.asarray(pc.index_in(y, classes)), np.asarray(classes))


def _to_integers_if_exact(y: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Convert whole numbers to int64, so that a label is the same whether a file has 1 or 1.0."""
    if (dtype := numeric_dtype(y.type)) is None or dtype.kind in "bu":
        return y
    if dtype.kind == "i":
        return y.cast(pa.int64())
    numbers = as_floats(y)
    if np.isinf(numbers).any():
        raise ValueError(f"The target {name!r} has infinity. Correct it, or leave the cell empty.")
    is_whole = (abs(numbers) < 2**53).all() and not (numbers % 1).any()
    return pa.chunked_array([numbers.astype(np.int64) if is_whole else numbers])


def _infer_task(y: pa.ChunkedArray, distinct: pa.Array, name: str) -> TaskType:
    """Text, two values and a few integers are classes. Raises if those integers may be counts."""
    if len(distinct) == 2 or numeric_dtype(distinct.type) is None:
        return TaskType.classification
    max_classes = min(_MAX_INTEGER_CLASSES, len(y) // _MIN_ROWS_PER_CLASS)
    if not (pa.types.is_integer(distinct.type) and len(distinct) <= max_classes):
        return TaskType.regression
    values, histogram = np.unique(np.asarray(y), return_counts=True)
    if _may_be_counts(values, histogram):
        raise ValueError(
            f"The target {name!r} has whole numbers from {values[0]} to {values[-1]}, which may be "
            "counts or classes. Pass --task regression to predict an amount, or "
            "--task classification."
        )
    return TaskType.classification


def _may_be_counts(values: HostArray, histogram: HostArray) -> bool:
    """Whether the frequencies of the sorted `values` have the shape of counts or ratings.

    Those fall away from one peak, as 500, 300, 120, 40, 9 do. Class numbers are arbitrary, so
    their frequencies are flat or in no order, as 210, 90, 330, 150, 190 are.
    """
    zero_fraction = histogram[0] / histogram.sum() if values[0] == 0 else 0
    is_zero_inflated = values[0] == 0 and histogram[0] == histogram.max()
    # The frequencies of only a few classes may be ranked like counts by chance.
    can_rank = len(values) >= _MIN_RANKED_VALUES or (zero_fraction > 0.5 and len(values) > 4)
    return (
        _is_unimodal(histogram)
        or (is_zero_inflated and _is_unimodal(histogram[1:]))
        or (can_rank and _ranks_fall_from_peak(histogram))
    )


def _is_unimodal(histogram: HostArray) -> bool:
    """Whether frequencies fall from one peak to a clearly lower tail, within Poisson noise."""
    peak, steps = histogram.argmax(), np.diff(histogram)
    outward_steps = np.where(np.arange(len(steps)) < peak, -steps, steps)
    is_falling = (outward_steps <= 3 * np.sqrt(histogram[1:] + histogram[:-1])).all()
    top, tail = histogram[peak], min(histogram[0], histogram[-1])
    return bool(is_falling and top > max(2 * tail, tail + 3 * np.sqrt(top + tail)))


def _ranks_fall_from_peak(histogram: HostArray) -> bool:
    """A looser test by Spearman's correlation, for counts that pile up at round numbers."""
    uncapped = histogram[:-1]  # The last value may be a cap, which stands for all larger ones.
    if uncapped.max() < 3 * uncapped.min():
        return False
    distances = abs(np.arange(len(uncapped)) - uncapped.argmax())
    return bool(spearmanr(distances, uncapped).statistic < _MAX_RANK_CORRELATION)


def _check_consistent_case(labels: list[str], name: str) -> None:
    first_spellings: dict[str, str] = {}
    for label in sorted(labels):
        if (first := first_spellings.setdefault(label.casefold(), label)) != label:
            raise ValueError(
                f"The target {name!r} has the labels {first!r} and {label!r}, which differ only by "
                f"case. Spell them alike, or pass text={name!r} if they are different classes."
            )


def check_class_count(n_classes: int, n_rows: int, name: str) -> None:
    is_id = n_classes > max(_MAX_INTEGER_CLASSES, n_rows // _MIN_ROWS_PER_CLASS)
    if is_id or n_classes > MAX_CLASSES:
        limit = "half the rows" if is_id else f"{MAX_CLASSES:,}"
        raise ValueError(
            f"The target {name!r} has {n_classes:,} different labels in {n_rows:,} rows; the limit "
            f"is {limit}. Is it an ID, or a quantity?"
        )
