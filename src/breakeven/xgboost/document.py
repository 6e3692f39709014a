"""Writing and reading XGBoost's model files. interop/importers/xgboost.py parses their trees."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from breakeven.interop.importers import xgboost
from breakeven.interop.importers.estimators import ImportedModel
from breakeven.interop.importers.parsed_model import damage_errors
from breakeven.interop.importers.xgboost import Document
from breakeven.translation.parameters import as_list
from breakeven.trees.bin_thresholds import round_down
from breakeven.trees.tree import TreeView, category_codes
from breakeven.utils import ubjson
from breakeven.utils.arrays import FLOAT32, HostArray
from breakeven.utils.validation import check_offsets
from breakeven.xgboost import objectives
from breakeven.xgboost.columns import Columns
from breakeven.xgboost.model import Model
from breakeven.xgboost.parameters import HONOURED, Params

VERSION = [3, 2, 0]  # of the format that is written
_NO_PARENT, _UNSET = 2**31 - 1, str(2**32 - 1)
_INTEGERS = (f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
_LABEL_DTYPES = dict(enumerate(_INTEGERS, 9))  # by XGBoost's number for each
_LABEL_TYPES = {name: number for number, name in _LABEL_DTYPES.items()}


class Contents(NamedTuple):
    """All that a model file holds."""

    model: Model
    columns: Columns
    attributes: dict[str, str]
    params: Params  # at least those of the objective


def to_bytes(contents: Contents, raw_format: str) -> bytes:
    if raw_format not in ("json", "ubj"):
        raise ValueError(f"Unknown model format {raw_format!r}. There are 'json' and 'ubj'.")
    document = to_document(contents)
    if raw_format == "ubj":
        return ubjson.dumps(document)
    # XGBoost does not decode escapes such as \u00e9.
    return json.dumps(
        document, default=_as_list, separators=(",", ":"), ensure_ascii=False
    ).encode()


def from_bytes(content: bytes | bytearray) -> Contents:
    document = xgboost.read_document(content)
    parsed = xgboost.from_document(document)
    # The trees keep their codes, since `Columns.recode` matches the labels.
    trees = (
        ImportedModel()._load_trees(replace(parsed, labels={}))._ensemble if parsed.trees else None
    )
    with damage_errors(xgboost.LIBRARY):
        learner, starts = document["learner"], xgboost.round_starts(document)
        if trees:
            check_offsets(np.array(starts), "iteration_indptr", trees.n_trees, 1)
        score = json.loads(learner["learner_model_param"]["base_score"])
        model = Model(
            objective=objectives.objective_name({"objective": learner["objective"]["name"]}),
            base_score=np.broadcast_to(score, len(parsed.baseline)).astype(FLOAT32),
            n_columns=parsed.n_columns,
            trees=trees,
            round_starts=tuple(starts) if trees else (0,),
            has_vector_leaves=parsed.link.has_vector_leaves,
        )
        labels = {column: list(own) for column, own in parsed.labels.items()}
        encodings = enumerate(xgboost.tree_model(document).get("cats", {}).get("enc", []))
        dtypes = {i: name for i, own in encodings if (name := _LABEL_DTYPES.get(own.get("type")))}
        columns = Columns(parsed.n_columns, labels=labels, label_dtypes=dtypes).with_names(
            parsed.feature_names
        )
        columns = columns.with_types(learner.get("feature_types") or None)
        params = flatten(learner["objective"]) | flatten(
            xgboost.tree_model(document)["gbtree_model_param"]
        )
        params |= {
            "objective": model.objective,
            "num_class": int(learner["learner_model_param"]["num_class"]),
        }
        params |= {"multi_strategy": "multi_output_tree"} if model.has_vector_leaves else {}
        attributes = {key: str(value) for key, value in learner.get("attributes", {}).items()}
    return Contents(model, columns, attributes, params)


def flatten(section: Document) -> Params:
    """Collect the honoured parameters from a part of a model or of a configuration."""
    params: Params = {}
    for name, value in section.items():
        if isinstance(value, dict):
            params |= flatten(value)
        elif name in HONOURED and value not in ("", _UNSET):
            params[name] = value
    return params


def to_document(contents: Contents) -> Document:
    model, columns, attributes, params = contents
    trees = [TreeView(model.trees, i) for i in range(model.trees.n_trees)] if model.trees else []
    known = model.trees.categories.items() if model.trees else ()
    codes = {column: category_codes(own, False, column, xgboost.LIBRARY) for column, own in known}
    booster = {
        "cats": _encode_labels(columns),
        "gbtree_model_param": booster_section(model, params),
        "iteration_indptr": list(model.round_starts),
        "tree_info": model.tree_outputs.tolist(),
        "trees": [_tree(tree, number, codes, model) for number, tree in enumerate(trees)],
    }
    learner = {
        "attributes": attributes,
        "feature_names": columns.names or [],
        "feature_types": columns.types or [],
        "gradient_booster": {"model": booster, "name": "gbtree"},
        "learner_model_param": model_section(model, params),
        "objective": objective_section(params | {"objective": model.objective}),
    }
    return {"learner": learner, "version": VERSION}


def booster_section(model: Model, params: Params) -> dict[str, str]:
    return {
        "num_parallel_tree": str(params["num_parallel_tree"]),
        "num_trees": str(model.round_starts[-1]),
    }


def model_section(model: Model, params: Params) -> dict[str, str]:
    n_outputs = len(model.base_score)
    n_classes = n_outputs if model.link.name == "softmax" or params["num_class"] > 1 else 0
    return {
        "base_score": as_text(model.base_score),
        "boost_from_average": "0",  # Otherwise XGBoost could estimate `base_score` again.
        "num_class": str(n_classes),
        "num_feature": str(model.n_columns),
        "num_target": str(1 if n_classes else n_outputs),
    }


def objective_section(params: Params) -> Document:
    name = objectives.objective_name(params)
    if name not in objectives.RECORDED:
        return {"name": name}
    section, *keys = objectives.RECORDED[name]
    values = params | {"max_delta_step": objectives.max_delta_step(params)}
    values["quantile_alpha"] = list(map(float, as_list(params["quantile_alpha"])))
    return {"name": name, section: {key: as_text(values[key]) for key in keys}}


def as_text(value: Any) -> str:
    """Spell a parameter as XGBoost's files do."""
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{','.join(map(as_text, value))}]"
    return str(int(value) if isinstance(value, bool) else "" if value is None else value)


def split_conditions(tree: TreeView) -> HostArray:
    """Each numeric split's float32 c, for which x < c goes left. Other nodes have 0."""
    is_numeric, below = ~(tree.is_leaf | tree.is_categorical), np.empty(len(tree), FLOAT32)
    round_down(tree.nodes.thresholds, below)
    return np.where(is_numeric, np.nextafter(below, FLOAT32.type(np.inf)), 0)


def _tree(tree: TreeView, number: int, codes: dict[int, HostArray], model: Model) -> Document:
    nodes, internal, values = tree.nodes, tree.internal_nodes, tree.node_values().astype(FLOAT32)
    values = values if model.has_vector_leaves else values[:, [tree.output]]
    parents = np.full(len(tree), -1 if model.has_vector_leaves else _NO_PARENT, np.int32)
    parents[tree.children_left[internal]] = parents[tree.children_right[internal]] = internal
    with_lists = np.flatnonzero(tree.is_categorical)
    lists = [
        tree.category_list(node, codes[nodes.columns[node]])[0] for node in with_lists.tolist()
    ]
    # XGBoost needs a list to have an item. No row has the code after the last.
    unused = (np.nanmax(codes[column], initial=0) + 1 for column in nodes.columns[with_lists])
    lists = [own if len(own) else np.array([code]) for own, code in zip(lists, unused, strict=True)]
    sizes = np.array(list(map(len, lists)), np.int64)
    fields = {
        "base_weights": values.ravel(),
        "categories": np.concatenate([[], *lists]).astype(np.int32),
        "categories_nodes": with_lists.astype(np.int32),
        "categories_segments": sizes.cumsum() - sizes,
        "categories_sizes": sizes,
        "default_left": (nodes.missing_left & ~tree.is_leaf).astype(np.uint8),
        "id": number,
        "left_children": tree.children_left.astype(np.int32),
        "loss_changes": nodes.gains.astype(FLOAT32),
        "parents": parents,
        "right_children": (rights := tree.children_right.astype(np.int32)),
        "split_conditions": np.where(tree.is_leaf, values[:, 0], split_conditions(tree)),
        "split_indices": np.maximum(nodes.columns, 0),
        "split_type": tree.is_categorical.astype(np.uint8),
        "sum_hessian": tree.covers.astype(FLOAT32),
    }
    if model.has_vector_leaves:  # A leaf's right child is then the number of its vector.
        rights[tree.leaves], fields["leaf_weights"] = (
            range(len(tree.leaves)),
            values[tree.leaves].ravel(),
        )
    shape = {"num_deleted": 0, "num_feature": model.n_columns, "num_nodes": len(tree)}
    shape["size_leaf_vector"] = values.shape[1]
    return fields | {"tree_param": {name: str(size) for name, size in shape.items()}}


def _encode_labels(columns: Columns) -> Document:
    """The labels of all columns, by which XGBoost recodes a frame's categories."""
    by_column = [
        columns.labels.get(index, []) for index in range(columns.count * bool(columns.labels))
    ]
    encodings, order = [], []
    for index, labels in enumerate(by_column):
        if labels and all(isinstance(label, int) for label in labels):
            values = np.array(labels, name := columns.label_dtypes.get(index, "int64"))
            # UBJSON's only unsigned type is the byte.
            values = values if name == "uint8" else values.view(name.removeprefix("u"))
            encodings.append({"type": _LABEL_TYPES[name], "values": values})
        elif all(isinstance(label, str) for label in labels):
            labels = [label.encode() for label in labels]
            text, sizes = b"".join(labels), [0] * bool(labels) + list(map(len, labels))
            # Before 3.5, XGBoost cuts short a frame's labels that are not ASCII.
            key, dtype = ("values", np.int8) if text.isascii() else ("utf8_bytes", np.uint8)
            encodings.append(
                {"offsets": np.cumsum(sizes, dtype=np.int32), key: np.frombuffer(text, dtype)}
            )
        else:
            raise ValueError(
                f"XGBoost's categories are text or integers, and those of column {index} are "
                "neither. Fit with astype(str) of that column."
            )
        order += sorted(range(len(labels)), key=labels.__getitem__)
    segments = np.cumsum([0] * bool(by_column) + list(map(len, by_column)), dtype=np.int32)
    return {"enc": encodings, "feature_segments": segments, "sorted_idx": np.array(order, np.int32)}


def _as_list(array: HostArray) -> list[Any]:
    """Give each float32 the fewest digits that identify it."""
    return (array.astype(str).astype(float) if array.dtype == FLOAT32 else array).tolist()
