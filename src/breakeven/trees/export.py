"""Any tree model as Treelite's."""

from types import ModuleType
from typing import Any

import numpy as np

from breakeven.trees.ensemble import Ensemble
from breakeven.trees.link import Link
from breakeven.trees.tree import Tree, category_codes
from breakeven.utils.arrays import HostArray

# Treelite's numbers for the kinds of node, and for a test's comparison.
NUMERIC_TEST, CATEGORICAL_TEST = 1, 2
LESS, AT_MOST = 2, 3


def treelite() -> ModuleType:
    try:
        import treelite
    except ModuleNotFoundError as error:
        message = "This needs Treelite. Install breakeven's `interop` extra."
        raise ModuleNotFoundError(message, name="treelite") from error
    return treelite


def to_treelite(ensemble: Ensemble, link: Link, n_columns: int) -> Any:
    trees = [Tree(ensemble, number) for number in range(ensemble.n_trees)]
    model = _with_bare_trees(ensemble, link, n_columns, trees)
    codes = {
        column: category_codes(known, known.dtype == object, column, "Treelite")
        for column, known in ensemble.categories.items()
    }
    # Its builder takes several calls a node, where an accessor takes whole arrays.
    for number, tree in enumerate(trees):
        accessor = model.get_tree_accessor(number)
        for name, array in (_tests(tree, codes) | _leaves(tree, link)).items():
            if array.size:
                accessor.set_field(name, np.ascontiguousarray(array))
    return model


def places(link: Link) -> HostArray:
    """Each output's place in Treelite's table of targets by classes."""
    return np.flatnonzero(np.arange(max(link.widths)) < np.array(link.widths)[:, None])


def _has_vectors(link: Link) -> bool:
    return link.is_joint and sum(link.widths) > 1


def _with_bare_trees(ensemble: Ensemble, link: Link, n_columns: int, trees: list[Tree]) -> Any:
    parts, shape = treelite().model_builder, (len(link.widths), max(link.widths))
    is_binary = link.name in ("sigmoid", "hinge")
    task = "kMultiClf" if shape[1] > 1 else "kBinaryClf" if is_binary else "kRegressor"
    if has_vectors := _has_vectors(link):
        targets, classes = ([-(size > 1)] * len(trees) for size in shape)
    else:
        own = places(link)[[tree.output for tree in trees]]
        targets, classes = (part.tolist() for part in np.divmod(own, shape[1]))
    baseline = np.zeros(shape[0] * shape[1])
    baseline[places(link)] = ensemble.baseline
    text = {
        str(i): known.tolist() for i, known in ensemble.categories.items() if known.dtype == object
    }
    builder = parts.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=parts.Metadata(
            num_feature=n_columns,
            task_type=task,
            average_tree_output=link.is_average,
            num_target=shape[0],
            num_class=list(link.widths),
            leaf_vector_shape=shape if has_vectors else (1, 1),
        ),
        tree_annotation=parts.TreeAnnotation(len(trees), targets, classes),
        postprocessor=parts.PostProcessorFunc(link.name, sigmoid_alpha=link.slope),
        base_scores=baseline.tolist(),
        attributes={"categories": text},
    )
    for _ in trees:
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * len(baseline) if has_vectors else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _tests(tree: Tree, codes: dict[int, HostArray]) -> dict[str, HostArray]:
    own, is_fork = tree.nodes, ~tree.is_leaf
    lists, sizes = [np.empty(0, np.uint32)], np.zeros(len(tree), np.uint64)
    lists_the_right = np.zeros(len(tree), np.uint8)
    for fork in np.flatnonzero(tree.is_categorical).tolist():
        listed, lists_the_right[fork] = tree.listed(fork, codes[own.columns[fork]])
        lists.append(listed)
        sizes[fork] = len(listed)
    kinds = np.where(tree.is_categorical, CATEGORICAL_TEST, NUMERIC_TEST * is_fork)
    return {
        "num_nodes": np.array([len(tree)], np.int32),
        "has_categorical_split": np.array([tree.is_categorical.any()], np.uint8),
        "node_type": kinds.astype(np.int8),
        "cleft": tree.lefts,
        "cright": tree.rights,
        "split_index": own.columns,
        "default_left": own.missing_left.view(np.uint8),
        "threshold": np.where(is_fork, own.thresholds, 0),
        "cmp": (AT_MOST * (kinds == NUMERIC_TEST)).astype(np.int8),
        "category_list": np.concatenate(lists),
        "category_list_begin": np.cumsum(sizes) - sizes,
        "category_list_end": np.cumsum(sizes),
        "category_list_right_child": lists_the_right,
        "data_count": own.n_samples.astype(np.uint64),
        "data_count_present": (own.n_samples > 0).view(np.uint8),
        "gain": np.where(is_fork, own.gains, 0),
        "gain_present": is_fork.view(np.uint8),
    }


def _leaves(tree: Tree, link: Link) -> dict[str, HostArray]:
    values, width = tree.values(), len(link.widths) * max(link.widths) * _has_vectors(link)
    vectors = np.zeros((len(tree.leaves), width))
    if width:
        vectors[:, places(link)] = values[tree.leaves]
    sizes = tree.is_leaf * np.uint64(width)
    return {
        "leaf_value": np.zeros(len(tree)) if width else values[:, tree.output],
        "leaf_vector": vectors.ravel(),
        "leaf_vector_begin": np.cumsum(sizes) - sizes,
        "leaf_vector_end": np.cumsum(sizes),
    }
