"""The value and impurity of a node's samples for a numeric target. The twin of cuda/leaf.cuh."""

import numpy as np

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest.cpu.medians import median_of
from breakeven.forest.cpu.targets import amount_of, is_constant, scale_of, target_of
from breakeven.forest.structs import ForestData, ForestParams
from breakeven.trees.arithmetic import log
from breakeven.utils.arrays import HostArray

_IMPURITY_SCALE = 2.0**56


@compiled_inline
def total_weight(samples: HostArray) -> int:
    weight = 0
    for i in range(len(samples)):
        weight += samples[i]["weight"]
    return weight


@compiled_helper
def value_of(
    params: ForestParams, data: ForestData, samples: HostArray, output: int, weight: int
) -> float:
    """The mean or the median. For two classes, the mean is the fraction of the second."""
    if is_constant(data, samples, output):  # A pure leaf keeps its target exactly.
        return target_of(data, samples[0], output)
    if params.takes_medians:
        return median_of(data, samples, output, weight)
    total, scale = 0, scale_of(params, data, samples, output)
    for i in range(len(samples)):
        total += amount_of(data, samples[i], output, scale)
    return float(data.origins[output] + total / weight / scale)


@compiled_inline
def impurity_of(
    params: ForestParams,
    data: ForestData,
    samples: HostArray,
    output: int,
    weight: int,
    value: float,
) -> float:
    """The variance, the mean absolute error, or half the Poisson deviance.

    The terms are divided by the largest deviation and summed as integers, so order has no effect.
    """
    spread, total, is_squared = 0.0, 0, not (params.takes_logs or params.takes_medians)
    for i in range(len(samples)):
        spread = max(spread, abs(target_of(data, samples[i], output) - value))
    for i in range(len(samples) if spread else 0):
        target = target_of(data, samples[i], output)
        term = (target - value) / spread
        if is_squared:
            term *= term
        elif params.takes_logs and target > 0 and value > 0:
            term = target / spread * log(target / value) - term
        else:
            term = abs(term)
        total += int(np.rint(samples[i]["weight"] / weight * term * _IMPURITY_SCALE))
    return max(total, 0) / _IMPURITY_SCALE * spread * (spread if is_squared else 1.0)
