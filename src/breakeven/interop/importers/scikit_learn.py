"""The parser of scikit-learn's forests and gradient boosters."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.compat.sklearn import pop_category_encoder
from breakeven.interop.importers.parsed_model import ParsedModel, adjust_for_float32, refusal
from breakeven.trees.export import import_treelite

LIBRARY = "scikit-learn"
_FAMILIES = "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"
CLASS_NAMES = {family + task for family in _FAMILIES for task in ("Classifier", "Regressor")}


def from_object(model: Any) -> ParsedModel:
    check_is_fitted(model)
    classes = getattr(model, "classes_", None)
    classes = classes if classes is None or isinstance(classes, list) else [classes]
    if classes and min(map(len, classes)) < 2:
        raise refusal(LIBRARY, "it was fitted on one class")
    names, model = getattr(model, "feature_names_in_", None), copy(model)
    parsed = ParsedModel(library=LIBRARY, treelite_model=None, feature_names=names, classes=classes)
    # Both functions change the model for Treelite, which is why it is a copy.
    prepare = _prepare_decision_trees if hasattr(model, "estimators_") else _prepare_hist_booster
    parsed = prepare(model, parsed)
    return replace(parsed, treelite_model=import_treelite().sklearn.import_model(model))


def _prepare_decision_trees(model: Any, parsed: ParsedModel) -> ParsedModel:
    if np.any(getattr(model, "is_categorical_", None)):
        raise refusal(LIBRARY, "with categorical_features, its trees split on categories")
    if getattr(model, "init", None) not in (None, "zero"):
        raise refusal(LIBRARY, "with init, it starts from another estimator's predictions")
    model.n_estimators = len(model.estimators_)  # Early stopping leaves fewer than were asked for.
    slope = 2.0 if getattr(model, "loss", None) == "exponential" else 1.0
    return replace(parsed, adjust_thresholds=adjust_for_float32, slope=slope)


def _prepare_hist_booster(model: Any, parsed: ParsedModel) -> ParsedModel:
    """Hide the category encoder from Treelite, which would assume that labels are integers.

    Treelite then reports the trees' own category codes, and their own order of columns, in which
    the categorical ones come first.
    """
    if not isinstance(model.loss, str):
        raise refusal(LIBRARY, "its loss is an object")
    if (encoder := pop_category_encoder(model)) is None:
        return parsed
    columns = np.flatnonzero(model.is_categorical_).tolist()
    labels = dict(zip(columns, map(_without_nan, encoder.categories_), strict=True))
    order = np.argsort(~model.is_categorical_, kind="stable")
    return replace(parsed, labels=labels, column_order=order)


def _without_nan(labels: Any) -> Any:
    return labels[:-1] if labels[-1] != labels[-1] else labels
