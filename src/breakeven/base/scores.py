"""scikit-learn's `score` methods, for Dask collections too."""

from typing import Any

from sklearn import base, metrics

from breakeven.cluster.collections import computed


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right."""
        y, predicted, weights = computed(y, self.predict(X), sample_weight)
        return metrics.accuracy_score(y, predicted, sample_weight=weights)


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict`."""
        y, predicted, weights = computed(y, self.predict(X), sample_weight)
        return metrics.r2_score(y, predicted, sample_weight=weights)
