"""The `TreeExplainer` of a patched shap package, which `shap.Explainer` chooses for trees too."""

import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import shap
from sklearn.base import BaseEstimator

from breakeven.cuda.errors import GpuUnavailableError
from breakeven.explainer.adapters import adapt
from breakeven.explainer.tree_explainer import TreeExplainer as OurExplainer
from breakeven.interop.patch import journal

_NAME, _Original = "shap.TreeExplainer", shap.TreeExplainer
_REFUSALS = TypeError, ValueError, GpuUnavailableError
_UNPLANNED = "cpu", "it was too little work for a GPU."
_MAX_BACKGROUND_ROWS = 100  # shap samples this many, and a script's numbers must not change.


class TreeExplainer(_Original):  # type: ignore[valid-type, misc]
    """Explains with breakeven, and leaves to shap whatever breakeven refuses."""

    def __init__(self, model: Any, data: Any = None, *args: Any, **options: Any) -> None:
        self._make_original = partial(_Original, model, data, *args, **options)
        self._ours: OurExplainer | None = None
        for ignored in ("link", "linearize_link"):  # shap ignores them too.
            options.pop(ignored, None)
        try:
            self._ours = _our_explainer(model, data, *args, **options)
        except _REFUSALS as error:
            self._refusal = error
        self.expected_value = (self._ours or self._original).expected_value
        if data is None and isinstance(model, BaseEstimator) and not _wraps_a_booster(model):
            self.expected_value = np.atleast_1d(self.expected_value)  # Scripts index shap's.

    @staticmethod
    def supports_model_with_masker(model: Any, masker: Any) -> bool:
        try:
            adapt(model)
        except (*_REFUSALS, OSError):
            return bool(_Original.supports_model_with_masker(model, masker))
        return masker is None or isinstance(masker, shap.maskers.Independent)

    def shap_values(self, *args: Any, **options: Any) -> Any:
        return self._call("shap_values", *args, **options)

    def shap_interaction_values(self, *args: Any, **options: Any) -> Any:
        return self._call("shap_interaction_values", *args, **options)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call("__call__", *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        is_ours = name != "model" and hasattr(self._ours, name)  # shap's `model` is a wrapper.
        return getattr(self._ours if is_ours else self._original, name)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A pickle holds the explainer inside, and so loads without the patch."""
        return next, (iter([self._ours or self._original]),)

    @cached_property
    def _original(self) -> Any:
        try:
            return self._make_original()
        except Exception as error:  # If shap cannot do it either, our reason is the useful one.
            raise getattr(self, "_refusal", error) from None

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        started = time.perf_counter()
        if ours := self._ours:
            try:
                result = getattr(ours, method)(*args, **options)
            except _REFUSALS as error:
                self._refusal = error
            else:
                report, seconds = ours.report_, time.perf_counter() - started
                device, reason = (report.device, report.reason) if report else _UNPLANNED
                journal.append(journal.JournalEntry(_NAME, device, seconds, reason))
                return result
        result = getattr(self._original, method)(*args, **options)
        self.expected_value = self._original.expected_value  # Some of its calls change that.
        reason = str(self._refusal).partition("\n")[0]
        journal.append(journal.JournalEntry(_NAME, "shap", time.perf_counter() - started, reason))
        return result


def _our_explainer(model: Any, data: Any, *args: Any, **options: Any) -> OurExplainer:
    if data is None and options.get("feature_perturbation") == "interventional":
        del options["feature_perturbation"]  # shap then gives path-dependent values.
    explainer = OurExplainer(_best_rounds(model), _sample(data), *args, **options)
    link = explainer._adapter.trees._link
    if link.is_average and not link.has_vector_leaves and not hasattr(model, "estimators_"):
        raise ValueError("shap explains the sum of a LightGBM forest's trees, and not their mean.")
    return explainer


def _wraps_a_booster(model: Any) -> bool:
    return hasattr(model, "booster_") or hasattr(model, "get_booster")


def _sample(data: Any) -> Any:
    is_large = hasattr(data, "ndim") and data.shape[0] > _MAX_BACKGROUND_ROWS
    return shap.sample(data, _MAX_BACKGROUND_ROWS) if is_large else data


def _best_rounds(model: Any) -> Any:
    """shap explains an XGBoost Booster up to its best round, though it predicts with all."""
    best = model.attr("best_iteration") if hasattr(model, "num_boosted_rounds") else None
    return model if best is None else model[: int(best) + 1]
