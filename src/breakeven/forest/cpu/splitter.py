"""The splitter, which finds a node's best split by histograms. The twin of cuda/splitter.cu.

scikit-learn sorts a node's samples by each candidate column. Here each value has been replaced by
its rank, a 16-bit integer in the same order, and each node bins those anew in linear time. In a
node of up to 32 samples, each distinct rank has its own bin, so every cut is tried. A larger node
is searched in two levels:

1. For each candidate column, divide the node's own range of ranks evenly into at most 255 bins, and
   score the cuts between them. Deeper nodes have narrower ranges, and so finer bins.
2. For the best column only, divide the two occupied bins beside its best cut (the *window*) into at
   most 255 bins again. Ranks outside the window fall into its first or last bin.

The second level lets a split isolate a rare class in the tail of a column. Take a node with one
sample at each rank from 0 to 16,319, of which the 20 from 16,300 up are positive:

    level   ranks searched      ranks per bin   best cut        on the right
    1       0 to 16,319         64              after 16,255    20 positive, 44 negative
    2       16,192 to 16,319    1               after 16,299    20 positive

Extra trees draw one threshold for each column, so they need only two bins and one level. A
categorical column is first put in order by `categories.py`, and is then cut like any other.
"""

import numpy as np

from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.team import is_cancelled
from breakeven.forest import structs
from breakeven.forest.cpu import binning
from breakeven.forest.cpu.categories import order_categories, write_bitset
from breakeven.forest.cpu.columns import draw_column, init_sparse_node, load_ranks
from breakeven.forest.cpu.criterion import best_cut
from breakeven.forest.cpu.scratch import COLUMNS_PER_GATHER, ForestSplitter
from breakeven.forest.cpu.sparse import DENSE
from breakeven.forest.cpu.targets import load_output
from breakeven.forest.structs import MISSING, N_BINS, NOT_FOUND, RANK_BITS, SMALL_NODE
from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import HostArray


@compiled_helper
def find_split(splitter: ForestSplitter, key: int, samples: HostArray) -> None:
    """Write the node's best split to `scratch.best`. Its gain is -inf if there is none.

    If the first `max_features` columns are all constant, more are drawn until one is not.
    """
    params, data, scratch = splitter.params, splitter.data, splitter.scratch
    best, is_sparse = scratch.best[0], len(splitter.sparse.zero_ranks) > 0
    best["gain"], best["draw"] = -np.inf, NOT_FOUND
    for i in range(len(samples)):
        scratch.weights[i] = samples[i]["weight"]
    n_channels = load_output(params, data, samples, 0, scratch)
    if is_sparse:
        init_sparse_node(samples, n_channels, scratch)
    draw = n_gathered = slot = 0  # `slot` is the current column's index among those gathered.
    window: tuple[Integer, Integer] = (np.int64(0), np.int64(MISSING))
    # Each iteration searches one column. The second level is the last iteration, and not a separate
    # call, so that `_try_column` is inlined only once.
    is_refining = False
    while not is_refining:
        stop = params.max_features if draw < params.max_features else params.n_columns
        if draw == params.n_columns or (draw >= params.max_features and best["draw"] != NOT_FOUND):
            # The first level is done, so search the best column again within its window.
            window = np.int64(best["window_first"]), np.int64(best["window_last"])
            if best["gain"] == -np.inf or window[0] >= window[1]:
                return
            is_refining, n_gathered, slot = True, 1, 0
            scratch.columns[0] = best["column"]
        elif slot == n_gathered:
            # Draw the next few columns, whose ranks one pass over the samples gathers together.
            n_gathered, slot = 1 if is_sparse else min(stop - draw, COLUMNS_PER_GATHER), 0
            for i in range(n_gathered):
                scratch.columns[i] = draw_column(draw + i, key, params.n_columns)
        if is_cancelled(splitter.member):
            return
        n_nonzero = load_ranks(splitter, n_gathered, samples) if slot == 0 else DENSE
        if params.random_splits and slot == 0 and n_nonzero == DENSE:
            for i in range(n_gathered):
                max_values = data.max_values[scratch.columns[i]]
                binning.prefetch_values(max_values, scratch.ranks[i, : len(samples)])
        if n_nonzero and _try_column(splitter, key, slot, window, samples, n_channels, n_nonzero):
            best["draw"] = min(best["draw"], draw)
        draw, slot = draw + 1, slot + 1


@compiled_inline
def _try_column(
    splitter: ForestSplitter,
    node_key: int,
    slot: int,
    window: tuple[int, int],
    samples: HostArray,
    n_channels: int,
    n_nonzero: int,
) -> bool:
    """Search a gathered column within `window`, and update `scratch.best` if it gains more.

    Return False if the column is constant in this node.
    """
    params, data, scratch = splitter.params, splitter.data, splitter.scratch
    n_samples, column, best = len(samples), scratch.columns[slot], scratch.best[0]
    ranks = scratch.ranks[slot, : n_samples if n_nonzero == DENSE else n_nonzero + 1]
    low, high, has_missing = binning.rank_range(ranks)
    if low == MISSING or (low == high and not has_missing):
        return False
    low, high = max(low, window[0]), min(high, window[1])
    key = mix(node_key, structs.COLUMN_KEY + column)
    is_categorical, threshold, cut, shrinkage = data.is_categorical[column], 0.0, high, 1.0
    if is_categorical:
        n_present, shrinkage = order_categories(params, data, key, samples, ranks, high, scratch)
        low, high = 0, n_present - 1
        cut = int(uniform(key, structs.THRESHOLD_DRAW) * high)  # Only extra trees keep this cut.
    elif params.random_splits and low < high:
        threshold, cut = binning.draw_threshold(data.max_values[column], ranks, low, high, key)
    # The number of bins per rank, in fixed point. It is at most 1.
    factor = min((N_BINS - 1 << RANK_BITS) // (high - low + 1), 1 << RANK_BITS)
    is_exhaustive = n_samples <= SMALL_NODE and not params.random_splits
    n_value_bins = n_samples if is_exhaustive else ((high - low) * factor >> RANK_BITS) + 1

    # Missing values are tried on the right (0) and then on the left (1). Extra trees draw a side.
    first_side, last_side = 0, int(has_missing and low < high)
    if params.random_splits:
        first_side = last_side = last_side * (uniform(key, structs.MISSING_SIDE_DRAW) < 0.5)
    for missing_left in range(first_side, last_side + 1):
        bins = scratch.bins[: len(ranks)]
        first_bin, n_bins = missing_left, n_value_bins + 1
        if params.random_splits:
            first_bin, n_bins = 0, 2
            binning.bin_by_side(ranks, cut, missing_left, bins)
        elif is_exhaustive:
            binning.bin_by_order(scratch.ranks[slot], bins)
        else:
            binning.bin_by_range(ranks, low, high, factor, bins)
        if has_missing and not params.random_splits:
            binning.bin_missing(ranks, missing_left, n_value_bins, bins)
        found = best_cut(splitter, column, samples, n_channels, n_nonzero, first_bin, n_bins)
        gain, left_bin, right_bin, n_left = found
        if gain * shrinkage > best["gain"]:
            best["window_first"] = best["window_last"] = 0
            if is_exhaustive:
                cut = binning.last_rank(ranks, bins, left_bin)
            elif not params.random_splits:
                left_bin, right_bin = left_bin - missing_left, right_bin - missing_left
                cut = binning.first_rank(left_bin + 1, low, high, factor) - 1
                if high - low + 1 >= N_BINS:  # Some bins hold more than one rank.
                    best["window_first"] = binning.first_rank(left_bin, low, high, factor)
                    best["window_last"] = binning.first_rank(right_bin + 1, low, high, factor) - 1
            best["gain"], best["shrinkage"] = gain * shrinkage, shrinkage
            best["column"], best["threshold"], best["cut"] = column, threshold, cut
            # If the node has no missing values, those met later go to its larger child.
            best["missing_left"] = missing_left if has_missing else 2 * n_left > n_samples
            if is_categorical:
                write_bitset(best, scratch.category_order)
    return True
