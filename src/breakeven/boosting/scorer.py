"""A scikit-learn scorer applied between rounds, to the predictions that the fit already has."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from breakeven.boosting.holdout import Rows, choose_rows
from breakeven.boosting.monitor import Pair, RawPredictions
from breakeven.boosting.problem import Examples, Problem
from breakeven.compat.sklearn import safe_indexing
from breakeven.data.table import Table
from breakeven.trees.draws import Purpose
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray

_MOST_TRAINING_ROWS = 10_000  # as in scikit-learn


class Sample(NamedTuple):
    rows: HostArray
    X: Any
    y: HostArray
    weights: HostArray | None


# Given the trees so far, a sample, and its raw predictions.
Score: TypeAlias = Callable[[Ensemble, Sample, HostArray], float]


class Scorer:
    def __init__(self, score: Score, problem: Problem, rows: Rows) -> None:
        self._score = score
        training = np.flatnonzero(~rows.is_held_out)
        if len(training) > _MOST_TRAINING_ROWS:
            classes = (rows.y[training] * problem.loss.kind.is_for_classes).astype(np.int32)
            chosen = choose_rows(classes, _MOST_TRAINING_ROWS, problem.seed, Purpose.SCORED_ROWS)
            training = training[chosen]

        def sample(numbers: HostArray, X: Any) -> Sample:
            weights = None if rows.weights is None else rows.weights[numbers]
            return Sample(numbers, X, rows.y[numbers], weights)

        held_out = np.flatnonzero(rows.is_held_out)
        self._samples = [sample(training, _take(problem.training, training))]
        if problem.validation:
            (given,) = problem.validation
            self._samples.append(sample(held_out, given.X))
        elif rows.n_held_out:
            self._samples.append(sample(held_out, _take(problem.training, held_out)))

    def __call__(self, trees: Ensemble, raw_predictions: RawPredictions) -> Pair:
        first, *others = (self._score(trees, s, raw_predictions(s.rows)) for s in self._samples)
        return first, others[0] if others else None


def _take(examples: Examples, rows: HostArray) -> Any:
    """In X's own type if that is in host memory. Else as a Table, read only if a scorer looks."""
    X = examples.X
    if scipy.sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, np.ndarray | list) or is_pandas_dataframe(X) or is_polars_dataframe(X):
        return safe_indexing(X, rows)
    return Table(examples.source.take(rows))
