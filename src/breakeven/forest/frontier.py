"""The order in which forks get children: by gain under `max_leaf_nodes`, and else depth first."""

import numpy as np

from breakeven.cpu.jit import Integer, compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import HostArray


@compiled_inline
def _precedes(nodes: HostArray, first: int, second: int, by_gain: bool) -> bool:
    if by_gain and nodes[first]["gain"] != nodes[second]["gain"]:
        return nodes[first]["gain"] > nodes[second]["gain"]
    return nodes[first]["start"] < nodes[second]["start"]


@compiled_helper
def push(heap: HostArray, size: int, nodes: HostArray, node: int, by_gain: bool) -> int:
    """Only a fork joins the heap. Returns its new size."""
    if nodes[node]["column"] == LEAF:
        return size
    at = size
    while at and _precedes(nodes, node, heap[(at - 1) >> 1], by_gain):
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = node
    return size + 1


@compiled_helper
def pop(heap: HostArray, size: int, nodes: HostArray, by_gain: bool) -> int:
    """The first fork. `size` no longer counts it."""
    first, last, at = heap[0], heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _precedes(nodes, heap[child + 1], heap[child], by_gain)
        if not _precedes(nodes, heap[child], last, by_gain):
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return first


@compiled
def mark_best(
    member: Member, nodes: HostArray, n_trees: int, n_forks: int, is_kept: HostArray
) -> None:
    """The forks that growth by gain would take first. The roots lead `nodes`.

    Deeper levels can only displace forks, so one that is unmarked now will never be needed.
    """
    heap = np.empty(min(n_forks + 2, len(nodes)), np.int64)
    for root in range(member.rank, n_trees, member.size):
        size = push(heap, 0, nodes, root, True)
        for _ in range(n_forks):
            if not size:
                break
            size -= 1
            fork = pop(heap, size, nodes, True)
            is_kept[fork] = True
            left: Integer = np.int64(nodes[fork]["children"])
            if left >= 0:
                size = push(heap, push(heap, size, nodes, left, True), nodes, left + 1, True)
