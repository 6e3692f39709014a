"""Checking what `fit` is given for each set of rows, besides X and y."""

from functools import partial
from typing import Any

import numpy as np

from breakeven.data.distributed_array import map_rows
from breakeven.data.targets import as_columns, as_numbers
from breakeven.utils.arrays import HostArray

_SET_FIELDS = "X", "y", "sample_weight", "offset", "groups"
_MAX_OFFSET = 1e30


def flatten_eval_set(eval_set: Any) -> dict[str, Any]:
    """Name each part of each set, as "y_val:1" for the first set's y.

    Dask collections among them are then computed together with X and y.
    """
    if eval_set is None:
        return {}
    usage = f"(X, y) pairs, or of dicts whose keys are among {_SET_FIELDS}"
    if not isinstance(eval_set, list):
        raise ValueError(f"eval_set must be a list of {usage}; got {type(eval_set).__name__}.")
    flat: dict[str, Any] = {}
    for number, given in enumerate(eval_set, 1):
        is_pair = isinstance(given, tuple) and len(given) == 2
        parts = dict(zip(_SET_FIELDS, given, strict=False)) if is_pair else given
        if not (isinstance(parts, dict) and {"X", "y"} <= parts.keys() <= set(_SET_FIELDS)):
            raise ValueError(f"eval_set must be a list of {usage}. Item {number - 1} is neither.")
        flat |= {f"{name}_val:{number}": value for name, value in parts.items()}
    return flat


def metric_names(eval_metric: Any) -> list[str]:
    names = eval_metric if isinstance(eval_metric, list | tuple | set | None) else [eval_metric]
    if not all(isinstance(name, str) for name in names or ()):
        raise ValueError("eval_metric takes the names of scorers. Pass a function as scoring.")
    return list(names or ())


def validation_arguments(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """Collect the parts of X_val's set, and of each set that `flatten_eval_set` named."""
    sets: dict[str, dict[str, Any]] = {}
    for key, value in arguments.items():
        name, is_validation, number = key.partition("_val")
        if is_validation and value is not None:
            sets.setdefault(number, {})[name] = value
    for parts in sets.values():
        if absent := [name for name in ("X", "y") if name not in parts]:
            raise ValueError(
                f"{next(iter(parts))}_val is provided, but {absent[0]}_val was not provided."
            )
    return list(sets.values())


def as_offset(offset: Any, name: str, n_rows: int, x_name: str, n_outputs: int) -> HostArray:
    """Convert an offset to [row, output]. A number, or a single column, serves every output."""
    columns = as_columns(
        np.full(n_rows, offset) if np.isscalar(offset) else offset, name, n_rows, x_name
    )
    if len(columns) not in (1, n_outputs):
        raise ValueError(f"{name} has {len(columns)} columns, and the model {n_outputs} outputs.")
    columns = [as_numbers(column, name) for column in columns]
    if (largest := max(abs(column).max() for column in columns)) > _MAX_OFFSET:
        raise ValueError(f"{name} reaches {largest:.3g}, and the limit is {_MAX_OFFSET}.")
    return map_rows(partial(_side_by_side, n_outputs), *columns)


def _side_by_side(width: int, *columns: HostArray) -> HostArray:
    return np.broadcast_to(np.stack(columns, axis=1), (len(columns[0]), width))


def count_targets(y: Any) -> int:
    """The number of y's columns, without computing a lazy y."""
    shape: Any = getattr(y, "shape", None) or np.shape(y[:1] if isinstance(y, list) else ())
    return shape[1] if len(shape) == 2 else 1
