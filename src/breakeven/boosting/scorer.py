"""Scoring the training and validation rows between rounds, from the predictions that a fit has."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from breakeven.boosting.auc import MannWhitneyAuc
from breakeven.boosting.holdout import sample_rows
from breakeven.boosting.monitor import MetricPair, Monitor, ScoredRows
from breakeven.boosting.params import BoostingProblem, LabeledData
from breakeven.boosting.rows import RowSplit
from breakeven.boosting.runner import RoundRunner
from breakeven.compat.sklearn import safe_indexing
from breakeven.data.distributed_array import count_nonzero, flatnonzero
from breakeven.data.remote import apply_whole, fetch
from breakeven.data.table import Table
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.rng import Purpose
from breakeven.utils.arrays import Array, HostArray

_MAX_TRAINING_ROWS = 10_000  # as in scikit-learn


class RoundScorer:
    """Applies a monitor's scorer and metrics. The training rows are scored on a sample."""

    def __init__(
        self, monitor: Monitor, problem: BoostingProblem, split: RowSplit, runner: RoundRunner
    ) -> None:
        sets = _validation_sets(problem, split) if monitor.scorer or monitor.metrics else []
        self._metrics = [
            {name: bind(subset, runner.memory) for name, bind in monitor.metrics.items()}
            for _, subset in sets
            if monitor.metrics
        ]
        self._readers = [runner.reader(rows) for rows, _ in sets]
        self._scores = []
        if monitor.scorer:
            is_training = ~split.is_held_out
            if count_nonzero(is_training) > _MAX_TRAINING_ROWS:
                is_training = sample_rows(problem, split, _MAX_TRAINING_ROWS, Purpose.SCORED_ROWS)
            rows, sample = _subset(problem.training, split, is_training)
            self._read_training = runner.reader(rows)
            subsets = [sample, *(subset for _, subset in sets[:1])]
            self._scores = [monitor.scorer(subset, runner.memory) for subset in subsets]

    def __call__(
        self, losses: list[MetricPair], builds: Sequence[Callable[[], Ensemble]]
    ) -> list[tuple[MetricPair, list[dict[str, float]]]]:
        """Return each new round's scores, by default minus its losses, and its metrics."""
        raw = [read() for read in self._readers[: max(len(self._metrics), len(self._scores) - 1)]]
        metrics: list[list[dict[str, float]]] = [[{} for _ in self._metrics] for _ in losses]
        for number, of_set in enumerate(self._metrics):
            for name, score in of_set.items():
                for of_round, value in zip(
                    metrics, score_rounds(score, raw[number], builds), strict=True
                ):
                    of_round[number][name] = value
        return list(zip(self._score_pairs(losses, raw, builds), metrics, strict=True))

    def _score_pairs(
        self, losses: list[MetricPair], raw: list[Array], builds: Sequence[Callable[[], Ensemble]]
    ) -> Iterable[MetricPair]:
        if not self._scores:
            return ((-loss, None if other is None else -other) for loss, other in losses)
        training = score_rounds(self._scores[0], self._read_training(), builds)
        return zip_longest(training, score_rounds(self._scores[1], raw[0], builds) if raw else ())


def score_rounds(score: Callable[..., float], raw: Array, *arguments: Iterable[Any]) -> list[float]:
    """Score each of [round, output, row], with that round's item of any further arguments."""
    if isinstance(score, MannWhitneyAuc):
        return score.of_rounds(raw[:, 0])
    return list(map(score, (raw[i] for i in range(len(raw))), *arguments))


def _validation_sets(
    problem: BoostingProblem, split: RowSplit
) -> list[tuple[HostArray, ScoredRows]]:
    """Each set's rows, by their numbers in the fit."""
    if not problem.validation:
        return [_subset(problem.training, split, split.is_held_out)] if split.n_held_out else []
    return [
        (start + np.arange(len(dataset.y)), _whole_set(dataset))
        for dataset, start in zip(problem.validation, split.set_starts[1:], strict=False)
    ]


def _whole_set(dataset: LabeledData) -> ScoredRows:
    y, weights, starts = map(fetch, (dataset.y, dataset.weights, dataset.query_starts))
    return ScoredRows(lambda: dataset.X, y, weights, starts)


def _subset(dataset: LabeledData, split: RowSplit, mask: HostArray) -> tuple[HostArray, ScoredRows]:
    """Select some of the training set's rows, which make whole queries if it has any."""
    rows, starts = np.asarray(flatnonzero(mask)), dataset.query_starts
    if starts is not None:
        starts = apply_whole(_select_queries, starts, mask)
    weights = None if dataset.weights is None else dataset.weights[rows]
    return rows, ScoredRows(cache(partial(_take, dataset, rows)), split.y[rows], weights, starts)


def _select_queries(starts: HostArray, mask: HostArray) -> HostArray:
    return np.cumsum(np.append(0, np.diff(starts)[mask[starts[:-1]]]))


def _take(dataset: LabeledData, rows: HostArray) -> Any:
    """Select rows of X, in its own type if that is in host memory, and else as a lazy Table."""
    X = dataset.X
    if scipy.sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, np.ndarray | list) or is_pandas_dataframe(X) or is_polars_dataframe(X):
        return safe_indexing(X, rows)
    return Table(dataset.source.take(rows))
