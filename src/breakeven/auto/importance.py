"""How much each column of a table matters to a fitted estimator."""

from typing import Any

import numpy as np

from breakeven.auto.encoding import TableEncoder
from breakeven.shap.tree_shap import TreeShap
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import HostArray

# Permutation importance predicts about this many rows in all, within limits for each column.
_TOTAL_ROWS, _MIN_ROWS, _MAX_ROWS = 8000, 4, 500
# A large model explains fewer rows, so that the ranking takes a small part of the fit's time.
_SHAP_WORK, _MIN_SHAP_ROWS, _MAX_SHAP_ROWS, _MAX_SHAP_BYTES = 1e9, 64, 2000, 1 << 28


def column_importances(
    estimator: Any, X: HostArray, encoder: TableEncoder, max_work: float = _SHAP_WORK
) -> HostArray:
    """Each column's fraction of the mean absolute SHAP value on a sample of these encoded rows.

    An SVM has permutation importance instead.
    """
    if isinstance(estimator, TreeModel):
        by_column = _shap_importances(estimator, X, encoder, max_work)
    else:
        by_column = _permutation_importances(estimator, X, encoder.feature_slices)
    return by_column / (by_column.sum() or 1)


def _shap_importances(
    estimator: TreeModel, X: HostArray, encoder: TableEncoder, max_work: float
) -> HostArray:
    size = (shap := TreeShap(estimator)).size(has_pairs=False)
    affordable = min(max_work / size.row_work, _MAX_SHAP_BYTES / size.row_bytes)
    n_rows = int(np.clip(affordable, _MIN_SHAP_ROWS, _MAX_SHAP_ROWS))
    rows = np.random.default_rng(0).choice(len(X), min(n_rows, len(X)), replace=False)
    # The saved model holds the result, and must be the same wherever it was fitted.
    values = shap.values(X[rows], "cpu")
    return np.abs(encoder.sum_by_column(values, axis=1)).mean(axis=(0, 2, 3))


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
