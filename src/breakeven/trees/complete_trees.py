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
from breakeven.trees.structs import MAX_COMPLETE_OUTPUTS
from breakeven.utils.arrays import Array, DType, HostArray

_MAX_DEPTH, _MAX_PLACES_PER_NODE, _MAX_PLACES = 10, 4, 1 << 26


class CompleteTrees(NamedTuple):
    nodes: Array  # [tree, position]: the bytes of complete_trees.cu's `HeapNode`s
    values: Array  # [tree, position - 2**depth, output]
    depth: int
    used_columns: Array


def pack_complete(ensemble: Ensemble, dtype: DType, memory: Memory) -> CompleteTrees | None:
    """Pack numeric trees of few outputs, unless padding would make them much larger."""
    key = "complete", dtype, memory.gpu_index
    if key not in ensemble.packed:
        ensemble.packed[key] = _pack(ensemble, dtype, memory)
    return ensemble.packed[key]


def _pack(ensemble: Ensemble, dtype: DType, memory: Memory) -> CompleteTrees | None:
    is_shallow = ensemble.max_tree_nodes < 2 << _MAX_DEPTH
    if len(ensemble.baseline) > MAX_COMPLETE_OUTPUTS or ensemble.categories or not is_shallow:
        return None
    # A model that joblib mapped from a file is read-only, which Numba treats as another type.
    names = (
        "roots",
        "columns",
        "links",
        "missing_left",
        "thresholds",
        "values",
        "outputs",
        "is_last",
    )
    arrays = tuple(np.require(getattr(ensemble, name), None, ["C", "W"]) for name in names)
    fields, thresholds, entries = arrays[:4], arrays[4], arrays[5:]
    positions = np.ones(len(thresholds), np.int32)
    depth = _find_positions(fields, positions)
    max_places = min(_MAX_PLACES_PER_NODE * len(positions), _MAX_PLACES)
    if depth > _MAX_DEPTH or not 0 < ensemble.n_trees << depth <= max_places:
        return None
    node_dtype = np.dtype([("word", np.int32), ("threshold", dtype)], align=True)
    nodes = np.zeros((ensemble.n_trees, 1 << depth), node_dtype)
    leaves = np.full((*nodes.shape, len(ensemble.baseline)), -0.0)  # Adding this changes no bit.
    indices = np.cumsum(np.bincount(ensemble.used_columns)) - 1
    _fill_places(fields, thresholds, entries, indices, positions, nodes, leaves)
    upload = memory.to_device
    return CompleteTrees(
        upload(nodes.view(np.uint8)), upload(leaves), depth, upload(ensemble.used_columns)
    )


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
    entries: Any,
    column_indices: HostArray,
    positions: HostArray,
    nodes: HostArray,
    leaves: HostArray,
) -> None:
    (roots, columns, links, missing_left), width = fields, leaves.shape[1]
    values, outputs, is_last = entries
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
            for entry in range(links[node], len(values)):
                for place in range(first - width, first - width + count):
                    leaves[tree, place, outputs[entry]] = values[entry]
                if is_last[entry]:
                    break
