"""scikit-learn's `score` methods, for Dask collections and GPU arrays too."""

from typing import Any

import sklearn
from sklearn import base

from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.frames import cudf_to_host
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import compute_together


def metric_inputs(model: Any, X: Any, y: Any, *others: Any) -> list[Any]:
    """Bring y, the predictions and any other arrays to the host, computed together."""
    if not getattr(model, "_predicts_lazily", True):
        X, y, *computed = compute_together(X, y, *others)
        others = tuple(computed)
    plain = map(cudf_to_host, compute_together(y, model.predict(X), *others))
    return [to_host(values) if is_gpu_array(values) else values for values in plain]


class ClassifierMixin(base.ClassifierMixin):
    """Scores a classifier by accuracy."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the fraction of the rows that `predict` gets right."""
        y, predicted, weights = metric_inputs(self, X, y, sample_weight)
        return sklearn.metrics.accuracy_score(y, predicted, sample_weight=weights)


class RegressorMixin(base.RegressorMixin):
    """Scores a regressor by R²."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict`."""
        y, predicted, weights = metric_inputs(self, X, y, sample_weight)
        return sklearn.metrics.r2_score(y, predicted, sample_weight=weights)
