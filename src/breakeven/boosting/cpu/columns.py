"""Choosing the columns on which each pending node may split."""

import numpy as np

from breakeven.boosting.cpu.growth import GrowingTree, count_pending, is_on_path, tree_of
from breakeven.boosting.cpu.structs import CpuFit, TreeBatch
from breakeven.boosting.structs import LEVEL_KEY, TrainParams
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.cpu.team import Member
from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import HostArray


@compiled_helper
def choose_columns(member: Member, fit: CpuFit, batch: TreeBatch) -> None:
    """Fill `state.is_allowed` with a sample of the level's columns that may interact."""
    params, state, sets = fit.params, fit.state, fit.data.interaction_sets
    for tree_index in range(batch.n_trees if params.limits_columns else 0):
        tree, in_tree = tree_of(state, tree_index), batch.tree_columns[tree_index]
        for pending in range(member.rank, count_pending(tree.growth[0]), member.size):
            index = tree.growth[0]["first_pending"] + pending
            out = state.is_allowed[tree_index, pending]
            for column in range(params.n_columns):
                out[column] = in_tree[column]
            if params.level_column_fraction < 1:
                key = mix(mix(tree.nodes[0]["key"], LEVEL_KEY), tree.nodes[index]["depth"])
                _sample(out, params.level_column_fraction, key)
            for column in range(params.n_columns):
                out[column] = out[column] and _may_interact(params, sets, tree, index, column)
            _sample(out, params.node_column_fraction, tree.nodes[index]["key"])


@compiled_inline
def _sample(is_allowed: HostArray, fraction: float, key: int) -> None:
    """Keep a fraction of the marked columns, rounded up, by Knuth's selection sampling."""
    n_unseen = 0
    for is_marked in is_allowed:
        n_unseen += is_marked
    n_wanted = int(np.ceil(fraction * n_unseen))
    for column in range(len(is_allowed)):
        if is_allowed[column]:
            is_allowed[column] = uniform(key, column) * n_unseen < n_wanted
            n_wanted, n_unseen = n_wanted - is_allowed[column], n_unseen - 1


@compiled_inline
def _may_interact(
    params: TrainParams, sets: HostArray, tree: GrowingTree, index: int, column: int
) -> bool:
    """Whether one interaction set contains the column and the columns of all ancestors."""
    if tree.nodes[index]["n_path_columns"] >= params.max_path_columns:
        return is_on_path(tree, index, column)
    for word in range(params.n_interaction_words):
        common, ancestor = sets[column, word], tree.nodes[index]["parent"]
        while common and ancestor >= 0:
            common &= sets[tree.splits[ancestor]["column"], word]
            ancestor = tree.nodes[ancestor]["parent"]
        if common:
            return True
    return params.n_interaction_words == 0
