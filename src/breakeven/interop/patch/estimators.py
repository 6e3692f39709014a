"""The patched classes: subclasses of our estimators that fall back to scikit-learn.

Each one tries our `fit` first. If that refuses the parameters or the data, it fits scikit-learn's
class instead, keeps that model as `_fallback`, and from then on delegates to it.

This module reads scikit-learn's classes when it is imported, which is always before a patch.
"""

import time
from abc import ABCMeta
from collections.abc import Callable
from functools import partialmethod, wraps
from importlib import import_module
from typing import Any

from sklearn.ensemble import BaseEnsemble

# If a script were the first to import this, it would put scikit-learn's halving searches back.
from sklearn.experimental import enable_halving_search_cv  # noqa: F401

from breakeven.base.export import shared_parameters
from breakeven.compat.sklearn import OUTPUT_CONFIG, parameter_names
from breakeven.interop.patch.journal import SCIKIT_LEARN, JournalEntry, append
from breakeven.utils.class_names import REPLACEMENTS, find_class

_FIT_METHODS = "fit", "fit_transform"
_NEVER_DELEGATED = {*_FIT_METHODS, "get_params", "get_metadata_routing"}


class _PatchedMeta(ABCMeta):
    """Makes scikit-learn's own models, such as unpickled ones, instances of the patched class."""

    def __instancecheck__(cls, instance: Any) -> bool:
        original = vars(cls).get("_original", ())  # A user's subclass does not inherit this rule.
        return super().__instancecheck__(instance) or isinstance(instance, original)


class _FallbackMixin(metaclass=_PatchedMeta):
    """The first base of every patched class."""

    _ours: type[Any]
    _original: type[Any]  # scikit-learn's class
    _fallback: Any = None  # scikit-learn's model, if it made the last fit

    def __getattr__(self, name: str) -> Any:
        if self._fallback is None or name.startswith("__"):
            return object.__getattribute__(self, name)
        return getattr(self._fallback, name)

    def __sklearn_is_fitted__(self) -> bool:
        if hasattr(self._ours, "__sklearn_is_fitted__"):
            return self._fallback is not None or self._ours.__sklearn_is_fitted__(self)
        # This is scikit-learn's own test. `report_` will not do, as a search's candidates lack it.
        is_fitted = any(name.endswith("_") and not name.startswith("__") for name in vars(self))
        return self._fallback is not None or is_fitted

    def _cache_predictions(self, X: Any, features: Any) -> bool:
        return self._fallback is None and self._ours._cache_predictions(self, X, features)

    def _can_fall_back(self) -> bool:
        """Whether scikit-learn can take the fit without ignoring a parameter that only we have."""
        if self._ours.__name__ in REPLACEMENTS["model_selection"]:
            return False  # A search's candidates fall back one by one.
        defaults = _PATCHED_BY_NAME[self._ours.__name__]().get_params()
        only_ours = defaults.keys() - parameter_names(self._original)
        return all(repr(getattr(self, name)) == repr(defaults[name]) for name in only_ours)

    def _fall_back(self, method: str, reason: str, *args: Any, **kwargs: Any) -> Any:
        """Call a fit method of scikit-learn's class, and drop our own fitted state."""
        started, name = time.perf_counter(), self._original.__name__
        fallback = self._fallback if self._continues_fallback else self._original()
        fallback.set_params(**shared_parameters(self, self._original))
        if hasattr(self, OUTPUT_CONFIG):
            setattr(fallback, OUTPUT_CONFIG, getattr(self, OUTPUT_CONFIG))
        result = getattr(fallback, method)(*args, **kwargs)
        stale = [key for key in vars(self) if key.endswith("_") and hasattr(fallback, key)]
        for key in [*stale, "report_", "_ensemble", "_model"]:
            vars(self).pop(key, None)
        self._fallback = fallback
        append(JournalEntry(name, SCIKIT_LEARN, time.perf_counter() - started, reason))
        return self if result is fallback else result

    @property
    def _continues_fallback(self) -> bool:
        """Whether the next fit is a warm start from scikit-learn's model."""
        return self._fallback is not None and vars(self).get("warm_start", False)


class _Delegate:
    """A descriptor that resolves to the fallback's attribute if there is one, and else to ours."""

    def __init__(self, ours: Any, name: str) -> None:
        self._ours, self._name = ours, name

    def __get__(self, model: Any, owner: type[Any]) -> Any:
        if model is not None and model._fallback is not None:
            return getattr(model._fallback, self._name)
        return self._ours.__get__(model, owner)


class _DelegatedProperty(_Delegate):
    """A `_Delegate` for a property. Ours are read-only, but scikit-learn's may be set."""

    def __set__(self, model: Any, value: Any) -> None:
        if model._fallback is None:
            message = f"{self._name} cannot be set on breakeven's {type(model).__name__}."
            raise AttributeError(message)
        setattr(model._fallback, self._name, value)


def _with_fallback(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap one of our fit methods, so that a refusal goes to scikit-learn."""

    @wraps(fit)
    def fit_or_fall_back(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self._continues_fallback:
            return self._fall_back(fit.__name__, "It began this warm start.", *args, **kwargs)
        previous = vars(self).pop("_fallback", None)
        try:
            result = fit(self, *args, **kwargs)
        except (TypeError, ValueError) as error:
            if previous is not None:
                self._fallback = previous
            if not self._can_fall_back():
                raise
            reason = str(error)
        else:
            name, report = self._original.__name__, self.report_
            append(JournalEntry(name, report.device, report.seconds, report.reason))
            return result
        # This is outside the handler, so that bad input raises only scikit-learn's own error.
        return self._fall_back(fit.__name__, reason, *args, **kwargs)

    return fit_or_fall_back


def _make_patched_class(ours: type[Any], sklearn_module: str) -> type[Any]:
    original = getattr(import_module(f"sklearn.{sklearn_module}"), ours.__name__)
    members = {name: item for cls in reversed(ours.__mro__) for name, item in vars(cls).items()}
    namespace: dict[str, Any] = {
        name: (_DelegatedProperty if isinstance(item, property) else _Delegate)(item, name)
        for name, item in members.items()
        if hasattr(item, "__get__")
        and (not name.startswith(("_", "set_")) or name in ("__len__", "__getitem__"))
        and name not in _NEVER_DELEGATED
    }
    namespace |= {name: _with_fallback(members[name]) for name in _FIT_METHODS if name in members}
    namespace |= {"__module__": __name__, "__doc__": ours.__doc__}
    namespace |= {"_ours": ours, "_original": original}
    if issubclass(original, BaseEnsemble):  # scikit-learn's forests read categories as numbers.
        namespace["__init__"] = partialmethod(members["__init__"], categorical_features=None)
    return _PatchedMeta(ours.__name__, (_FallbackMixin, ours), namespace)


# The patched classes, under the module of scikit-learn that each goes into.
PATCHED_CLASSES = {
    module: [_make_patched_class(find_class(name), module) for name in names]
    for module, names in REPLACEMENTS.items()
}
_PATCHED_BY_NAME = {cls.__name__: cls for classes in PATCHED_CLASSES.values() for cls in classes}
globals().update(_PATCHED_BY_NAME)  # Pickles find them here.
