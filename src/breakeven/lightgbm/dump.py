"""A model's text as nested dictionaries, and those as a table of nodes."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from breakeven.interop.importers.lightgbm import category_labels, read_sections

Node = dict[str, Any]

_MISSING_TYPES = "None", "Zero", "NaN"
_LARGEST = 1e300  # LightGBM writes this for infinity, which JSON lacks.


def as_dictionaries(
    text: str, importance_type: str, object_hook: Callable[[Node], Any] | None
) -> dict[str, Any]:
    header, trees = read_sections(text)
    names, importances = header["feature_names"].split(" "), defaultdict[str, float](int)
    for tree in trees:
        splits = zip(tree["split_feature"].split(), tree["split_gain"].split(), strict=True)
        for column, gain in splits:
            importances[names[int(column)]] += 1 if importance_type == "split" else float(gain)
    counts = "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"
    model = {
        "name": "tree",
        "version": header["version"],
        **{name: int(header[name]) for name in counts},
        "objective": header["objective"],
        "average_output": "average_output" in header,
        "feature_names": names,
        "monotone_constraints": [],
        "feature_infos": dict(
            zip(names, map(_column_info, header["feature_infos"].split(" ")), strict=True)
        ),
        "tree_info": [_tree_info(number, tree) for number, tree in enumerate(trees)],
        "feature_importances": dict(importances),
        "pandas_categorical": category_labels(text),
    }
    return json.loads(json.dumps(model), object_hook=object_hook) if object_hook else model


def _column_info(text: str) -> Node:
    if text.startswith("["):
        return {"min_value": -_LARGEST, "max_value": _LARGEST, "values": []}
    codes = list(map(int, text.split(":")))
    return {"min_value": min(codes), "max_value": max(codes), "values": codes}


def _tree_info(number: int, tree: dict[str, str]) -> Node:
    fields = {name: list(map(float, text.split())) for name, text in tree.items() if name}
    n_leaves = int(tree["num_leaves"])
    # A child has a higher number than its parent, so it is built first.
    nodes = {~leaf: _leaf(fields, leaf) for leaf in range(n_leaves)}
    for split in reversed(range(n_leaves - 1)):
        children = {side: nodes[int(fields[side][split])] for side in ("left_child", "right_child")}
        nodes[split] = _split(fields, split) | children
    root = (
        nodes[0] if n_leaves > 1 else {key: nodes[-1][key] for key in ("leaf_value", "leaf_count")}
    )
    sizes = {"num_leaves": n_leaves, "num_cat": int(tree["num_cat"])}
    return {"tree_index": number, **sizes, "shrinkage": 1, "tree_structure": root}


def _leaf(fields: dict[str, list[float]], leaf: int) -> Node:
    figures = {name: fields[name][leaf] for name in ("leaf_value", "leaf_weight")}
    return {"leaf_index": leaf, **figures, "leaf_count": int(fields["leaf_count"][leaf])}


def _split(fields: dict[str, list[float]], split: int) -> Node:
    decision = int(fields["decision_type"][split])
    threshold: float | str = min(max(number := fields["threshold"][split], -_LARGEST), _LARGEST)
    if is_categorical := decision & 1:
        start, stop = map(int, fields["cat_boundaries"][int(number) : int(number) + 2])
        words = np.array(fields["cat_threshold"][start:stop], np.uint32)
        codes = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
        threshold = "||".join(map(str, codes))
    return {
        "split_index": split,
        "split_feature": int(fields["split_feature"][split]),
        "split_gain": fields["split_gain"][split],
        "threshold": threshold,
        "decision_type": "==" if is_categorical else "<=",
        "default_left": bool(decision & 2),
        "missing_type": _MISSING_TYPES[decision >> 2 & 3],
        "internal_value": fields["internal_value"][split],
        "internal_weight": fields["internal_weight"][split],
        "internal_count": int(fields["internal_count"][split]),
    }


def walk(root: Node) -> Iterator[tuple[Node, Node | None, int]]:
    """Yield each node with its parent and its depth, depth first from the left."""
    pending: list[tuple[Node, Node | None, int]] = [(root, None, 1)]
    while pending:
        yield (item := pending.pop())
        if "split_index" in (node := item[0]):
            pending += [(node[side], node, item[2] + 1) for side in ("right_child", "left_child")]


def as_frame(model: dict[str, Any]) -> Any:
    import pandas as pd

    def name(tree: int, node: Node | None) -> str | None:
        if node is None:
            return None
        is_split = "split_index" in node
        return (
            f"{tree}-S{node['split_index']}" if is_split else f"{tree}-L{node.get('leaf_index', 0)}"
        )

    rows = []
    for tree, info in enumerate(model["tree_info"]):
        for node, parent, depth in walk(info["tree_structure"]):
            is_split = "split_index" in node
            direction = "left" if node.get("default_left") else "right"
            prefix = "internal" if is_split else "leaf"
            rows.append(
                {
                    "tree_index": tree,
                    "node_depth": depth,
                    "node_index": name(tree, node),
                    "left_child": name(tree, node.get("left_child")),
                    "right_child": name(tree, node.get("right_child")),
                    "parent_index": name(tree, parent),
                    "split_feature": model["feature_names"][node["split_feature"]]
                    if is_split
                    else None,
                    **{key: node.get(key) for key in ("split_gain", "threshold", "decision_type")},
                    "missing_direction": direction if is_split else None,
                    "missing_type": node.get("missing_type"),
                    **{key: node.get(f"{prefix}_{key}") for key in ("value", "weight", "count")},
                }
            )
    return pd.DataFrame(rows)
