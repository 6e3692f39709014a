"""LightGBM's metrics, as it computes them."""

import math
from collections.abc import Callable

import numpy as np
from sklearn.metrics import average_precision_score

from breakeven.utils.arrays import HostArray

_LEAST_PROBABILITY = 1e-15

# By metric: each row's loss, from its label, its prediction and `alpha`.
_BY_ROW: dict[str, Callable[[HostArray, HostArray, float], HostArray]] = {
    "l2": lambda y, p, _: (y - p) ** 2,
    "rmse": lambda y, p, _: (y - p) ** 2,
    "l1": lambda y, p, _: abs(y - p),
    "mape": lambda y, p, _: abs(y - p) / np.maximum(abs(y), 1),
    "quantile": lambda y, p, alpha: (y - p) * (alpha - (y < p)),
    "poisson": lambda y, p, _: p - y * _log(p),
    "gamma": lambda y, p, _: y / p + _log(p),
    "binary_logloss": lambda y, p, _: -_log(np.where(y > 0, p, 1 - p)),
    "binary_error": lambda y, p, _: (p > 0.5) != (y > 0),
    "multi_logloss": lambda y, p, _: -_log(_of_own_class(y, p)),
    "multi_error": lambda y, p, _: (p >= _of_own_class(y, p)[:, None]).sum(axis=1) > 1,
}
RISING = "auc", "average_precision"


KNOWN_METRICS = *_BY_ROW, *RISING


def measure(
    metric: str, y: HostArray, predictions: HostArray, weights: HostArray | None, alpha: float
) -> float:
    if metric == "auc":
        return _area(y > 0, predictions, np.ones(len(y)) if weights is None else weights)
    if metric == "average_precision":
        return float(average_precision_score(y > 0, predictions, sample_weight=weights))
    mean = float(np.average(_BY_ROW[metric](y, predictions, alpha), weights=weights))
    return math.sqrt(mean) if metric == "rmse" else mean


def _area(is_positive: HostArray, predictions: HostArray, weights: HostArray) -> float:
    """Under the ROC curve. scikit-learn's takes longer than a round."""
    _, ranks = np.unique(predictions, return_inverse=True)
    positive, negative = (np.bincount(ranks, weights * own) for own in (is_positive, ~is_positive))
    n_pairs = positive.sum() * negative.sum()
    return (
        float((positive * (negative.cumsum() - negative / 2)).sum() / n_pairs) if n_pairs else 1.0
    )


def _log(values: HostArray) -> HostArray:
    return np.log(np.maximum(values, _LEAST_PROBABILITY))


def _of_own_class(y: HostArray, shares: HostArray) -> HostArray:
    return shares[np.arange(len(y)), y.astype(np.intp)]
