"""The metrics by which the command line and the automatic models score.

The scored rows may lack a class, or have one that the model has never seen, as the folds of a rare
class do. So these do not use scikit-learn's scorers, which refuse both.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn import metrics

from breakeven.utils.arrays import HostArray
from breakeven.utils.roc import auc_on_host

Weights: TypeAlias = HostArray | None
_MIN_PROBABILITY = float(np.finfo(float).eps)  # as in scikit-learn


class TargetSummary(NamedTuple):
    """What a metric needs to know of the whole target, so that it means the same in every fold."""

    class_sizes: HostArray
    scale: float = 1.0  # the unit of y


class Metric(StrEnum):
    """A metric, by its name on the command line."""

    accuracy = "accuracy"
    balanced_accuracy = "balanced-accuracy"
    auc = "auc"
    average_precision = "average-precision"
    log_loss = "log-loss"
    r2 = "r2"
    rmse = "rmse"
    mae = "mae"

    @property
    def label(self) -> str:
        """Its name in a summary."""
        return _LABELS.get(self, self.replace("-", " "))

    @property
    def is_loss(self) -> bool:
        return self in (Metric.log_loss, Metric.rmse, Metric.mae)

    @property
    def is_for_classes(self) -> bool:
        return self not in (Metric.r2, Metric.rmse, Metric.mae)

    def measure(
        self, model: Any, X: HostArray, y: HostArray, target: TargetSummary, weights: Weights = None
    ) -> float:
        """Score a model, or return NaN if these rows cannot."""
        if self in _AREAS:
            return _area(_AREAS[self], model, X, y, weights, target.class_sizes)
        if self == Metric.log_loss:
            return _log_loss(model, X, y, weights)
        if self == Metric.r2 and len(y) < 2:
            return np.nan
        value = float(_OF_PREDICTIONS[self](y, model.predict(X), sample_weight=weights))
        return value * target.scale if self in (Metric.rmse, Metric.mae) else value

    def as_score(self, model: Any, X: HostArray, y: HostArray, target: TargetSummary) -> float:
        """A scorer for a search, in which higher is better."""
        return self.measure(model, X, y, target) * (-1 if self.is_loss else 1)


# Every summary has these, for a regressor and for a classifier.
USUAL_METRICS = [Metric.r2, Metric.rmse, Metric.mae], [Metric.accuracy, Metric.auc, Metric.log_loss]


def _balanced_accuracy(y: HostArray, predicted: HostArray, sample_weight: Weights) -> float:
    sizes = np.bincount(y, sample_weight)
    hits = np.bincount(y, (predicted == y) * (1 if sample_weight is None else sample_weight))
    return float(np.mean(hits[sizes > 0] / sizes[sizes > 0]))


def _roc_area(is_positive: HostArray, scores: HostArray, sample_weight: Weights) -> float:
    """scikit-learn's checks take milliseconds for each class. A class without weight gives NaN."""
    if np.isnan(scores).any():
        return np.nan
    with np.errstate(invalid="ignore"):
        return float(auc_on_host(is_positive, scores, sample_weight))


def _log_loss(model: Any, X: HostArray, y: HostArray, weights: Weights) -> float:
    of_own_class = np.sum(model.predict_proba(X), axis=1, where=y[:, None] == model.classes_)
    return -float(np.average(np.log(np.maximum(of_own_class, _MIN_PROBABILITY)), weights=weights))


def _area(
    area: Callable[..., float],
    model: Any,
    X: HostArray,
    y: HostArray,
    weights: Weights,
    class_sizes: HostArray,
) -> float:
    """The area for the rarer of two classes, or else the mean of each against the rest."""
    is_svm = hasattr(model, "kernel")  # Its probabilities take five more fits.
    scores = model.decision_function(X) if is_svm else model.predict_proba(X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    is_of_class = y[:, None] == model.classes_
    sizes = is_of_class.sum(axis=0)
    classes = [class_sizes[model.classes_].argmin()] if len(sizes) == 2 else range(len(sizes))
    present = [i for i in classes if 0 < sizes[i] < len(y)]
    areas = [area(is_of_class[:, i], scores[:, i], sample_weight=weights) for i in present]
    return float(np.mean(areas)) if areas else np.nan


_LABELS = {
    Metric.auc: "AUC",
    Metric.r2: "R2",
    Metric.rmse: "root mean squared error",
    Metric.mae: "mean absolute error",
}
_AREAS = {
    Metric.auc: _roc_area,
    Metric.average_precision: metrics.average_precision_score,
}
_OF_PREDICTIONS: dict[Metric, Callable[..., float]] = {
    Metric.accuracy: metrics.accuracy_score,
    Metric.balanced_accuracy: _balanced_accuracy,
    Metric.r2: metrics.r2_score,
    Metric.rmse: metrics.root_mean_squared_error,
    Metric.mae: metrics.mean_absolute_error,
}
