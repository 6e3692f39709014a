"""Conversion of a library's node arrays to an `Ensemble`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from breakeven.data.dictionary import as_text
from breakeven.data.dtypes import numeric_dtype
from breakeven.interop.importers.parsed_model import ParsedModel, refusal
from breakeven.trees.categories import MAX_EXACT_INTEGER, Categories, label_kind
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.trees.export import CATEGORICAL_TEST, LESS_THAN, output_positions
from breakeven.trees.link import Link
from breakeven.trees.tree import internal_nodes_by_depth
from breakeven.utils.arrays import FLOAT64, HostArray, round_up
from breakeven.utils.validation import require


def convert(parsed: ParsedModel) -> tuple[Ensemble, Link, dict[int, str]]:
    """Return the trees, their link, and the `label_kind` of each column that has labels."""
    link, nodes = parsed.link, _Nodes(parsed)
    is_leaf, columns = nodes["cleft"] < 0, nodes["split_index"]
    if parsed.column_order is not None:
        columns = parsed.column_order[columns]
    columns = np.where(is_leaf, LEAF, columns).astype(np.int32)
    thresholds = nodes["threshold"].astype(FLOAT64)
    # Our splits test x <= t, so x < t becomes x <= the float just below t.
    thresholds = np.where(nodes["cmp"] == LESS_THAN, np.nextafter(thresholds, -np.inf), thresholds)
    if parsed.adjust_thresholds:
        thresholds = parsed.adjust_thresholds(thresholds)
    labels = {i: _as_arrow(values, i, parsed.library) for i, values in parsed.labels.items()}
    categories, set_starts, set_words = _category_sets(nodes, columns, thresholds, labels)

    leaves, outputs, values = _leaf_entries(nodes, is_leaf, parsed)
    # `links` has each internal node's left child, and each leaf's first entry.
    is_first, links = np.diff(leaves, prepend=-1) > 0, nodes.left_children.copy()
    links[is_leaf] = np.flatnonzero(is_first)
    if parsed.leaf_values is not None:  # Then `values` are indices into those.
        links[is_leaf] = values
        outputs, values = outputs[np.argsort(values)], parsed.leaf_values
    ensemble = Ensemble(
        baseline=parsed.baseline.astype(FLOAT64),
        categories=categories,
        roots=nodes.roots,
        columns=columns,
        links=links,
        thresholds=np.where(is_leaf, nodes["sum_hess"], thresholds),
        missing_left=nodes["default_left"] != 0,
        set_starts=set_starts,
        n_samples=nodes["data_count"].astype(np.int32),
        gains=np.where(is_leaf, 0, nodes["gain"]).astype(FLOAT64),
        set_words=set_words,
        values=values.astype(FLOAT64),
        outputs=outputs.astype(np.int32),
        is_last=np.roll(is_first, -1),
    )
    return ensemble, link, {column: label_kind(array.type) for column, array in labels.items()}


class _Nodes:
    """The node fields of all trees, reordered as an `Ensemble` needs them.

    Siblings must be adjacent. So a tree's internal nodes are numbered in the order of their left
    children, and the children of number k go to positions 2k + 1 and 2k + 2. A tree whose siblings
    are adjacent keeps its order. Nodes that the root does not reach, such as those that XGBoost has
    pruned, are dropped.
    """

    def __init__(self, parsed: ParsedModel) -> None:
        if not parsed.trees:
            raise refusal(parsed.library, "it has no trees")
        self._trees = parsed.trees
        self._sizes = np.array([len(tree["cleft"]) for tree in self._trees])
        old_roots, old_tree = (
            np.cumsum([0, *self._sizes[:-1]]),
            np.arange(len(self._sizes)).repeat(self._sizes),
        )
        children = np.array([self._field("cleft"), self._field("cright")])
        lefts, rights = np.where(children[0] < 0, -1, children + old_roots[old_tree])
        is_in_tree = (children > 0) & (children < self._sizes[old_tree])
        is_valid = is_in_tree[:, lefts >= 0].all() and self._sizes.all()
        if not is_valid or np.bincount(np.append(lefts, rights) + 1)[1:].max(initial=0) > 1:
            raise refusal(parsed.library, "its nodes do not form trees")

        levels = internal_nodes_by_depth(old_roots, lefts, rights)
        parents = np.concatenate([np.empty(0, np.int64), *levels])
        parents = parents[np.argsort(lefts[parents])]
        n_internal = np.bincount(old_tree[parents], minlength=len(old_roots))
        self.roots = np.cumsum([0, *2 * n_internal + 1])
        self.tree_of_node = np.repeat(np.arange(len(old_roots)), np.diff(self.roots))
        positions = 2 * np.arange(len(parents)) + old_tree[parents] + 1
        self._order = np.empty(self.roots[-1], np.int64)  # the old node at each new position
        self._order[self.roots[:-1]] = old_roots
        self._order[positions], self._order[positions + 1] = lefts[parents], rights[parents]
        new_lefts = np.zeros(len(lefts), np.int32)
        new_lefts[parents] = positions - self.roots[old_tree[parents]]
        self.left_children = new_lefts[self._order]

    def __getitem__(self, name: str) -> HostArray:
        return self._field(name)[self._order]

    def list_field(self, name: str) -> tuple[HostArray, HostArray, HostArray]:
        """Return the items of a field that has a list per node, and each node's start and stop."""
        parts = [tree.get(name, np.empty(0)) for tree in self._trees]
        offsets = np.cumsum([0, *map(len, parts)])[self.tree_of_node]
        starts, stops = (self[f"{name}_{end}"].astype(np.int64) for end in ("begin", "end"))
        return np.concatenate(parts), starts + offsets, stops + offsets

    def _field(self, name: str) -> HostArray:
        """Join a field of all trees in the library's order. One that is not recorded is zeros."""
        pairs = zip((tree.get(name, ()) for tree in self._trees), self._sizes, strict=True)
        parts = [part if len(part) else np.zeros(size, np.int8) for part, size in pairs]
        require(list(map(len, parts)) == self._sizes.tolist(), f"{name} has the wrong length")
        return np.concatenate(parts)


def _leaf_entries(
    nodes: _Nodes, is_leaf: HostArray, parsed: ParsedModel
) -> tuple[HostArray, HostArray, HostArray]:
    """Return each leaf entry's leaf number, output and value. Vector leaves drop their zeros."""
    if not parsed.link.has_vector_leaves:
        outputs = parsed.outputs[nodes.tree_of_node[is_leaf]]
        return np.arange(len(outputs)), outputs, nodes["leaf_value"][is_leaf]
    vectors, starts, _ = nodes.list_field("leaf_vector")
    table = vectors[starts[is_leaf, None] + output_positions(parsed.link)]
    is_kept = table != 0
    is_kept[:, 0] |= ~is_kept.any(axis=1)  # Every leaf needs at least one entry.
    leaves, outputs = np.nonzero(is_kept)
    return leaves, outputs, table[is_kept]


def _as_arrow(labels: Sequence[Any], column: int, library: str) -> pa.Array:
    try:
        array = pa.array(labels)
    except pa.ArrowException as error:
        reason = f"the categories of column {column} are not all text, or all numbers"
        raise refusal(library, reason) from error
    if array.null_count:
        raise refusal(library, f"None is a category of column {column}. Fit with NaN for it")
    return array


def _category_sets(
    nodes: _Nodes, columns: HostArray, thresholds: HostArray, labels: dict[int, pa.Array]
) -> tuple[Categories, HostArray, HostArray]:
    """Return an ensemble's `categories`, `set_starts` and `set_words`.

    Every split on a categorical column becomes a bitset, even one that compared codes with a
    threshold, because our category indices follow another order than the library's codes.
    """
    has_list = nodes["node_type"] == CATEGORICAL_TEST
    list_goes_right = nodes["category_list_right_child"] != 0
    items, starts, stops = nodes.list_field("category_list")
    categories, set_starts = {}, np.full(len(columns), NUMERIC, np.int32)
    words = [np.empty(0, np.uint32)]
    for column in sorted({*labels, *columns[has_list & (columns != LEAF)].tolist()}):
        splits = np.flatnonzero(columns == column)
        lists = [items[starts[node] : stops[node]] for node in splits]
        if column in labels:
            categories[column], codes = _sort_labels(labels[column], column)
        else:  # The last NaN stands for all the codes that no split lists.
            codes = categories[column] = np.append(np.unique(np.concatenate([[], *lists])), np.nan)
        goes_left = np.zeros((len(splits), round_up(len(codes), 32)), bool)
        for bits, node, listed in zip(goes_left[:, : len(codes)], splits, lists, strict=True):
            by_list = np.isin(codes, listed) != list_goes_right[node]
            bits[:] = by_list if has_list[node] else codes <= thresholds[node]
        words_per_set = goes_left.shape[1] // 32
        set_starts[splits] = sum(map(len, words)) + words_per_set * np.arange(len(splits))
        words.append(np.packbits(goes_left.ravel(), bitorder="little").view(np.uint32))
    return categories, set_starts, np.concatenate(words)


def _sort_labels(labels: pa.Array, column: int) -> tuple[HostArray, HostArray]:
    """Return the labels in the form and order of `Categories`, and the library's code for each."""
    integers = labels.to_pylist() if pa.types.is_integer(labels.type) else []
    is_too_long = max(map(abs, integers), default=0) >= MAX_EXACT_INTEGER
    if is_too_long or numeric_dtype(labels.type) is None:
        categories = np.array(as_text(labels, f"column {column}").to_pylist(), object)
    else:
        categories = labels.to_numpy(zero_copy_only=False).astype(FLOAT64)
    codes = np.argsort(categories)
    return categories[codes], codes
