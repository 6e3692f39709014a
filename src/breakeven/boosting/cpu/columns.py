"""Which columns a node may split on: its tree's, within the interaction constraints, sampled."""

import numpy as np

from breakeven.boosting.cpu.growth import Tree, is_on_path
from breakeven.boosting.layout import Rules
from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.trees.draws import uniform
from breakeven.utils.arrays import HostArray


@compiled_helper
def choose_columns(
    rules: Rules, groups: HostArray, tree: Tree, index: int, of_tree: HostArray, out: HostArray
) -> None:
    n_unseen = 0
    for column in range(rules.n_columns):
        out[column] = of_tree[column] and _may_interact(rules, groups, tree, index, column)
        n_unseen += out[column]
    # Selection sampling: exactly this many, with every set as likely as any other.
    n_wanted, key = int(np.ceil(rules.node_column_share * n_unseen)), tree.nodes[index]["key"]
    for column in range(rules.n_columns):
        if out[column]:
            out[column] = uniform(key, column) * n_unseen < n_wanted
            n_wanted, n_unseen = n_wanted - out[column], n_unseen - 1


@compiled_inline
def _may_interact(rules: Rules, groups: HostArray, tree: Tree, index: int, column: int) -> bool:
    """Whether one group has the column and all those above the node."""
    if tree.nodes[index]["n_path_columns"] >= rules.most_path_columns:
        return is_on_path(tree, index, column)
    for word in range(rules.n_group_words):
        shared, above = groups[column, word], tree.nodes[index]["parent"]
        while shared and above >= 0:
            shared &= groups[tree.splits[above]["column"], word]
            above = tree.nodes[above]["parent"]
        if shared:
            return True
    return rules.n_group_words == 0
