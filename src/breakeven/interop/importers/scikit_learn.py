"""What scikit-learn's ensembles know that Treelite drops or misreads."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.interop.importers.origin import Origin, before_float32, refuse
from breakeven.trees.export import treelite

LIBRARY = "scikit-learn"
_FAMILIES = "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"
CLASS_NAMES = {family + task for family in _FAMILIES for task in ("Classifier", "Regressor")}
_refuse = partial(refuse, LIBRARY)


def from_object(model: Any) -> Origin:
    check_is_fitted(model)
    classes = getattr(model, "classes_", None)
    classes = classes if classes is None or isinstance(classes, list) else [classes]
    if classes and min(map(len, classes)) < 2:
        raise _refuse("it was fitted on one class")
    names = getattr(model, "feature_names_in_", None)
    origin = Origin(library=LIBRARY, model=copy(model), names=names, classes=classes)
    origin = _with_plain_columns(origin) if hasattr(model, "_predictors") else _with_trees(origin)
    return replace(origin, model=treelite().sklearn.import_model(origin.model))


def _with_trees(origin: Origin) -> Origin:
    model = origin.model
    if np.any(getattr(model, "is_categorical_", None)):
        raise _refuse("with categorical_features, its trees split on categories")
    if getattr(model, "init", None) not in (None, "zero"):
        raise _refuse("with init, it starts from another estimator's predictions")
    model.n_estimators = len(model.estimators_)  # Early stopping leaves fewer.
    slope = 2.0 if getattr(model, "loss", None) == "exponential" else 1.0
    return replace(origin, exact=before_float32, slope=slope)


def _with_plain_columns(origin: Origin) -> Origin:
    """Treelite would take labels for integers. It gets the trees' own columns and codes instead."""
    model = origin.model
    if not isinstance(model.loss, str):
        raise _refuse("its loss is an object")
    if model._preprocessor is None:
        return origin
    categorical = np.flatnonzero(model.is_categorical_).tolist()
    lists = model._preprocessor.named_transformers_["encoder"].categories_
    labels = {column: _without_gap(own) for column, own in zip(categorical, lists, strict=True)}
    model._preprocessor = None
    return replace(origin, labels=labels, columns=np.argsort(~model.is_categorical_, kind="stable"))


def _without_gap(labels: Any) -> Any:
    return labels[:-1] if labels[-1] != labels[-1] else labels
