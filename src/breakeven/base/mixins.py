"""scikit-learn's `score` methods, for Dask collections and GPU arrays too."""

from typing import Any

from sklearn import base, metrics

from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.frames import on_the_host
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import computed


def _evaluated(model: Any, X: Any, y: Any, weights: Any) -> list[Any]:
    """y, the predictions and the weights on the host, from one evaluation of any that are lazy."""
    if not getattr(model, "_predicts_lazily", True):
        X, y, weights = computed(X, y, weights)
    plain = map(on_the_host, computed(y, model.predict(X), weights))
    return [to_host(own) if is_gpu_array(own) else own for own in plain]


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right."""
        y, predicted, weights = _evaluated(self, X, y, sample_weight)
        return metrics.accuracy_score(y, predicted, sample_weight=weights)


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict`."""
        y, predicted, weights = _evaluated(self, X, y, sample_weight)
        return metrics.r2_score(y, predicted, sample_weight=weights)
