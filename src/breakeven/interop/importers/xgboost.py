"""What an XGBoost model's JSON says that Treelite drops or refuses."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from breakeven.interop.importers.origin import Origin, as_estimators, before_float32, refuse
from breakeven.trees.export import treelite

LIBRARY = "XGBoost"
_CLASSIFYING = "binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax"
_refuse = partial(refuse, LIBRARY)


def from_object(model: Any) -> Origin:
    is_estimator = hasattr(model, "get_booster")
    if is_estimator and not (model.missing is None or np.isnan(model.missing)):
        raise _refuse(f"with missing={model.missing}, it takes a number for a missing value")
    booster = model.get_booster() if is_estimator else model
    origin = _from_document(json.loads(booster.save_raw("json")), ends_at_best=is_estimator)
    return as_estimators(origin, getattr(model, "classes_", None)) if is_estimator else origin


def from_binary(content: bytes) -> Origin:
    try:
        import xgboost
    except ModuleNotFoundError as error:
        raise _refuse(
            "reading UBJSON takes XGBoost. Install it, or save the model as .json"
        ) from error
    return from_json(xgboost.Booster(model_file=bytearray(content)).save_raw("json"))


def from_json(content: bytes | bytearray) -> Origin:
    """A file is read as by the kind of object that saved it."""
    document = json.loads(content)
    marks = document["learner"].get("attributes", {}).get("scikit_learn")
    origin = _from_document(document, ends_at_best=marks is not None)
    is_regressor = json.loads(marks or "{}").get("_estimator_type") == "regressor"
    return as_estimators(origin, None) if is_regressor else origin


def _from_document(document: dict[str, Any], ends_at_best: bool) -> Origin:
    learner = document["learner"]
    booster, attributes = learner["gradient_booster"], learner.get("attributes", {})
    if booster["name"] == "gblinear":
        raise _refuse("with booster='gblinear', it has no trees")
    trees = booster.get("gbtree", booster)["model"]
    encodings = trees.pop("cats", {}).get("enc", [])
    model = treelite().frontend.from_xgboost_json(json.dumps(document))

    n_trees, best = None, attributes.get("best_iteration")
    if best is not None and ends_at_best:
        sizes = learner["learner_model_param"], trees["gbtree_model_param"]
        a_round = max(int(sizes[0]["num_class"]), 1) * int(sizes[1].get("num_parallel_tree", 1))
        ends = trees.get("iteration_indptr")
        n_trees = ends[int(best) + 1] if ends else (int(best) + 1) * a_round
    widths = model.get_header_accessor().get_field("num_class").tolist()
    classifies = learner["objective"]["name"] in _CLASSIFYING
    return Origin(
        library=LIBRARY,
        model=model,
        names=learner.get("feature_names") or None,
        classes=[np.arange(max(width, 2)) for width in widths] if classifies else None,
        labels={i: _labels(own, i) for i, own in enumerate(encodings) if own["values"]},
        exact=before_float32,
        n_trees=n_trees,
        absent_is_missing=True,
    )


def _labels(encoding: dict[str, Any], column: int) -> Sequence[Any]:
    if "offsets" not in encoding:
        return encoding["values"]
    text = np.array(encoding["values"]).astype(np.uint8).tobytes()
    if not text.isascii():
        raise _refuse(f"XGBoost has not kept the whole of the non-ASCII labels of column {column}")
    return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]
