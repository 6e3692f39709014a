"""The absolute error: the gain of every cut, and a leaf's median. The twin of cuda/medians.cuh.

A node sorts its samples by target once. To score a column, one side starts empty and takes in one
bin after another, while a position in the sorted samples follows that side's weighted median m. If
the side has the weight W and the amount A, of which W' and A' lie before that position, then

    sum of weight * |target - m|  =  (A - 2 A') - m (W - 2 W')

The median moves little for each bin, so a column takes nearly linear time. Scaled targets are
rounded to integers here, which makes these sums exact.
"""

import numpy as np

from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.forest.cpu.scratch import Scratch
from breakeven.forest.cpu.targets import target_of
from breakeven.forest.structs import N_BINS, ForestData
from breakeven.utils.arrays import HostArray


@compiled_helper
def sort_samples(
    data: ForestData, samples: HostArray, output: int, scale: float, out: HostArray
) -> None:
    """Fill one output's `sorted_samples`, by heapsort."""
    for i in range(len(samples)):
        scaled = (target_of(data, samples[i], output) - data.origins[output]) * scale
        out[i]["target"], out[i]["index"] = np.rint(scaled), i
    for parent in range(len(samples) // 2 - 1, -1, -1):
        _sift_down(out, parent, len(samples), out[parent]["target"], out[parent]["index"])
    for size in range(len(samples) - 1, 0, -1):
        target, index = out[size]["target"], out[size]["index"]
        out[size]["target"], out[size]["index"] = out[0]["target"], out[0]["index"]
        _sift_down(out, 0, size, target, index)
    for i in range(len(samples)):
        out[i]["weight"] = samples[out[i]["index"]]["weight"]


@compiled_inline
def _sift_down(heap: HostArray, hole: int, size: int, target: int, index: int) -> None:
    while 2 * hole + 1 < size:
        left = 2 * hole + 1
        child = left + (heap[min(left + 1, size - 1)]["target"] > heap[left]["target"])
        if heap[child]["target"] <= target:
            break
        heap[hole]["target"], heap[hole]["index"] = heap[child]["target"], heap[child]["index"]
        hole = child
    heap[hole]["target"], heap[hole]["index"] = target, index


@compiled_helper
def add_absolute_terms(ordered: HostArray, n_occupied: int, scratch: Scratch) -> None:
    """Add one output's gain to each cut's score, and write `scratch.side_values`."""
    firsts, errors = scratch.sums[0], scratch.left_sums.view(np.int64)
    for i in range(n_occupied):
        firsts[scratch.occupied[i]] = -1
    for position in range(len(ordered)):
        sample, bin_index = ordered[position], scratch.bins[ordered[position]["index"]]
        sample["bin"], sample["next"], firsts[bin_index] = bin_index, firsts[bin_index], position
    errors[:n_occupied] = 0
    _sweep(ordered, firsts, scratch.occupied[:n_occupied], errors, scratch.side_values[0], True)
    _sweep(ordered, firsts, scratch.occupied[:n_occupied], errors, scratch.side_values[1], False)
    for i in range(n_occupied):  # After the last bin, the left side is the whole node.
        scratch.scores[i] += errors[n_occupied - 1] - errors[i]
        firsts[scratch.occupied[i]] = 0


@compiled_helper
def _sweep(
    ordered: HostArray,
    firsts: HostArray,
    occupied: HostArray,
    errors: HostArray,
    medians: HostArray,
    is_left: bool,
) -> None:
    """Add one side's error to that of each cut, and write its lower median."""
    at: Integer = 0
    weight = amount = weight_before = amount_before = np.int64(0)
    for step in range(len(occupied) - (not is_left)):
        cut = step if is_left else len(occupied) - 2 - step
        added = np.int64(occupied[cut + (not is_left)])
        low, high = (np.int64(0), added) if is_left else (added, np.int64(N_BINS))
        position = firsts[added]
        while position >= 0:
            sample, is_before = ordered[position], position < at
            own_weight, own_amount = sample["weight"], sample["weight"] * sample["target"]
            weight, weight_before = weight + own_weight, weight_before + is_before * own_weight
            amount, amount_before = amount + own_amount, amount_before + is_before * own_amount
            position = sample["next"]
        while 2 * weight_before < weight:
            own = _weight_within(ordered, at, low, high)
            weight_before += own
            amount_before += own * ordered[at]["target"]
            at += 1
        while 2 * weight_before >= weight:
            at -= 1
            own = _weight_within(ordered, at, low, high)
            weight_before -= own
            amount_before -= own * ordered[at]["target"]
        median = ordered[at]["target"]
        errors[cut] += amount - 2 * amount_before - median * (weight - 2 * weight_before)
        medians[cut] = median


@compiled_inline
def _weight_within(ordered: HostArray, position: int, low: Integer, high: Integer) -> int:
    sample = ordered[np.uint64(position)]
    return int(sample["weight"] * ((low <= sample["bin"]) & (sample["bin"] <= high)))


@compiled_helper
def median_of(data: ForestData, samples: HostArray, output: int, weight: int) -> float:
    """The weighted median, by bisection. An even division gives the midpoint, as in NumPy."""
    low, high = np.inf, -np.inf
    for i in range(len(samples)):
        target = target_of(data, samples[i], output)
        low, high = min(low, target), max(high, target)
    while low < high:
        pivot = low / 2 + high / 2
        pivot = pivot if low <= pivot < high else low
        below, above, weight_below = low, high, 0
        for i in range(len(samples)):
            target = target_of(data, samples[i], output)
            if target <= pivot:
                below, weight_below = max(below, target), weight_below + samples[i]["weight"]
            else:
                above = min(above, target)
        if 2 * weight_below == weight:
            return below / 2 + above / 2
        low, high = (low, below) if 2 * weight_below > weight else (above, high)
    return low
