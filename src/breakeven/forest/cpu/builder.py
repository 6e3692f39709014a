"""The builder, which grows one tree node by node. The twin of cuda/builder.cu."""

from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.team import is_cancelled
from breakeven.forest.bootstrap import balanced_weight
from breakeven.forest.cpu.bounds import bound_children
from breakeven.forest.cpu.medians import sort_samples
from breakeven.forest.cpu.partitioner import partition, set_thresholds
from breakeven.forest.cpu.scratch import ForestSplitter, TreeBuffers
from breakeven.forest.cpu.splitter import find_split
from breakeven.forest.cpu.targets import is_constant, scale_of
from breakeven.forest.frontier import pop, push
from breakeven.forest.structs import BITSET_BYTES, CHILD_KEY, ForestData
from breakeven.trees.ensemble import LEAF
from breakeven.trees.rng import mix
from breakeven.utils.arrays import HostArray


@compiled_helper
def build_tree(splitter: ForestSplitter, class_factors: HostArray, tree: TreeBuffers) -> int:
    """Fill `tree.nodes` from the bootstrap sample in `tree.counts`. Return the number of nodes."""
    nodes, frontier, max_leaves = tree.nodes, tree.frontier, splitter.params.max_leaf_nodes
    n_samples, best_first = _init_samples(splitter.data, class_factors, tree), max_leaves > 0
    _init_node(nodes[0], splitter.spec["root_key"], 0, n_samples, 0)
    if splitter.params.has_bounds:
        tree.bounds[0, 0], tree.bounds[0, 1] = -np.inf, np.inf
    n_nodes, first_new, n_frontier = 1, 0, 0
    while not is_cancelled(splitter.member):
        for index in range(first_new, n_nodes):
            _try_to_split(splitter, tree, index)
            n_frontier = push(frontier, n_frontier, nodes, index, best_first)
        if not n_frontier or n_nodes + 1 == 2 * max_leaves:
            break
        n_frontier -= 1
        parent_index = pop(frontier, n_frontier, nodes, best_first)
        parent = nodes[parent_index]
        start, n_left, depth = parent["start"], parent["n_left"], parent["depth"] + 1
        keys = mix(parent["key"], CHILD_KEY), mix(parent["key"], CHILD_KEY + 1)
        _init_node(nodes[n_nodes], keys[0], start, n_left, depth)
        _init_node(nodes[n_nodes + 1], keys[1], start + n_left, parent["n_samples"] - n_left, depth)
        parent["left_child"], first_new, n_nodes = n_nodes, n_nodes, n_nodes + 2
        if splitter.params.has_bounds:
            bound_children(splitter.params, splitter.data, tree, parent_index)
    for index in frontier[:n_frontier]:  # The limit on leaves left these splits unused.
        nodes[index]["column"] = LEAF
    set_thresholds(splitter.params, splitter.data, nodes[:n_nodes], tree.gaps)
    return n_nodes


@compiled_inline
def _init_samples(data: ForestData, class_factors: HostArray, tree: TreeBuffers) -> int:
    """Make a sample of each row that has a weight, and return their number."""
    n_samples = 0
    for row in range(len(tree.counts)):
        weight = data.weights[row] if len(data.weights) else tree.counts[row]
        if weight:
            if len(class_factors):
                weight = balanced_weight(weight, data.targets, row, class_factors)
            sample = tree.samples[n_samples]
            sample["row"], sample["weight"], sample["target"] = row, weight, data.targets[0, row]
            n_samples += 1
    return n_samples


@compiled_inline
def _init_node(node: Any, key: int, start: int, n_samples: int, depth: int) -> None:
    node["key"], node["start"], node["n_samples"], node["depth"] = key, start, n_samples, depth
    node["column"] = LEAF


@compiled_helper
def _try_to_split(splitter: ForestSplitter, tree: TreeBuffers, index: int) -> None:
    """Give the node its best split and partition its samples, unless it must stay a leaf."""
    params, data, scratch = splitter.params, splitter.data, splitter.scratch
    node, best = tree.nodes[index], scratch.best[0]
    if node["n_samples"] < params.min_samples_split or node["depth"] >= params.max_depth:
        return
    samples, is_pure = tree.samples[node["start"] :][: node["n_samples"]], True
    for output in range(params.n_outputs):
        is_pure = is_pure and is_constant(data, samples, output)
    if is_pure:
        return
    scale = 1.0 if params.n_classes else np.inf
    for output in range(0 if params.n_classes else params.n_outputs):
        scale = min(scale, scale_of(params, data, samples, output))
    scratch.scale[0], ratio = scale, params.scale / scale
    if params.has_bounds:
        scratch.bounds[0], scratch.bounds[1] = tree.bounds[index, 0], tree.bounds[index, 1]
    for output in range(len(scratch.sorted_samples)):
        sort_samples(data, samples, output, scale, scratch.sorted_samples[output])
    find_split(splitter, node["key"], samples)
    # Convert the gain from the node's scale to the forest's, so that nodes can be compared.
    is_squared = not (params.takes_logs or params.takes_medians)
    gain = best["gain"] / best["shrinkage"] * ratio * (ratio if is_squared else 1.0)
    if best["gain"] == -np.inf or gain < splitter.spec["min_gain"]:
        return
    column = best["column"]
    node["n_left"], below, above = partition(params, data, scratch, samples, tree.spare)
    node["column"], node["gain"], node["missing_left"] = column, gain, best["missing_left"]
    node["threshold"], tree.gaps[index, 0], tree.gaps[index, 1] = best["threshold"], below, above
    for byte in range(BITSET_BYTES * data.is_categorical[column]):
        tree.bitsets[index, byte] = best["bitset"][byte]
