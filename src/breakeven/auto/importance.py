"""The importance of a table's columns, each of which may have become several features."""

from typing import Any

import numpy as np

from breakeven.auto.encoding import TableEncoder
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import HostArray

# Permutation importance predicts about this many rows in all, within limits for each column.
_TOTAL_ROWS, _MIN_ROWS, _MAX_ROWS = 8000, 4, 500


def column_importances(estimator: Any, X: HostArray, encoder: TableEncoder) -> HostArray:
    """Each column's fraction of the split gain, or for an SVM, of the permutation importance."""
    if isinstance(estimator, TreeModel):
        by_feature = estimator._ensemble.feature_importances(X.shape[1])
        by_column = np.array([by_feature[features].sum() for features in encoder.feature_slices])
    else:
        by_column = _permutation_importances(estimator, X, encoder.feature_slices)
    return by_column / (by_column.sum() or 1)


def _permutation_importances(estimator: Any, X: HostArray, slices: list[slice]) -> HostArray:
    """The mean squared change of the output when a column's values come from other rows."""
    predict = getattr(estimator, "decision_function", estimator.predict)
    n_rows = np.clip(_TOTAL_ROWS // len(slices), _MIN_ROWS, _MAX_ROWS)
    rows, other_rows = X[np.random.default_rng(0).integers(len(X), size=(2, n_rows))]
    baseline, changes = predict(rows), []
    for features in slices:
        permuted = rows.copy()
        permuted[:, features] = other_rows[:, features]
        changes.append(np.mean((predict(permuted) - baseline) ** 2))
    return np.array(changes)
