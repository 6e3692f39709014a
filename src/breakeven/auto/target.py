"""The column to predict, and the task that it implies."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import spearmanr

from breakeven.auto.columns import as_floats, as_words
from breakeven.data.columns import numeric_dtype
from breakeven.utils.arrays import HostArray

MOST_CLASSES = 2000
_MOST_NUMBERED_CLASSES = 20
_LEAST_ROWS_A_CLASS = 2  # on average
_MIN_RANKED_VALUES, _MAX_RANK_CORRELATION = 8, -0.7


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Target(NamedTuple):
    name: str
    is_known: HostArray  # by row
    y: HostArray  # for the known rows: numbers, or places among `classes`
    classes: HostArray | None


def read_target(values: pa.ChunkedArray, name: str, task: Task | None, is_text: bool) -> Target:
    """With `is_text`, each value is a label as it is written, even "N/A"."""
    if is_text or numeric_dtype(values.type) is None:
        values = as_words(values, name, is_text)
    is_known = ~np.asarray(pc.is_null(values, nan_is_null=True))
    known = _whole_if_possible(values.filter(is_known), name)
    classes = known.unique()
    if len(classes) < 2:
        found = f"only the value {classes[0].as_py()!r}" if len(classes) else "no values"
        raise ValueError(f"The target {name!r} has {found}, so there is nothing to learn.")
    if (task or _task_of(known, classes, name)) == Task.regression:
        if numeric_dtype(known.type) is None:
            raise ValueError(
                f"Regression needs numbers, and the target {name!r} has {known[0].as_py()[:40]!r}."
            )
        return Target(name, is_known, as_floats(known), None)
    _check_class_count(len(classes), len(known), name)
    if not is_text and numeric_dtype(classes.type) is None:
        _check_spellings(classes.to_pylist(), name)
    classes = classes.take(pc.sort_indices(classes))
    return Target(name, is_known, np.asarray(pc.index_in(known, classes)), np.asarray(classes))


def _whole_if_possible(known: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """So that a label is the same from a file that has 1.0, and from one that has 1."""
    if (dtype := numeric_dtype(known.type)) is None or dtype.kind in "bu":
        return known
    if dtype.kind == "i":
        return known.cast(pa.int64())
    numbers = as_floats(known)
    if np.isinf(numbers).any():
        raise ValueError(f"The target {name!r} has infinity. Correct it, or leave the cell empty.")
    is_whole = (abs(numbers) < 2**53).all() and not (numbers % 1).any()
    return pa.chunked_array([numbers.astype(np.int64) if is_whole else numbers])


def _task_of(known: pa.ChunkedArray, classes: pa.Array, name: str) -> Task:
    if len(classes) == 2 or numeric_dtype(classes.type) is None:
        return Task.classification
    most = min(_MOST_NUMBERED_CLASSES, len(known) // _LEAST_ROWS_A_CLASS)
    if not (pa.types.is_integer(classes.type) and len(classes) <= most):
        return Task.regression
    values, sizes = np.unique(np.asarray(known), return_counts=True)
    if _may_be_counts(values, sizes):
        raise ValueError(
            f"The target {name!r} has whole numbers from {values[0]} to {values[-1]}, which may be "
            "counts or classes. Pass --task regression to predict an amount, or "
            "--task classification."
        )
    return Task.classification


def _may_be_counts(values: HostArray, sizes: HostArray) -> bool:
    """`sizes` are the frequencies of the ascending `values`."""
    zero_share = sizes[0] / sizes.sum() * (values[0] == 0)
    is_zero_inflated = values[0] == 0 and sizes[0] == sizes.max()
    # A few classes may be ranked like counts by chance.
    can_be_ranked = len(sizes) >= _MIN_RANKED_VALUES or (zero_share > 0.5 and len(sizes) > 4)
    return (
        _has_one_peak_and_a_tail(sizes)
        or (is_zero_inflated and _has_one_peak_and_a_tail(sizes[1:]))
        or (can_be_ranked and _has_a_heaped_tail(sizes))
    )


def _has_one_peak_and_a_tail(sizes: HostArray) -> bool:
    """Counts and ratings are spread so, up to chance. The numbers of classes are in no order."""
    peak, steps = sizes.argmax(), np.diff(sizes)
    away_from_peak = np.where(np.arange(len(steps)) < peak, -steps, steps)
    is_falling = (away_from_peak <= 3 * np.sqrt(sizes[1:] + sizes[:-1])).all()
    tail = min(sizes[0], sizes[-1])
    return bool(is_falling and sizes[peak] > max(2 * tail, tail + 3 * np.sqrt(sizes[peak] + tail)))


def _has_a_heaped_tail(sizes: HostArray) -> bool:
    """Real counts heap at round numbers and at a cap, but their ranks fall away from the peak."""
    uncapped = sizes[:-1]
    if uncapped.max() < 3 * uncapped.min():
        return False
    distances = abs(np.arange(len(uncapped)) - uncapped.argmax())
    return bool(spearmanr(distances, uncapped).statistic < _MAX_RANK_CORRELATION)


def _check_spellings(labels: list[str], name: str) -> None:
    first_spellings: dict[str, str] = {}
    for label in sorted(labels):
        if (first := first_spellings.setdefault(label.casefold(), label)) != label:
            raise ValueError(
                f"The target {name!r} has the labels {first!r} and {label!r}, which differ only by "
                f"case. Spell them alike, or pass text={name!r} if they are different classes."
            )


def _check_class_count(count: int, n_rows: int, name: str) -> None:
    is_id = count > max(_MOST_NUMBERED_CLASSES, n_rows // _LEAST_ROWS_A_CLASS)
    if is_id or count > MOST_CLASSES:
        limit = "half the rows" if is_id else f"{MOST_CLASSES:,}"
        raise ValueError(
            f"The target {name!r} has {count:,} different labels in {n_rows:,} rows; the limit is "
            f"{limit}. Is it an ID, or a quantity?"
        )
