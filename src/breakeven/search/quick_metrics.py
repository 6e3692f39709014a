"""Log loss and AUC for the plain case, where scikit-learn's checks cost far more than the sums.

On a GPU they would take as long as a small fit. Anything unusual goes to scikit-learn's function,
so that its errors and warnings stay.
"""

from typing import Any

import numpy as np
from sklearn import metrics

from breakeven.boosting.auc import MannWhitneyAuc
from breakeven.compat.sklearn_search import with_score_functions
from breakeven.data.memory import HostMemory
from breakeven.utils.arrays import FLOAT64, HostArray

_EPSILON = np.finfo(FLOAT64).eps


def with_quick_metrics(scorer: Any) -> Any:
    """Return a scorer that gives the same scores, to rounding."""
    return with_score_functions(scorer, {metrics.log_loss: _log_loss, metrics.roc_auc_score: _auc})


def _log_loss(y: Any, predicted: Any, **options: Any) -> float:
    labels = None if options else _plain_labels(y, predicted)
    if labels is not None and predicted.min() >= 0 and predicted.max() <= 1:
        if predicted.ndim == 1:
            return _mean_negative_log(np.where(labels, predicted, 1 - predicted))
        if abs(predicted.sum(axis=1) - 1).max() < _EPSILON**0.5:
            return _mean_negative_log(predicted[np.arange(len(labels)), labels])
    return metrics.log_loss(y, predicted, **options)


def _mean_negative_log(probabilities: HostArray) -> float:
    return -float(np.log(probabilities.clip(_EPSILON, 1 - _EPSILON)).mean())


def _auc(y: Any, predicted: Any, **options: Any) -> float:
    labels = None if options else _plain_labels(y, predicted)
    if labels is None or predicted.ndim > 1 or not np.isfinite(predicted).all():
        return metrics.roc_auc_score(y, predicted, **options)
    negatives, positives = np.flatnonzero(labels == 0), np.flatnonzero(labels)
    return MannWhitneyAuc(negatives, positives, HostMemory())(predicted[None])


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
