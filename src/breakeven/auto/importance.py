"""How much a model leans on each of a table's columns."""

from typing import Any

import numpy as np

from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import HostArray

_ALL_TRIED_ROWS, _LEAST_ROWS, _MOST_ROWS = 8000, 4, 500


def importances(estimator: Any, X: HostArray, spans: list[slice]) -> HostArray:
    """Shares of the splits' gains; for an SVM, of how far its output moves as a column is mixed."""
    if isinstance(estimator, TreeModel):
        by_feature = estimator._ensemble.importances(X.shape[1])
        amounts = np.array([by_feature[span].sum() for span in spans])
    else:
        amounts = _movements(getattr(estimator, "decision_function", estimator.predict), X, spans)
    return amounts / (amounts.sum() or 1)


def _movements(output: Any, X: HostArray, spans: list[slice]) -> HostArray:
    count = np.clip(_ALL_TRIED_ROWS // len(spans), _LEAST_ROWS, _MOST_ROWS)
    rows, donors = X[np.random.default_rng(0).integers(len(X), size=(2, count))]
    before, amounts = output(rows), []
    for span in spans:
        mixed = rows.copy()
        mixed[:, span] = donors[:, span]
        amounts.append(np.mean((output(mixed) - before) ** 2))
    return np.array(amounts)
