"""The kernels that turn an ensemble's nodes into a `SplitTable`.

A task is a tree and one of its outputs.
"""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled, compiled_helper
from breakeven.cpu.team import Member, is_cancelled
from breakeven.cuda.structs import Record
from breakeven.shap.structs import (
    EARLIER_SHARE,
    IS_LAST_CHILD,
    IS_RIGHT_CHILD,
    IS_RIGHT_OF_EARLIER,
    LEAF_VALUE,
    LEFT,
    LEFT_IS_LEAF,
    MISSING_GOES_LEFT,
    RIGHT,
    RIGHT_IS_LEAF,
    SHARE,
    SplitTable,
)
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import HostArray

# The kernels tell a row's side by the sign of a share, so none may be 0, even as a float32.
_MIN_SHARE = 1e-30


class Nodes(NamedTuple):
    """The arrays of an `Ensemble`."""

    roots: HostArray
    columns: HostArray
    links: HostArray
    thresholds: HostArray
    missing_left: HostArray
    set_starts: HostArray
    n_samples: HostArray
    set_words: HostArray
    values: HostArray
    outputs: HostArray
    is_last: HostArray


class Summary(Record):
    """A subtree, as one output sees it."""

    cover: np.float64
    mean: np.float64  # of the leaves, by their cover
    range: np.float64  # of the leaves. It is only set for a whole tree.
    n_splits: np.int64  # Those whose leaves are all equal do not count.


_SUMMARY = Summary.dtype


@compiled
def summarize_trees(
    member: Member, nodes: Nodes, tasks: HostArray, prefers_counts: bool, out: HostArray
) -> None:
    subtrees = np.empty(_max_nodes(nodes), _SUMMARY)
    for task in range(member.rank, len(tasks), member.size):
        _summarize_subtrees(nodes, tasks[task, 0], tasks[task, 1], prefers_counts, subtrees)
        out[task] = subtrees[0]
        if is_cancelled(member):
            return


@compiled
def flatten_trees(
    member: Member,
    nodes: Nodes,
    tasks: HostArray,
    prefers_counts: bool,
    layout: Any,
    table: SplitTable,
) -> tuple[int, int]:
    """Fill the table. Returns the most levels and the most slots that this member met."""
    starts, column_indices, bounds, first_output = layout
    subtrees = np.empty(_max_nodes(nodes), _SUMMARY)
    # These have an item for each depth: the path's split there, and the side that it takes.
    path, sides, n_slots = np.empty((3, len(subtrees)), np.int64)
    pending = np.empty((len(subtrees), 3), np.int64)  # Each is a node, its depth and its side.
    n_levels = max_slots = 1
    for task in range(member.rank, len(tasks), member.size):
        tree, output = tasks[task, 0], tasks[task, 1]
        _summarize_subtrees(nodes, tree, output, prefers_counts, subtrees)
        root, n_pending = nodes.roots[tree], 1
        pending[0, 0], pending[0, 1], pending[0, 2] = 0, 0, LEFT
        for index in range(starts[task], starts[task + 1]):
            n_pending -= 1
            node, depth = root + pending[n_pending, 0], pending[n_pending, 1]
            path[depth], sides[depth] = index, pending[n_pending, 2]
            split = table.splits[index]
            split.column, split.output = column_indices[nodes.columns[node]], output - first_output
            split.depth, split.set_start = depth, nodes.set_starts[node]
            split.flags = MISSING_GOES_LEFT * nodes.missing_left[node]
            table.thresholds[index] = nodes.thresholds[node]
            _link_to_path(table, index, path, sides, n_slots)
            n_levels, max_slots = max(n_levels, depth + 1), max(max_slots, n_slots[depth])
            for side in (RIGHT, LEFT):
                child = nodes.links[node] + side
                share = _share(subtrees[child], subtrees[node - root])
                value = (subtrees[child].mean - subtrees[0].mean) / bounds[output]
                table.numbers[index, SHARE + side] = max(share, _MIN_SHARE)
                table.numbers[index, LEAF_VALUE + side] = value
                if subtrees[child].n_splits:
                    pending[n_pending, 0], pending[n_pending, 1] = child, depth + 1
                    pending[n_pending, 2] = side
                    n_pending += 1
                else:
                    split.flags |= LEFT_IS_LEAF << side
        if is_cancelled(member):
            break
    return n_levels, max_slots


@compiled_helper
def _link_to_path(
    table: SplitTable, index: int, path: HostArray, sides: HostArray, n_slots: HostArray
) -> None:
    """Set the fields of a split that refer to its ancestors."""
    split = table.splits[index]
    depth = split.depth
    split.parent = path[depth - 1] if depth else -1
    if sides[depth] == RIGHT:
        split.flags |= IS_RIGHT_CHILD | IS_LAST_CHILD
    elif depth and table.splits[split.parent].flags & RIGHT_IS_LEAF:
        split.flags |= IS_LAST_CHILD
    earlier = depth - 1
    while earlier >= 0 and table.splits[path[earlier]].column != split.column:
        earlier -= 1
    split.earlier, n_above = earlier, n_slots[depth - 1] if depth else 0
    if earlier < 0:
        split.slot, n_slots[depth], table.numbers[index, EARLIER_SHARE] = n_above, n_above + 1, 1.0
        return
    before, side = path[earlier], sides[earlier + 1]
    split.slot, n_slots[depth] = table.splits[before].slot, n_above
    split.flags |= IS_RIGHT_OF_EARLIER * side
    shares = table.numbers[before, EARLIER_SHARE] * table.numbers[before, SHARE + side]
    table.numbers[index, EARLIER_SHARE] = shares


@compiled_helper
def _summarize_subtrees(
    nodes: Nodes, tree: int, output: int, prefers_counts: bool, subtrees: HostArray
) -> None:
    """Summarise the subtree at each node of a tree, numbered from its root."""
    root, stop = nodes.roots[tree], nodes.roots[tree + 1]
    has_counts = has_covers = False
    for node in range(root, stop):
        if nodes.columns[node] == LEAF:
            has_counts |= nodes.n_samples[node] > 0
            has_covers |= nodes.thresholds[node] > 0
    uses_counts, lowest, highest = (
        has_counts and (prefers_counts or not has_covers),
        np.inf,
        -np.inf,
    )
    for node in range(stop - 1, root - 1, -1):
        own = subtrees[node - root]
        if nodes.columns[node] == LEAF:
            own.cover = max(nodes.n_samples[node] if uses_counts else nodes.thresholds[node], 0.0)
            own.mean, own.n_splits = _leaf_value(nodes, nodes.links[node], output), 0
            lowest, highest = min(lowest, own.mean), max(highest, own.mean)
            continue
        left, right = subtrees[nodes.links[node]], subtrees[nodes.links[node] + 1]
        own.cover, n_below = left.cover + right.cover, left.n_splits + right.n_splits
        own.mean = left.mean + _share(right, own) * (right.mean - left.mean)
        own.n_splits = n_below + (n_below > 0 or left.mean != right.mean)
    subtrees[0].range = highest - lowest


@compiled_helper
def _leaf_value(nodes: Nodes, entry: int, output: int) -> float:
    while nodes.outputs[entry] != output:
        if nodes.is_last[entry]:
            return 0.0
        entry += 1
    return nodes.values[entry]


@compiled_helper
def _share(child: Any, parent: Any) -> float:
    return child.cover / parent.cover if parent.cover else 0.5


@compiled_helper
def _max_nodes(nodes: Nodes) -> int:
    most = 1
    for tree in range(len(nodes.roots) - 1):
        most = max(most, nodes.roots[tree + 1] - nodes.roots[tree])
    return most
