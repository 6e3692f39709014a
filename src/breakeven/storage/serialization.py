"""Conversion of a model's state to JSON values and numbered arrays, and back.

JSON holds None, booleans, numbers, text and lists as they are. Any other value becomes an object
with one key, its tag. For example, `(0.5, np.arange(3))` becomes `{"tuple": [0.5, {"array": 0}]}`,
and the array is stored as number 0. docs/model-format.md lists the tags.
"""

import inspect
import math
from typing import Any

import numpy as np
import scipy.sparse
import scipy.stats
from sklearn.utils.metadata_routing import MetadataRequest

from breakeven.base.migrations import is_breakeven_class, migrate
from breakeven.compat.sklearn import METADATA_REQUEST, OUTPUT_CONFIG, serialize_requests
from breakeven.compat.sklearn_steps import PRIVATE_STATE, restore_step
from breakeven.storage.archive import DTYPE
from breakeven.storage.checks import check_csr, check_model
from breakeven.storage.foreign_classes import splitters, step_class
from breakeven.utils.arrays import HostArray
from breakeven.utils.class_names import BOOSTERS, ESTIMATOR_MODULES, find_class, stable_name
from breakeven.utils.validation import check_array, check_int, require

_SPARSE_CLASSES = {"csr_array": scipy.sparse.csr_array, "csr_matrix": scipy.sparse.csr_matrix}
_DISTRIBUTION_CLASSES = scipy.stats.rv_continuous, scipy.stats.rv_discrete
_PYTHON_TYPES = {cls.__name__: cls for cls in (bool, int, float, str, object)}
_MT19937_WORDS = 624


class ValueEncoder:
    """Encodes values for JSON, and collects their arrays in `arrays`, each one once."""

    def __init__(self) -> None:
        self.arrays: list[HostArray] = []
        # This keeps each original array alive, so that no other object can take its id.
        self._numbers: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any, path: str) -> Any:
        """Encode a value. An error names it by `path`, such as "SVC.kernel"."""
        cls = type(value)
        if value is None or cls in (bool, int, str):
            return value
        if cls is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if cls.__module__.startswith("pandas") and getattr(value, "ndim", 0) == 1:
            return self.encode(np.asarray(value), path)
        if cls is list:
            return [self.encode(item, path) for item in value]
        if isinstance(value, dict) and all(type(key) is str for key in value):
            return {"dict": {key: self.encode(value[key], f"{path}.{key}") for key in value}}
        is_array = isinstance(value, np.ndarray | np.generic) and not np.ma.isMaskedArray(value)
        if is_array and DTYPE.fullmatch(value.dtype.newbyteorder("<").str):
            return {"scalar" if isinstance(value, np.generic) else "array": self._add_array(value)}
        tag, parts = _deconstruct(value, path)
        encoded = {tag: self.encode(parts, path)}
        if tag == "estimator":
            check_model(value)  # Otherwise a model changed by hand could save, and never load.
        return encoded

    def _add_array(self, array: Any) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays), array
            self.arrays.append(np.asarray(array, array.dtype.newbyteorder("<")))
        return self._numbers[id(array)][0]


def _deconstruct(value: Any, path: str) -> tuple[str, list[Any]]:
    """Return an object's tag, and the parts from which `_reconstruct` builds it again."""
    cls = type(value)
    if isinstance(value, tuple | set):
        return "tuple" if isinstance(value, tuple) else "set", list(value)
    if isinstance(value, dict):
        return "pairs", list(map(list, value.items()))
    if cls in (range, slice):
        return cls.__name__, [value.start, value.stop, value.step]
    if isinstance(value, np.dtype) and (value.kind == "O" or DTYPE.fullmatch(value.str)):
        return "dtype", [value.str]
    if isinstance(value, type | np.ufunc) and _named_constant(value.__name__) is value:
        return "constant", [value.__name__]
    if np.ma.isMaskedArray(value):
        return "masked", [value.data, np.ma.getmaskarray(value)]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "objects", [list(value.shape), value.ravel().tolist()]
    if cls in _SPARSE_CLASSES.values():
        return cls.__name__, [value.data, value.indices, value.indptr, list(value.shape)]
    if cls is np.random.RandomState:
        return "random_state", list(value.get_state())
    if cls is MetadataRequest:
        return "requests", [serialize_requests(value)]
    if cls in splitters().values():
        attributes = vars(value) | getattr(value, "cvargs", {})
        params = {name: attributes[name] for name in inspect.signature(cls).parameters}
        return "splitter", [cls.__name__, params]
    family = getattr(value, "dist", None)
    if isinstance(family, _DISTRIBUTION_CLASSES) and _is_defined_by_scipy(family):
        return "distribution", [value.dist.name, list(value.args), value.kwds]
    if cls is step_class(name := cls.__name__):
        params = {key: getattr(value, key) for key in inspect.signature(cls).parameters}
        fitted = {key: own for key, own in vars(value).items() if _is_stored_for_steps(name, key)}
        return "step", [name, params, fitted]
    # A patched class has the name of the estimator that it extends, and is saved as that one.
    if cls.__name__ in ESTIMATOR_MODULES and is_breakeven_class(cls):
        state = value._without_code().__getstate__()
        state.pop("scorer_", None)  # Loading rebuilds a search's scorer from `scoring`.
        return "estimator", [cls.__name__, state]
    if stable_name(cls) in BOOSTERS:
        return "booster", [stable_name(cls), value.__getstate__()]
    raise TypeError(
        f"{path} is a {cls.__module__}.{cls.__qualname__}, which a model file cannot hold, since "
        "loading one runs no code. Save a part that lacks it, such as best_estimator_, or pickle."
    )


def _is_defined_by_scipy(family: Any) -> bool:
    return type(getattr(scipy.stats, family.name, None)) is type(family)


def _named_constant(name: str) -> Any:
    """A type of scalar, or one of NumPy's functions of one number such as log1p. Otherwise None."""
    found = _PYTHON_TYPES.get(name) or vars(np).get(name)
    is_type = name in _PYTHON_TYPES or (isinstance(found, type) and issubclass(found, np.number))
    return found if is_type or (isinstance(found, np.ufunc) and found.nin == 1) else None


def _is_stored_for_steps(class_name: str, attribute: str) -> bool:
    is_fitted_attribute = attribute.endswith("_") and not attribute.startswith("_")
    return is_fitted_attribute or attribute in (
        OUTPUT_CONFIG,
        METADATA_REQUEST,
        *PRIVATE_STATE.get(class_name, ()),
    )


def decode(node: Any, arrays: list[HostArray]) -> Any:
    """Rebuild and check a value that `ValueEncoder` encoded. The input is not trusted."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "dict":
        return {key: decode(item, arrays) for key, item in content.items()}
    if tag in ("array", "scalar"):
        array = arrays[check_int(content, "an array's number", 0, len(arrays) - 1)]
        return array if tag == "array" else check_array(array, "a scalar", None)[()]
    return float(content) if tag == "float" else _reconstruct(tag, decode(content, arrays))


def _reconstruct(tag: str, parts: list[Any]) -> Any:
    match tag, parts:
        case "tuple" | "set" | "pairs", list():
            return {"tuple": tuple, "set": set, "pairs": dict}[tag](parts)
        case "range" | "slice", [start, stop, step]:
            return (range if tag == "range" else slice)(start, stop, step)
        case "dtype", [str() as name] if name == "|O" or DTYPE.fullmatch(name):
            return np.dtype(name)
        case "constant", [str() as name] if constant := _named_constant(name):
            return constant
        case "masked", [np.ndarray() as data, np.ndarray() as mask]:
            return np.ma.MaskedArray(data, check_array(mask, "a mask", bool, *data.shape))
        case "objects", [list() as shape, list() as items]:
            return np.fromiter(items, object, len(items)).reshape(shape)
        case "csr_array" | "csr_matrix", [data, indices, indptr, [n_rows, n_columns]]:
            check_csr(data, indices, indptr, n_rows, n_columns)
            return _SPARSE_CLASSES[tag]((data, indices, indptr), (n_rows, n_columns))
        case "random_state", ["MT19937", words, position, *_]:
            check_array(words, "a random state", np.uint32, _MT19937_WORDS)
            check_int(position, "a random state's position", 0, _MT19937_WORDS)
            (random_state := np.random.RandomState()).set_state(tuple(parts))
            return random_state
        case "requests", [dict() as aliases_by_method]:
            return _build_requests(aliases_by_method)
        case "splitter", [str() as name, dict() as params] if name in splitters():
            return splitters()[name](**params)
        case "distribution", [str() as name, list() as args, dict() as kwargs]:
            family = getattr(scipy.stats, name, None)
            require(isinstance(family, _DISTRIBUTION_CLASSES), f"{name!r} is not a distribution")
            return family(*args, **kwargs)  # type: ignore[misc]
        case "step", [str() as name, dict() as params, dict() as fitted] if cls := step_class(name):
            is_valid = all(_is_stored_for_steps(name, key) for key in fitted)
            require(is_valid, f"its {name} has a private attribute")
            restore_step(step := cls(**params), fitted)
            return step
        case "estimator", [str() as name, dict() as state] if name in ESTIMATOR_MODULES:
            return _build_estimator(find_class(name), state)
        case "booster", [str() as name, dict() as state] if name in BOOSTERS:
            return find_class(name)._from_stored(state)
    raise ValueError(f"It has a {tag[:40]!r} in a form that this format does not allow.")


def _build_requests(aliases_by_method: dict[str, dict[str, Any]]) -> MetadataRequest:
    requests = MetadataRequest(owner="the loaded model")
    for method, aliases in aliases_by_method.items():
        for param, alias in aliases.items():
            vars(requests)[method].add_request(param=param, alias=alias)
    return requests


def _build_estimator(cls: type[Any], state: dict[str, Any]) -> Any:
    state = migrate(cls, state)
    # A key such as "predict" would hide the method of that name.
    shadowed = [key for key in state if hasattr(cls, key)]
    require(not shadowed, f"it would replace a part of {cls.__name__} itself: {shadowed[:3]}")
    (model := object.__new__(cls)).__setstate__(state)
    check_model(model)
    if "cv_results_" in state:
        model._store_scorer()
    return model
