"""Speculative best-first growth, which expands several leaves in one step.

Best-first growth always splits the leaf with the highest gain. Taken literally, that is one split
per step, and every step costs barriers, kernel launches or an all-reduce.

Here a step *expands* a batch of leaves: it makes their children, which are *pending* until they
have their rows, histograms and best splits. A priority queue then *replays* best-first order over
what is known, and gives each node that it reaches a `final_index`. It stops at the first leaf that
has not been expanded. The next step expands that leaf, and speculatively those that seem likely to
follow soon. An expansion that the replay never reaches is dropped, so the tree is the same however
the leaves were batched.

A leaf's `priority` is the lowest gain on its path from the root, since it cannot be split before
its ancestors. A step looks ahead by half of the splits that remain, if that is at least two, and
takes the leaves of highest priority. Depth-wise growth is the same method, with 1 / (depth + 1) in
place of the gain.

For example, let a tree have the leaves A and B, with gains 9 and 4, and want four more splits:

    step  expands  new leaves and gains      the replay
    1     A, B     A1 7, A2 1, B1 3, B2 2    splits A, and stops at A1, which is not expanded
    2     A1       A1's children 2 and 1     splits A1 and then B, and stops at B1
    3     B1       B1's children             splits B1, and the tree is full

That is four splits in three steps. Had A1's children gained 6 and 5, they would have taken the last
two splits. The expansion of B would then be wasted, and B would stay a leaf.
"""

from typing import NamedTuple

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.cpu.gain import gain_terms, leaf_value, node_score
from breakeven.boosting.cpu.quantization import choose_scale, count_of
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.structs import (
    CHILD_KEY,
    N_BUCKETS,
    N_EXPONENTS,
    NOT_IN_TREE,
    TrainParams,
    TrainState,
)
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.trees.rng import mix
from breakeven.utils.arrays import HostArray


class GrowingTree(NamedTuple):
    """One tree's part of the `TrainState`."""

    growth: HostArray  # Only [0] counts. Numba cannot return a tuple that holds a bare record.
    nodes: HostArray
    splits: HostArray
    queue: HostArray


@compiled_inline
def tree_of(state: TrainState, i: int) -> GrowingTree:
    return GrowingTree(state.growth[i:], state.nodes[i], state.splits[i], state.queue[i])


@compiled_inline
def count_pending(growth: np.void) -> int:
    return growth["n_nodes"] - growth["first_pending"]


@compiled_inline
def sums_of(node: np.void) -> tuple[int, int]:
    return node["gradient"], node["hessian_count"]


@compiled_helper
def init_root(fit: CpuFit, batch: TreeBatch, tree: int, counts: HostArray) -> None:
    """Start a tree: choose its scales of quantization, and make its root pending.

    `counts` counts the gradients by their exponents, and then the hessians.
    """
    params, growth, root = fit.params, fit.state.growth[tree], fit.state.nodes[tree, 0]
    gradient_scale = choose_scale(counts, params.max_outliers, structs.GRADIENT_SUM_BITS)
    hessian_scale = choose_scale(counts[N_EXPONENTS:], params.max_outliers, 62 - params.count_bits)
    growth["gradient_scale"], growth["hessian_scale"] = gradient_scale, hessian_scale
    growth["l1"], growth["l2"] = params.l1 * gradient_scale, min(params.l2 * hessian_scale, 1e100)
    growth["cat_l2"] = min(params.cat_l2 * hessian_scale, 1e100)
    growth["max_step"] = min(params.max_step * gradient_scale / hessian_scale, 1e100)
    growth["min_gain"] = params.min_gain * gradient_scale * gradient_scale / hessian_scale
    penalty = batch.settings.group_penalty
    growth["group_penalty"] = penalty * gradient_scale * gradient_scale / hessian_scale
    growth["min_hessian"] = min(max(np.ceil(params.min_hessian * hessian_scale), 1), 2.0**62)
    growth["first_pending"] = growth["n_queued"] = 0
    growth["n_nodes"] = growth["n_final"] = growth["n_slots"] = 1
    root["hessian_count"] = batch.n_sampled  # The split search fills in the rest of the sums.
    root["key"] = mix(params.column_key, batch.round * params.n_trees + batch.first_output + tree)
    root["lower"], root["upper"], root["priority"] = -np.inf, np.inf, np.inf
    root["start"] = root["left"] = root["depth"] = root["slot"] = root["final_index"] = 0
    root["parent"], root["n_path_columns"], root["value"] = -1, 0, 0.0
    root["is_built"] = root["is_splittable"] = True


@compiled_helper
def plan_step(fit: CpuFit, tree: GrowingTree, candidates: HostArray, scratch: HostArray) -> None:
    """Choose the pending nodes' splits, replay the queue, and expand the next leaves.

    The tree is done if this leaves no node pending.
    """
    params, capacity, growth = fit.params, fit.capacity, tree.growth[0]
    for index in range(growth["first_pending"], growth["n_nodes"]):
        _choose_split(params, tree, index, candidates[index - growth["first_pending"]])
    if growth["first_pending"] == 0:
        _push(params, tree, 0)
    growth["first_pending"] = growth["n_nodes"]

    _replay(params, tree)
    n_remaining = params.max_leaves - 1 - growth["n_final"] // 2
    if not (n_remaining and growth["n_queued"]):
        return
    n_known, best = growth["n_nodes"], tree.nodes[tree.queue[0]["node"]]["priority"]
    _expand(fit, tree, tree.queue[0]["node"], n_remaining > 1)
    lookahead = int(n_remaining * capacity.speculation)
    if lookahead < 2:
        return
    last_bucket = _last_bucket_within(tree, n_known, best, lookahead, scratch)
    # Even if all speculation is wasted, the remaining splits must have space for their nodes.
    limit = min(n_known + capacity.max_pending, capacity.max_nodes - 2 * (n_remaining - 1))
    for index in range(n_known):
        priority, left = tree.nodes[index]["priority"], tree.nodes[index]["left"]
        is_near = priority > 0 and not left and _priority_bucket(priority, best) <= last_bucket
        if is_near and growth["n_nodes"] < limit:
            _expand(fit, tree, index, n_remaining > 1)


@compiled_inline
def _choose_split(
    params: TrainParams, tree: GrowingTree, index: int, candidates: HostArray
) -> None:
    """Give a node its best candidate, the first among equals. A gain of 0 keeps it a leaf."""
    node, split = tree.nodes[index], tree.splits[index]
    parent_priority = node["priority"]
    split["gain"] = node["priority"] = 0.0
    if not node["is_splittable"]:
        return
    terms = gain_terms(params, tree.growth[0], node, sums_of(node), False)
    if index == 0:
        node["value"] = leaf_value(terms, node["gradient"], node["hessian_count"])
    best = 0
    for column in range(1, len(candidates)):
        if candidates[column]["gain"] > candidates[best]["gain"]:
            best = column
    score = node_score(terms) if params.leaf_size == 1 else 0.0  # Vector splits come with gains.
    gain = candidates[best]["gain"] - score
    if gain > max(tree.growth[0]["min_gain"], abs(score) * structs.GAIN_TOLERANCE):
        tree.splits[index] = candidates[best]
        split["gain"], node["priority"] = gain, min(parent_priority, _order(params, node, gain))


@compiled_inline
def _order(params: TrainParams, node: np.void, gain: float) -> float:
    return 1 / (node["depth"] + 1) if params.is_depthwise else gain


@compiled_inline
def _replay(params: TrainParams, tree: GrowingTree) -> None:
    """Split leaves in best-first order, until the tree is full or the best is not expanded."""
    growth = tree.growth[0]
    while growth["n_queued"] and growth["n_final"] < 2 * params.max_leaves - 1:
        left = tree.nodes[tree.queue[0]["node"]]["left"]
        if not left:
            return
        _pop(tree)
        for child in range(left, left + 2):
            tree.nodes[child]["final_index"] = growth["n_final"]
            growth["n_final"] += 1
            _push(params, tree, child)


@compiled_inline
def _precedes(order: float, final_index: int, other: np.void) -> bool:
    is_tied = order == other["order"]
    return order > other["order"] or (is_tied and final_index < other["final_index"])


@compiled_helper
def _push(params: TrainParams, tree: GrowingTree, index: int) -> None:
    """Add a leaf to the queue, a binary heap, if it has a split."""
    queue, gain, final = tree.queue, tree.splits[index]["gain"], tree.nodes[index]["final_index"]
    if gain > 0:
        order = _order(params, tree.nodes[index], gain)
        hole = np.int64(tree.growth[0]["n_queued"])
        tree.growth[0]["n_queued"] += 1
        while hole and _precedes(order, final, queue[(hole - 1) // 2]):
            queue[hole] = queue[(hole - 1) // 2]
            hole = (hole - 1) // 2
        queue[hole]["order"], queue[hole]["final_index"], queue[hole]["node"] = order, final, index


@compiled_inline
def _pop(tree: GrowingTree) -> None:
    tree.growth[0]["n_queued"] -= 1
    queue, size, hole = tree.queue, tree.growth[0]["n_queued"], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        order, final = queue[child]["order"], queue[child]["final_index"]
        if child + 1 < size and not _precedes(order, final, queue[child + 1]):
            child += 1
        if _precedes(queue[size]["order"], queue[size]["final_index"], queue[child]):
            break
        queue[hole] = queue[child]
        hole = child
    queue[hole] = queue[size]


@compiled_inline
def _priority_bucket(priority: float, best: float) -> Integer:
    """How far a priority lies below the best, on a logarithmic scale of N_BUCKETS steps."""
    distance = np.float64(best).view(np.int64) - np.float64(priority).view(np.int64)
    return min(max(distance >> structs.BUCKET_SHIFT, 0), N_BUCKETS - 1)


@compiled_inline
def _last_bucket_within(
    tree: GrowingTree, n_known: int, best: float, lookahead: int, counts: HostArray
) -> int:
    """The bucket that covers the next `lookahead` splits which the replay has not reached."""
    counts[:] = 0
    for index in range(n_known):
        if tree.nodes[index]["priority"] > 0 and not is_internal(tree.nodes, index):
            counts[_priority_bucket(tree.nodes[index]["priority"], best)] += 1
    for bucket in range(N_BUCKETS):
        lookahead -= counts[bucket]
        if lookahead <= 0:
            return bucket
    return N_BUCKETS


@compiled_inline
def is_internal(nodes: HostArray, index: int) -> bool:
    """Whether the replay has reached the node's split, which is then part of the finished tree."""
    left = nodes[index]["left"]
    return left != 0 and nodes[left]["final_index"] != NOT_IN_TREE


@compiled_helper
def _expand(fit: CpuFit, tree: GrowingTree, index: int, may_split: bool) -> None:
    """Make a leaf's two children. `may_split` is false if this is the tree's last split."""
    params, capacity, directions = fit.params, fit.capacity, fit.data.directions
    growth, parent, split = tree.growth[0], tree.nodes[index], tree.splits[index]
    parent["left"] = first = growth["n_nodes"]
    growth["n_nodes"] += 2
    left, right = tree.nodes[first], tree.nodes[first + 1]
    left["gradient"], left["hessian_count"] = split["gradient"], split["hessian_count"]
    right["gradient"] = parent["gradient"] - split["gradient"]
    right["hessian_count"] = parent["hessian_count"] - split["hessian_count"]
    n_left = count_of(left["hessian_count"], params.count_bits)
    n_right = count_of(right["hessian_count"], params.count_bits)
    left["start"], right["start"] = parent["start"], parent["start"] + n_left
    pays_cat_l2 = split["bin"] == structs.SORTED_CATEGORIES
    terms = gain_terms(params, growth, parent, sums_of(parent), pays_cat_l2)
    is_new_column = not is_on_path(tree, index, split["column"])
    for side in range(2):
        child = tree.nodes[first + side]
        child["value"] = leaf_value(terms, child["gradient"], child["hessian_count"])
        child["lower"], child["upper"] = parent["lower"], parent["upper"]
        child["key"], child["depth"] = mix(parent["key"], CHILD_KEY - side), parent["depth"] + 1
        child["priority"] = parent["priority"]
        child["parent"], child["left"], child["final_index"] = index, 0, NOT_IN_TREE
        child["n_path_columns"] = parent["n_path_columns"] + is_new_column
        has_rows = (n_right if side else n_left) >= 2 * params.min_leaf_rows
        child["is_splittable"] = may_split and has_rows and child["depth"] < params.max_depth
    bound_siblings(left, right, directions[split["column"]])

    # Histogram subtraction: if the parent's histogram was kept, only the smaller child's is built.
    # The larger child takes over the parent's slot, and the split search subtracts its sibling.
    larger = first + (n_right >= n_left)
    subtracts = parent["slot"] < capacity.n_kept_slots and tree.nodes[larger]["is_splittable"]
    for child_index in range(first, first + 2):
        child = tree.nodes[child_index]
        child["is_built"] = child_index != larger if subtracts else child["is_splittable"]
        if not child["is_built"]:
            child["slot"] = parent["slot"]
        elif growth["n_slots"] < capacity.n_kept_slots:
            child["slot"] = growth["n_slots"]
            growth["n_slots"] += 1
        else:
            child["slot"] = capacity.n_kept_slots + child_index - growth["first_pending"]


@compiled_inline
def bound_siblings(left: np.void, right: np.void, direction: int) -> None:
    """Keep both sides of a monotonic split from passing the midpoint of their values."""
    middle = (left["value"] + right["value"]) / 2
    if direction > 0:
        left["upper"] = right["lower"] = middle
    elif direction < 0:
        left["lower"] = right["upper"] = middle


@compiled_inline
def is_on_path(tree: GrowingTree, index: int, column: int) -> bool:
    """Whether an ancestor of the node splits on the column."""
    ancestor = tree.nodes[index]["parent"]
    while ancestor >= 0 and tree.splits[ancestor]["column"] != column:
        ancestor = tree.nodes[ancestor]["parent"]
    return ancestor >= 0


@compiled_helper
def finish_tree(params: TrainParams, tree: GrowingTree, rate: float, out: HostArray) -> None:
    """Write the finished tree, in best-first order and in the units of the raw predictions.

    A vector leaf gets its own index as its value. stepwise/vector_leaves.py finds the real ones.
    """
    gradient_scale = np.float64(tree.growth[0]["gradient_scale"])
    unit = tree.growth[0]["hessian_scale"] / gradient_scale
    for index in range(tree.growth[0]["n_nodes"]):
        node, split = tree.nodes[index], tree.splits[index]
        if node["final_index"] == NOT_IN_TREE:
            continue
        finished = out[node["final_index"]]
        finished["n_rows"] = count_of(node["hessian_count"], params.count_bits)
        is_scalar = params.leaf_size == 1
        finished["value"] = node["value"] * unit * rate if is_scalar else node["final_index"]
        if is_internal(tree.nodes, index):
            finished["left"] = tree.nodes[node["left"]]["final_index"]
            finished["column"], finished["bin"] = split["column"], split["bin"]
            finished["gain"] = split["gain"] * unit / gradient_scale
            for word in range(structs.BITSET_WORDS):
                finished["left_bins"][word] = split["left_bins"][word]
        else:
            hessian = np.float64(node["hessian_count"] >> params.count_bits)
            finished["gain"] = hessian / np.float64(tree.growth[0]["hessian_scale"])
