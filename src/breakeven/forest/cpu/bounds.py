"""Monotonic constraints, kept as scikit-learn keeps them. The twin of cuda/bounds.cu.

Each node has a lower and an upper *bound*, to which the values of its leaves are clipped. A split
on a constrained column must leave its sides' values in order and within those bounds. The midpoint
of the two values then becomes the upper bound of one child, and the lower bound of the other.
"""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest.cpu.scratch import WEIGHT, Scratch, TreeBuffers
from breakeven.forest.cpu.values import total_weight, value_of
from breakeven.forest.structs import ForestData, ForestParams, TreeArrays
from breakeven.utils.arrays import HostArray


@compiled_helper
def reject_cuts(
    params: ForestParams, origin: float, direction: int, n_cuts: int, scratch: Scratch
) -> None:
    """Give a score of -inf to the cuts that break the constraint.

    `left_sums` must be those of the last channel, which for two classes is the second.
    """
    sums, weights, values = scratch.left_sums, scratch.left_totals[WEIGHT], scratch.side_values
    for i in range(n_cuts):
        if not params.takes_medians:
            values[0, i] = sums[i] / weights[i]
            values[1, i] = (sums[n_cuts] - sums[i]) / (weights[n_cuts] - weights[i])
        low = origin + values[int(direction < 0), i] / scratch.scale[0]
        high = origin + values[int(direction > 0), i] / scratch.scale[0]
        if not scratch.bounds[0] <= low <= high <= scratch.bounds[1]:
            scratch.scores[i] = -np.inf


@compiled_helper
def bound_children(params: ForestParams, data: ForestData, tree: TreeBuffers, parent: int) -> None:
    node, bounds = tree.nodes[parent], tree.bounds
    left, direction = node["left_child"], data.directions[node["column"]]
    for child in range(left, left + 2):
        bounds[child, 0], bounds[child, 1] = bounds[parent, 0], bounds[parent, 1]
    if direction:
        middle = 0.0
        for child in range(left, left + 2):
            middle += _value(params, data, tree.samples, tree.nodes[child]) / 2
        middle = min(max(middle, bounds[parent, 0]), bounds[parent, 1])
        bounds[left + (direction < 0), 1] = bounds[left + (direction > 0), 0] = middle


@compiled_helper
def clip_leaf(
    params: ForestParams, data: ForestData, tree: TreeBuffers, leaf: int, out: TreeArrays
) -> None:
    """Overwrite a leaf's values. A classifier's leaf has space for both classes."""
    value = _value(params, data, tree.samples, tree.nodes[leaf])
    value = min(max(value, tree.bounds[leaf, 0]), tree.bounds[leaf, 1])
    first, last = tree.nodes[leaf]["n_values"], int(params.n_classes > 0)
    for channel in range(last + 1):
        out.values[first + channel] = value if channel == last else 1 - value
        out.outputs[first + channel], out.is_last[first + channel] = channel, channel == last


@compiled_inline
def _value(params: ForestParams, data: ForestData, tree_samples: HostArray, node: Any) -> float:
    samples = tree_samples[node["start"] :][: node["n_samples"]]
    return value_of(params, data, samples, 0, total_weight(samples))
