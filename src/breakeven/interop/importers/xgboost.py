"""The parser of XGBoost models, which are JSON or UBJSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from breakeven.interop.importers.parsed_model import (
    ParsedModel,
    TreeFields,
    adjust_for_float32,
    category_lists,
    damage_errors,
    refusal,
)
from breakeven.trees.arithmetic import portable_log
from breakeven.trees.export import LESS_THAN
from breakeven.trees.link import Link
from breakeven.utils import ubjson
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray
from breakeven.utils.validation import require

Document: TypeAlias = dict[str, Any]

LIBRARY = "XGBoost"
_CLASSIFIER_OBJECTIVES = "binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax"
_LINKS = {
    "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror "
    "reg:absoluteerror reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map",
    "sigmoid": "binary:logistic reg:logistic",
    "exponential": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "softmax": "multi:softprob multi:softmax",
    "hinge": "binary:hinge",
}
_UNSIGNED_BITS = {12: 16, 14: 32, 16: 64}  # by the number of the labels' type
_MIN_PROBABILITY = np.float32(1e-6)
LINK_NAMES = {objective: link for link, names in _LINKS.items() for objective in names.split()}


def from_object(model: Any) -> ParsedModel:
    """Parse a `Booster`, or one of the scikit-learn estimators that hold one."""
    if not hasattr(model, "get_booster"):
        return from_document(read_document(model.save_raw("ubj")))
    if not (model.missing is None or np.isnan(model.missing)):
        reason = f"with missing={model.missing}, it takes a number for a missing value"
        raise refusal(LIBRARY, reason)
    parsed = _up_to_best_round(read_document(model.get_booster().save_raw("ubj")))
    return parsed.with_estimator_classes(getattr(model, "classes_", None))


def from_bytes(content: bytes) -> ParsedModel:
    """Parse a file so that it predicts like the `Booster` or the estimator that saved it."""
    document = read_document(content)
    with damage_errors(LIBRARY):
        estimator = json.loads(document["learner"].get("attributes", {}).get("scikit_learn", "0"))
    parsed = _up_to_best_round(document) if estimator else from_document(document)
    is_regressor = estimator and estimator.get("_estimator_type") == "regressor"
    return parsed.with_estimator_classes(None) if is_regressor else parsed


def read_document(content: bytes | bytearray) -> Document:
    is_json = re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', content)
    with damage_errors(LIBRARY):
        return dict(json.loads(content) if is_json else ubjson.loads(content))


def tree_model(document: Document) -> Document:
    """The part of a model that lists its trees. Older DART models nest it one level deeper."""
    booster = document["learner"]["gradient_booster"]
    if booster["name"] == "gblinear":
        raise refusal(LIBRARY, "with booster='gblinear', it has no trees")
    return booster.get("gbtree", booster)["model"]


def round_starts(document: Document) -> list[int]:
    """Each round's first tree, and then the number of trees."""
    model = tree_model(document)
    if "iteration_indptr" in model:
        return list(map(int, model["iteration_indptr"]))
    n_parallel = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    return list(range(0, len(model["trees"]) + 1, n_parallel * _count_outputs(document)))


def from_document(document: Document) -> ParsedModel:
    with damage_errors(LIBRARY):
        learner, model = document["learner"], tree_model(document)
        if (objective := learner["objective"]["name"]) not in LINK_NAMES:
            raise refusal(LIBRARY, f"its objective is {objective}")
        trees, n_outputs = model["trees"], _count_outputs(document)
        weights = model.get("weight_drop", learner["gradient_booster"].get("weight_drop", ()))
        weights = [*weights, *[1] * (len(trees) - len(weights))]
        is_vector = {int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees}
        if len(is_vector) > 1:
            raise refusal(LIBRARY, "only some of its trees have vector leaves")
        require(len(model["tree_info"]) == len(trees), "tree_info has the wrong length")
        link = link_for(objective, n_outputs, any(is_vector))
        params, encodings = learner["learner_model_param"], model.get("cats", {}).get("enc", [])
        scores = np.broadcast_to(np.array(json.loads(params["base_score"]), FLOAT32), n_outputs)
        is_classifier = objective in _CLASSIFIER_OBJECTIVES
        return ParsedModel(
            library=LIBRARY,
            trees=list(map(_tree_fields, trees, weights)),
            outputs=np.array(model["tree_info"], np.int64),
            link=link,
            baseline=to_margin(scores, link),
            n_columns=int(params["num_feature"]),
            feature_names=learner.get("feature_names") or None,
            classes=[np.arange(max(width, 2)) for width in link.widths] if is_classifier else None,
            labels={i: own for i, item in enumerate(encodings) if (own := _decode_labels(item, i))},
            adjust_thresholds=adjust_for_float32,
            absent_is_missing=True,
        )


def link_for(objective: str, n_outputs: int, has_vector_leaves: bool = False) -> Link:
    widths = (n_outputs,) if LINK_NAMES[objective] == "softmax" else (1,) * n_outputs
    return Link(LINK_NAMES[objective], widths, has_vector_leaves=has_vector_leaves)


def to_margin(base_score: HostArray, link: Link) -> HostArray:
    """Convert `base_score` to raw predictions. A softmax's is one already."""
    score = base_score.astype(FLOAT64)
    if link.name not in ("sigmoid", "exponential"):
        return score
    is_valid = (score >= 0) & (score <= 1) if link.name == "sigmoid" else score > 0
    require(is_valid.all(), f"base_score={score.tolist()} is outside the objective's range")
    if link.name == "exponential":
        return portable_log(score)
    # If all labels were the same, the score is 0 or 1.
    score = np.clip(base_score.astype(FLOAT32), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY).astype(
        FLOAT64
    )
    return portable_log(score / (1 - score))


def _count_outputs(document: Document) -> int:
    params = document["learner"]["learner_model_param"]
    return max(int(params["num_class"]), int(params.get("num_target", 1)), 1)


def _up_to_best_round(document: Document) -> ParsedModel:
    parsed = from_document(document)
    with damage_errors(LIBRARY):
        if (best := document["learner"].get("attributes", {}).get("best_iteration")) is None:
            return parsed
        return replace(parsed, trees=parsed.trees[: round_starts(document)[int(best) + 1]])


def _tree_fields(tree: Document, weight: float) -> TreeFields:
    """Convert a tree, and multiply its leaves by its DART weight."""
    lefts, rights = (np.array(tree[f"{side}_children"], np.int64) for side in ("left", "right"))
    conditions = np.array(tree["split_conditions"], FLOAT32)
    codes = np.array(tree.get("categories", ()), np.int64)
    listed = (tree.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    lists = {int(node): codes[start:][:size] for node, start, size in zip(*listed, strict=True)}
    fields = {
        "cleft": lefts,
        "cright": rights,
        "split_index": np.array(tree["split_indices"], np.int64) * (lefts >= 0),
        "threshold": conditions,
        "cmp": np.full(len(lefts), LESS_THAN),
        "default_left": np.array(tree["default_left"], bool),
        "gain": np.array(tree.get("loss_changes", ()), FLOAT32),
        "sum_hess": np.array(tree.get("sum_hessian", ()), FLOAT32),
        "leaf_value": conditions * FLOAT32.type(weight),
        "category_list_right_child": np.ones(len(lefts), bool),
        **category_lists(lists, len(lefts)),
    }
    if (size := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        # Before 3.2, every node had a vector. Now a leaf's right child is its vector's number.
        is_by_leaf = "leaf_weights" in tree
        vectors = np.array(tree["leaf_weights" if is_by_leaf else "base_weights"], FLOAT32)
        starts = size * (rights if is_by_leaf else np.arange(len(lefts)))
        fields |= {"leaf_vector": vectors * FLOAT32.type(weight), "leaf_vector_begin": starts}
    return fields


def _decode_labels(encoding: Document, column: int) -> Sequence[Any]:
    """Read one column's labels. Numbers are a plain list, and text is bytes with offsets."""
    if "offsets" not in encoding:
        labels = list(map(int, encoding["values"]))
        bits = _UNSIGNED_BITS.get(encoding.get("type", 0))  # They are stored as signed.
        return [label % 2**bits for label in labels] if bits else labels
    is_whole = "utf8_bytes" in encoding  # as from XGBoost 3.5
    text = np.array(encoding["utf8_bytes" if is_whole else "values"]).astype(np.uint8).tobytes()
    if not (is_whole or text.isascii()):
        raise refusal(LIBRARY, f"XGBoost has cut short the non-ASCII labels of column {column}")
    return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]
