"""LightGBM's metrics, computed on the host by LightGBM's formulas."""

import math
from collections.abc import Callable

import numpy as np
from sklearn.metrics import average_precision_score

from breakeven.utils.arrays import HostArray

_MIN_PROBABILITY = 1e-15

# These metrics are weighted means of a loss per row, which is a function of the label y, the
# prediction p and the quantile alpha.
_ROW_LOSSES: dict[str, Callable[[HostArray, HostArray, float], HostArray]] = {
    "l2": lambda y, p, _: (y - p) ** 2,
    "rmse": lambda y, p, _: (y - p) ** 2,
    "l1": lambda y, p, _: abs(y - p),
    "mape": lambda y, p, _: abs(y - p) / np.maximum(abs(y), 1),
    "quantile": lambda y, p, alpha: (y - p) * (alpha - (y < p)),
    "poisson": lambda y, p, _: p - y * _safe_log(p),
    "gamma": lambda y, p, _: y / p + _safe_log(p),
    "binary_logloss": lambda y, p, _: -_safe_log(np.where(y > 0, p, 1 - p)),
    "binary_error": lambda y, p, _: (p > 0.5) != (y > 0),
    "multi_logloss": lambda y, p, _: -_safe_log(_true_class_probability(y, p)),
    "multi_error": lambda y, p, _: (p >= _true_class_probability(y, p)[:, None]).sum(axis=1) > 1,
}
HIGHER_IS_BETTER = "auc", "average_precision"
SUPPORTED_METRICS = *_ROW_LOSSES, *HIGHER_IS_BETTER


def compute_metric(
    metric: str, y: HostArray, predictions: HostArray, weights: HostArray | None, alpha: float
) -> float:
    if metric == "auc":
        return _roc_auc(y > 0, predictions, np.ones(len(y)) if weights is None else weights)
    if metric == "average_precision":
        return float(average_precision_score(y > 0, predictions, sample_weight=weights))
    mean = float(np.average(_ROW_LOSSES[metric](y, predictions, alpha), weights=weights))
    return math.sqrt(mean) if metric == "rmse" else mean


def _roc_auc(is_positive: HostArray, predictions: HostArray, weights: HostArray) -> float:
    """The weighted fraction of (positive, negative) pairs that are in order, counting ties as half.

    This is the Mann-Whitney form of the area under the ROC curve. scikit-learn's `roc_auc_score`
    would take longer than a round of boosting.
    """
    _, ranks = np.unique(predictions, return_inverse=True)
    positive = np.bincount(ranks, weights * is_positive)
    negative = np.bincount(ranks, weights * ~is_positive)
    n_ordered = (positive * (negative.cumsum() - negative / 2)).sum()
    n_pairs = positive.sum() * negative.sum()
    return float(n_ordered / n_pairs) if n_pairs else 1.0


def _safe_log(values: HostArray) -> HostArray:
    return np.log(np.maximum(values, _MIN_PROBABILITY))


def _true_class_probability(y: HostArray, probabilities: HostArray) -> HostArray:
    return probabilities[np.arange(len(y)), y.astype(np.intp)]
