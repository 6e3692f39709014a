"""XGBoost's descriptions of trees: as text, as JSON, for Graphviz, and as a table of nodes."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from breakeven.trees.tree import TreeView
from breakeven.xgboost.columns import Columns
from breakeven.xgboost.document import split_conditions
from breakeven.xgboost.model import Model

Node = dict[str, Any]  # with the keys of XGBoost's JSON dump, and its "children" by number

_STATISTICS = "gain", "cover"


def tree_nodes(model: Model, columns: Columns) -> Iterator[list[Node]]:
    """Yield the nodes of each tree, in the order of their numbers."""
    if (trees := model.trees) is None:
        return
    names = columns.display_names
    for tree in (TreeView(trees, number) for number in range(trees.n_trees)):
        own, conditions, values = tree.nodes, split_conditions(tree), tree.leaf_values()
        nodes = [
            {"nodeid": index, "depth": 0, "cover": _short(c)} for index, c in enumerate(tree.covers)
        ]
        for leaf in tree.leaves:
            vector = list(map(_short, values[leaf]))
            nodes[leaf]["leaf"] = vector if model.has_vector_leaves else vector[tree.output]
        for index in tree.internal_nodes.tolist():
            column, left = own.columns[index], int(own.links[index])
            condition, yes, no = _short(conditions[index]), left, left + 1
            if tree.is_categorical[index]:  # The listed categories go right.
                listed = tree.category_list(index, own.categories[column])[0]
                condition, yes, no = listed.tolist(), no, yes
            missing = left + (not own.missing_left[index])
            nodes[index] |= {"split": names[column], "split_condition": condition, "yes": yes}
            nodes[index] |= {"no": no, "missing": missing, "gain": _short(own.gains[index])}
            nodes[index]["children"] = [left, left + 1]
            nodes[left]["depth"] = nodes[left + 1]["depth"] = nodes[index]["depth"] + 1
        yield nodes


def as_text(nodes: list[Node], with_stats: bool) -> str:
    lines, pending = [], [nodes[0]]
    while pending:
        node = pending.pop()
        pending += [nodes[child] for child in reversed(node.get("children", ()))]
        keys = ("yes", "no", "missing", "leaf", *_STATISTICS * with_stats)
        fields = ",".join(f"{key}={node[key]}" for key in keys if key in node)
        name = json.dumps(node.get("split"), ensure_ascii=False)[1:-1]  # A line break is escaped.
        test = f"[{_test(node, name)}] " if "split" in node else ""
        lines.append("\t" * node["depth"] + f"{node['nodeid']}:{test}{fields}\n")
    return "".join(lines)


def as_json(nodes: list[Node], with_stats: bool) -> str:
    nested: dict[int, Node] = {}
    for node in reversed(nodes):
        hidden = [] if with_stats else list(_STATISTICS)
        hidden += ["depth"] * ("leaf" in node)
        own = nested[node["nodeid"]] = {
            key: value for key, value in node.items() if key not in hidden
        }
        if "children" in own:
            own["children"] = [nested[child] for child in own["children"]]
    return json.dumps(nested[0], ensure_ascii=False)


def as_dot(nodes: list[Node], with_stats: bool, styles: dict[str, dict[str, Any]]) -> str:
    """`styles` may have attributes for the "graph", a "split", a "leaf", "yes" and "no"."""

    def attributes(kind: str, **others: Any) -> str:
        merged = others | styles.get(kind, {})
        return " ".join(
            f"{key}={json.dumps(str(value), ensure_ascii=False)}" for key, value in merged.items()
        )

    lines = [f"graph [ {attributes('graph', rankdir='TB')} ]"]
    for node in nodes:
        label = [_test(node, node["split"]) if "split" in node else f"leaf={node['leaf']}"]
        label += [f"{key}={node[key]}" for key in _STATISTICS if with_stats and key in node]
        text = "\n".join(label)
        lines.append(
            f"{node['nodeid']} [ {attributes('split' if 'split' in node else 'leaf', label=text)} ]"
        )
        for side in ("yes", "no") if "split" in node else ():
            is_default = node[side] == node["missing"]
            look = {
                "label": side + ", missing" * is_default,
                "color": "#0000FF" if side == "yes" else "#FF0000",
            }
            lines.append(f"{node['nodeid']} -> {node[side]} [ {attributes(side, **look)} ]")
    return "digraph {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def as_frame(model: Model, columns: Columns) -> Any:
    import pandas as pd

    rows, outputs = [], model.tree_outputs.tolist()
    for number, nodes in enumerate(tree_nodes(model, columns)):
        for node in nodes:
            condition = node.get("split_condition", np.nan)
            links: Node = {
                key.title(): f"{number}-{node[key]}"
                for key in ("yes", "no", "missing")
                if key in node
            }
            rows.append(
                {
                    "Tree": number,
                    "Target": outputs[number],
                    "Node": node["nodeid"],
                    "ID": f"{number}-{node['nodeid']}",
                    "Feature": node.get("split", "Leaf"),
                    "Split": np.nan if isinstance(condition, list) else condition,
                    **(links or dict.fromkeys(("Yes", "No", "Missing"), np.nan)),
                    "Gain": node.get("gain", node.get("leaf")),
                    "Cover": node["cover"],
                    "Category": condition if isinstance(condition, list) else np.nan,
                }
            )
    return pd.DataFrame(rows)


def _test(node: Node, name: str) -> str:
    if isinstance(condition := node["split_condition"], list):
        return f"{name}:{{{','.join(map(str, condition))}}}"
    return f"{name}<{condition}"


def _short(value: Any) -> Any:
    """Give a number the fewest digits that identify it as a float32."""
    return float(str(np.float32(value)))
