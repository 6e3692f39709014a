"""The parser of scikit-learn's forests and gradient boosters, whose trees Treelite reads."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.compat.sklearn import pop_category_encoder
from breakeven.interop.importers.parsed_model import ParsedModel, adjust_for_float32, refusal
from breakeven.trees.export import import_treelite, output_positions
from breakeven.trees.link import Link

LIBRARY = "scikit-learn"
_FAMILIES = "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting"
CLASS_NAMES = {family + task for family in _FAMILIES for task in ("Classifier", "Regressor")}
_FIELDS = (
    *("cleft", "cright", "split_index", "threshold", "cmp", "default_left", "node_type", "gain"),
    *(
        "data_count",
        "sum_hess",
        "leaf_value",
        "leaf_vector",
        "leaf_vector_begin",
        "leaf_vector_end",
    ),
    *("category_list", "category_list_begin", "category_list_end", "category_list_right_child"),
)


def from_object(model: Any) -> ParsedModel:
    check_is_fitted(model)
    classes = getattr(model, "classes_", None)
    classes = classes if classes is None or isinstance(classes, list) else [classes]
    if classes and min(map(len, classes)) < 2:
        raise refusal(LIBRARY, "it was fitted on one class")
    names, model = getattr(model, "feature_names_in_", None), copy(model)
    # Both functions change the model for Treelite, which is why it is a copy.
    prepare = _prepare_decision_trees if hasattr(model, "estimators_") else _prepare_hist_booster
    details, converted = prepare(model), import_treelite().sklearn.import_model(model)
    header = converted.get_header_accessor().get_field
    link = Link(
        name=header("postprocessor"),
        widths=tuple(header("num_class").tolist()),
        slope=2.0 if getattr(model, "loss", None) == "exponential" else 1.0,
        is_average=bool(header("average_tree_output").any()),
        has_vector_leaves=bool(header("leaf_vector_shape").prod() > 1),
    )
    positions = header("target_id") * max(link.widths) + header("class_id")
    trees = map(converted.get_tree_accessor, range(converted.num_tree))
    return ParsedModel(
        library=LIBRARY,
        trees=[{name: tree.get_field(name).copy() for name in _FIELDS} for tree in trees],
        outputs=np.searchsorted(output_positions(link), positions),
        link=link,
        baseline=header("base_scores")[output_positions(link)],
        n_columns=converted.num_feature,
        feature_names=names,
        classes=classes,
        **details,
    )


def _prepare_decision_trees(model: Any) -> dict[str, Any]:
    if np.any(getattr(model, "is_categorical_", None)):
        raise refusal(LIBRARY, "with categorical_features, its trees split on categories")
    if getattr(model, "init", None) not in (None, "zero"):
        raise refusal(LIBRARY, "with init, it starts from another estimator's predictions")
    model.n_estimators = len(model.estimators_)  # Early stopping leaves fewer than were asked for.
    return {"adjust_thresholds": adjust_for_float32}


def _prepare_hist_booster(model: Any) -> dict[str, Any]:
    """Hide the category encoder from Treelite, which would assume that labels are integers.

    Treelite then reports the trees' own category codes, and their own order of columns, in which
    the categorical ones come first.
    """
    if not isinstance(model.loss, str):
        raise refusal(LIBRARY, "its loss is an object")
    if (encoder := pop_category_encoder(model)) is None:
        return {}
    columns = np.flatnonzero(model.is_categorical_).tolist()
    labels = dict(zip(columns, map(_without_nan, encoder.categories_), strict=True))
    order = np.argsort(~model.is_categorical_, kind="stable")
    return {"labels": labels, "column_order": order}


def _without_nan(labels: Any) -> Any:
    return labels[:-1] if labels[-1] != labels[-1] else labels
