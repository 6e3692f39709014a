"""Treelite's arrays as an ensemble."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from breakeven.data.columns import numeric_dtype
from breakeven.data.dictionary import as_text
from breakeven.interop.importers.origin import Origin, refuse
from breakeven.trees.categories import MAX_EXACT_INTEGER, Categories, label_kind
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.trees.export import CATEGORICAL_TEST, LESS, places
from breakeven.trees.link import FUNCTIONS, Link
from breakeven.trees.tree import forks_by_depth
from breakeven.utils.arrays import FLOAT64, HostArray


def convert(origin: Origin) -> tuple[Ensemble, Link, dict[int, str]]:
    """Also, the kinds of the labels that a frame gives each column."""
    header = origin.model.get_header_accessor().get_field
    if (name := header("postprocessor")) not in FUNCTIONS:
        raise refuse(origin.library, f"its predictions are made by {name!r}")
    if not origin.model.num_tree:
        raise refuse(origin.library, "it has no trees")
    widths, is_average = tuple(header("num_class").tolist()), header("average_tree_output").any()
    is_joint = header("leaf_vector_shape").prod() > 1
    link = Link(name, widths, origin.slope, bool(is_average), bool(is_joint))

    nodes = _Nodes(origin)
    is_leaf, columns = nodes["cleft"] < 0, nodes["split_index"]
    columns = np.where(
        is_leaf, LEAF, columns if origin.columns is None else origin.columns[columns]
    )
    thresholds = nodes["threshold"].astype(FLOAT64)
    thresholds = np.where(nodes["cmp"] == LESS, np.nextafter(thresholds, -np.inf), thresholds)
    thresholds = np.where(is_leaf, 0, origin.exact(thresholds))
    labels = {column: _as_arrow(own, column, origin) for column, own in origin.labels.items()}
    categories, set_starts, set_words = _sets(nodes, columns, thresholds, labels)

    leaves, outputs, values = _values(nodes, is_leaf, link, header)
    is_first, links = np.diff(leaves, prepend=-1) > 0, nodes.links.copy()
    links[is_leaf] = np.flatnonzero(is_first)
    if origin.leaf_values is not None:
        links[is_leaf] = values
        outputs, values = outputs[np.argsort(values)], origin.leaf_values
    ensemble = Ensemble(
        baseline=header("base_scores")[places(link)],
        categories=categories,
        roots=nodes.roots,
        columns=columns.astype(np.int32),
        links=links,
        thresholds=thresholds,
        missing_left=nodes["default_left"] != 0,
        set_starts=set_starts,
        n_samples=nodes["data_count"].astype(np.int32),
        gains=np.where(is_leaf, 0, nodes["gain"]),
        set_words=set_words,
        values=values.astype(FLOAT64),
        outputs=outputs.astype(np.int32),
        is_last=np.roll(is_first, -1),
    )
    return ensemble, link, {column: label_kind(own.type) for column, own in labels.items()}


class _Nodes:
    """The fields of all trees end to end, depth first, and with siblings side by side."""

    def __init__(self, origin: Origin) -> None:
        numbers = range(origin.model.num_tree)[: origin.n_trees]
        self._trees = [origin.model.get_tree_accessor(number) for number in numbers]
        self._sizes = np.array([tree.get_field("num_nodes")[0] for tree in self._trees])
        roots = np.cumsum([0, *self._sizes[:-1]])
        own_roots = np.repeat(roots, self._sizes)
        children = np.array([self._field("cleft"), self._field("cright")])
        lefts, rights = np.where(children < 0, -1, children + own_roots)
        is_within = (children > 0) & (children < np.repeat(self._sizes, self._sizes))
        reached = np.array([lefts, rights])[:, lefts >= 0].ravel()
        if not is_within[:, lefts >= 0].all() or np.bincount(reached).max(initial=0) > 1:
            raise refuse(origin.library, "its nodes do not form trees")

        levels = list(forks_by_depth(roots, lefts, rights))
        n_forks, before, place = np.zeros((3, len(lefts)), np.int64)
        for forks in reversed(levels):
            n_forks[forks] = 1 + n_forks[lefts[forks]] + n_forks[rights[forks]]
        self.roots = np.cumsum([0, *2 * n_forks[roots] + 1])
        self.trees = np.repeat(numbers, np.diff(self.roots))
        self._order = np.empty(self.roots[-1], np.int64)  # What XGBoost has pruned gets no place.
        self._order[self.roots[:-1]] = roots
        first_places = np.repeat(self.roots[:-1], self._sizes)
        for forks in levels:
            left, right, place[forks] = lefts[forks], rights[forks], 2 * before[forks] + 1
            before[left] = before[forks] + 1
            before[right] = before[left] + n_forks[left]
            at = first_places[forks] + place[forks]
            self._order[at], self._order[at + 1] = left, right
        self.links = place[self._order].astype(np.int32)

    def __getitem__(self, name: str) -> HostArray:
        return self._field(name)[self._order]

    def runs(self, name: str) -> tuple[HostArray, HostArray, HostArray]:
        """The items of a field that has several for a node, and each node's start and stop."""
        parts = [tree.get_field(name) for tree in self._trees]
        shifts = np.cumsum([0, *map(len, parts)])[self.trees]
        starts, stops = (self[f"{name}_{end}"].astype(np.int64) for end in ("begin", "end"))
        return np.concatenate(parts), starts + shifts, stops + shifts

    def _field(self, name: str) -> HostArray:
        """One that the library does not keep is empty."""
        parts = (tree.get_field(name) for tree in self._trees)
        pairs = zip(parts, self._sizes, strict=True)
        return np.concatenate([p if len(p) else np.zeros(size, p.dtype) for p, size in pairs])


def _values(
    nodes: _Nodes, is_leaf: HostArray, link: Link, header: Any
) -> tuple[HostArray, HostArray, HostArray]:
    """For each value, its leaf's number and its output."""
    if not link.is_joint:
        own = (header("target_id") * max(link.widths) + header("class_id"))[nodes.trees[is_leaf]]
        return np.arange(len(own)), np.searchsorted(places(link), own), nodes["leaf_value"][is_leaf]
    vectors, starts, _ = nodes.runs("leaf_vector")
    table = vectors[starts[is_leaf, None] + places(link)]
    is_kept = table != 0
    is_kept[:, 0] |= ~is_kept.any(axis=1)
    leaves, outputs = np.nonzero(is_kept)
    return leaves, outputs, table[is_kept]


def _as_arrow(labels: Sequence[Any], column: int, origin: Origin) -> pa.Array:
    what = f"the categories of column {column} are not all text, or all numbers"
    try:
        array = pa.array(labels)
    except pa.ArrowException as error:
        raise refuse(origin.library, what) from error
    if array.null_count:
        raise refuse(origin.library, f"None is a category of column {column}. Fit with NaN for it")
    return array


def _sets(
    nodes: _Nodes, columns: HostArray, thresholds: HostArray, labels: dict[int, pa.Array]
) -> tuple[Categories, HostArray, HostArray]:
    has_list, lists_right = (
        nodes["node_type"] == CATEGORICAL_TEST,
        nodes["category_list_right_child"],
    )
    items, starts, stops = nodes.runs("category_list")
    categories, set_starts = {}, np.full(len(columns), NUMERIC, np.int32)
    words = [np.empty(0, np.uint32)]
    for column in sorted({*labels, *columns[has_list].tolist()}):
        forks = np.flatnonzero(columns == column)
        lists = [items[starts[fork] : stops[fork]] for fork in forks]
        if column in labels:
            categories[column], codes = _in_order(labels[column], column)
        else:
            codes = categories[column] = np.append(np.unique(np.concatenate(lists)), np.nan)
        goes_left = np.zeros((len(forks), len(codes) + -len(codes) % 32), bool)
        for own, fork, listed in zip(goes_left[:, : len(codes)], forks, lists, strict=True):
            is_listed = np.isin(codes, listed) != lists_right[fork]
            own[:] = is_listed if has_list[fork] else codes <= thresholds[fork]
        set_starts[forks] = sum(map(len, words)) + goes_left.shape[1] // 32 * np.arange(len(forks))
        words.append(np.packbits(goes_left.ravel(), bitorder="little").view(np.uint32))
    return categories, set_starts, np.concatenate(words)


def _in_order(labels: pa.Array, column: int) -> tuple[HostArray, HostArray]:
    """As `Categories` has them, and the code of each."""
    is_long = (
        pa.types.is_integer(labels.type)
        and max(map(abs, labels.to_pylist()), default=0) >= MAX_EXACT_INTEGER
    )
    if is_long or numeric_dtype(labels.type) is None:
        known = np.array(as_text(labels, f"column {column}").to_pylist(), object)
    else:
        known = labels.to_numpy(zero_copy_only=False).astype(FLOAT64)
    codes = np.argsort(known)
    return known[codes], codes
