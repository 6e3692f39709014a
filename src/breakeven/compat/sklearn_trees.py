"""The private parts of scikit-learn's trees and forests, whose fitted state has no public form.

The imports are inside the functions, because only an export needs these slow modules.
"""

from types import ModuleType
from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray


def forest_module() -> ModuleType:
    """The module with the original forest classes. The patch replaces the public names."""
    from sklearn.ensemble import _forest

    return _forest


def make_sklearn_tree(
    fields: dict[str, HostArray], values: HostArray, n_features: int, widths: Any, max_depth: int
) -> Any:
    """Build the `tree_` attribute of a fitted decision tree.

    `fields` has an array for each field of scikit-learn's node struct, and `values` is
    [node, output, class]. `widths` has each output's number of classes, or 1 for a regressor's.
    """
    from sklearn.tree import _tree

    nodes = np.zeros(len(values), _tree.NODE_DTYPE)
    for name, field in fields.items():
        nodes[name] = field
    arguments = [n_features, np.array(widths, np.intp), len(widths)]
    if "split_kind" in nodes.dtype.names:  # Trees have categorical splits from scikit-learn 1.10.
        from sklearn.tree._utils import SPLIT_LEAF, SPLIT_NUMERIC

        nodes["split_kind"] = np.where(nodes["left_child"] < 0, SPLIT_LEAF, SPLIT_NUMERIC)
        arguments.append(np.full(n_features, -1, np.intp))
    tree = _tree.Tree(*arguments)
    state = {"max_depth": max_depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    tree.__setstate__(state)
    return tree
