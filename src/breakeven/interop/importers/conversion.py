"""Conversion of Treelite's node arrays to an `Ensemble`."""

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
from breakeven.trees.link import LINK_FUNCTIONS, Link
from breakeven.trees.tree import internal_nodes_by_depth
from breakeven.utils.arrays import FLOAT64, HostArray, round_up


def convert(parsed: ParsedModel) -> tuple[Ensemble, Link, dict[int, str]]:
    """Return the trees, their link, and the `label_kind` of each column that has labels."""
    header = parsed.treelite_model.get_header_accessor().get_field
    if (name := header("postprocessor")) not in LINK_FUNCTIONS:
        raise refusal(parsed.library, f"its predictions are made by {name!r}")
    if not parsed.treelite_model.num_tree:
        raise refusal(parsed.library, "it has no trees")
    widths, is_average = tuple(header("num_class").tolist()), header("average_tree_output").any()
    has_vector_leaves = header("leaf_vector_shape").prod() > 1
    link = Link(name, widths, parsed.slope, bool(is_average), bool(has_vector_leaves))

    nodes = _TreeliteNodes(parsed)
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

    leaves, outputs, values = _leaf_entries(nodes, is_leaf, link, header)
    # `links` has each internal node's left child, and each leaf's first entry.
    is_first, links = np.diff(leaves, prepend=-1) > 0, nodes.left_children.copy()
    links[is_leaf] = np.flatnonzero(is_first)
    if parsed.leaf_values is not None:  # Then `values` are indices into those.
        links[is_leaf] = values
        outputs, values = outputs[np.argsort(values)], parsed.leaf_values
    ensemble = Ensemble(
        baseline=header("base_scores")[output_positions(link)],
        categories=categories,
        roots=nodes.roots,
        columns=columns,
        links=links,
        thresholds=np.where(is_leaf, 0, thresholds),
        missing_left=nodes["default_left"] != 0,
        set_starts=set_starts,
        n_samples=nodes["data_count"].astype(np.int32),
        gains=np.where(is_leaf, 0, nodes["gain"]),
        set_words=set_words,
        values=values.astype(FLOAT64),
        outputs=outputs.astype(np.int32),
        is_last=np.roll(is_first, -1),
    )
    return ensemble, link, {column: label_kind(array.type) for column, array in labels.items()}


class _TreeliteNodes:
    """Treelite's node fields for all trees, reordered as an `Ensemble` needs them.

    Siblings must be adjacent. So a tree's internal nodes are numbered depth first, and the
    children of number k go to positions 2k + 1 and 2k + 2. Nodes that the root does not reach,
    such as those that XGBoost has pruned, are dropped.
    """

    def __init__(self, parsed: ParsedModel) -> None:
        tree_numbers = range(parsed.treelite_model.num_tree)[: parsed.n_trees]
        self._trees = list(map(parsed.treelite_model.get_tree_accessor, tree_numbers))
        self._sizes = np.array([tree.get_field("num_nodes")[0] for tree in self._trees])
        old_roots = np.cumsum([0, *self._sizes[:-1]])
        children = np.array([self._field("cleft"), self._field("cright")])
        lefts, rights = np.where(children < 0, -1, children + np.repeat(old_roots, self._sizes))
        is_in_tree = (children > 0) & (children < np.repeat(self._sizes, self._sizes))
        n_parents = np.bincount(np.array([lefts, rights])[:, lefts >= 0].ravel())
        if not is_in_tree[:, lefts >= 0].all() or n_parents.max(initial=0) > 1:
            raise refusal(parsed.library, "its nodes do not form trees")

        levels = list(internal_nodes_by_depth(old_roots, lefts, rights))
        # For each old node: the internal nodes in its subtree, and its depth-first number.
        n_internal, number, new_left = np.zeros((3, len(lefts)), np.int64)
        for level in reversed(levels):
            n_internal[level] = 1 + n_internal[lefts[level]] + n_internal[rights[level]]
        self.roots = np.cumsum([0, *2 * n_internal[old_roots] + 1])
        self.tree_of_node = np.repeat(tree_numbers, np.diff(self.roots))
        self._order = np.empty(self.roots[-1], np.int64)  # the old node at each new position
        self._order[self.roots[:-1]] = old_roots
        new_root = np.repeat(self.roots[:-1], self._sizes)
        for level in levels:
            left, right, new_left[level] = lefts[level], rights[level], 2 * number[level] + 1
            number[left] = number[level] + 1
            number[right] = number[left] + n_internal[left]
            positions = new_root[level] + new_left[level]
            self._order[positions], self._order[positions + 1] = left, right
        self.left_children = new_left[self._order].astype(np.int32)

    def __getitem__(self, name: str) -> HostArray:
        return self._field(name)[self._order]

    def list_field(self, name: str) -> tuple[HostArray, HostArray, HostArray]:
        """Return the items of a field that has a list per node, and each node's start and stop."""
        parts = [tree.get_field(name) for tree in self._trees]
        offsets = np.cumsum([0, *map(len, parts)])[self.tree_of_node]
        starts, stops = (self[f"{name}_{end}"].astype(np.int64) for end in ("begin", "end"))
        return np.concatenate(parts), starts + offsets, stops + offsets

    def _field(self, name: str) -> HostArray:
        """Join a field of all trees in Treelite's order. A field that is not recorded is zeros."""
        pairs = zip((tree.get_field(name) for tree in self._trees), self._sizes, strict=True)
        return np.concatenate([part if len(part) else np.zeros(n, part.dtype) for part, n in pairs])


def _leaf_entries(
    nodes: _TreeliteNodes, is_leaf: HostArray, link: Link, header: Any
) -> tuple[HostArray, HostArray, HostArray]:
    """Return each leaf entry's leaf number, output and value. Vector leaves drop their zeros."""
    if not link.has_vector_leaves:
        positions = header("target_id") * max(link.widths) + header("class_id")
        outputs = np.searchsorted(output_positions(link), positions[nodes.tree_of_node[is_leaf]])
        return np.arange(len(outputs)), outputs, nodes["leaf_value"][is_leaf]
    vectors, starts, _ = nodes.list_field("leaf_vector")
    table = vectors[starts[is_leaf, None] + output_positions(link)]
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
    nodes: _TreeliteNodes, columns: HostArray, thresholds: HostArray, labels: dict[int, pa.Array]
) -> tuple[Categories, HostArray, HostArray]:
    """Return an ensemble's `categories`, `set_starts` and `set_words`.

    Every split on a categorical column becomes a bitset, even one that compared codes with a
    threshold, because our category indices follow another order than the library's codes.
    """
    has_list = nodes["node_type"] == CATEGORICAL_TEST
    list_goes_right = nodes["category_list_right_child"]
    items, starts, stops = nodes.list_field("category_list")
    categories, set_starts = {}, np.full(len(columns), NUMERIC, np.int32)
    words = [np.empty(0, np.uint32)]
    for column in sorted({*labels, *columns[has_list].tolist()}):
        splits = np.flatnonzero(columns == column)
        lists = [items[starts[node] : stops[node]] for node in splits]
        if column in labels:
            categories[column], codes = _sort_labels(labels[column], column)
        else:  # The last NaN stands for all the codes that no split lists.
            codes = categories[column] = np.append(np.unique(np.concatenate(lists)), np.nan)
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
