"""Shallow trees as complete binary trees, which a GPU walks in half the time.

A tree lies in an array as a binary heap does: the root is at 1, and the children of node i are at
2i and 2i + 1. Every row then takes the same number of steps, with no links to follow, and a warp's
rows read neighbouring nodes. A leaf above the last level gives its value to all places below it.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.data.memory import Memory
from breakeven.trees.bin_thresholds import round_down
from breakeven.trees.ensemble import LEAF, Ensemble
from breakeven.utils.arrays import Array, DType, HostArray

_MAX_DEPTH, _MAX_PLACES_PER_NODE, _MAX_PLACES = 10, 4, 1 << 26


class CompleteTrees(NamedTuple):
    nodes: Array  # [tree, position]: the bytes of complete_trees.cu's `HeapNode`s
    values: Array  # [tree, position - 2**depth]
    depth: int


def pack_complete(ensemble: Ensemble, dtype: DType, memory: Memory) -> CompleteTrees | None:
    """Pack numeric trees of one output, unless padding would make them much larger."""
    key = "complete", dtype, memory.gpu_index
    if key not in ensemble.packed:
        ensemble.packed[key] = _pack(ensemble, dtype, memory)
    return ensemble.packed[key]


def _pack(ensemble: Ensemble, dtype: DType, memory: Memory) -> CompleteTrees | None:
    is_shallow = ensemble.max_tree_nodes < 2 << _MAX_DEPTH
    if len(ensemble.baseline) > 1 or ensemble.categories or not is_shallow:
        return None
    # A model that joblib mapped from a file is read-only, which Numba treats as another type.
    names = "roots", "columns", "links", "missing_left", "thresholds", "values"
    *fields, thresholds, values = (
        np.require(getattr(ensemble, n), None, ["C", "W"]) for n in names
    )
    positions = np.ones(len(thresholds), np.int32)
    depth = _find_positions(tuple(fields), positions)
    max_places = min(_MAX_PLACES_PER_NODE * len(positions), _MAX_PLACES)
    if depth > _MAX_DEPTH or not 0 < ensemble.n_trees << depth <= max_places:
        return None
    node_dtype = np.dtype([("word", np.int32), ("threshold", dtype)], align=True)
    nodes, leaves = (np.zeros((ensemble.n_trees, 1 << depth), t) for t in (node_dtype, np.float64))
    indices = np.cumsum(np.bincount(ensemble.used_columns)) - 1
    _fill_places(tuple(fields), thresholds, values, indices, positions, nodes, leaves)
    return CompleteTrees(memory.to_device(nodes.view(np.uint8)), memory.to_device(leaves), depth)


@compiled
def _find_positions(fields: Any, out: HostArray) -> int:
    """Give each node below a root its position. Return the depth, or any that is too large."""
    (roots, columns, links, _), depth = fields, 0
    for tree in range(len(roots) - 1):
        for node in range(roots[tree], roots[tree + 1]):
            if columns[node] != LEAF and depth <= _MAX_DEPTH:
                left = roots[tree] + links[node]
                out[left], out[left + 1] = 2 * out[node], 2 * out[node] + 1
                depth += out[left] >> depth > 1
    return depth


@compiled
def _fill_places(
    fields: Any,
    thresholds: HostArray,
    values: HostArray,
    column_indices: HostArray,
    positions: HostArray,
    nodes: HostArray,
    leaves: HostArray,
) -> None:
    (roots, columns, links, missing_left), width = fields, leaves.shape[1]
    rounded = np.empty(len(thresholds), nodes["threshold"].dtype)
    round_down(thresholds, rounded)
    for tree in range(len(roots) - 1):
        for node in range(roots[tree], roots[tree + 1]):
            first, count = np.int64(positions[node]), 1
            if columns[node] != LEAF:
                nodes[tree, first]["word"] = 2 * column_indices[columns[node]] + missing_left[node]
                nodes[tree, first]["threshold"] = rounded[node]
                continue
            while first < width:
                first, count = 2 * first, 2 * count
            for place in range(first - width, first - width + count):
                leaves[tree, place] = values[links[node]]
