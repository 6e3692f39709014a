"""The parser of XGBoost models. It reads from their JSON what Treelite drops or refuses."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from breakeven.interop.importers.parsed_model import ParsedModel, adjust_for_float32, refusal
from breakeven.trees.export import import_treelite

LIBRARY = "XGBoost"
_CLASSIFIER_OBJECTIVES = "binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax"


def from_object(model: Any) -> ParsedModel:
    """Parse a `Booster`, or one of the scikit-learn estimators that hold one."""
    if not hasattr(model, "get_booster"):
        return _from_document(json.loads(model.save_raw("json")), stop_at_best=False)
    if not (model.missing is None or np.isnan(model.missing)):
        reason = f"with missing={model.missing}, it takes a number for a missing value"
        raise refusal(LIBRARY, reason)
    parsed = _from_document(json.loads(model.get_booster().save_raw("json")), stop_at_best=True)
    return parsed.with_estimator_classes(getattr(model, "classes_", None))


def from_ubjson(content: bytes) -> ParsedModel:
    try:
        import xgboost
    except ModuleNotFoundError as error:
        reason = "reading UBJSON takes XGBoost. Install it, or save the model as .json"
        raise refusal(LIBRARY, reason) from error
    return from_json(xgboost.Booster(model_file=bytearray(content)).save_raw("json"))


def from_json(content: bytes | bytearray) -> ParsedModel:
    """Parse a file so that it predicts like the `Booster` or the estimator that saved it."""
    document = json.loads(content)
    estimator_info = document["learner"].get("attributes", {}).get("scikit_learn")
    parsed = _from_document(document, stop_at_best=estimator_info is not None)
    is_regressor = json.loads(estimator_info or "{}").get("_estimator_type") == "regressor"
    return parsed.with_estimator_classes(None) if is_regressor else parsed


def _from_document(document: dict[str, Any], stop_at_best: bool) -> ParsedModel:
    learner = document["learner"]
    booster, attributes = learner["gradient_booster"], learner.get("attributes", {})
    if booster["name"] == "gblinear":
        raise refusal(LIBRARY, "with booster='gblinear', it has no trees")
    trees = booster.get("gbtree", booster)["model"]  # DART nests its trees one level deeper.
    encodings = trees.pop("cats", {}).get("enc", [])  # Treelite refuses a model that has these.
    treelite_model = import_treelite().frontend.from_xgboost_json(json.dumps(document))

    n_trees = None
    if stop_at_best and (best := attributes.get("best_iteration")) is not None:
        n_outputs = max(int(learner["learner_model_param"]["num_class"]), 1)
        trees_per_round = n_outputs * int(trees["gbtree_model_param"].get("num_parallel_tree", 1))
        indptr, n_rounds = trees.get("iteration_indptr"), int(best) + 1
        n_trees = indptr[n_rounds] if indptr else n_rounds * trees_per_round
    widths = treelite_model.get_header_accessor().get_field("num_class").tolist()
    is_classifier = learner["objective"]["name"] in _CLASSIFIER_OBJECTIVES
    return ParsedModel(
        library=LIBRARY,
        treelite_model=treelite_model,
        feature_names=learner.get("feature_names") or None,
        classes=[np.arange(max(width, 2)) for width in widths] if is_classifier else None,
        labels={i: own for i, item in enumerate(encodings) if (own := _decode_labels(item, i))},
        adjust_thresholds=adjust_for_float32,
        n_trees=n_trees,
        absent_is_missing=True,
    )


def _decode_labels(encoding: dict[str, Any], column: int) -> Sequence[Any]:
    """Read one column's labels. Numbers are a plain list, and text is bytes with offsets."""
    if "offsets" not in encoding:
        return encoding["values"]
    is_whole = "utf8_bytes" in encoding  # as from XGBoost 3.5
    text = np.array(encoding["utf8_bytes" if is_whole else "values"]).astype(np.uint8).tobytes()
    if not (is_whole or text.isascii()):
        raise refusal(LIBRARY, f"XGBoost has cut short the non-ASCII labels of column {column}")
    return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]
