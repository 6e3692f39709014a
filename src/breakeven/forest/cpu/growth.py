"""One tree's nodes, from its bag on. The twin of cuda/bags.cu and cuda/divide.cu."""

from typing import Any

import numpy as np

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.simd import load, store
from breakeven.cpu.team import Member, is_cancelled
from breakeven.forest.bagging import balanced_weight
from breakeven.forest.cpu.scratch import Scratch, Tree, is_constant, offset_of, scale_of
from breakeven.forest.cpu.search import search
from breakeven.forest.cpu.sparse import Lists
from breakeven.forest.frontier import pop, push
from breakeven.forest.layout import CODE_BITS, LEFT_CHILD, MISSING, SET_BYTES, Data, Rules
from breakeven.trees.draws import mix
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import HostArray


@compiled_helper
def grow_nodes(
    member: Member,
    rules: Rules,
    data: Data,
    lists: Lists,
    spec: Any,
    factors: HostArray,
    tree: Tree,
    scratch: Scratch,
) -> int:
    """Returns their number."""
    nodes, by_gain = tree.nodes, rules.most_leaves > 0
    _set_node(nodes[0], spec["key"], 0, _fill_bag(rules, data, factors, tree), 0)
    n_nodes, n_tried, size = 1, 0, 0
    while not is_cancelled(member):
        for node in range(n_tried, n_nodes):
            _try_to_split(member, rules, data, lists, spec, tree, node, scratch)
            size = push(tree.heap, size, nodes, node, by_gain)
        if not size or n_nodes + 1 == 2 * rules.most_leaves:
            break
        size -= 1
        fork = nodes[pop(tree.heap, size, nodes, by_gain)]
        start, n_left, depth = fork["start"], fork["n_left"], fork["depth"] + 1
        keys = mix(fork["key"], LEFT_CHILD), mix(fork["key"], LEFT_CHILD + 1)
        _set_node(nodes[n_nodes], keys[0], start, n_left, depth)
        _set_node(nodes[n_nodes + 1], keys[1], start + n_left, fork["n_rows"] - n_left, depth)
        fork["children"], n_tried, n_nodes = n_nodes, n_nodes, n_nodes + 2
    for node in tree.heap[:size]:
        nodes[node]["column"] = LEAF
    return n_nodes


@compiled_inline
def _fill_bag(rules: Rules, data: Data, factors: HostArray, tree: Tree) -> int:
    size = 0
    for row in range(rules.n_rows):
        weight = data.weights[row] if len(data.weights) else tree.counts[row]
        if weight:
            entry = tree.entries[size]
            entry["row"], entry["target"] = row, data.targets[0, row]
            entry["weight"] = (
                balanced_weight(weight, data.targets, row, factors) if len(factors) else weight
            )
            size += 1
    return size


@compiled_inline
def _set_node(node: Any, key: int, start: int, n_rows: int, depth: int) -> None:
    node["key"], node["start"], node["n_rows"], node["depth"] = key, start, n_rows, depth
    node["column"] = LEAF


@compiled_helper
def _try_to_split(
    member: Member,
    rules: Rules,
    data: Data,
    lists: Lists,
    spec: Any,
    tree: Tree,
    index: int,
    scratch: Scratch,
) -> None:
    node, best = tree.nodes[index], scratch.best[0]
    if node["n_rows"] < rules.least_split_rows or node["depth"] >= rules.most_depth:
        return
    entries, is_pure = tree.entries[node["start"] :][: node["n_rows"]], True
    for output in range(rules.n_outputs):
        is_pure = is_pure and is_constant(data, entries, output)
    if is_pure:
        return
    scale = 1.0 if rules.n_classes else np.inf
    for output in range(0 if rules.n_classes else rules.n_outputs):
        scale = min(scale, scale_of(rules, data, entries, output))
    scratch.scale[0], ratio = scale, rules.scale / scale
    search(member, rules, data, lists, spec, node["key"], entries, scratch)
    gain = best["gain"] * ratio * (1.0 if rules.takes_logs else ratio)
    if best["gain"] == -np.inf or gain < spec["least_gain"]:
        return
    column = best["column"]
    node["n_left"], below, above = _partition(rules, data, best, entries, tree.spare)
    node["column"], node["gain"], node["missing_left"] = column, gain, best["missing_left"]
    if data.is_categorical[column]:
        node["threshold"] = 0
        for byte in range(SET_BYTES):
            tree.sets[index, byte] = best["set"][byte]
    else:
        node["threshold"] = _threshold(rules, data, best, below, above)


@compiled_inline
def _partition(
    rules: Rules, data: Data, best: Any, entries: HostArray, spare: HostArray
) -> tuple[int, int, int]:
    """Returns the rows on the left, and the codes next to the cut on either side."""
    codes = pointer(data.codes.ctypes.data, data.codes[0, 0, 0])
    offset, is_categorical = offset_of(rules, best["column"]), data.is_categorical[best["column"]]
    cut, missing_left = np.int64(best["cut"]), best["missing_left"]
    words, spare_words = entries.view(np.int64), spare.view(np.int64)
    n_left: Integer = 0
    below: Integer = 0
    above: Integer = MISSING
    for i in range(len(entries)):
        code = np.int64(codes[offset + (np.int64(entries[i]["row"]) << rules.stripe_bits)])
        # Masks, since the compiler turns choices into branches, and half of these would miss.
        low = code - cut - 1 >> 63
        below, above = max(below, code & low), min(above, code | low & MISSING)
        if is_categorical:
            low = np.int64(best["set"][code >> 3 & SET_BYTES - 1] >> (code & 7)) & (code != MISSING)
        entry = load(words, 2 * i, 2)
        store(words, 2 * n_left, entry)
        store(spare_words, 2 * (i - n_left), entry)
        n_left += low & 1 | code + 1 >> CODE_BITS & missing_left
    right = entries[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
    return n_left, below, above


@compiled_inline
def _threshold(rules: Rules, data: Data, best: Any, below: int, above: int) -> float:
    """Midway between the node's own values, or as drawn, if that keeps all its rows in place."""
    if above == MISSING:
        return np.inf
    tops, edges = data.tops[best["column"]], data.edges[best["column"]]
    wanted = best["threshold"] if rules.is_random else tops[below] / 2 + tops[above] / 2
    if data.is_exact[best["column"]]:
        return wanted if tops[below] <= wanted < tops[above] else tops[below]
    return edges[below] if wanted < edges[below] else min(wanted, edges[above - 1])
