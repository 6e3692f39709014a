"""Reading the targets of a node's samples. `structs.py` defines channels, amounts and scales."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.forest.cpu.scratch import Scratch
from breakeven.forest.structs import MAX_SCALE_BITS, ForestData, ForestParams
from breakeven.trees.arithmetic import power_of_two
from breakeven.utils.arrays import HostArray


@compiled_inline
def target_of(data: ForestData, sample: Any, output: int) -> float:
    return data.targets[output, np.uint32(sample["row"])] if output else sample["target"]


@compiled_helper
def scale_of(params: ForestParams, data: ForestData, samples: HostArray, output: int) -> float:
    """The largest power of two that keeps these samples' targets within `target_bits`."""
    exponent: Integer = 0
    for i in range(len(samples)):
        distance = abs(target_of(data, samples[i], output) - data.origins[output])
        exponent = max(exponent, np.float64(distance).view(np.int64) >> 52)
    return power_of_two(min(params.target_bits + 1022 - exponent, MAX_SCALE_BITS))


@compiled_inline
def amount_of(data: ForestData, sample: Any, output: int, scale: float) -> int:
    """A regressor's amount: the sample's weight times its scaled target, as an integer."""
    scaled = (target_of(data, sample, output) - data.origins[output]) * scale
    return int(np.rint(sample["weight"] * scaled))


@compiled_helper
def is_constant(data: ForestData, samples: HostArray, output: int) -> bool:
    first = target_of(data, samples[0], output)
    for i in range(1, len(samples)):  # noqa: SIM110 (Numba has no generator expressions)
        if target_of(data, samples[i], output) != first:
            return False
    return True


@compiled_helper
def sum_classes(
    data: ForestData, samples: HostArray, output: int, class_weights: HostArray
) -> tuple[int, int]:
    """Add up the weight of each class. Return the range written, which the caller must clear."""
    lowest, highest = len(class_weights), 0
    for i in range(len(samples)):
        channel = int(target_of(data, samples[i], output))
        class_weights[np.uint64(channel)] += samples[i]["weight"]
        lowest, highest = min(lowest, channel), max(highest, channel)
    return lowest, highest + 1


@compiled_helper
def load_output(
    params: ForestParams, data: ForestData, samples: HostArray, output: int, scratch: Scratch
) -> int:
    """Fill `scratch.channels` and `scratch.amounts`, and return the node's number of channels.

    The classes that are present are renumbered from 0, so that absent ones cost nothing.
    """
    if not params.n_classes:
        for i in range(len(samples)):
            scratch.amounts[i] = amount_of(data, samples[i], output, scratch.scale[0])
        return 1
    by_class, n_present = scratch.class_weights, 0
    start, stop = sum_classes(data, samples, output, by_class)
    for channel in range(start, stop):  # Replace each weight by the class's new number.
        by_class[channel], n_present = n_present, n_present + (by_class[channel] > 0)
    for i in range(len(samples)):
        scratch.channels[i] = by_class[np.uint32(target_of(data, samples[i], output))]
        scratch.amounts[i] = samples[i]["weight"]
    by_class[start:stop] = 0
    return n_present
