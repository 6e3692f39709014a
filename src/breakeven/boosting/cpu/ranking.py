"""LambdaMART's gradients, and the metrics of a ranking, one query at a time.

Sort a query's rows by score. Each pair with different gains, and a row above the cutoff, has the
logistic loss of its scores, times a weight: the change in the metric if the two rows swapped. For
positions i < j, that change is

    |gain[i] - gain[j]| * (upper[i] - lower[j]) * the query's norm.

For NDCG, `upper` and `lower` are both the discounts. For average precision they follow from the
running count of relevant rows. As in LightGBM, a weight is divided by the distance of the scores,
and a query's total is damped to its logarithm. Each pair is rounded to an integer before it is
added, so that the order of the pairs does not matter.
"""

import numpy as np

from breakeven.boosting.structs import LAMBDA_SCALE, SCORE_SMOOTHING, QueryData, RankingMetric
from breakeven.cpu.jit import Integer, compiled, compiled_inline
from breakeven.cpu.team import Member, static_range
from breakeven.trees.arithmetic import exp, log
from breakeven.utils.arrays import HostArray

_ROUNDER = 1.5 * 2.0**52  # Adding this leaves a rounded number in the low bits.


@compiled
def compute_lambdas(
    member: Member,
    n_rows: int,
    queries: QueryData,
    n_queries: int,
    scores: HostArray,
    order: HostArray,
    gpu_scratch: HostArray,
    out: HostArray,
) -> None:
    """Write each row's gradient and hessian."""
    by_position = np.empty((5, len(queries.discounts)))
    sums = np.empty((2, len(queries.discounts)), np.int64)
    for query in _own_queries(member, n_rows, queries):
        start, stop = queries.starts[query], queries.starts[query + 1]
        rows, in_query = order[start:stop], scores[start:stop]
        for row in range(len(rows)):
            position, score = 0, in_query[row]
            for other in range(len(rows)):
                position += (in_query[other] > score) | (in_query[other] == score) & (other < row)
            rows[position] = row
        _describe_positions(queries, in_query, queries.gains[start:], rows, by_position)
        sums[:, : len(rows)] = 0
        total = _sum_pairs(queries, queries.norms[query], len(rows), by_position, sums)
        size = 2 * (total / LAMBDA_SCALE)
        factor = log(1 + size) / log(2.0) / size / LAMBDA_SCALE if total else 0.0
        for position, row in enumerate(rows):
            out[start + row, 0] = sums[0, position] * factor
            out[start + row, 1] = sums[1, position] * factor


@compiled_inline
def _own_queries(member: Member, n_rows: int, queries: QueryData) -> range:
    """The queries that start in this thread's part of the rows."""
    first, last = static_range(member, n_rows, 1)
    n_before = n_own = 0
    for start in queries.starts:
        n_before += start < first
        n_own += first <= start < last
    return range(n_before, n_before + n_own)


@compiled_inline
def _describe_positions(
    queries: QueryData, scores: HostArray, gains: HostArray, rows: HostArray, out: HostArray
) -> None:
    """Write each position's score, its exponential, its gain, and its `upper` and `lower`."""
    n_relevant = reciprocals = 0.0
    for position, row in enumerate(rows):
        score, gain, rank = scores[row], gains[row], position + 1.0
        upper = lower = queries.discounts[position]
        if queries.metric == RankingMetric.MAP:
            upper = (n_relevant + 1) / rank - (reciprocals + gain / rank)
            lower = (n_relevant + gain) / rank - reciprocals
            n_relevant, reciprocals = n_relevant + gain, reciprocals + gain / rank
        out[0, position], out[1, position] = score, exp(score - scores[rows[0]])
        out[2, position], out[3, position], out[4, position] = gain, upper, lower


@compiled_inline
def _sum_pairs(
    queries: QueryData, norm: float, size: int, by_position: HostArray, sums: HostArray
) -> int:
    """Add every pair to its two positions' `sums`, and return the total size of the gradients."""
    total, is_pairwise = 0, queries.metric == RankingMetric.PAIRWISE
    is_spread = by_position[0, 0] != by_position[0, size - 1]
    for i in range(min(size, queries.cutoff) if norm else 0):
        score, odds, gain = by_position[0, i], by_position[1, i], by_position[2, i]
        upper, scores, all_odds = (
            by_position[3, i],
            by_position[0][i + 1 :],
            by_position[1][i + 1 :],
        )
        gains, lowers = by_position[2][i + 1 :], by_position[4][i + 1 :]
        gradients, hessians = sums[0][i + 1 :], sums[1][i + 1 :]
        gradient = hessian = 0
        for j in range(size - i - 1):
            gap = gain - gains[j]
            weight = np.float64(gap != 0) if is_pairwise else abs(gap) * (upper - lowers[j]) * norm
            weight /= SCORE_SMOOTHING + (score - scores[j]) if is_spread else 1.0
            wrong = (all_odds[j] if gap > 0 else odds) / (odds + all_odds[j])
            pair_gradient = _rounded(wrong * weight)
            pair_hessian = _rounded(wrong * (1 - wrong) * weight)
            signed = pair_gradient if gap > 0 else -pair_gradient
            gradients[j] += signed
            hessians[j] += pair_hessian
            gradient, hessian, total = (
                gradient - signed,
                hessian + pair_hessian,
                total + pair_gradient,
            )
        sums[0, i] += gradient
        sums[1, i] += hessian
    return total


@compiled_inline
def _rounded(value: float) -> Integer:
    """Scale and round, in a form that vectorises on any processor."""
    shifted = np.float64(value * LAMBDA_SCALE + _ROUNDER)
    return shifted.view(np.int64) - np.float64(_ROUNDER).view(np.int64)


@compiled
def compute_metric_terms(
    member: Member,
    n_rows: int,
    queries: QueryData,
    n_queries: int,
    scores: HostArray,
    out: HostArray,
) -> None:
    """Write each row's term of its query's metric. A query with no relevant row scores 1.

    Rows with equal scores share their positions, so the order of the input never counts.
    """
    for query in _own_queries(member, n_rows, queries):
        start, stop, norm = queries.starts[query], queries.starts[query + 1], queries.norms[query]
        in_query, gains, terms = scores[start:stop], queries.gains[start:stop], out[start:stop]
        for row in range(len(terms)):
            terms[row] = 0.0 if norm else 1 / len(terms)
            if not gains[row]:
                continue
            n_above = n_down_to = n_relevant = 0
            for other in range(len(terms)):
                n_above += in_query[other] > in_query[row]
                n_down_to += in_query[other] >= in_query[row]
                n_relevant += (in_query[other] >= in_query[row]) & (gains[other] > 0)
            if queries.metric == RankingMetric.MAP:
                terms[row] = n_relevant / n_down_to * norm
            else:
                cumulative = queries.cumulative_discounts
                discount = (cumulative[n_down_to] - cumulative[n_above]) / (n_down_to - n_above)
                terms[row] = gains[row] * discount * norm


@compiled
def ideal_dcgs(starts: HostArray, gains: HostArray, discounts: HostArray) -> HostArray:
    """Each query's DCG in its best order, over as many positions as there are `discounts`."""
    totals, best = np.zeros(len(starts) - 1), np.empty(len(discounts) + 1)
    for query in range(len(totals)):
        best[:] = 0
        for gain in gains[starts[query] : starts[query + 1]]:
            hole = len(discounts)
            while hole and best[hole - 1] < gain:
                best[hole] = best[hole - 1]
                hole -= 1
            best[hole] = gain
        for position in range(len(discounts)):
            totals[query] += best[position] * discounts[position]
    return totals
