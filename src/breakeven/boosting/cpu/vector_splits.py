"""Finding splits for a tree with vector leaves, whose gain is summed over the outputs.

A histogram has the same pages once for each output, and all outputs share one scale. The node's own
sums are those of the first output, and matter only for their count of rows.
"""

import numpy as np

from breakeven.boosting.cpu.bin_ranges import sum_first_column
from breakeven.boosting.cpu.candidates import set_numeric_split
from breakeven.boosting.cpu.gain import GainTerms, output_score
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.structs import (
    BIN_WORDS,
    GAIN_TOLERANCE,
    GROUP_WIDTH,
    MISSING_BIN,
    N_BINS,
    PAGE_WORDS,
)
from breakeven.cpu.jit import compiled_helper
from breakeven.cpu.simd import any_lane, as_float, lane, load, repeat, store, unzip, where
from breakeven.utils.arrays import HostArray


@compiled_helper
def scan_vector(
    terms: GainTerms,
    histogram: HostArray,
    output_words: int,
    n_bins: int,
    scratch: HostArray,
    out: HostArray,
) -> None:
    """Try every threshold in a group of columns. Each candidate gets a gain, and not a score.

    `histogram` starts at the group's page for the first output, and each later output's page is
    `output_words` further on. `min_hessian` applies to the sum over the outputs.
    """
    scores, hessians = scratch[:PAGE_WORDS], scratch[PAGE_WORDS : 2 * PAGE_WORDS]
    for i in range(2 * PAGE_WORDS):
        scratch[i] = 0.0
    zero, node_score, node_hessian = repeat(0, GROUP_WIDTH), 0.0, 0.0
    first_missing = unzip(load(histogram, MISSING_BIN * BIN_WORDS, BIN_WORDS))
    n_sides = 1 + any_lane(first_missing[1] > 0)
    for start in range(0, len(histogram), output_words):
        page = histogram[start:]
        total, total_hessian = sum_first_column(page, n_bins)
        node_score += output_score(terms, total, total_hessian)
        node_hessian += as_float(total_hessian >> terms.count_bits)
        gradient = hessian_count = zero
        for missing_left in range(n_sides):
            for bin_ in range(n_bins):
                in_bin = unzip(load(page, bin_ * BIN_WORDS, BIN_WORDS))
                gradient, hessian_count = gradient + in_bin[0], hessian_count + in_bin[1]
                left = output_score(terms, gradient, hessian_count)
                right = output_score(terms, total - gradient, total_hessian - hessian_count)
                i = (missing_left * N_BINS + bin_) * GROUP_WIDTH
                store(scores, i, load(scores, i, GROUP_WIDTH) + (left + right))
                hessian = as_float(hessian_count >> terms.count_bits)
                store(hessians, i, load(hessians, i, GROUP_WIDTH) + hessian)
            gradient, hessian_count = unzip(load(page, MISSING_BIN * BIN_WORDS, BIN_WORDS))

    best, n_rows = repeat(-np.inf, GROUP_WIDTH), count_of(terms.hessian_count, terms.count_bits)
    gradient = hessian_count = best_gradient = best_hessian_count = best_position = zero
    min_hessian = as_float(terms.min_hessian)
    for missing_left in range(n_sides):
        for bin_ in range(n_bins):
            in_bin = unzip(load(histogram, bin_ * BIN_WORDS, BIN_WORDS))
            gradient, hessian_count = gradient + in_bin[0], hessian_count + in_bin[1]
            position, n_left = (
                missing_left * N_BINS + bin_,
                count_of(hessian_count, terms.count_bits),
            )
            gain = load(scores, position * GROUP_WIDTH, GROUP_WIDTH) - node_score
            hessian = load(hessians, position * GROUP_WIDTH, GROUP_WIDTH)
            wins = (gain > best) & (gain > node_score * GAIN_TOLERANCE)
            wins = wins & (n_left >= terms.min_leaf_rows) & (n_rows - n_left >= terms.min_leaf_rows)
            wins = wins & (hessian >= min_hessian) & (node_hessian - hessian >= min_hessian)
            best, best_position = where(wins, gain, best), where(wins, position, best_position)
            best_gradient = where(wins, gradient, best_gradient)
            best_hessian_count = where(wins, hessian_count, best_hessian_count)
        gradient, hessian_count = first_missing

    for offset, candidate in enumerate(out):
        missing_left, last_bin = divmod(lane(best_position, offset), N_BINS)
        left_sums = lane(best_gradient, offset), lane(best_hessian_count, offset)
        set_numeric_split(candidate, lane(best, offset), left_sums, last_bin, missing_left)
