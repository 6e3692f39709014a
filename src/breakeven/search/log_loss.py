"""scikit-learn's log loss, without the checks that take as long as a small fit on a GPU."""

from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn import metrics

from breakeven.utils.arrays import FLOAT64, HostArray

_EPSILON = np.finfo(FLOAT64).eps


def log_loss(y: Any, predicted: Any, *, sample_weight: Any = None, **options: Any) -> float:
    """Return the same bits. Anything unusual goes to scikit-learn, for its errors and warnings."""
    labels = _plain_labels(y, predicted) if sample_weight is None and not options else None
    if labels is not None and predicted.min() >= 0 and predicted.max() <= 1:
        if predicted.ndim == 1:
            return _mean_negative_log(np.where(labels, predicted, 1 - predicted))
        if abs(predicted.sum(axis=1) - 1).max() < _EPSILON**0.5:
            return _mean_negative_log(predicted[np.arange(len(labels)), labels])
    return metrics.log_loss(y, predicted, sample_weight=sample_weight, **options)


def _mean_negative_log(probabilities: HostArray) -> float:
    return -float(xlogy(1.0, probabilities.clip(_EPSILON, 1 - _EPSILON)).mean())


def _plain_labels(y: Any, predicted: Any) -> HostArray | None:
    """Return y if it counts the predicted classes from 0, and has them all."""
    if not (isinstance(predicted, np.ndarray) and predicted.dtype == FLOAT64):
        return None
    n_classes, y = 2 if predicted.ndim == 1 else predicted.shape[1], np.asarray(y)
    if y.dtype.kind not in "biu" or y.shape != predicted.shape[:1] or n_classes < 2:
        return None
    if not len(y) or y.min() != 0 or y.max() != n_classes - 1:
        return None
    labels = y.astype(np.intp)
    return labels if np.bincount(labels).all() else None
