"""The writer, which turns a grown tree into the arrays of an `Ensemble`. The twin of writer.cu.

Back ends create nodes in different orders, so the stored order is defined by the tree's shape
alone: the k-th internal node in preorder, counting from 0, has the children 2k + 1 and 2k + 2.
Leaf values and bitsets are in preorder too. A bottom-up pass counts all three in each subtree,
and a top-down pass turns those counts into offsets and writes the nodes.
"""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest.cpu.scratch import ForestSplitter, TreeBuffers
from breakeven.forest.cpu.targets import amount_of, is_constant, scale_of, sum_classes, target_of
from breakeven.forest.structs import BITSET_WORDS, ForestData, ForestParams, TreeArrays
from breakeven.trees.arithmetic import log
from breakeven.trees.ensemble import LEAF, NUMERIC
from breakeven.utils.arrays import HostArray

_IMPURITY_SCALE = 2.0**56


@compiled_helper
def count_subtrees(splitter: ForestSplitter, tree: TreeBuffers, n_nodes: int) -> None:
    """Count the internal nodes, leaf values and bitsets in each node's subtree."""
    for index in range(n_nodes - 1, -1, -1):
        node = tree.nodes[index]
        if node["column"] == LEAF:
            samples = tree.samples[node["start"] :][: node["n_samples"]]
            node["n_internal"] = node["n_bitsets"] = 0
            node["n_values"] = _count_values(splitter, samples)
        else:
            left, right = tree.nodes[node["left_child"]], tree.nodes[node["left_child"] + 1]
            has_bitset = splitter.data.is_categorical[node["column"]]
            node["n_internal"] = left["n_internal"] + right["n_internal"] + 1
            node["n_values"] = left["n_values"] + right["n_values"]
            node["n_bitsets"] = left["n_bitsets"] + right["n_bitsets"] + has_bitset


@compiled_inline
def _has_shared_value(params: ForestParams, data: ForestData, samples: HostArray) -> bool:
    return params.n_shared_values > 0 and is_constant(data, samples, 0)


@compiled_inline
def _count_values(splitter: ForestSplitter, samples: HostArray) -> int:
    """The values that a leaf stores: one for each output, or for each class that it holds."""
    params, data, class_weights = splitter.params, splitter.data, splitter.scratch.class_weights
    if not params.n_classes:
        return params.n_outputs
    count = 0
    for output in range(0 if _has_shared_value(params, data, samples) else params.n_outputs):
        start, stop = sum_classes(data, samples, output, class_weights)
        for channel in range(start, stop):
            count, class_weights[channel] = count + (class_weights[channel] > 0), 0
    return count


@compiled_helper
def write_nodes(splitter: ForestSplitter, tree: TreeBuffers, out: TreeArrays) -> None:
    """Write the tree as if it were the forest's first. `out` omits the shared values before it."""
    params, data, class_weights = splitter.params, splitter.data, splitter.scratch.class_weights
    root, gain_unit = tree.nodes[0], splitter.spec["gain_unit"]
    root["node_id"] = root["n_internal"] = root["n_values"] = root["n_bitsets"] = 0
    for index in range(len(out.columns)):
        node = tree.nodes[index]
        i, is_internal = node["node_id"], node["column"] != LEAF
        has_bitset = is_internal and data.is_categorical[node["column"]]
        out.columns[i], out.n_samples[i] = node["column"], node["n_samples"]
        samples = tree.samples[node["start"] :][: node["n_samples"]]
        weight = 0 if is_internal else _total_weight(samples)
        # A leaf has no threshold or gain, so those fields hold its weight and its impurity.
        out.thresholds[i] = node["threshold"] if is_internal else weight
        out.missing_left[i] = is_internal and node["missing_left"]
        out.gains[i] = node["gain"] * gain_unit if is_internal and node["gain"] > 0 else 0
        out.set_starts[i] = BITSET_WORDS * node["n_bitsets"] if has_bitset else NUMERIC
        for word in range(BITSET_WORDS * has_bitset):
            out.set_words[out.set_starts[i] + word] = tree.bitsets[index].view(np.uint32)[word]
        if is_internal:
            out.links[i] = 2 * node["n_internal"] + 1
            _number_children(node, has_bitset, tree.nodes)
        elif _has_shared_value(params, data, samples):
            out.links[i] = samples[0]["target"]
        else:
            out.links[i], first = params.n_shared_values + node["n_values"], node["n_values"]
            out.gains[i] = _write_values(params, data, samples, weight, class_weights, first, out)


@compiled_inline
def _total_weight(samples: HostArray) -> int:
    weight = 0
    for i in range(len(samples)):
        weight += samples[i]["weight"]
    return weight


@compiled_inline
def _number_children(node: Any, has_bitset: bool, nodes: HostArray) -> None:
    """Give both children their ids, and replace their subtree counts by offsets."""
    left, right = nodes[node["left_child"]], nodes[node["left_child"] + 1]
    n_internal, n_bitsets = node["n_internal"] + 1, node["n_bitsets"] + has_bitset
    left["node_id"], right["node_id"] = 2 * n_internal - 1, 2 * n_internal
    right["n_internal"], left["n_internal"] = n_internal + left["n_internal"], n_internal
    right["n_values"], left["n_values"] = node["n_values"] + left["n_values"], node["n_values"]
    right["n_bitsets"], left["n_bitsets"] = n_bitsets + left["n_bitsets"], n_bitsets


@compiled_helper
def _write_values(
    params: ForestParams,
    data: ForestData,
    samples: HostArray,
    weight: int,
    class_weights: HostArray,
    first: int,
    out: TreeArrays,
) -> float:
    """Write a leaf's means or class fractions from index `first`. Return a regressor's impurity."""
    end, impurity = first, 0.0
    for output in range(params.n_outputs):
        if not params.n_classes:
            mean = target_of(data, samples[0], output)  # A pure leaf keeps its target exactly.
            if not is_constant(data, samples, output):
                total, scale = 0, scale_of(params, data, samples, output)
                for i in range(len(samples)):
                    total += amount_of(data, samples[i], output, scale)
                mean = data.origins[output] + total / weight / scale
                impurity += _impurity_of(params.takes_logs, data, samples, output, weight, mean)
            end = _put_value(out, end, output, mean)
            continue
        start, stop = sum_classes(data, samples, output, class_weights)
        for channel in range(start, stop):
            if class_weights[channel]:
                end = _put_value(out, end, channel, class_weights[channel] / weight)
                class_weights[channel] = 0
    out.is_last[end - 1] = True
    return impurity / params.n_outputs


@compiled_inline
def _impurity_of(
    is_poisson: int, data: ForestData, samples: HostArray, output: int, weight: int, mean: float
) -> float:
    """A leaf's variance, or half its Poisson deviance.

    The terms are divided by the largest deviation and summed as integers, so order has no effect.
    """
    spread, total = 0.0, 0
    for i in range(len(samples)):
        spread = max(spread, abs(target_of(data, samples[i], output) - mean))
    for i in range(len(samples)):
        target = target_of(data, samples[i], output)
        term = (target - mean) / spread
        if not is_poisson:
            term *= term
        elif target > 0 and mean > 0:
            term = target / spread * log(target / mean) - term
        else:
            term = abs(term)
        total += int(np.rint(samples[i]["weight"] / weight * term * _IMPURITY_SCALE))
    return max(total, 0) / _IMPURITY_SCALE * spread * (1.0 if is_poisson else spread)


@compiled_inline
def _put_value(out: TreeArrays, index: int, channel: int, value: float) -> int:
    out.values[index], out.outputs[index], out.is_last[index] = value, channel, False
    return index + 1
