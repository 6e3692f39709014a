"""Subclasses of our estimators that hand to scikit-learn a fit which ours refuses.

They are attributes of this module, where pickles and worker processes find them.
"""

import time
from abc import ABCMeta
from collections.abc import Callable
from functools import partialmethod, wraps
from typing import Any

from sklearn.decomposition import _pca
from sklearn.ensemble import _forest
from sklearn.ensemble._hist_gradient_boosting import gradient_boosting
from sklearn.model_selection import _search
from sklearn.svm import _classes

from breakeven.base.export import shared_parameters
from breakeven.interop.patch.journal import SCIKIT_LEARN, Entry, note
from breakeven.storage.classes import REPLACEMENTS

# Where scikit-learn defines its classes. A patch leaves these modules alone.
_HOMES = _pca, _forest, gradient_boosting, _classes, _search
_FITS = "fit", "fit_transform"
_NEVER_HANDED_OVER = {*_FITS, "get_params", "set_params", "set_output", "get_metadata_routing"}


class _Kind(ABCMeta):
    def __instancecheck__(cls, instance: Any) -> bool:
        """A model of scikit-learn's own, as from a pickle, still belongs under its name."""
        return super().__instancecheck__(instance) or isinstance(
            instance, vars(cls).get("_original", ())
        )


class _StandIn(metaclass=_Kind):
    _original: type[Any]
    _fallback: Any = None  # scikit-learn's model, if it made the last fit

    def __getattr__(self, name: str) -> Any:
        is_handed_over = self._fallback is not None and not name.startswith("__")
        return (
            getattr(self._fallback, name) if is_handed_over else object.__getattribute__(self, name)
        )

    def _cache_predictions(self, X: Any, nearby: Any) -> bool:
        return self._fallback is None and super()._cache_predictions(X, nearby)  # type: ignore[misc]

    def _can_fall_back(self: Any) -> bool:
        """Not if that would ignore a parameter of ours. A search's fits each decide."""
        if issubclass(self._original, _search.BaseSearchCV):
            return False
        defaults, theirs = (
            STAND_IN_FOR[self._original]().get_params(),
            self._original._get_param_names(),
        )
        return all(repr(getattr(self, n)) == repr(defaults[n]) for n in defaults if n not in theirs)

    def _fall_back(self: Any, method: str, reason: str, *values: Any, **options: Any) -> Any:
        started, parameters = time.perf_counter(), shared_parameters(self, self._original)
        other = self._fallback if self._continues_fallback else self._original()
        other.set_params(**parameters)
        if hasattr(self, "_sklearn_output_config"):
            other._sklearn_output_config = self._sklearn_output_config
        result = getattr(other, method)(*values, **options)
        replaced = (name for name in vars(self) if name.endswith("_") and hasattr(other, name))
        for name in [*replaced, "report_", "_ensemble", "_model"]:
            vars(self).pop(name, None)
        self._fallback = other
        note(Entry(self._original.__name__, SCIKIT_LEARN, time.perf_counter() - started, reason))
        return self if result is other else result

    @property
    def _continues_fallback(self) -> bool:
        return self._fallback is not None and vars(self).get("warm_start", False)


class _Either:
    """A method or property: scikit-learn's after a fallback, and else ours."""

    def __init__(self, ours: Any, name: str) -> None:
        self._ours, self._name = ours, name

    def __get__(self, model: Any, owner: type[Any]) -> Any:
        if model is not None and model._fallback is not None:
            return getattr(model._fallback, self._name)
        return self._ours.__get__(model, owner)


class _EitherProperty(_Either):
    def __set__(self, model: Any, value: Any) -> None:
        if model._fallback is None:
            raise AttributeError(
                f"{self._name} cannot be set on breakeven's {type(model).__name__}."
            )
        setattr(model._fallback, self._name, value)


def _with_fallback(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def either(self: Any, *values: Any, **options: Any) -> Any:
        if self._continues_fallback:
            return self._fall_back(fit.__name__, "It began this warm start.", *values, **options)
        earlier = vars(self).pop("_fallback", None)
        try:
            result = fit(self, *values, **options)
        except (TypeError, ValueError) as error:
            if earlier is not None:
                self._fallback = earlier
            if not self._can_fall_back():
                raise
            reason = str(error)
        else:
            report = self.report_
            note(Entry(self._original.__name__, report.device, report.seconds, report.reason))
            return result
        # If the input is at fault, the script meets scikit-learn's own error.
        return self._fall_back(fit.__name__, reason, *values, **options)

    return either


def _has_fitted_attributes(model: Any) -> bool:
    """scikit-learn's own test. A search's candidates are fitted, and have no report."""
    return any(name.endswith("_") and not name.startswith("__") for name in vars(model))


def _stand_in(ours: type[Any]) -> type[Any]:
    name = ours.__name__
    original = next(getattr(home, name) for home in _HOMES if hasattr(home, name))
    members = {key: own for kind in reversed(ours.__mro__) for key, own in vars(kind).items()}
    namespace: dict[str, Any] = {
        key: (_EitherProperty if isinstance(own, property) else _Either)(own, key)
        for key, own in members.items()
        if hasattr(own, "__get__")
        and (not key.startswith(("_", "set_")) or key in ("__len__", "__getitem__"))
        and key not in _NEVER_HANDED_OVER
    }
    if issubclass(original, _forest.BaseForest):  # Its forests take any category for a number.
        namespace["__init__"] = partialmethod(members["__init__"], categorical_features=None)
    own_fitted = members.get("__sklearn_is_fitted__", _has_fitted_attributes)
    return _Kind(
        name,
        (_StandIn, ours),
        namespace
        | {key: _with_fallback(members[key]) for key in _FITS if key in members}
        | {
            "__module__": __name__,
            "__doc__": ours.__doc__,
            "__sklearn_is_fitted__": lambda self: self._fallback is not None or own_fitted(self),
            "_original": original,
        },
    )


STAND_INS = {module: list(map(_stand_in, classes)) for module, classes in REPLACEMENTS.items()}
STAND_IN_FOR = {kind._original: kind for kinds in STAND_INS.values() for kind in kinds}
globals().update({kind.__name__: kind for kind in STAND_IN_FOR.values()})
