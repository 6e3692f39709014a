"""Validation of targets and sample weights, and encoding of class labels."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import run_team, static_range, team_size
from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.distributed_array import (
    DistributedArray,
    DistributedColumns,
    collect,
    fold_rows,
    map_rows,
)
from breakeven.data.frames import cudf_to_host
from breakeven.data.table import Table
from breakeven.data.transfer import to_device, to_host
from breakeven.utils.arrays import FLOAT64, Array, HostArray

# Integer labels of a smaller magnitude are encoded by counting, which is faster than sorting.
_SMALL_INTEGER_LIMIT = 1 << 16
_MIN_ROWS_PER_THREAD = 1 << 20


def as_column(values: Any, name: str, n_rows: int, x_name: str) -> HostArray:
    """Convert to a 1-D host array with one value for each of X's `n_rows` rows.

    `name` and `x_name` are what error messages call the two inputs, such as "y_val" and "X_val".
    """
    if isinstance(values, DistributedColumns):
        if len(values.columns) > 1:
            raise ValueError(f"{name} should be a 1d array, got an array of shape {values.shape}.")
        column_or_1d([[0]], warn=name.startswith("y"))  # This gives the usual warning.
        values = values.columns[0]
    values = cudf_to_host(values)
    if isinstance(values, Table) and len(values.columns) == 1:
        values = values[values.columns[0]]
    if is_gpu_array(values):
        values = to_host(values)
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} has a masked value, first in row {values.mask.argmax()}.")
    is_plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf"
    if not (is_plain or isinstance(values, DistributedArray)):
        # The warning about a column vector speaks of y.
        values = column_or_1d(values, warn=name.startswith("y"), input_name=name)
    if len(values) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{x_name} has {n_rows:,} rows, and {name} has {len(values):,} "
            f"({name}.shape == {values.shape}, expected {(n_rows,)})."
        )
    if values.dtype.kind in "mM" and not (is_time := ~np.isnat(values)).all():
        raise ValueError(f"Input {name} contains NaT, first in row {is_time.argmin()}.")
    return values


def as_columns(values: Any, name: str, n_rows: int, x_name: str) -> list[HostArray]:
    """Split a target with one or several outputs into columns, each checked by `as_column`."""
    if isinstance(values, DistributedColumns):
        several = values.columns if len(values.columns) > 1 else [values]
        return [as_column(column, name, n_rows, x_name) for column in several]
    if isinstance(values, Table):
        return [as_column(values[column], name, n_rows, x_name) for column in values.columns]
    values = cudf_to_host(values)
    values = to_host(values) if is_gpu_array(values) else values
    values = values.toarray() if scipy.sparse.issparse(values) else values
    shape = values.shape if hasattr(values, "shape") else np.asarray(values).shape
    is_multioutput = len(shape) == 2 and shape[1] > 1
    if is_multioutput and nw.dependencies.is_into_dataframe(values):
        # A frame is split before it is converted, so that each column keeps its type.
        columns: Any = [series.to_numpy() for series in nw.from_native(values).iter_columns()]
    else:
        columns = np.asanyarray(values).T if is_multioutput else [values]
    return [as_column(column, name, n_rows, x_name) for column in columns]


def columns_of(y: HostArray) -> list[HostArray]:
    """The columns of a checked target, which is [row] or [row, output]."""
    return [y] if y.ndim == 1 else [y[:, column] for column in range(y.shape[1])]


def as_numbers(values: HostArray, name: str) -> HostArray:
    """Convert to float64, and check that every value is finite."""
    try:
        numbers = values.astype(FLOAT64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Expected numbers in {name}: {error}") from error
    _check_finite(numbers, name)
    return numbers


def as_weights(weights: Any, name: str, n_rows: int, x_name: str) -> HostArray | None:
    """Convert sample weights to float64. They must be finite, non-negative and not all zero."""
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    numbers = as_numbers(as_column(weights, name, n_rows, x_name), name)
    if numbers.min() < 0:
        row = numbers.argmin()
        raise ValueError(f"{name} must not be negative, but it is {numbers[row]} in row {row}.")
    if not numbers.any():
        raise ValueError(f"{name} is zero in every row. It must contain a non-zero weight.")
    return numbers


def encode_labels(labels: HostArray, name: str) -> tuple[HostArray, HostArray]:
    """Return the sorted classes, and each label's index among them as int32.

    The result is that of `np.unique`, but small integers and strings need no sort of all rows.
    """
    if isinstance(labels, DistributedArray):
        _check_finite(labels, name)
        by_part = labels.collect(lambda part: encode_labels(part, name)[0])
        classes = encode_labels(np.concatenate(by_part), name)[0]
        return classes, match_labels(labels, classes, name)
    if labels.dtype.kind in "biuf":
        _check_finite(labels, name)
        ends = _in_parts(len(labels), lambda rows: (labels[rows].min(), labels[rows].max()))
        lowest, highest = int(np.min(ends)), int(np.max(ends))
        if max(-lowest, highest) < _SMALL_INTEGER_LIMIT:
            indices = np.empty(len(labels), np.int32)
            _in_parts(len(labels), lambda rows: np.copyto(indices[rows], labels[rows], "unsafe"))
            if labels.dtype.kind != "f" or (indices == labels).all():
                return _encode_small_integers(indices, lowest, highest, labels)
    elif labels.dtype.kind in "OU":
        _check_no_missing_labels(items := labels.tolist(), name)
        if all(isinstance(label, str) for label in set(items)):
            classes = sorted(set(items))
            index_of = {label: index for index, label in enumerate(classes)}
            return np.array(classes, labels.dtype), np.fromiter(map(index_of.get, items), np.int32)
    check_classification_targets(labels)
    distinct, inverse = np.unique(labels, return_inverse=True)
    return distinct, inverse.astype(np.int32)


def _encode_small_integers(
    indices: HostArray, lowest: int, highest: int, labels: HostArray
) -> tuple[HostArray, HostArray]:
    """Encode by counting. `indices` is an int32 copy of `labels`, and is overwritten."""
    if lowest:
        indices -= lowest
    # Both ends of the range are known to occur, so a range of two needs no count.
    is_seen = count_classes(indices, highest - lowest + 1) > 0 if highest > lowest + 1 else None
    classes = np.arange(lowest, highest + 1).astype(labels.dtype)
    if is_seen is None or is_seen.all():
        return classes, indices
    return classes[is_seen], (np.cumsum(is_seen, dtype=np.int32) - 1)[indices]


def match_labels(labels: HostArray, classes: HostArray, name: str) -> HostArray:
    """Return each label's index in `classes`, which must contain every label."""
    if isinstance(labels, DistributedArray):
        _check_finite(labels, name)
        return map_rows(partial(match_labels, classes=classes, name=name), labels)
    distinct, indices = encode_labels(labels, name)
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    if unseen := [label for label in distinct.tolist() if label not in index_of]:
        raise ValueError(f"{name} contains previously unseen labels: {unseen[:5]}.")
    return np.array([index_of[label] for label in distinct.tolist()], np.int32)[indices]


def decode_labels(indices: Array, classes: HostArray) -> Array:
    """Invert `encode_labels`. Indices on a GPU give numeric labels there, and text on the host."""
    if isinstance(indices, np.ndarray) or classes.dtype.kind not in "biuf":
        return classes[to_host(indices)]
    return to_device(classes, f"cuda:{indices.device.id}")[indices]


def compute_class_weights(
    class_weight: Any, indices: HostArray, classes: HostArray, weights: HostArray | None = None
) -> HostArray:
    """Return each class's weight under scikit-learn's `class_weight` parameter."""
    if class_weight == "balanced":
        counts = count_classes(indices, len(classes), weights)
        return counts.sum() / (np.count_nonzero(counts) * np.where(counts, counts, 1))
    by_label, labels = class_weight or {}, classes.tolist()
    # A fold may lack a listed class. If it also has an unlisted one, a typo is more likely.
    unknown = [label for label in by_label if label not in labels]
    if unknown and not all(label in by_label for label in labels):
        raise ValueError(f"class_weight has {unknown[:5]}, but the classes are {labels[:20]}.")
    return np.array([by_label.get(label, 1.0) for label in labels], float)


def count_classes(
    indices: HostArray, n_classes: int, weights: HostArray | None = None
) -> HostArray:
    """Return each class's number of rows, or their total weight."""
    if weights is None:
        return np.sum(collect(partial(_count_rows, n_classes), indices), axis=0)
    return fold_rows(_add_weights, np.zeros(n_classes), indices, weights)


def _count_rows(n_classes: int, indices: HostArray) -> HostArray:
    indices = np.ascontiguousarray(indices)
    parts = _in_parts(len(indices), lambda rows: _count_interleaved(indices[rows], n_classes))
    return np.vstack(parts).sum(axis=0)


def _add_weights(totals: HostArray, indices: HostArray, weights: HostArray) -> HostArray:
    np.add.at(totals := totals.copy(), indices, weights)
    return totals


@compiled
def _count_interleaved(indices: HostArray, n_classes: int) -> HostArray:
    """Count into four sets of counters in turn, since repeated adds to one wait for each other."""
    counters = np.zeros((4, n_classes), np.int64)
    for row, index in enumerate(indices):
        counters[row & 3, np.uint32(index)] += 1
    return counters


def _in_parts(n_rows: int, function: Callable[[slice], Any]) -> list[Any]:
    """Call a function on each thread's part of the rows. Every GPU of a fit waits for this."""
    n_threads = team_size(n_rows, _MIN_ROWS_PER_THREAD)
    return run_team(n_threads, lambda member: function(slice(*static_range(member, n_rows, 1))))


def check_no_missing(labels: HostArray, name: str) -> HostArray:
    """Return the labels, or raise if one is NaN, None or infinite."""
    (_check_no_missing_labels if labels.dtype == object else _check_finite)(labels, name)
    return labels


def _check_finite(values: HostArray, name: str) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = np.isfinite(values).argmin()
        found = "NaN" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"Input {name} contains {found}, first in row {row}.")


def _check_no_missing_labels(labels: Iterable[Any], name: str) -> None:
    for label in set(labels):
        # pandas' NA is neither equal nor unequal to itself.
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(f"Input {name} contains NaN: a label is {label!r}.")
