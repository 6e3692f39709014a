"""The writer, which turns a grown tree into the arrays of an `Ensemble`. The twin of writer.cu.

Back ends create nodes in different orders, so the stored order is defined by the tree's shape
alone: the k-th internal node in preorder, counting from 0, has the children 2k + 1 and 2k + 2.
Leaf values and bitsets are in preorder too. A bottom-up pass counts all three in each subtree,
and a top-down pass turns those counts into offsets and writes the nodes.

The bottom-up pass also does cost-complexity pruning. A subtree's *saving* is the decrease in
impurity that its splits give, minus `ccp_alpha` for each. One that saves nothing becomes a leaf.
"""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest.cpu.bounds import clip_leaf
from breakeven.forest.cpu.scratch import ForestSplitter, TreeBuffers
from breakeven.forest.cpu.targets import is_constant, sum_classes
from breakeven.forest.cpu.values import impurity_of, total_weight, value_of
from breakeven.forest.structs import BITSET_WORDS, ForestData, ForestParams, TreeArrays
from breakeven.trees.ensemble import LEAF, NUMERIC
from breakeven.utils.arrays import HostArray


@compiled_helper
def count_subtrees(splitter: ForestSplitter, tree: TreeBuffers, n_nodes: int) -> None:
    """Prune, and count the internal nodes, leaf values and bitsets in each node's subtree."""
    for index in range(n_nodes - 1, -1, -1):
        node = tree.nodes[index]
        node["node_id"] = -1
        if splitter.spec["ccp_alpha"]:
            _prune(splitter.spec, node, tree.nodes)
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
def _prune(spec: Any, node: Any, nodes: HostArray) -> None:
    saving = 0.0
    if node["column"] != LEAF:
        saving = node["gain"] * spec["gain_unit"] - spec["ccp_alpha"]
        for child in range(node["left_child"], node["left_child"] + 2):
            saving += np.int64(nodes[child]["key"]).view(np.float64)
    if saving <= 0:
        node["column"], saving = LEAF, 0.0
    node["key"] = np.float64(saving).view(np.int64)


@compiled_inline
def _has_shared_value(params: ForestParams, data: ForestData, samples: HostArray) -> bool:
    return params.n_shared_values > 0 and is_constant(data, samples, 0)


@compiled_inline
def _count_values(splitter: ForestSplitter, samples: HostArray) -> int:
    """The values that a leaf stores: one for each output, or for each class that it holds."""
    params, data, class_weights = splitter.params, splitter.data, splitter.scratch.class_weights
    if not params.n_classes or params.has_bounds:
        return params.n_classes or params.n_outputs
    count = 0
    for output in range(0 if _has_shared_value(params, data, samples) else params.n_outputs):
        start, stop = sum_classes(data, samples, output, class_weights)
        for channel in range(start, stop):
            count, class_weights[channel] = count + (class_weights[channel] > 0), 0
    return count


@compiled_helper
def write_nodes(splitter: ForestSplitter, tree: TreeBuffers, n_nodes: int, out: TreeArrays) -> None:
    """Write the tree as if it were the forest's first. `out` omits the shared values before it."""
    params, data, class_weights = splitter.params, splitter.data, splitter.scratch.class_weights
    root, gain_unit = tree.nodes[0], splitter.spec["gain_unit"]
    root["node_id"] = root["n_internal"] = root["n_values"] = root["n_bitsets"] = 0
    for index in range(n_nodes):
        node = tree.nodes[index]
        i, is_internal = node["node_id"], node["column"] != LEAF
        if i < 0:  # The descendants of a pruned node never get an id.
            continue
        has_bitset = is_internal and data.is_categorical[node["column"]]
        out.columns[i], out.n_samples[i] = node["column"], node["n_samples"]
        samples = tree.samples[node["start"] :][: node["n_samples"]]
        weight = 0 if is_internal else total_weight(samples)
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
            if params.has_bounds:
                clip_leaf(params, data, tree, index, out)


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
    """Write a leaf's values from index `first`. Return a regressor's impurity."""
    end, impurity = first, 0.0
    for output in range(params.n_outputs):
        if not params.n_classes:
            value = value_of(params, data, samples, output, weight)
            impurity += impurity_of(params, data, samples, output, weight, value)
            end = _put_value(out, end, output, value)
            continue
        start, stop = sum_classes(data, samples, output, class_weights)
        for channel in range(start, stop):
            if class_weights[channel]:
                end = _put_value(out, end, channel, class_weights[channel] / weight)
                class_weights[channel] = 0
    out.is_last[end - 1] = True
    return impurity / params.n_outputs


@compiled_inline
def _put_value(out: TreeArrays, index: int, channel: int, value: float) -> int:
    out.values[index], out.outputs[index], out.is_last[index] = value, channel, False
    return index + 1
