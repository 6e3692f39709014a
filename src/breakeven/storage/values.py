"""A model's state as JSON and arrays, and back.

What JSON has no form for is an object with one key, which names its kind.
"""

import inspect
import math
from typing import Any

import numpy as np
import scipy.sparse
import scipy.stats
from sklearn.utils.metadata_routing import MetadataRequest

from breakeven.base.migrations import migrated
from breakeven.storage.archive import DTYPE
from breakeven.storage.checks import check_model
from breakeven.storage.classes import ESTIMATORS, SPLITTERS, STEPS
from breakeven.utils.arrays import HostArray
from breakeven.utils.validation import (
    check_array,
    check_number,
    check_offsets,
    check_range,
    require,
)

_COLLECTIONS = {"tuple": tuple, "set": set}
_SPARSE = {"csr_array": scipy.sparse.csr_array, "csr_matrix": scipy.sparse.csr_matrix}
_DISTRIBUTIONS = scipy.stats.rv_continuous, scipy.stats.rv_discrete
_STEP_SETTINGS = "_sklearn_output_config", "_metadata_request"
_TWISTER_WORDS = 624


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[HostArray] = []
        self._numbers: dict[int, tuple[int, Any]] = {}  # It holds each array, so ids stay unique.

    def __call__(self, value: Any, name: str) -> Any:
        """`name` says where the value is, for an error."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind.__module__.startswith("pandas") and getattr(value, "ndim", 0) == 1:
            return self(np.asarray(value), name)
        if kind is list:
            return [self(item, name) for item in value]
        if isinstance(value, dict) and all(type(key) is str for key in value):
            return {"dict": {key: self(item, f"{name}.{key}") for key, item in value.items()}}
        is_plain = isinstance(value, np.ndarray | np.generic) and not np.ma.isMaskedArray(value)
        if is_plain and DTYPE.fullmatch(value.dtype.newbyteorder("<").str):
            return {"scalar" if isinstance(value, np.generic) else "array": self._number(value)}
        tag, parts = _taken_apart(value, name)
        encoded = {tag: self(parts, name)}
        if tag == "estimator":
            check_model(value)  # Or a model that was changed by hand would save, and never load.
        return encoded

    def _number(self, array: Any) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays), array
            self.arrays.append(np.asarray(array, array.dtype.newbyteorder("<")))
        return self._numbers[id(array)][0]


def _taken_apart(value: Any, name: str) -> tuple[str, list[Any]]:
    kind = type(value)
    if isinstance(value, tuple | set):
        return "tuple" if isinstance(value, tuple) else "set", list(value)
    if isinstance(value, dict):
        return "pairs", list(map(list, value.items()))
    if kind is range:
        return "range", [value.start, value.stop, value.step]
    if np.ma.isMaskedArray(value):
        return "masked", [value.data, np.ma.getmaskarray(value)]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "objects", [list(value.shape), value.ravel().tolist()]
    if kind in _SPARSE.values():
        return kind.__name__, [value.data, value.indices, value.indptr, list(value.shape)]
    if kind is np.random.RandomState:
        return "random_state", list(value.get_state())
    if kind is MetadataRequest:
        return "requests", [value._serialize()]
    if kind in SPLITTERS.values():
        given = vars(value) | getattr(value, "cvargs", {})
        return "splitter", [
            kind.__name__,
            {n: given[n] for n in inspect.signature(kind).parameters},
        ]
    family = getattr(value, "dist", None)
    if isinstance(family, _DISTRIBUTIONS) and _is_scipys_own(family):
        return "distribution", [value.dist.name, list(value.args), value.kwds]
    if kind in STEPS.values():
        fitted = {key: own for key, own in vars(value).items() if _is_kept_of_a_step(key)}
        return "step", [kind.__name__, value.get_params(deep=False), fitted]
    if kind.__name__ in ESTIMATORS and kind.__module__.startswith("breakeven."):
        state = value.__getstate__()
        state.pop("scorer_", None)  # It follows from `scoring`.
        return "estimator", [kind.__name__, state]
    raise TypeError(
        f"{name} is a {kind.__module__}.{kind.__qualname__}, which a model file cannot hold, since "
        "loading one runs no code. Save a part that lacks it, such as best_estimator_, or pickle."
    )


def _is_scipys_own(family: Any) -> bool:
    return type(getattr(scipy.stats, family.name, None)) is type(family)


def _is_kept_of_a_step(key: str) -> bool:
    return key in _STEP_SETTINGS or (key.endswith("_") and not key.startswith("_"))


def decode(node: Any, arrays: list[HostArray]) -> Any:
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "dict":
        return {key: decode(item, arrays) for key, item in content.items()}
    if tag in ("array", "scalar"):
        array = arrays[check_number(content, "an array's number", 0, len(arrays) - 1)]
        return array if tag == "array" else check_array(array, "a scalar", None)[()]
    return float(content) if tag == "float" else _put_together(tag, decode(content, arrays))


def _put_together(tag: str, parts: list[Any]) -> Any:
    match tag, parts:
        case "tuple" | "set", list():
            return _COLLECTIONS[tag](parts)
        case "pairs", list():
            return dict(parts)
        case "range", [start, stop, step]:
            return range(start, stop, step)
        case "masked", [np.ndarray() as data, np.ndarray() as mask]:
            return np.ma.MaskedArray(data, check_array(mask, "a mask", bool, *data.shape))
        case "objects", [list() as shape, list() as items]:
            return np.fromiter(items, object, len(items)).reshape(shape)
        case "csr_array" | "csr_matrix", [data, indices, starts, [n_rows, n_columns]]:
            return _sparse(tag, data, indices, starts, n_rows, n_columns)
        case "random_state", ["MT19937", words, position, *_]:
            check_array(words, "a random state", np.uint32, _TWISTER_WORDS)
            check_number(position, "a random state's position", 0, _TWISTER_WORDS)
            (random := np.random.RandomState()).set_state(tuple(parts))
            return random
        case "requests", [dict() as by_method]:
            return _requests(by_method)
        case "splitter", [str() as name, dict() as parameters] if name in SPLITTERS:
            return SPLITTERS[name](**parameters)
        case "distribution", [str() as name, list() as values, dict() as options]:
            family = getattr(scipy.stats, name, None)
            require(isinstance(family, _DISTRIBUTIONS), f"{name!r} is no distribution")
            return family(*values, **options)  # type: ignore[misc]
        case "step", [str() as name, dict() as parameters, dict() as fitted] if name in STEPS:
            require(all(map(_is_kept_of_a_step, fitted)), f"its {name} has a private attribute")
            vars(step := STEPS[name](**parameters)).update(fitted)
            return step
        case "estimator", [str() as name, dict() as state] if name in ESTIMATORS:
            return _estimator(ESTIMATORS[name], state)
    raise ValueError(f"It has a {tag[:40]!r} of a kind or form that this format does not.")


def _sparse(tag: str, data: Any, indices: Any, starts: Any, n_rows: Any, n_columns: Any) -> Any:
    n_stored = len(check_array(data, "a sparse matrix's data", np.float64, None))
    shape = check_number(n_rows, "a sparse height"), check_number(n_columns, "a sparse width")
    for array, size in ((indices, n_stored), (starts, n_rows + 1)):
        require(
            check_array(array, "a sparse index", None, size).dtype.kind == "i", "it is no index"
        )
    check_range(indices, "a sparse matrix", 0, n_columns)
    if n_rows:
        check_offsets(starts.astype(np.int64), "a sparse matrix", n_stored, 0)
    return _SPARSE[tag]((data, indices, starts), shape)


def _requests(by_method: dict[str, dict[str, Any]]) -> MetadataRequest:
    requests = MetadataRequest(owner="the loaded model")
    for method, aliases in by_method.items():
        for parameter, alias in aliases.items():
            vars(requests)[method].add_request(param=parameter, alias=alias)
    return requests


def _estimator(kind: type[Any], state: dict[str, Any]) -> Any:
    state = migrated(kind, state)
    hidden = [key for key in state if hasattr(kind, key)]
    require(not hidden, f"it would replace a part of {kind.__name__} itself: {hidden[:3]}")
    (model := object.__new__(kind)).__setstate__(state)
    check_model(model)
    if "cv_results_" in state:
        model._keep_scorer(model._get_scorers()[0])
    return model
