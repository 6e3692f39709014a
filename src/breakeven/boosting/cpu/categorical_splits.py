"""Finding a node's best set of categories in one column.

A `candidate` changes only if it is beaten.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.bin_ranges import used_bin
from breakeven.boosting.cpu.bitset import add_to_bitset
from breakeven.boosting.cpu.candidates import draw_threshold
from breakeven.boosting.cpu.gain import GainTerms, split_score
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.structs import BIN_WORDS, N_BINS, TrainParams
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.utils.arrays import HostArray

_BOUND_MARGIN = 1 + 2.0**-30  # This covers rounding, and the bonus for an even split.


class CategoryBins(NamedTuple):
    """One column's part of a histogram."""

    words: HostArray  # from the column's first bin on
    n_bins: int


@compiled_helper
def scan_one_hot(
    params: TrainParams, terms: GainTerms, bins: CategoryBins, drawn: int, candidate: np.void
) -> None:
    """Try each category against all the others."""
    for position in range(bins.n_bins + 1 - params.lightgbm_categories):
        bin_ = used_bin(position, bins.n_bins)
        gradient, hessian_count = bins.words[bin_ * BIN_WORDS], bins.words[bin_ * BIN_WORDS + 1]
        if hessian_count and (drawn < 0 or bin_ == drawn):
            score = split_score(terms, gradient, hessian_count, 0.0)
            if score > candidate["gain"]:
                _start_set(candidate, score, gradient, hessian_count, structs.ONE_CATEGORY)
                add_to_bitset(candidate["left_bins"], bin_, 1)


@compiled_helper
def scan_sorted(
    params: TrainParams,
    terms: GainTerms,
    bins: CategoryBins,
    penalty: float,
    smoothing: float,
    key: int,
    scratch: tuple[HostArray, HostArray],
    candidate: np.void,
) -> None:
    """Sort the categories by gradient over hessian, and try up to half from either end.

    This is Fisher's method, as in LightGBM and scikit-learn. A split's score is lowered by
    `penalty` for each category that was sorted. `smoothing` is a factor on `cat_smooth`.
    """
    if penalty and _score_bound(params, terms, bins, penalty, smoothing) < candidate["gain"]:
        return
    bits, order = terms.count_bits, scratch[1]
    n_used = _sort_categories(params, terms, bins, smoothing, scratch[0], order)
    half, n_rows = (n_used + 1) // 2, count_of(terms.hessian_count, bits)
    drawn = draw_threshold(key, candidate["column"], min(half, params.max_cat_threshold))
    best_start = best_stop = 0
    for from_top in range(2 * (n_used > 1 - params.lightgbm_categories)):
        gradient = hessian_count = n_tried_rows = 0
        n_choices = half - from_top * (1 - params.lightgbm_categories)
        for taken in range(min(n_choices, params.max_cat_threshold)):
            word = order[n_used - 1 - taken if from_top else taken] * BIN_WORDS
            gradient += bins.words[word]
            hessian_count += bins.words[word + 1]
            score = split_score(terms, gradient, hessian_count, 0.0) - penalty * n_used
            n_left = count_of(hessian_count, bits)
            if (
                score == -np.inf
                or min(n_left - n_tried_rows, n_rows - n_left) < params.min_cat_step
            ):
                continue
            n_tried_rows = n_left
            if score > candidate["gain"] and (drawn < 0 or taken == drawn):
                _start_set(candidate, score, gradient, hessian_count, structs.SORTED_CATEGORIES)
                best_start, best_stop = (n_used - 1 - taken, n_used) if from_top else (0, taken + 1)
    for bin_ in order[best_start:best_stop]:
        add_to_bitset(candidate["left_bins"], bin_, 1)


@compiled_inline
def _is_sorted(params: TrainParams, terms: GainTerms, hessian: float, smoothing: float) -> bool:
    """Whether a bin has enough hessian to go left."""
    n_rows, bits = count_of(terms.hessian_count, terms.count_bits), terms.count_bits
    return hessian > 0 and hessian * n_rows >= params.cat_support * smoothing * (
        terms.hessian_count >> bits
    )


@compiled_inline
def _score_bound(
    params: TrainParams, terms: GainTerms, bins: CategoryBins, penalty: float, smoothing: float
) -> float:
    """No set scores more than a leaf for each sorted bin, and one for the rest, would."""
    score, rest, rest_hessian = 0.0, terms.gradient, terms.hessian_count >> terms.count_bits
    n_used = 0
    for position in range(bins.n_bins + 1 - params.lightgbm_categories):
        bin_ = used_bin(position, bins.n_bins)
        gradient = bins.words[bin_ * BIN_WORDS]
        hessian = bins.words[bin_ * BIN_WORDS + 1] >> terms.count_bits
        if _is_sorted(params, terms, np.float64(hessian), smoothing):
            score += np.float64(gradient) ** 2 / hessian
            rest, rest_hessian, n_used = rest - gradient, rest_hessian - hessian, n_used + 1
    if terms.is_monotonic or (rest and not rest_hessian):
        return np.inf
    return (score + np.float64(rest) ** 2 / max(rest_hessian, 1)) * _BOUND_MARGIN - penalty * n_used


@compiled_inline
def _sort_categories(
    params: TrainParams,
    terms: GainTerms,
    bins: CategoryBins,
    smoothing: float,
    ratios: HostArray,
    order: HostArray,
) -> int:
    """List in `order` the bins that have enough hessian, and count them. Ties keep their order."""
    n_used, listed = 0, order[N_BINS:]
    for position in range(bins.n_bins + 1 - params.lightgbm_categories):
        bin_ = used_bin(position, bins.n_bins)
        hessian = np.float64(bins.words[bin_ * BIN_WORDS + 1] >> terms.count_bits)
        if _is_sorted(params, terms, hessian, smoothing):
            smoothed = hessian + params.cat_smooth * smoothing * terms.hessian_scale
            ratios[n_used], listed[n_used] = bins.words[bin_ * BIN_WORDS] / smoothed, bin_
            n_used += 1
    # Counting each one's rank vectorises, which at this size beats a sort that branches.
    for i in range(n_used):
        rank, ratio = 0, ratios[i]
        for other in range(n_used):
            rank += (ratios[other] < ratio) | (ratios[other] == ratio) & (other < i)
        order[rank] = listed[i]
    return n_used


@compiled_inline
def _start_set(
    candidate: np.void, score: float, gradient: int, hessian_count: int, kind: int
) -> None:
    candidate["gain"], candidate["bin"] = score, kind
    candidate["gradient"], candidate["hessian_count"] = gradient, hessian_count
    for word in range(structs.BITSET_WORDS):
        candidate["left_bins"][word] = 0
