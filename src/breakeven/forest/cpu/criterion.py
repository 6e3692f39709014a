"""The criterion, which scores every cut of one binned column. The twin of cuda/criterion.cuh.

`structs.py` states the two formulas for the gain. The order of the floating-point operations is
the same here as in the twin, because the two must agree bit for bit.
"""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_inline
from breakeven.cpu.simd import where
from breakeven.forest.cpu.bounds import reject_cuts
from breakeven.forest.cpu.medians import add_absolute_terms
from breakeven.forest.cpu.scratch import COUNT, WEIGHT, ForestSplitter, Scratch
from breakeven.forest.cpu.sparse import DENSE
from breakeven.forest.cpu.targets import load_output
from breakeven.forest.structs import ForestParams
from breakeven.trees.arithmetic import log
from breakeven.utils.arrays import HostArray

_MAX_REGISTER_CHANNELS = 3  # With more, one pass through memory beats a pass for each channel.


@compiled_inline
def best_cut(
    splitter: ForestSplitter,
    column: int,
    samples: HostArray,
    n_channels: int,
    n_nonzero: int,
    first_bin: int,
    n_bins: int,
) -> tuple[float, int, int, int]:
    """Build histograms over `scratch.bins`, and find the best cut after `first_bin` or a later bin.

    Return the gain, the occupied bins to the cut's left and right, and the samples on its left.
    A single output must already be loaded, and `n_channels` is what `load_output` returned.
    """
    params, scratch, n_occupied = splitter.params, splitter.scratch, 0
    for output in range(params.n_outputs):
        if params.n_outputs > 1:
            n_channels = load_output(params, splitter.data, samples, output, scratch)
        if output:  # Counts and weights are the same for every output.
            _fill_sums(len(samples), scratch)
        elif n_nonzero != DENSE:
            _fill_sparse(len(samples), n_nonzero, n_channels, scratch)
        elif params.random_splits:
            _fill_two_bins(len(samples), params.first_channel, n_channels, scratch)
        else:
            _fill_dense(len(samples), scratch)
        if not output:
            n_occupied = _accumulate_totals(n_bins, scratch)
        for channel in range(n_channels):
            _accumulate_sums(scratch.sums[channel], n_occupied, scratch)
            if params.takes_medians:
                ordered = scratch.sorted_samples[output, : len(samples)]
                add_absolute_terms(ordered, n_occupied, scratch)
            elif params.takes_logs:
                _add_log_terms(n_occupied - 1, not params.n_classes, scratch)
            elif channel >= params.first_channel:
                _add_squared_terms(n_occupied - 1, scratch)
    if params.has_bounds and splitter.data.directions[column]:
        direction = splitter.data.directions[column]
        reject_cuts(params, splitter.data.origins[0], direction, n_occupied - 1, scratch)
    return _choose_cut(params, splitter.spec, n_occupied - 1, first_bin, scratch)


@compiled_inline
def _fill_dense(n_samples: int, scratch: Scratch) -> None:
    histogram, sums = scratch.histogram, scratch.sums
    for i in range(n_samples):
        bin_index = scratch.bins[i]
        histogram[bin_index, COUNT] += 1
        histogram[bin_index, WEIGHT] += scratch.weights[i]
        sums[scratch.channels[i], bin_index] += scratch.amounts[i]


@compiled_inline
def _fill_two_bins(n_samples: int, first_channel: int, n_channels: int, scratch: Scratch) -> None:
    """Sum an extra tree's two bins in registers. In memory, each add would wait for the last."""
    bins, histogram, n_right, weight, right_weight = scratch.bins, scratch.histogram, 0, 0, 0
    for i in range(n_samples):
        n_right, weight = n_right + bins[i], weight + scratch.weights[i]
        right_weight += scratch.weights[i] & -np.int64(bins[i])
    histogram[0, COUNT], histogram[1, COUNT] = n_samples - n_right, n_right
    histogram[0, WEIGHT], histogram[1, WEIGHT] = weight - right_weight, right_weight
    if n_channels > _MAX_REGISTER_CHANNELS:
        _fill_sums(n_samples, scratch)
        return
    for channel in range(first_channel, n_channels):
        total = right = 0
        for i in range(n_samples):
            amount = scratch.amounts[i] & -np.int64(scratch.channels[i] == channel)
            total, right = total + amount, right + (amount & -np.int64(bins[i]))
        scratch.sums[channel, 0], scratch.sums[channel, 1] = total - right, right


@compiled_inline
def _fill_sparse(n_samples: int, n_nonzero: int, n_channels: int, scratch: Scratch) -> None:
    """Put the whole node in the bin of zero, and then move the nonzero samples out of it."""
    histogram, sums, zero_bin = scratch.histogram, scratch.sums, scratch.bins[n_nonzero]
    histogram[zero_bin, COUNT], histogram[zero_bin, WEIGHT] = n_samples, scratch.totals[-1]
    for channel in range(n_channels):
        sums[channel, zero_bin] = scratch.totals[channel]
    for i in range(n_nonzero):
        sample = scratch.nonzero[i]
        for bin_index, sign in ((zero_bin, -1), (scratch.bins[i], 1)):
            histogram[bin_index, COUNT] += sign
            histogram[bin_index, WEIGHT] += sign * scratch.weights[sample]
            sums[scratch.channels[sample], bin_index] += sign * scratch.amounts[sample]


@compiled_inline
def _fill_sums(n_samples: int, scratch: Scratch) -> None:
    for i in range(n_samples):
        scratch.sums[scratch.channels[i], scratch.bins[i]] += scratch.amounts[i]


@compiled_inline
def _accumulate_totals(n_bins: int, scratch: Scratch) -> int:
    """List and count the occupied bins, take their prefix sums, and clear the histogram."""
    histogram, left, n_occupied, count, weight = scratch.histogram, scratch.left_totals, 0, 0, 0
    for bin_index in range(n_bins):
        scratch.occupied[np.uint64(n_occupied)] = bin_index
        n_occupied += histogram[bin_index, COUNT] > 0
    for i in range(n_occupied):
        occupied = scratch.occupied[i]
        count, weight = count + histogram[occupied, COUNT], weight + histogram[occupied, WEIGHT]
        left[COUNT, i], left[WEIGHT, i], scratch.scores[i] = count, weight, 0
        histogram[occupied, COUNT] = histogram[occupied, WEIGHT] = 0
    return n_occupied


@compiled_inline
def _accumulate_sums(sums: HostArray, n_occupied: int, scratch: Scratch) -> None:
    """Take one channel's prefix sums over the occupied bins, and clear its histogram."""
    total = 0
    for i in range(n_occupied):
        total += sums[scratch.occupied[i]]
        scratch.left_sums[i], sums[scratch.occupied[i]] = total, 0


@compiled_inline
def _add_squared_terms(n_cuts: int, scratch: Scratch) -> None:
    """Add one channel's term of the Gini or squared-error gain to each cut's score."""
    sums, weights = scratch.left_sums, scratch.left_totals[WEIGHT]
    mean = sums[n_cuts] / weights[n_cuts]
    for i in range(n_cuts):
        excess = sums[i] - mean * weights[i]
        scratch.scores[i] += excess * excess


@compiled_inline
def _weighted_log(total: float, weight: float) -> float:
    """`total * log(total / weight)` for a whole number `total`, and 0 if that is 0."""
    return total * log(max(total, 1.0) / weight)


@compiled_inline
def _add_log_terms(n_cuts: int, is_poisson: bool, scratch: Scratch) -> None:
    """Add one channel's term of the entropy or Poisson gain to each cut's score."""
    sums, weights = scratch.left_sums, scratch.left_totals[WEIGHT]
    total, weight = sums[n_cuts], weights[n_cuts]
    parent = _weighted_log(total, weight)
    for i in range(n_cuts if total else 0):
        left, right = sums[i], total - sums[i]
        term = _weighted_log(left, weights[i]) + _weighted_log(right, weight - weights[i]) - parent
        # As in scikit-learn, a Poisson split may not leave a side whose mean is 0.
        is_forbidden = is_poisson & ((left == 0) | (right == 0))
        scratch.scores[i] += -np.inf if is_forbidden else term


@compiled_inline
def _choose_cut(
    params: ForestParams, spec: Any, n_cuts: int, first_bin: int, scratch: Scratch
) -> tuple[float, int, int, int]:
    """Turn scores into gains, and take the first best cut that leaves both sides large enough."""
    counts, weights = scratch.left_totals[COUNT], scratch.left_totals[WEIGHT]
    n_samples, weight, scores = counts[n_cuts], weights[n_cuts], scratch.scores
    min_count, min_weight = float(params.min_samples_leaf), float(spec["min_leaf_weight"])
    is_squared = not (params.takes_logs or params.takes_medians)
    for i in range(n_cuts):
        left, right = weights[i], weight - weights[i]
        gain = scores[i] * weight / (left * right) if is_squared else scores[i]
        has_count = (counts[i] >= min_count) & (n_samples - counts[i] >= min_count)
        scores[i] = gain if has_count & (left >= min_weight) & (right >= min_weight) else -np.inf
    best, cut = -np.inf, 0
    for i in range(int(scratch.occupied[0] < first_bin), n_cuts):
        best, cut = where(scores[i] > best, scores[i], best), where(scores[i] > best, i, cut)
    return best, int(scratch.occupied[cut]), int(scratch.occupied[cut + 1]), int(counts[cut])
