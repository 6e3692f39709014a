"""Targets and weights, checked and on the host. Common labels take a few passes, not a sort."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from breakeven.cpu.jit import compiled
from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.frames import on_the_host
from breakeven.data.table import Table
from breakeven.data.transfer import to_device, to_host
from breakeven.utils.arrays import FLOAT64, Array, HostArray

_WIDEST_COUNTED_RANGE = 1 << 16


def as_column(values: Any, name: str, n_rows: int, of: str) -> HostArray:
    """One value for each of the `n_rows` rows of the input called `of`."""
    values = on_the_host(values)
    if isinstance(values, Table) and len(values.columns) == 1:
        values = values[values.columns[0]]
    if is_gpu_array(values):
        values = to_host(values)
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} has a masked value, first in row {values.mask.argmax()}.")
    if not (type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf"):
        values = column_or_1d(values, warn=True, input_name=name)
    if len(values) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{of} has {n_rows:,} rows, and {name} has {len(values):,}."
        )
    if values.dtype.kind in "mM" and np.isnat(values).any():
        raise ValueError(f"Input {name} contains NaT, first in row {np.isnat(values).argmax()}.")
    return values


def as_columns(values: Any, name: str, n_rows: int, of: str) -> list[HostArray]:
    """As `as_column`, for one output or several."""
    if isinstance(values, Table):
        return [as_column(values[column], name, n_rows, of) for column in values.columns]
    values = on_the_host(values)
    values = to_host(values) if is_gpu_array(values) else values
    shape = values.shape if hasattr(values, "shape") else np.asarray(values).shape
    is_wide = len(shape) == 2 and shape[1] > 1
    if is_wide and nw.dependencies.is_into_dataframe(values):  # Each keeps its own type.
        columns: Any = [own.to_numpy() for own in nw.from_native(values).iter_columns()]
    else:
        columns = np.asanyarray(values).T if is_wide else [values]
    return [as_column(column, name, n_rows, of) for column in columns]


def as_numbers(values: HostArray, name: str) -> HostArray:
    """Finite float64."""
    try:
        numbers = values.astype(FLOAT64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Expected numbers in {name}: {error}") from error
    _check_finite(numbers, name)
    return numbers


def as_weights(weights: Any, name: str, n_rows: int, of: str) -> HostArray | None:
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    numbers = as_numbers(as_column(weights, name, n_rows, of), name)
    if numbers.min() < 0:
        row = numbers.argmin()
        raise ValueError(f"{name} must not be negative, but it is {numbers[row]} in row {row}.")
    if not numbers.any():
        raise ValueError(f"{name} is zero in every row. It must contain a non-zero weight.")
    return numbers


def encode_labels(labels: HostArray, name: str) -> tuple[HostArray, HostArray]:
    """The sorted classes, and each label's index among them as int32."""
    if labels.dtype.kind in "biuf":
        _check_finite(labels, name)
        lowest, highest = int(labels.min()), int(labels.max())
        if max(-lowest, highest) < _WIDEST_COUNTED_RANGE:
            indices = labels.astype(np.int32)
            if labels.dtype.kind != "f" or (indices == labels).all():
                return _encode_small_integers(indices, lowest, highest, labels)
    elif labels.dtype == object:
        _check_no_gaps(labels, name)
        if all(isinstance(label, str) for label in set(labels)):
            classes = sorted(set(labels))
            places = {label: place for place, label in enumerate(classes)}
            return np.array(classes, object), np.fromiter(map(places.get, labels), np.int32)
    check_classification_targets(labels)
    distinct, inverse = np.unique(labels, return_inverse=True)
    return distinct, inverse.astype(np.int32)


def _encode_small_integers(
    indices: HostArray, lowest: int, highest: int, labels: HostArray
) -> tuple[HostArray, HostArray]:
    if lowest:
        indices -= lowest
    # With a range of two, both ends are known to be there.
    is_seen = class_sizes(indices, highest - lowest + 1) > 0 if highest > lowest + 1 else None
    classes = np.arange(lowest, highest + 1).astype(labels.dtype)
    if is_seen is None or is_seen.all():
        return classes, indices
    return classes[is_seen], (np.cumsum(is_seen, dtype=np.int32) - 1)[indices]


def match_labels(labels: HostArray, classes: HostArray, name: str) -> HostArray:
    """Each label's index in `classes`."""
    own_classes, indices = encode_labels(labels, name)
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unseen := [label for label in own_classes.tolist() if label not in places]:
        raise ValueError(f"{name} contains previously unseen labels: {unseen[:5]}.")
    return np.array([places[label] for label in own_classes.tolist()], np.int32)[indices]


def decode_labels(indices: Array, classes: HostArray) -> Array:
    """The inverse of `encode_labels`. Indices on a GPU give numbers there, and text on the host."""
    if isinstance(indices, np.ndarray) or classes.dtype.kind not in "biuf":
        return classes[to_host(indices)]
    return to_device(classes, f"cuda:{indices.device.id}")[indices]


def class_weights(
    given: Any, indices: HostArray, classes: HostArray, weights: HostArray | None = None
) -> HostArray:
    """What `class_weight` means for each class."""
    if given == "balanced":
        sizes = class_sizes(indices, len(classes), weights)
        return sizes.sum() / (np.count_nonzero(sizes) * np.where(sizes, sizes, 1))
    given, labels = given or {}, classes.tolist()
    # A fold may lack a listed class. But beside an unlisted one, that looks like a misspelling.
    unknown = [label for label in given if label not in labels]
    if unknown and not all(label in given for label in labels):
        raise ValueError(f"class_weight has {unknown[:5]}, but the classes are {labels[:20]}.")
    return np.array([given.get(label, 1.0) for label in labels], float)


def class_sizes(indices: HostArray, n_classes: int, weights: HostArray | None = None) -> HostArray:
    if weights is None:
        tallies = np.zeros((4, n_classes), np.int64)
        _count_classes(indices, tallies)
        return tallies.sum(axis=0)
    return np.bincount(indices, weights, n_classes)


@compiled
def _count_classes(indices: HostArray, tallies: HostArray) -> None:
    """In four tallies by turns, since an add to the counter just added to has to wait."""
    for row, index in enumerate(indices):
        tallies[row & 3, np.uint32(index)] += 1


def _check_finite(values: HostArray, name: str) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = np.isfinite(values).argmin()
        found = "NaN" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"Input {name} contains {found}, first in row {row}.")


def _check_no_gaps(labels: HostArray, name: str) -> None:
    for label in set(labels):
        # pandas' NA is neither equal nor unequal to itself.
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(f"Input {name} contains NaN: a label is {label!r}.")
