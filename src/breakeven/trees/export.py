"""Export of any tree model to Treelite."""

from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from breakeven.trees.ensemble import Ensemble
from breakeven.trees.link import Link
from breakeven.trees.tree import TreeView, category_codes
from breakeven.utils.arrays import HostArray

# Treelite's numbers for a node's type, and for a numeric test's comparison.
NUMERIC_TEST, CATEGORICAL_TEST = 1, 2
LESS_THAN, LESS_OR_EQUAL = 2, 3
_MAX_UNSHARED_CODES = 255


def import_treelite() -> ModuleType:
    try:
        import treelite
    except ModuleNotFoundError as error:
        message = "This needs Treelite. Install breakeven's `interop` extra."
        raise ModuleNotFoundError(message, name="treelite") from error
    return treelite


def to_treelite(ensemble: Ensemble, link: Link, n_columns: int) -> Any:
    """Build a `treelite.Model`.

    Treelite's builder takes several calls per node, but an accessor takes whole arrays. So the
    builder makes one-leaf trees, and accessors then replace their fields.
    """
    trees = [TreeView(ensemble, index) for index in range(ensemble.n_trees)]
    model = _build_skeleton(ensemble, link, n_columns, trees)
    codes = {
        column: category_codes(labels, labels.dtype == object, column, "Treelite")
        for column, labels in ensemble.categories.items()
    }
    for index, tree in enumerate(trees):
        accessor = model.get_tree_accessor(index)
        for name, array in (_split_fields(tree, codes) | _leaf_fields(tree, link)).items():
            if array.size:
                accessor.set_field(name, np.ascontiguousarray(array))
    return model


def output_positions(link: Link) -> HostArray:
    """Return each output's flat position in a [target, class] table, padded to the widest target.

    For targets with 2 and 3 classes, the positions are [0, 1, 3, 4, 5].
    """
    return np.flatnonzero(np.arange(max(link.widths)) < np.array(link.widths)[:, None])


def _leaf_vector_size(link: Link) -> int:
    """Return the length of Treelite's leaf vectors, or 0 if its leaves are scalars."""
    is_vector = link.has_vector_leaves and sum(link.widths) > 1
    return len(link.widths) * max(link.widths) if is_vector else 0


def _build_skeleton(ensemble: Ensemble, link: Link, n_columns: int, trees: list[TreeView]) -> Any:
    """Build a model with the final metadata, in which each tree is a single leaf."""
    api, shape = import_treelite().model_builder, (len(link.widths), max(link.widths))
    is_binary = link.name in ("sigmoid", "hinge")
    if vector_size := _leaf_vector_size(link):  # -1 means all targets, or all classes.
        target_ids, class_ids = ([-1 if size > 1 else 0] * len(trees) for size in shape)
    else:
        positions = output_positions(link)[[tree.output for tree in trees]]
        target_ids, class_ids = (ids.tolist() for ids in np.divmod(positions, shape[1]))
    baseline = np.zeros(shape[0] * shape[1])
    baseline[output_positions(link)] = ensemble.baseline
    categories = ensemble.categories.items()
    text = {str(column): labels.tolist() for column, labels in categories if labels.dtype == object}
    builder = api.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=api.Metadata(
            num_feature=n_columns,
            task_type="kMultiClf" if shape[1] > 1 else "kBinaryClf" if is_binary else "kRegressor",
            average_tree_output=link.is_average,
            num_target=shape[0],
            num_class=list(link.widths),
            leaf_vector_shape=shape if vector_size else (1, 1),
        ),
        tree_annotation=api.TreeAnnotation(len(trees), target_ids, class_ids),
        postprocessor=api.PostProcessorFunc(link.name, sigmoid_alpha=link.slope),
        base_scores=baseline.tolist(),
        attributes={"categories": text},
    )
    for _ in trees:
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * vector_size if vector_size else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _split_fields(tree: TreeView, codes: dict[int, HostArray]) -> dict[str, HostArray]:
    nodes, is_internal = tree.nodes, ~tree.is_leaf
    items, starts, sizes, list_goes_right = _category_lists(tree, codes)
    node_types = np.where(tree.is_categorical, CATEGORICAL_TEST, NUMERIC_TEST * is_internal)
    return {
        "num_nodes": np.array([len(tree)], np.int32),
        "has_categorical_split": np.array([tree.is_categorical.any()], np.uint8),
        "node_type": node_types.astype(np.int8),
        "cleft": tree.children_left,
        "cright": tree.children_right,
        "split_index": nodes.columns,
        "default_left": nodes.missing_left.view(np.uint8),
        "threshold": np.where(is_internal, nodes.thresholds, 0),
        "cmp": (LESS_OR_EQUAL * (node_types == NUMERIC_TEST)).astype(np.int8),
        "category_list": items,
        "category_list_begin": starts,
        "category_list_end": starts + sizes,
        "category_list_right_child": list_goes_right,
        "data_count": nodes.n_samples.astype(np.uint64),
        "data_count_present": (nodes.n_samples > 0).view(np.uint8),
        "gain": np.where(is_internal, nodes.gains, 0),
        "gain_present": is_internal.view(np.uint8),
    }


def _category_lists(tree: TreeView, codes: dict[int, HostArray]) -> tuple[HostArray, ...]:
    """Return the listed codes, and each node's start and size in them and whether they go right.

    A forest's sets of many categories are nested. Each such list is stored as the start of a longer
    one, since a copy for each node could take gigabytes.
    """
    nodes, lists = tree.nodes, [np.empty(0, np.uint32)]
    (starts, sizes), goes_right = np.zeros((2, len(tree)), np.uint64), np.zeros(len(tree), np.uint8)
    for column in np.unique(nodes.columns[tree.is_categorical]).tolist():
        splits, own = np.flatnonzero(nodes.columns == column), codes[column]
        keys = np.c_[nodes.set_starts[splits], nodes.thresholds[splits], nodes.missing_left[splits]]
        _, first, inverse = np.unique(keys, True, True, axis=0)
        inverse = inverse.ravel()  # NumPy 2.0.0 gives it a second axis.
        listed, sides = zip(*(tree.category_list(node, own) for node in splits[first]), strict=True)
        lengths, offsets = np.array(list(map(len, listed))), np.empty(len(first), np.uint64)
        for side in set(sides):
            members, end = np.flatnonzero(np.equal(sides, side)), sum(map(len, lists))
            chain = [listed[i] for i in members[lengths[members].argsort()]]
            if len(own) > _MAX_UNSHARED_CODES and (merged := _merge_nested(chain)) is not None:
                offsets[members] = end
                lists.append(merged)
            else:
                offsets[members] = end + np.cumsum(lengths[members]) - lengths[members]
                lists += [listed[i] for i in members]
        starts[splits], sizes[splits] = offsets[inverse], lengths[inverse]
        goes_right[splits] = np.array(sides)[inverse]
    return np.concatenate(lists), starts, sizes, goes_right


def _merge_nested(chain: list[HostArray]) -> HostArray | None:
    """One list that starts with each of these in some order, or None if they are not nested."""
    parts = [chain[0], *(long[~np.isin(long, short)] for short, long in pairwise(chain))]
    return np.concatenate(parts) if sum(map(len, parts)) == len(chain[-1]) else None


def _leaf_fields(tree: TreeView, link: Link) -> dict[str, HostArray]:
    values, vector_size = tree.leaf_values(), _leaf_vector_size(link)
    vectors = np.zeros((len(tree.leaves), vector_size))
    if vector_size:
        vectors[:, output_positions(link)] = values[tree.leaves]
    sizes = tree.is_leaf * np.uint64(vector_size)
    return {
        "leaf_value": np.zeros(len(tree)) if vector_size else values[:, tree.output],
        "leaf_vector": vectors.ravel(),
        "leaf_vector_begin": np.cumsum(sizes) - sizes,
        "leaf_vector_end": np.cumsum(sizes),
    }
