"""The frontier of a tree: a binary heap of the nodes that have a split but no children yet.

With `max_leaf_nodes`, the node with the largest gain comes first (best-first growth). Otherwise,
and in a tie, the leftmost node does, which gives depth-first growth.
"""

import numpy as np

from breakeven.cpu.jit import Integer, compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import HostArray


@compiled_inline
def _precedes(nodes: HostArray, first: int, second: int, best_first: bool) -> bool:
    if best_first and nodes[first]["gain"] != nodes[second]["gain"]:
        return nodes[first]["gain"] > nodes[second]["gain"]
    return nodes[first]["start"] < nodes[second]["start"]


@compiled_helper
def push(heap: HostArray, size: int, nodes: HostArray, node: int, best_first: bool) -> int:
    """Add the node unless it is a leaf, and return the heap's new size."""
    if nodes[node]["column"] == LEAF:
        return size
    i = size
    while i and _precedes(nodes, node, heap[(i - 1) >> 1], best_first):
        heap[i], i = heap[(i - 1) >> 1], (i - 1) >> 1
    heap[i] = node
    return size + 1


@compiled_helper
def pop(heap: HostArray, new_size: int, nodes: HostArray, best_first: bool) -> int:
    """Remove and return the first node of a heap that holds `new_size + 1`."""
    first, last, i = heap[0], heap[new_size], 0
    while 2 * i + 1 < new_size:
        child = 2 * i + 1
        child += child + 1 < new_size and _precedes(nodes, heap[child + 1], heap[child], best_first)
        if not _precedes(nodes, heap[child], last, best_first):
            break
        heap[i], i = heap[child], child
    heap[i] = last
    return first


@compiled
def mark_best_first(
    member: Member, nodes: HostArray, n_trees: int, max_splits: int, is_kept: HostArray
) -> None:
    """In trees grown level by level, mark the splits that best-first growth would have made.

    The roots come first in `nodes`. Deeper levels can only displace marked splits, so a split that
    is unmarked now will never be needed.
    """
    heap = np.empty(min(max_splits + 2, len(nodes)), np.int64)
    for root in range(member.rank, n_trees, member.size):
        size = push(heap, 0, nodes, root, True)
        for _ in range(max_splits):
            if not size:
                break
            size -= 1
            node = pop(heap, size, nodes, True)
            is_kept[node] = True
            left: Integer = np.int64(nodes[node]["left_child"])
            if left >= 0:
                size = push(heap, push(heap, size, nodes, left, True), nodes, left + 1, True)
