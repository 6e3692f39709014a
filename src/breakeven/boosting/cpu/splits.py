"""Finding each pending node's best split in each column.

The eight numeric columns of a group are scanned together, one in each lane of a vector. Among equal
scores the first wins: missing values to the right, and then the lowest bin.
"""

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.bitset import add_to_bitset
from breakeven.boosting.cpu.gain import GainTerms, gain_terms, split_score, unclipped_score
from breakeven.boosting.cpu.growth import count_pending
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.cpu.structs import CpuFit
from breakeven.boosting.structs import BIN_WORDS, GROUP_WIDTH, GROUP_WORDS, MISSING_BIN, N_BINS
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import any_lane, lane, load, repeat, unzip, where
from breakeven.cpu.team import Member, static_range
from breakeven.utils.arrays import HostArray


@compiled_helper
def find_splits(member: Member, fit: CpuFit, n_trees: int) -> None:
    """Fill `state.candidates`. A task is one group of columns for one pair of siblings."""
    capacity, state, n_pairs = fit.capacity, fit.state, 0
    for growth in state.growth[:n_trees]:
        n_pairs += (count_pending(growth) + 1) // 2
    start, stop = static_range(member, n_pairs * capacity.n_groups, 1)
    task = start - start % n_pairs
    for group in range(start // n_pairs, (stop + n_pairs - 1) // n_pairs):
        for tree in range(n_trees):
            growth = state.growth[tree]
            for first in range(growth["first_pending"], growth["n_nodes"], 2):
                if start <= task < stop:
                    end = min(first + 2, growth["n_nodes"])  # A root has no sibling.
                    _complete_histograms(fit, tree, first, end, group)
                    for index in range(first, end):
                        if state.nodes[tree, index]["is_splittable"]:
                            _search_group(member.rank, fit, tree, index, group)
                task += 1


@compiled_inline
def _complete_histograms(fit: CpuFit, tree: int, first: int, end: int, group: int) -> None:
    """Add the threads' partial sums to two siblings, and then do the histogram subtraction."""
    nodes, slots, workspace = fit.state.nodes[tree], fit.state.histograms[tree], fit.workspace
    for rank, task in enumerate(workspace.partial_tasks):
        task_tree, index, first_group, n_groups = task[0], task[1], task[2], task[3]
        if task_tree == tree and first <= index < end and 0 <= group - first_group < n_groups:
            histogram = slots[nodes[index]["slot"]][group * GROUP_WORDS :]
            partial = workspace.partials[rank][(group - first_group) * GROUP_WORDS :]
            for word in range(GROUP_WORDS):
                histogram[word] += partial[word]
    for index in range(first, end):
        if nodes[index]["is_splittable"] and not nodes[index]["is_built"]:
            histogram = slots[nodes[index]["slot"]][group * GROUP_WORDS :]  # still the parent's
            sibling = slots[nodes[first + end - 1 - index]["slot"]][group * GROUP_WORDS :]
            for word in range(GROUP_WORDS):
                histogram[word] -= sibling[word]


@compiled_inline
def _search_group(rank: int, fit: CpuFit, tree: int, index: int, group: int) -> None:
    """Find one node's candidates in one group of columns."""
    params, _, data, state, workspace = fit
    growth, node = state.growth[tree], state.nodes[tree, index]
    histogram = state.histograms[tree, node["slot"]][group * GROUP_WORDS :]
    gradient, hessian_count = node["gradient"], node["hessian_count"]
    if index == 0:  # The root's sums are those of any one column's bins.
        gradient = hessian_count = 0
        for bin_ in range(N_BINS):
            gradient += histogram[bin_ * BIN_WORDS]
            hessian_count += histogram[bin_ * BIN_WORDS + 1]
        if group == 0:
            node["gradient"], node["hessian_count"] = gradient, hessian_count
    terms = gain_terms(params, growth, node, gradient, hessian_count)
    pending, first = index - growth["first_pending"], group * GROUP_WIDTH
    candidates = state.candidates[tree, pending][first : first + GROUP_WIDTH]
    n_bins = 0
    for column in range(first, first + len(candidates)):
        n_bins = max(n_bins, data.n_bins[column] * (not data.is_categorical[column]))
    _scan_numeric(terms, histogram, n_bins, data.directions[first:], candidates)
    for offset, candidate in enumerate(candidates):
        candidate["column"] = column = first + offset
        if params.limits_columns and not state.is_allowed[tree, pending, column]:
            candidate["gain"] = -np.inf
        elif data.is_categorical[column]:
            ratios, order = workspace.floats[rank], workspace.integers[rank]
            _scan_categorical(terms, histogram[2 * offset :], ratios, order, candidate)
        n_missing = count_of(histogram[MISSING_BIN * BIN_WORDS + 2 * offset + 1], params.count_bits)
        if candidate["gain"] > -np.inf and not n_missing:
            route_missing(candidate, terms, data.missing_bins[column])


@compiled_inline
def route_missing(candidate: np.void, terms: GainTerms, missing_bin: int) -> None:
    """Choose the side for missing values, at a node that has none to learn from."""
    n_left = count_of(candidate["hessian_count"], terms.count_bits)
    is_larger = 2 * n_left > count_of(terms.hessian_count, terms.count_bits)
    goes_left = is_larger if missing_bin == structs.LARGER_SIDE else missing_bin <= candidate["bin"]
    add_to_bitset(candidate["left_bins"], MISSING_BIN, goes_left)


@compiled_inline
def set_numeric_split(
    candidate: np.void, score: float, left_sums: tuple[int, int], last_bin: int, missing_left: int
) -> None:
    candidate["gain"], candidate["bin"] = score, last_bin
    candidate["gradient"], candidate["hessian_count"] = left_sums
    for word in range(structs.BITSET_WORDS):
        n_bits = min(max(last_bin + 1 - 64 * word, 0), 64)
        candidate["left_bins"][word] = -1 if n_bits == 64 else (1 << n_bits) - 1
    add_to_bitset(candidate["left_bins"], MISSING_BIN, missing_left)


@compiled_helper
def _scan_numeric(
    terms: GainTerms, histogram: HostArray, n_bins: int, directions: HostArray, out: HostArray
) -> None:
    """Try every threshold in a group of columns, with missing values on either side.

    Clipping is slow and rarely changes the winner, so a first pass goes without it where it can.
    The exact pass follows only if clipping changes a winner's score.
    """
    direction, zero = load(directions, 0, GROUP_WIDTH), repeat(0, GROUP_WIDTH)
    missing = unzip(load(histogram, MISSING_BIN * BIN_WORDS, BIN_WORDS))
    for is_exact in range(int(terms.is_monotonic != 0 or terms.bonus > 0), 2):
        best = repeat(-np.inf, GROUP_WIDTH)
        gradient = hessian_count = best_gradient = best_hessian_count = best_position = zero
        for missing_left in range(1 + any_lane(missing[1] > 0)):
            for bin_ in range(n_bins):
                in_bin = unzip(load(histogram, bin_ * BIN_WORDS, BIN_WORDS))
                gradient, hessian_count = gradient + in_bin[0], hessian_count + in_bin[1]
                if is_exact:
                    score = split_score(terms, gradient, hessian_count, direction)
                else:
                    score = unclipped_score(terms, gradient, hessian_count)
                wins = score > best
                best = where(wins, score, best)
                best_position = where(wins, missing_left * N_BINS + bin_, best_position)
                best_gradient = where(wins, gradient, best_gradient)
                best_hessian_count = where(wins, hessian_count, best_hessian_count)
            gradient, hessian_count = missing
        exact = split_score(terms, best_gradient, best_hessian_count, direction)
        if not any_lane((exact < best) | (exact > best)):
            break
    for offset, candidate in enumerate(out):
        missing_left, last_bin = divmod(lane(best_position, offset), N_BINS)
        left_sums = lane(best_gradient, offset), lane(best_hessian_count, offset)
        set_numeric_split(candidate, lane(best, offset), left_sums, last_bin, missing_left)


@compiled_helper
def _scan_categorical(
    terms: GainTerms, histogram: HostArray, ratios: HostArray, order: HostArray, candidate: np.void
) -> None:
    """Sort a column's categories by gradient over hessian, and try up to half from either end.

    This is Fisher's method, as in LightGBM and scikit-learn. `ratios` and `order` are scratch.
    """
    bits, n_used = terms.count_bits, 0
    n_rows, total_hessian = count_of(terms.hessian_count, bits), terms.hessian_count >> bits
    for bin_ in range(N_BINS):
        hessian = np.float64(histogram[bin_ * BIN_WORDS + 1] >> bits)
        if hessian > 0 and hessian * n_rows >= structs.CATEGORY_SUPPORT * total_hessian:
            ratio = histogram[bin_ * BIN_WORDS] / (
                hessian + structs.CATEGORY_SUPPORT * terms.hessian_scale
            )
            hole, n_used = n_used, n_used + 1
            while hole and ratios[hole - 1] > ratio:
                ratios[hole], order[hole] = ratios[hole - 1], order[hole - 1]
                hole -= 1
            ratios[hole], order[hole] = ratio, bin_

    candidate["gain"], candidate["bin"] = -np.inf, 0
    best_start = best_stop = 0
    for from_top in range(2 * (n_used > 1)):
        gradient = hessian_count = 0
        for taken in range((n_used + 1) // 2 - from_top):
            word = order[n_used - 1 - taken if from_top else taken] * BIN_WORDS
            gradient += histogram[word]
            hessian_count += histogram[word + 1]
            score = split_score(terms, gradient, hessian_count, 0.0)
            if score > candidate["gain"]:
                candidate["gain"] = score
                candidate["gradient"], candidate["hessian_count"] = gradient, hessian_count
                best_start, best_stop = (n_used - 1 - taken, n_used) if from_top else (0, taken + 1)
    for word in range(structs.BITSET_WORDS):
        candidate["left_bins"][word] = 0
    for bin_ in order[best_start:best_stop]:
        add_to_bitset(candidate["left_bins"], bin_, 1)
