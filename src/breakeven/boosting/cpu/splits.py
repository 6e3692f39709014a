"""Finding each pending node's best split in each column.

The eight numeric columns of a group are scanned together, one in each lane of a vector. Among equal
scores the first wins: missing values to the right, and then the lowest bin.
"""

import numpy as np

from breakeven.boosting.cpu.bin_ranges import add_bins, sum_first_column
from breakeven.boosting.cpu.candidates import (
    draw_threshold,
    route_missing,
    set_numeric_split,
    threshold_key,
)
from breakeven.boosting.cpu.categorical_splits import CategoryBins, scan_one_hot, scan_sorted
from breakeven.boosting.cpu.gain import GainTerms, gain_terms, split_score, unclipped_score
from breakeven.boosting.cpu.growth import count_pending
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.cpu.structs import CpuFit
from breakeven.boosting.cpu.vector_splits import scan_vector
from breakeven.boosting.structs import (
    BIN_WORDS,
    GROUP_WIDTH,
    GROUPED_SMOOTHING,
    MAX_BINS,
    MISSING_BIN,
    N_BINS,
    PAGE_WORDS,
    ColumnKind,
)
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.simd import any_lane, lane, load, repeat, unzip, where
from breakeven.cpu.team import Member, static_range
from breakeven.utils.arrays import HostArray


@compiled_helper
def find_splits(member: Member, fit: CpuFit, n_trees: int) -> None:
    """Fill `state.candidates`. A task is one group of columns for one pair of siblings."""
    capacity, state, pages, n_pairs = fit.capacity, fit.state, fit.data.first_pages, 0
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
                    for start_page in range(0, capacity.n_pages, pages[-1]):  # of each output
                        _complete_histograms(
                            fit, tree, first, end, group, start_page + pages[group]
                        )
                    for index in range(first, end):
                        if state.nodes[tree, index]["is_splittable"]:
                            _search_group(member.rank, fit, tree, index, group)
                task += 1


@compiled_inline
def _complete_histograms(
    fit: CpuFit, tree: int, first: int, end: int, group: int, page: int
) -> None:
    """Add the threads' partial sums to two siblings, and then do the histogram subtraction."""
    nodes, slots, workspace = fit.state.nodes[tree], fit.state.histograms[tree], fit.workspace
    n_bins = workspace.group_bins[group]
    for rank, task in enumerate(workspace.partial_tasks):
        task_tree, index, first_page, n_pages = task[0], task[1], task[2], task[3]
        if task_tree == tree and first <= index < end and 0 <= page - first_page < n_pages:
            histogram = slots[nodes[index]["slot"]][page * PAGE_WORDS :]
            partial = workspace.partials[rank][(page - first_page) * PAGE_WORDS :]
            add_bins(histogram, partial, n_bins, False)
    for index in range(first, end):
        if nodes[index]["is_splittable"] and not nodes[index]["is_built"]:
            histogram = slots[nodes[index]["slot"]][page * PAGE_WORDS :]  # still the parent's
            sibling = slots[nodes[first + end - 1 - index]["slot"]][page * PAGE_WORDS :]
            add_bins(histogram, sibling, n_bins, True)


@compiled_inline
def _search_group(rank: int, fit: CpuFit, tree: int, index: int, group: int) -> None:
    """Find one node's candidates in one group of columns."""
    params, _, data, state, workspace = fit
    growth, node, pages = state.growth[tree], state.nodes[tree, index], data.first_pages
    histogram = state.histograms[tree, node["slot"]][pages[group] * PAGE_WORDS :]
    gradient, hessian_count = node["gradient"], node["hessian_count"]
    if index == 0:
        gradient, hessian_count = sum_first_column(histogram, workspace.group_bins[group])
        if group == 0:
            node["gradient"], node["hessian_count"] = gradient, hessian_count
    terms = gain_terms(params, growth, node, (gradient, hessian_count), False)

    pending, first = index - growth["first_pending"], group * GROUP_WIDTH
    candidates = state.candidates[tree, pending][first : first + GROUP_WIDTH]
    floats, drawn = workspace.floats[rank], workspace.integers[rank][2 * N_BINS :]
    n_bins, key = 0, threshold_key(params, node)
    for offset in range(len(candidates)):
        column, kind = first + offset, data.kinds[first + offset]
        is_ordered = kind == ColumnKind.NUMERIC or kind == ColumnKind.GROUPED
        n_bins = max(n_bins, data.n_bins[column] * is_ordered)
        drawn[offset] = draw_threshold(key, column, data.n_bins[column] - is_ordered)
    if params.leaf_size > 1:
        scan_vector(terms, histogram, pages[-1] * PAGE_WORDS, n_bins, floats, candidates)
    else:
        _scan_numeric(terms, histogram, n_bins, data.directions[first:], drawn, candidates)

    for offset, candidate in enumerate(candidates):
        candidate["column"] = column = first + offset
        kind, in_column = data.kinds[column], histogram[2 * offset :]
        bins = CategoryBins(in_column, data.n_bins[column])
        if params.limits_columns and not state.is_allowed[tree, pending, column]:
            candidate["gain"] = -np.inf
        elif kind == ColumnKind.ONE_HOT:
            candidate["gain"] = -np.inf
            scan_one_hot(params, terms, bins, drawn[offset], candidate)
        elif kind != ColumnKind.NUMERIC and params.leaf_size == 1:
            penalty, smoothing = growth["group_penalty"], GROUPED_SMOOTHING
            if kind == ColumnKind.CATEGORICAL:
                candidate["gain"], penalty, smoothing = -np.inf, 0.0, 1.0
            set_terms = gain_terms(params, growth, node, (gradient, hessian_count), True)
            scratch = floats, workspace.integers[rank]
            scan_sorted(params, set_terms, bins, penalty, smoothing, key, scratch, candidate)
        n_missing = count_of(in_column[MISSING_BIN * BIN_WORDS + 1], params.count_bits)
        if candidate["gain"] > -np.inf and not n_missing:
            route_missing(candidate, terms, data.missing_bins[column])


@compiled_helper
def _scan_numeric(
    terms: GainTerms,
    histogram: HostArray,
    n_bins: int,
    directions: HostArray,
    drawn: HostArray,
    out: HostArray,
) -> None:
    """Try every threshold in a group of columns, or those `drawn`, with missing values either side.

    Clipping is slow and rarely changes the winner, so a first pass goes without it where it can.
    The exact pass follows only if clipping changes a winner's score.
    """
    direction, zero = load(directions, 0, GROUP_WIDTH), repeat(0, GROUP_WIDTH)
    missing = unzip(load(histogram, MISSING_BIN * BIN_WORDS, BIN_WORDS))
    is_random, drawn_bins = drawn[0] >= 0, load(drawn, 0, GROUP_WIDTH)
    is_plain = not (terms.is_monotonic or terms.bonus > 0 or terms.path_smooth > 0 or is_random)
    for is_exact in range(1 - is_plain, 2):
        best = repeat(-np.inf, GROUP_WIDTH)
        gradient = hessian_count = best_gradient = best_hessian_count = best_position = zero
        for missing_left in range(1 + any_lane(missing[1] > 0)):
            for bin_ in range(n_bins):
                if bin_ == MISSING_BIN:
                    continue
                in_bin = unzip(load(histogram, bin_ * BIN_WORDS, BIN_WORDS))
                gradient, hessian_count = gradient + in_bin[0], hessian_count + in_bin[1]
                if not is_exact:
                    score = unclipped_score(terms, gradient, hessian_count)
                elif not is_random or any_lane(drawn_bins == bin_):
                    score = split_score(terms, gradient, hessian_count, direction)
                    score = where(is_random, where(drawn_bins == bin_, score, -np.inf), score)
                else:
                    continue
                wins = score > best
                best = where(wins, score, best)
                best_position = where(wins, missing_left * MAX_BINS + bin_, best_position)
                best_gradient = where(wins, gradient, best_gradient)
                best_hessian_count = where(wins, hessian_count, best_hessian_count)
            gradient, hessian_count = missing
        exact = split_score(terms, best_gradient, best_hessian_count, direction)
        if not any_lane((exact < best) | (exact > best)):
            break

    for offset, candidate in enumerate(out):
        missing_left, last_bin = divmod(lane(best_position, offset), MAX_BINS)
        left_sums = lane(best_gradient, offset), lane(best_hessian_count, offset)
        set_numeric_split(candidate, lane(best, offset), left_sums, last_bin, missing_left)
