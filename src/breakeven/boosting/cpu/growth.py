"""Best-first growth, several leaves a step.

Best-first order splits one leaf at a time: the one that gains most. Here a step *expands* a batch
of leaves, giving each child its rows, histogram and best split. The queue then replays best-first
order over what is known, until it comes to a leaf that has not been expanded. That leaf, and any
whose turn seems near, are the next batch. An expansion whose turn never comes is dropped, so the
tree does not depend on the batches.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.cpu.scoring import count_of, own_score, terms_of, value_of
from breakeven.boosting.layout import NOT_IN_TREE, Room, Rules, State
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.trees.draws import mix
from breakeven.utils.arrays import HostArray

# A gain this small beside the node's own score is rounding error.
_NOISE = 2.0**-48
# Splits get their turns by falling priority, which is ranked in sixteenths of an octave.
N_RANKS, _RANK_SHIFT = 256, 48


class Tree(NamedTuple):
    """One growing tree's part of the state."""

    growth: HostArray  # of one record, since Numba cannot return a tuple that holds a bare one
    nodes: HostArray
    splits: HostArray
    queue: HostArray


@compiled_inline
def tree_of(state: State, tree: int) -> Tree:
    return Tree(state.growth[tree:], state.nodes[tree], state.splits[tree], state.queue[tree])


@compiled_helper
def plant(
    rules: Rules, tree: Tree, gradient_scale: float, hessian_scale: float, n_rows: int, key: int
) -> None:
    growth, root = tree.growth[0], tree.nodes[0]
    growth["gradient_scale"], growth["hessian_scale"] = gradient_scale, hessian_scale
    growth["l1"], growth["l2"] = rules.l1 * gradient_scale, min(rules.l2 * hessian_scale, 1e100)
    growth["max_step"] = min(rules.max_step * gradient_scale / hessian_scale, 1e100)
    growth["least_gain"] = rules.least_gain * gradient_scale * gradient_scale / hessian_scale
    growth["least_hessian"] = min(max(np.ceil(rules.least_hessian * hessian_scale), 1), 2.0**62)
    growth["first_fresh"] = growth["n_queued"] = 0
    growth["n_nodes"] = growth["n_ordered"] = growth["n_slots"] = 1
    # The search fills in the sums.
    root["mass"], root["key"], root["lower"], root["upper"] = n_rows, key, -np.inf, np.inf
    root["start"] = root["left"] = root["depth"] = root["slot"] = root["order"] = 0
    root["parent"], root["n_path_columns"], root["priority"] = -1, 0, np.inf
    root["is_built"] = root["is_searched"] = True


@compiled_helper
def plan_step(
    rules: Rules,
    room: Room,
    tree: Tree,
    candidates: HostArray,
    directions: HostArray,
    ranks: HostArray,
) -> None:
    """Take in the fresh nodes' splits, and make the next ones. None means that the tree is done."""
    growth = tree.growth[0]
    for index in range(growth["first_fresh"], growth["n_nodes"]):
        _adopt_best(rules, tree, index, candidates[index - growth["first_fresh"]])
    if growth["first_fresh"] == 0:
        _enqueue(tree, 0)
    growth["first_fresh"] = growth["n_nodes"]

    _replay(rules, tree)
    n_wanted = rules.most_leaves - 1 - growth["n_ordered"] // 2
    if not (n_wanted and growth["n_queued"]):
        return
    n_known, best = growth["n_nodes"], tree.nodes[tree.queue[0]["node"]]["priority"]
    _expand(rules, room, tree, tree.queue[0]["node"], directions, n_wanted > 1)
    reach = int(n_wanted * room.foresight)
    if reach < 2:
        return
    last_rank = _last_rank_within(tree, n_known, best, reach, ranks)
    # Whatever happens, there must be room for the splits that are still wanted.
    limit = min(n_known + room.n_fresh, room.n_nodes - 2 * (n_wanted - 1))
    for index in range(n_known):
        priority, left = tree.nodes[index]["priority"], tree.nodes[index]["left"]
        is_near = priority > 0 and not left and _rank(priority, best) <= last_rank
        if is_near and growth["n_nodes"] < limit:
            _expand(rules, room, tree, index, directions, n_wanted > 1)


@compiled_inline
def _adopt_best(rules: Rules, tree: Tree, index: int, candidates: HostArray) -> None:
    """Of equal candidates, the first. A gain of 0 means that the node stays a leaf."""
    node, split = tree.nodes[index], tree.splits[index]
    above = node["priority"]
    split["gain"] = node["priority"] = 0.0
    if not node["is_searched"]:
        return
    terms = terms_of(rules, tree.growth[0], node, node["gradient"], node["mass"])
    if index == 0:
        node["value"] = value_of(terms, node["gradient"], node["mass"])
    best = 0
    for column in range(1, len(candidates)):
        if candidates[column]["gain"] > candidates[best]["gain"]:
            best = column
    score = own_score(terms, node["value"])
    gain = candidates[best]["gain"] - score
    if gain > max(tree.growth[0]["least_gain"], abs(score) * _NOISE):
        tree.splits[index] = candidates[best]
        split["gain"], node["priority"] = gain, min(above, gain)


@compiled_inline
def _replay(rules: Rules, tree: Tree) -> None:
    growth = tree.growth[0]
    while growth["n_queued"] and growth["n_ordered"] < 2 * rules.most_leaves - 1:
        left = tree.nodes[tree.queue[0]["node"]]["left"]
        if not left:
            return
        _dequeue(tree)
        for child in range(left, left + 2):
            tree.nodes[child]["order"] = growth["n_ordered"]
            growth["n_ordered"] += 1
            _enqueue(tree, child)


@compiled_inline
def _precedes(gain: float, order: int, other: np.void) -> bool:
    return gain > other["gain"] or (gain == other["gain"] and order < other["order"])


@compiled_helper
def _enqueue(tree: Tree, index: int) -> None:
    """The queue is a binary heap."""
    queue, gain, order = tree.queue, tree.splits[index]["gain"], tree.nodes[index]["order"]
    if gain > 0:
        at = np.int64(tree.growth[0]["n_queued"])
        tree.growth[0]["n_queued"] += 1
        while at and _precedes(gain, order, queue[(at - 1) // 2]):
            queue[at] = queue[(at - 1) // 2]
            at = (at - 1) // 2
        queue[at]["gain"], queue[at]["order"], queue[at]["node"] = gain, order, index


@compiled_inline
def _dequeue(tree: Tree) -> None:
    tree.growth[0]["n_queued"] -= 1
    queue, size, at = tree.queue, tree.growth[0]["n_queued"], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and not _precedes(
            queue[child]["gain"], queue[child]["order"], queue[child + 1]
        ):
            child += 1
        if _precedes(queue[size]["gain"], queue[size]["order"], queue[child]):
            break
        queue[at] = queue[child]
        at = child
    queue[at] = queue[size]


@compiled_inline
def _rank(priority: float, best: float) -> Integer:
    distance = np.float64(best).view(np.int64) - np.float64(priority).view(np.int64)
    return min(max(distance >> _RANK_SHIFT, 0), N_RANKS - 1)


@compiled_inline
def _last_rank_within(tree: Tree, n_known: int, best: float, reach: int, ranks: HostArray) -> int:
    """The rank of the last among the first `reach` splits that await their turn."""
    ranks[:] = 0
    for index in range(n_known):
        if tree.nodes[index]["priority"] > 0 and not is_fork(tree.nodes, index):
            ranks[_rank(tree.nodes[index]["priority"], best)] += 1
    for rank in range(N_RANKS):
        reach -= ranks[rank]
        if reach <= 0:
            return rank
    return N_RANKS


@compiled_inline
def is_fork(nodes: HostArray, index: int) -> bool:
    """Whether the node's split has had its turn."""
    left = nodes[index]["left"]
    return left != 0 and nodes[left]["order"] != NOT_IN_TREE


@compiled_helper
def _expand(
    rules: Rules, room: Room, tree: Tree, index: int, directions: HostArray, may_go_on: bool
) -> None:
    growth, parent, split = tree.growth[0], tree.nodes[index], tree.splits[index]
    parent["left"] = first = growth["n_nodes"]
    growth["n_nodes"] += 2
    left, right = tree.nodes[first], tree.nodes[first + 1]
    left["gradient"], right["gradient"] = split["gradient"], parent["gradient"] - split["gradient"]
    left["mass"], right["mass"] = split["mass"], parent["mass"] - split["mass"]
    n_left = count_of(left["mass"], rules.count_bits)
    n_right = count_of(right["mass"], rules.count_bits)
    left["start"], right["start"] = parent["start"], parent["start"] + n_left
    terms = terms_of(rules, growth, parent, parent["gradient"], parent["mass"])
    is_new_column = not is_on_path(tree, index, split["column"])
    for side in range(2):
        child = tree.nodes[first + side]
        child["value"] = value_of(terms, child["gradient"], child["mass"])
        child["lower"], child["upper"] = parent["lower"], parent["upper"]
        child["key"], child["depth"] = mix(parent["key"], -1 - side), parent["depth"] + 1
        child["priority"] = parent["priority"]
        child["parent"], child["left"], child["order"] = index, 0, NOT_IN_TREE
        child["n_path_columns"] = parent["n_path_columns"] + is_new_column
        has_rows = count_of(child["mass"], rules.count_bits) >= 2 * rules.least_leaf_rows
        child["is_searched"] = may_go_on and has_rows and child["depth"] < rules.most_depth
    bound_siblings(left, right, directions[split["column"]])

    # The larger child takes over its parent's histogram, if that was kept, and subtracts the other.
    larger = first + (n_right >= n_left)
    inherits = parent["slot"] < room.n_kept_slots and tree.nodes[larger]["is_searched"]
    for place in range(first, first + 2):
        child = tree.nodes[place]
        child["is_built"] = place != larger if inherits else child["is_searched"]
        if not child["is_built"]:
            child["slot"] = parent["slot"]
        elif growth["n_slots"] < room.n_kept_slots:
            child["slot"] = growth["n_slots"]
            growth["n_slots"] += 1
        else:
            child["slot"] = room.n_kept_slots + place - growth["first_fresh"]


@compiled_inline
def bound_siblings(left: np.void, right: np.void, direction: int) -> None:
    """Across a monotonic split, neither side may pass the middle of the two values."""
    middle = (left["value"] + right["value"]) / 2
    if direction > 0:
        left["upper"] = right["lower"] = middle
    elif direction < 0:
        left["lower"] = right["upper"] = middle


@compiled_inline
def is_on_path(tree: Tree, index: int, column: int) -> bool:
    """Whether a split above the node uses the column."""
    above = tree.nodes[index]["parent"]
    while above >= 0 and tree.splits[above]["column"] != column:
        above = tree.nodes[above]["parent"]
    return above >= 0


@compiled_helper
def harvest(rules: Rules, tree: Tree, out: HostArray) -> None:
    """Write the finished tree, in best-first order and in the units of the raw predictions."""
    gradient_scale = np.float64(tree.growth[0]["gradient_scale"])
    unit = tree.growth[0]["hessian_scale"] / gradient_scale
    for index in range(tree.growth[0]["n_nodes"]):
        node, split = tree.nodes[index], tree.splits[index]
        if node["order"] == NOT_IN_TREE:
            continue
        finished = out[node["order"]]
        finished["n_rows"] = count_of(node["mass"], rules.count_bits)
        finished["value"] = node["value"] * unit * rules.learning_rate
        if is_fork(tree.nodes, index):
            finished["left"] = tree.nodes[node["left"]]["order"]
            finished["column"], finished["bin"] = split["column"], split["bin"]
            finished["gain"] = split["gain"] * unit / gradient_scale
            for word in range(4):
                finished["left_codes"][word] = split["left_codes"][word]
