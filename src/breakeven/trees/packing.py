"""Packing an `Ensemble` into the form that the prediction kernels read.

Reading nodes is most of a prediction's work, so a packed node is as small as it can be: one integer
word, and a threshold in the input's dtype. From its highest bits down, an internal node's word is

    left child | index into `used_columns` | CATEGORICAL | MISSING_LEFT

A leaf's word is negative: it is the bitwise complement of the index of the leaf's first entry.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.data.memory import Memory
from breakeven.trees.bin_thresholds import MIN_CELLS_PER_THREAD, round_down
from breakeven.trees.categories import category_lookup
from breakeven.trees.cpu.tiles import TILE_ROWS
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.trees.structs import (
    CATEGORICAL,
    FLAG_BITS,
    MISSING_LEFT,
    CategoryLookup,
    LeafEntry,
    PackedTrees,
)
from breakeven.utils.arrays import Array, DType, HostArray

# On the CPU, testing a whole tile at this many nodes costs as much as walking one row down a tree.
SCANNED_NODES_PER_WALK = 2


class Traversal(NamedTuple):
    """What a prediction kernel is to do with a block of rows.

    It adds the leaves' values to `sums`, or writes the leaves to `leaves`. The other one is empty.
    """

    columns: HostArray  # where the ensemble's used columns are in the block
    first_tree: int
    stop_tree: int
    # Row r leaves out tree t if bit `t % 8` of `skipped[t // 8, r]` is set. It may be empty.
    skipped: HostArray = np.empty((0, 0), np.uint8)
    sums: Array = np.empty((0, 0))  # [row, output]
    leaves: Array = np.empty((0, 0), np.int32)  # [row, tree]


def pack(ensemble: Ensemble, dtype: DType, memory: Memory) -> tuple[PackedTrees, CategoryLookup]:
    """Pack the trees for one input dtype and device. A cache makes them cross the bus once."""
    key = dtype, memory.gpu_index
    if key not in ensemble.packed:
        trees = _pack_on_host(ensemble, dtype)
        if memory.gpu_index is not None:  # CuPy has no structured arrays, so those go as bytes.
            trees = trees._replace(nodes=trees.nodes.view("u1"), entries=trees.entries.view("u1"))
            trees = PackedTrees._make(
                x if isinstance(x, int) else memory.to_device(x) for x in trees
            )
        lookup = category_lookup(ensemble.categories, ensemble.used_columns)
        ensemble.packed[key] = trees, CategoryLookup(*map(memory.to_device, lookup))
    return ensemble.packed[key]


def word_dtype(ensemble: Ensemble) -> DType:
    """Return the smallest type that holds a node's word."""
    fits_int32 = ensemble.max_tree_nodes << _child_shift(ensemble) < 2**31
    return np.dtype(np.int32 if fits_int32 else np.int64)


def _child_shift(ensemble: Ensemble) -> int:
    return FLAG_BITS + (len(ensemble.used_columns) - 1).bit_length()


def _pack_on_host(ensemble: Ensemble, dtype: DType) -> PackedTrees:
    # A model that joblib mapped from a file is read-only, which Numba treats as another type.
    fields = ensemble.columns, ensemble.links, ensemble.thresholds, ensemble.missing_left
    columns, links, thresholds, missing_left, set_starts, set_words, roots = (
        np.require(array, requirements=["C", "W"])
        for array in (*fields, ensemble.set_starts, ensemble.set_words, ensemble.roots)
    )
    node_dtype = np.dtype([("word", word_dtype(ensemble)), ("threshold", dtype)], align=True)
    nodes, shift = np.empty(len(columns), node_dtype), _child_shift(ensemble)
    column_indices = np.cumsum(np.bincount(ensemble.used_columns)) - 1
    node_fields = columns, links, thresholds, missing_left, set_starts
    n_threads = team_size(len(nodes), MIN_CELLS_PER_THREAD)
    run_team(n_threads, _pack_nodes, node_fields, column_indices, shift, nodes)

    entries = np.empty(len(ensemble.values), LeafEntry.dtype)
    entries["value"], entries["output"] = ensemble.values, ensemble.outputs
    entries["is_last"] = ensemble.is_last
    scan_nodes = _find_scan_nodes(roots, columns, set_starts)
    sets = set_starts if ensemble.categories else set_starts[:0], set_words
    scan = scan_nodes, np.searchsorted(scan_nodes, roots)
    return PackedTrees(nodes, roots, entries, *sets, ensemble.used_columns, shift, *scan)


@compiled
def _pack_nodes(
    member: Member, node_fields: Any, column_indices: HostArray, child_shift: int, nodes: HostArray
) -> None:
    columns, links, thresholds, missing_left, set_starts = node_fields
    start, stop = static_range(member, len(nodes), 1)
    for i in range(start, stop):
        flags = MISSING_LEFT * missing_left[i] | CATEGORICAL * (set_starts[i] != NUMERIC)
        word = np.int64(links[i]) << child_shift | column_indices[columns[i]] << FLAG_BITS | flags
        nodes[i]["word"] = ~links[i] if columns[i] == LEAF else word
    round_down(thresholds[start:stop], nodes["threshold"][start:stop])


def _find_scan_nodes(roots: HostArray, columns: HostArray, set_starts: HostArray) -> HostArray:
    """Return the internal nodes of the trees that the CPU may scan: small ones without sets."""
    sizes = np.diff(roots)
    is_small = sizes // 2 <= SCANNED_NODES_PER_WALK * TILE_ROWS
    tree_of_node = np.repeat(np.flatnonzero(is_small), sizes[is_small])
    nodes = np.arange(len(tree_of_node)) + np.cumsum(sizes * ~is_small)[tree_of_node]
    tree_has_sets = np.isin(tree_of_node, tree_of_node[set_starts[nodes] != NUMERIC])
    return nodes[(columns[nodes] != LEAF) & ~tree_has_sets]
