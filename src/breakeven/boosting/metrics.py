"""Scores that are computed where a fit's predictions are, under scikit-learn's names for them.

A score decides when a fit stops, so it must have the same bits on every device. The code below
therefore uses only sorting, single arithmetic operations, portable exp and log, and integer sums.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from breakeven.boosting.auc import MannWhitneyAuc
from breakeven.boosting.cpu.metrics import apply_exp_or_log
from breakeven.boosting.monitor import ScoredRows, ScoreFunction, Scorer
from breakeven.boosting.queries import Queries
from breakeven.boosting.row_kernels import run_over_rows
from breakeven.boosting.structs import MAX_QUERY_ROWS, RankingMetric
from breakeven.data.memory import Memory
from breakeven.utils.arrays import FLOAT64, Array, HostArray

_EPSILON = float(np.finfo(FLOAT64).eps)


def binary_scorer(name: Any) -> Scorer | None:
    """The scorer of this name for two classes, or None if it is not computed on the device."""
    if name in ("roc_auc", "average_precision"):
        return partial(_bind_curve, name)
    return multiclass_scorer(name)


def multiclass_scorer(name: Any) -> Scorer | None:
    return partial(_bind_class_loss, name) if name in ("accuracy", "neg_log_loss") else None


def regression_scorer(name: Any, link: str) -> Scorer | None:
    return partial(_bind_error, name, link) if isinstance(name, str) and name in _ERRORS else None


def ranking_scorer(name: Any, eval_at: int) -> Scorer | None:
    """The scorer "map", "ndcg", or "ndcg@k" for a cutoff other than `eval_at`."""
    if name == "map":
        return partial(_bind_ranking, RankingMetric.MAP, MAX_QUERY_ROWS)
    if isinstance(name, str) and (match := re.fullmatch(r"ndcg(?:@([1-9]\d*))?", name)):
        return partial(_bind_ranking, RankingMetric.NDCG, int(match[1] or eval_at))
    return None


class _Mean:
    """A weighted mean, whose terms are summed in fixed point."""

    def __init__(self, weights: HostArray | None, n_rows: int, memory: Memory) -> None:
        self._weights = None if weights is None else memory.to_device(weights)
        self.total_weight = float(n_rows if weights is None else weights.sum())

    def __call__(self, terms: Array) -> float:
        terms = terms if self._weights is None else terms * self._weights
        if not 0 < (largest := float(abs(terms).max())) < math.inf:
            return largest
        bits = min(62 - len(terms).bit_length() - math.frexp(largest)[1], 1023)
        total = int(np.rint(terms * math.ldexp(1, bits)).astype(np.int64).sum())
        return math.ldexp(total, -bits) / self.total_weight


def _portably(values: Array, memory: Memory, takes_log: bool = False) -> Array:
    """Overwrite a new, contiguous array with its exponentials or logarithms."""
    run_over_rows(memory, apply_exp_or_log, len(values), values, int(takes_log))
    return values


class _ClassRows:
    """The rows of one class, with their weights as integers."""

    def __init__(self, rows: HostArray, weights: HostArray | None, memory: Memory) -> None:
        self.rows, self.total, self._memory = memory.to_device(rows), len(rows), memory
        self._weights = None
        if weights is not None:
            integers = np.rint(weights[rows] / weights.sum() * 2.0**52).astype(np.int64)
            self._weights, self.total = memory.to_device(integers), int(integers.sum())

    def weight_below(self, scores: Array) -> Callable[[Array, Any], Array]:
        """Return a function that takes thresholds and a side, as `searchsorted` does."""
        own = scores[self.rows]
        if self._weights is None:
            ordered = np.sort(own)
            return lambda thresholds, side: np.searchsorted(ordered, thresholds, side=side)
        order, cumulative = np.argsort(own), self._memory.xp.zeros(len(own) + 1, np.int64)
        cumulative[1:], ordered = np.cumsum(self._weights[order]), own[order]
        return lambda thresholds, side: cumulative[np.searchsorted(ordered, thresholds, side=side)]


def _bind_curve(name: str, rows: ScoredRows, memory: Memory) -> ScoreFunction:
    """The area under the ROC or the precision-recall curve, as a mean over the positive rows."""
    is_used = True if rows.weights is None else rows.weights > 0
    by_class = [np.flatnonzero((rows.y == label) & is_used) for label in range(2)]
    if not all(map(len, by_class)):
        raise ValueError(f"{name} needs both classes, and a set of rows to be scored has only one.")
    if name == "roc_auc" and rows.weights is None:
        return MannWhitneyAuc(by_class[0], by_class[1], memory)
    negatives, positives = (_ClassRows(indices, rows.weights, memory) for indices in by_class)
    weights = None if rows.weights is None else rows.weights[by_class[1]]
    mean = _Mean(weights, len(by_class[1]), memory)

    def score(raw: Array, _: Any) -> float:
        thresholds, below = raw[0][positives.rows], negatives.weight_below(raw[0])
        if weights is None:
            thresholds = np.sort(thresholds)  # Searches in order stay in the cache.
        if name == "roc_auc":
            pairs = below(thresholds, "left") + below(thresholds, "right")
            return mean(pairs.astype(FLOAT64)) / (2 * negatives.total)
        n_true = positives.total - positives.weight_below(raw[0])(thresholds, "left")
        n_predicted = n_true + (negatives.total - below(thresholds, "left"))
        return mean(n_true / np.maximum(n_predicted, 1))

    return score


def _bind_class_loss(name: str, rows: ScoredRows, memory: Memory) -> ScoreFunction:
    y, mean = memory.to_device(rows.y), _Mean(rows.weights, len(rows.y), memory)
    positions = memory.to_device(np.arange(len(rows.y)))

    def score(raw: Array, _: Any) -> float:
        if len(raw) == 1:
            raw = np.concatenate([np.zeros_like(raw), raw])
        if name == "accuracy":
            return mean((raw.argmax(axis=0) == y).astype(FLOAT64))
        of_class, total = raw[y, positions], memory.xp.zeros(len(y))
        for of_output in raw:
            total += _portably(of_output - of_class, memory)
        # scikit-learn clips a probability at the machine epsilon.
        return -mean(_portably(np.minimum(total, 1 / _EPSILON), memory, takes_log=True))

    return score


def bind_label_log_loss(rows: ScoredRows, memory: Memory) -> ScoreFunction:
    """Minus the log loss of several labels, as the mean over them."""
    scores = [_bind_class_loss("neg_log_loss", rows._replace(y=y.copy()), memory) for y in rows.y.T]
    return lambda raw, build: (
        sum(score(raw[label : label + 1], build) for label, score in enumerate(scores))
        / len(scores)
    )


# For each score: a row's error, and the score from the mean error and the variance of y.
_ERRORS: dict[str, tuple[Callable[[Array, Array], Array], Callable[[float, float], float]]] = {
    "neg_mean_squared_error": (lambda y, p: (y - p) * (y - p), lambda error, _: -error),
    "neg_root_mean_squared_error": (lambda y, p: (y - p) * (y - p), lambda e, _: -math.sqrt(e)),
    "neg_mean_absolute_error": (lambda y, p: abs(y - p), lambda error, _: -error),
    "neg_mean_absolute_percentage_error": (
        lambda y, p: abs(y - p) / np.maximum(abs(y), _EPSILON),
        lambda error, _: -error,
    ),
    "r2": (
        lambda y, p: (y - p) * (y - p),
        lambda error, variance: 1 - error / variance if variance else float(not error),
    ),
}


def _bind_error(name: str, link: str, rows: ScoredRows, memory: Memory) -> ScoreFunction:
    """A score of regression. With several outputs it is their mean, as in scikit-learn."""
    (row_error, finish), mean = _ERRORS[name], _Mean(rows.weights, len(rows.y), memory)
    targets = [memory.to_device(column.copy()) for column in np.atleast_2d(rows.y.T)]
    deviations = [y - mean(y) for y in targets]
    variances = [mean(deviation * deviation) for deviation in deviations]

    def predict(raw: Array) -> Array:
        if link == "sigmoid":
            return 1 / (1 + _portably(-raw, memory))
        return _portably(raw.copy(), memory) if link == "exponential" else raw

    def score(raw: Array, _: Any) -> float:
        errors = [mean(row_error(y, predict(raw[output]))) for output, y in enumerate(targets)]
        return sum(map(finish, errors, variances)) / len(errors)

    return score


def _bind_ranking(
    metric: RankingMetric, cutoff: int, rows: ScoredRows, memory: Memory
) -> ScoreFunction:
    assert rows.query_starts is not None
    queries = Queries(rows.query_starts, rows.y, metric, cutoff, memory)
    mean = _Mean(rows.weights, len(rows.y), memory)
    query_weight = mean(queries.row_fractions)
    return lambda raw, _: mean(queries.metric_terms(raw[0])) / query_weight
