"""The forms of metric that both libraries have. Each library's module lists its own formulas."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from breakeven.boosting.auc import MannWhitneyAuc
from breakeven.boosting.metrics import binary_scorer, ranking_scorer
from breakeven.boosting.monitor import ScoredRows
from breakeven.boosting.structs import MAX_QUERY_ROWS
from breakeven.data.memory import HostMemory, Memory
from breakeven.translation.spec import Metric, Rows
from breakeven.trees.link import Link
from breakeven.utils.arrays import Array, HostArray

Bind: TypeAlias = Callable[[Rows, Memory], Callable[[Array], float]]

_TIE_BREAK = 2.0**-44  # This is above a score's rounding error, and below any real difference.


def score_on_host(metrics: Sequence[Metric], rows: Rows, raw: HostArray) -> list[float]:
    """Score rows that are no part of a fit, from their raw predictions as [row, output]."""
    by_output = np.ascontiguousarray(raw.T, np.float64)
    return [metric.bind(rows, HostMemory())(by_output) for metric in metrics]


def predictions_of(raw: HostArray, link: Link) -> HostArray:
    """Apply the link to [row, output] predictions, and drop the axis of a single output."""
    predictions = link.apply(raw.copy())
    return predictions if raw.shape[1] > 1 else predictions[:, 0]


def on_host(function: Callable[[Rows, HostArray], Any], link: Link) -> Bind:
    """Bind a function of the rows and their predictions."""

    def score(rows: Rows, memory: Memory, raw: Array) -> float:
        with np.errstate(all="ignore"):  # The libraries report NaN, and go on.
            return float(function(rows, predictions_of(memory.to_host(raw).T, link)))

    return lambda rows, memory: partial(score, rows, memory)


def weighted_mean(losses: HostArray, weights: HostArray | None) -> float:
    """Average over the rows, and over the targets if there are several."""
    return float(np.average(losses if losses.ndim == 1 else losses.mean(axis=1), weights=weights))


def true_class_probability(y: HostArray, probabilities: HostArray) -> HostArray:
    return probabilities[np.arange(len(y)), y.astype(np.intp)]


def tweedie_loss(y: HostArray, mean: HostArray, power: float) -> HostArray:
    return mean ** (2 - power) / (2 - power) - y * mean ** (1 - power) / (1 - power)


def bind_auc(if_one_class: float, rows: Rows, memory: Memory) -> Callable[[Array], float]:
    """The area under the ROC curve for labels of 0 and 1, which is computed on the device."""
    is_positive = rows.y > 0
    used = is_positive if rows.weights is None else is_positive[rows.weights > 0]
    if used.all() or not used.any():
        return lambda raw: if_one_class
    scorer = binary_scorer("roc_auc")
    assert scorer is not None
    score = scorer(ScoredRows(list, is_positive.astype(np.int32), rows.weights, None), memory)
    return score if isinstance(score, MannWhitneyAuc) else lambda raw: score(raw, _no_trees)


def query_starts_of(rows: Rows, metric: str) -> HostArray:
    if rows.query_starts is None:
        raise ValueError(
            f"The {metric} metric requires query information: give the set its groups."
        )
    return rows.query_starts


def query_weights(rows: Rows) -> HostArray:
    """Each query's weight, which is the mean of its rows'."""
    starts = query_starts_of(rows, "ranking")
    if rows.weights is None:
        return np.ones(len(starts) - 1)
    return np.add.reduceat(rows.weights, starts[:-1]) / np.diff(starts)


def bind_ndcg(
    encode: Callable[[HostArray], HostArray], cutoff: int, rows: Rows, memory: Memory
) -> Callable[[Array], float]:
    """The mean NDCG, computed on the device. `encode` turns labels into the booster's grades.

    As in both libraries, rows with equal scores keep their order, and a query with no relevant row
    scores 1.
    """
    starts = query_starts_of(rows, "NDCG")
    sizes, scorer = np.diff(starts), ranking_scorer("ndcg", min(cutoff, MAX_QUERY_ROWS))
    assert scorer is not None
    weights = None if rows.weights is None else query_weights(rows).repeat(sizes)
    score = scorer(ScoredRows(list, encode(rows.y), weights, starts), memory)
    tie_breaks = memory.to_device((np.arange(starts[-1]) - starts[:-1].repeat(sizes)) * _TIE_BREAK)
    return lambda raw: score(raw - tie_breaks, _no_trees)


def grades_for(gains: HostArray) -> HostArray:
    """The booster's gain is 2**grade - 1, so these grades have the given gains."""
    return np.log2(gains + 1.0)


def precision_terms(rows: Rows, scores: HostArray, cutoff: int) -> tuple[HostArray, HostArray]:
    """Each query's precision and average precision at a cutoff. The latter is NaN with no hits."""
    starts = query_starts_of(rows, "MAP")
    sizes, firsts = np.diff(starts), starts[:-1]
    is_relevant = rows.y[np.lexsort((-scores, firsts.repeat(sizes)))] > 0.5
    ranks = np.arange(len(scores)) - firsts.repeat(sizes) + 1
    n_before = np.append(0, is_relevant.cumsum())
    is_hit, n_hits = is_relevant & (ranks <= cutoff), n_before[1:] - n_before[firsts].repeat(sizes)
    precision = np.add.reduceat(is_hit, firsts, dtype=float) / np.minimum(sizes, cutoff)
    totals = np.add.reduceat(is_hit * n_hits / ranks, firsts)
    return precision, totals / np.minimum(np.diff(n_before[starts]), cutoff)


def _no_trees() -> NoReturn:
    raise AssertionError("A scorer on the device reads only the predictions.")
