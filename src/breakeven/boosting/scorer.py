"""Applying a scikit-learn scorer between rounds, to the predictions that the fit already has."""

from typing import Any

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from breakeven.boosting.holdout import RowSplit, stratified_sample
from breakeven.boosting.monitor import MetricPair, RawPredictions, ScoredRows, ScoreFunction
from breakeven.boosting.params import BoostingProblem, LabeledData
from breakeven.compat.sklearn import safe_indexing
from breakeven.data.table import Table
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.rng import Purpose
from breakeven.utils.arrays import HostArray

_MAX_TRAINING_ROWS = 10_000  # as in scikit-learn


class RoundScorer:
    """Scores a sample of the training rows, and the held-out rows if there are any."""

    def __init__(self, score: ScoreFunction, problem: BoostingProblem, split: RowSplit) -> None:
        def subset(rows: HostArray, X: Any) -> ScoredRows:
            weights = None if split.weights is None else split.weights[rows]
            return ScoredRows(rows, X, split.y[rows], weights)

        training, held_out = np.flatnonzero(~split.is_held_out), np.flatnonzero(split.is_held_out)
        if len(training) > _MAX_TRAINING_ROWS:
            y = split.y[training]
            chosen = stratified_sample(problem, y, _MAX_TRAINING_ROWS, Purpose.SCORED_ROWS)
            training = training[chosen]
        self._score, self._subsets = score, [subset(training, _take(problem.training, training))]
        if problem.validation:
            (validation,) = problem.validation
            self._subsets.append(subset(held_out, validation.X))
        elif split.n_held_out:
            self._subsets.append(subset(held_out, _take(problem.training, held_out)))

    def __call__(self, trees: Ensemble, raw: RawPredictions) -> MetricPair:
        scores = [self._score(trees, subset, raw(subset.rows)) for subset in self._subsets]
        return scores[0], scores[1] if len(scores) > 1 else None


def _take(dataset: LabeledData, rows: HostArray) -> Any:
    """Select rows of X, in its own type if that is in host memory, and else as a lazy Table."""
    X = dataset.X
    if scipy.sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, np.ndarray | list) or is_pandas_dataframe(X) or is_polars_dataframe(X):
        return safe_indexing(X, rows)
    return Table(dataset.source.take(rows))
