"""The ONNX form of an ensemble's sums, and of the links that follow them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from breakeven.base.onnx_graph import Graph, Value
from breakeven.trees.categories import as_numbers, has_catch_all
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.trees.link import Link
from breakeven.utils.arrays import FLOAT64, HostArray

_LESS_OR_EQUAL, _MEMBER = 0, 6  # the modes of a node
_BYTES_PER_NODE = 32


def raw_predictions(trees: Ensemble, link: Link, X: Value, n_columns: int) -> Value:
    """Sum or average the trees. In X, a text category is already its index."""
    graph = X.graph
    graph.require_room(_BYTES_PER_NODE * len(trees.columns))
    # Each categorical column's codes are added as a further column.
    codes = [_codes(X.take(column), labels) for column, labels in trees.categories.items()]
    features = graph.hstack([X, graph.column_stack(codes)]) if codes else X
    positions = np.arange(n_columns)
    positions[list(trees.categories)] = n_columns + np.arange(len(codes))
    nodes, leaves = (
        _split_attributes(graph, trees, positions),
        np.flatnonzero(trees.columns == LEAF),
    )
    entries = trees.links[leaves]
    if trees.is_last[entries].all():
        sums = graph.tree_ensemble(
            features,
            **nodes,
            n_targets=len(trees.baseline),
            leaf_targetids=trees.outputs[entries].tolist(),
            leaf_weights=trees.values[entries],
        )
    else:  # ONNX's leaves hold one value, so each tree gives a row number in a table of vectors.
        starts, rows = np.unique(entries, return_inverse=True)
        graph.require_room(len(starts) * trees.baseline.nbytes)
        found = graph.tree_ensemble(
            features,
            **nodes,
            n_targets=trees.n_trees,
            leaf_targetids=(trees.roots.searchsorted(leaves, "right") - 1).tolist(),
            leaf_weights=rows.astype(FLOAT64),
        )
        sums = found.astype(np.int64).index_into(_leaf_vectors(trees, starts)).sum(axis=1)
    raw = sums + trees.baseline
    return raw / link.trees_per_output(trees.n_trees) if link.is_average else raw


def apply_link(link: Link, raw: Value) -> Value:
    return _LINKS[link.name](raw if link.slope == 1 else raw * link.slope)


def regressor_outputs(predicted: Value, keeps_axis: bool) -> dict[str, Value]:
    return {"predict": predicted if keeps_axis else predicted.take(0)}


def sort_rows(values: Value, width: int) -> Value:
    return values.op("TopK", np.array([width]), axis=1, largest=0, n_outputs=2)


def classifier_outputs(link: Link, raw: Value, classes: list[HostArray]) -> dict[str, Value]:
    """Labels and probabilities. Several targets have a numbered output for the latter."""
    graph, linked, labels, outputs = raw.graph, apply_link(link, raw), [], {}
    for target, (width, own) in enumerate(zip(link.widths, classes, strict=True)):
        columns = sum(link.widths[:target]) + np.arange(width)
        scores, chances = raw.take(columns), linked.take(columns)
        if width < len(own):  # A binary target has one output, for its second class.
            scores, chances = (
                graph.hstack([scores * 0, scores]),
                graph.hstack([1 - chances, chances]),
            )
        labels.append(scores.argmax().index_into(own))
        outputs[f"predict_proba_{target}"] = chances
    if len(classes) > 1:
        return {"predict": graph.column_stack(labels), **outputs}
    return {"predict": labels[0], "predict_proba": chances}


def softplus(raw: Value) -> Value:
    return raw.op("Max", 0) + ((-raw.op("Abs")).op("Exp") + 1).op("Log")


def _codes(values: Value, labels: HostArray) -> Value:
    """Each category's index. A missing or unknown one gets the code after the last."""
    known = as_numbers(labels)
    if not has_catch_all(labels):
        return values.find(known, len(known))
    found = values.op("Floor").find(known[:-1], len(known) - 1)
    return values.where_nan(len(known), otherwise=found)


def _split_attributes(graph: Graph, trees: Ensemble, positions: HostArray) -> dict[str, Any]:
    """Describe the splits. A tree that is only a leaf has one, whose two sides are that leaf."""
    is_leaf, is_listed = trees.columns == LEAF, trees.columns != LEAF
    is_listed[trees.roots[:-1]] = True
    nodes = np.flatnonzero(is_listed)
    numbers = np.where(is_leaf, is_leaf.cumsum(), is_listed.cumsum()) - 1
    lefts = trees.links[nodes] + trees.roots[trees.roots.searchsorted(nodes, "right") - 1]
    true, false = (np.where(is_leaf[nodes], nodes, lefts + side) for side in (0, 1))
    columns, thresholds = trees.columns[nodes], np.where(is_leaf, 0, trees.thresholds)[nodes]
    modes, members, n_bytes = np.full(len(nodes), _LESS_OR_EQUAL, np.uint8), [], 0
    is_categorical = np.isin(columns, list(trees.categories))
    for index in np.flatnonzero(is_categorical):
        goes_true = _goes_left(trees, nodes[index])
        if 2 * goes_true.sum() > len(goes_true):  # List the side that has fewer categories.
            goes_true, true[index], false[index] = ~goes_true, false[index], true[index]
        thresholds[index] = -1  # With nothing to list, the test `code <= -1` always fails.
        if goes_true.any():
            modes[index] = _MEMBER
            members.append(np.append(np.flatnonzero(goes_true), np.nan))
            graph.require_room(n_bytes := n_bytes + members[-1].nbytes)
    lists = {
        "tree_roots": nodes.searchsorted(trees.roots[:-1]),
        "nodes_featureids": positions[np.maximum(columns, 0)],
        "nodes_missing_value_tracks_true": trees.missing_left[nodes] & ~is_categorical,
        "nodes_truenodeids": numbers[true],
        "nodes_trueleafs": is_leaf[true],
        "nodes_falsenodeids": numbers[false],
        "nodes_falseleafs": is_leaf[false],
    }
    return {name: own.astype(np.int64).tolist() for name, own in lists.items()} | {
        "nodes_modes": modes,
        "nodes_splits": thresholds,
        "membership_values": np.concatenate(members) if members else None,
    }


def _goes_left(trees: Ensemble, node: int) -> HostArray:
    """For each of the codes that `_codes` gives."""
    n_known = len(trees.categories[trees.columns[node]])
    if (start := trees.set_starts[node]) == NUMERIC:
        bits = np.arange(n_known) <= trees.thresholds[node]
    else:
        words = trees.set_words[start : start + n_known // 32 + 1]
        bits = np.unpackbits(words.view(np.uint8), count=n_known, bitorder="little") == 1
    return np.append(bits, trees.missing_left[node])


def _leaf_vectors(trees: Ensemble, entries: HostArray) -> HostArray:
    table, rows = np.zeros((len(entries), len(trees.baseline))), np.arange(len(entries))
    while len(rows):
        table[rows, trees.outputs[entries]] += trees.values[entries]
        has_more = ~trees.is_last[entries]
        rows, entries = rows[has_more], entries[has_more] + 1
    return table


_LINKS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda raw: raw,
    "identity_multiclass": lambda raw: raw,
    "exponential": lambda raw: raw.op("Exp"),
    "sigmoid": Value.sigmoid,
    "multiclass_ova": Value.sigmoid,
    "softmax": lambda raw: raw.op("Softmax", axis=1),
    "hinge": lambda raw: (raw > 0).astype(FLOAT64),
    "signed_square": lambda raw: raw * raw.op("Abs"),
    "logarithm_one_plus_exp": softplus,
}
