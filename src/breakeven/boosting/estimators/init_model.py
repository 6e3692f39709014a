"""Taking another model's trees as the start of a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.trees.ensemble import LEAF, Ensemble
from breakeven.trees.link import Link
from breakeven.trees.model import TreeModel


def as_tree_model(init_model: Any) -> TreeModel:
    """Check the argument `init_model`. `breakeven.lightgbm`'s classes hold their trees inside."""
    model = getattr(init_model, "_trees", init_model)
    if not isinstance(model, TreeModel):
        raise TypeError(
            f"init_model must be one of breakeven's tree models; got {type(init_model).__name__}. "
            "Pass another library's model, or its file, through breakeven.import_model."
        )
    check_is_fitted(model)
    return model


def initial_trees(model: TreeModel, X: Any, link: Link, categorical: list[int]) -> Ensemble:
    """Return the model's trees as terms of a sum that `link` applies to."""
    trees, theirs = model._ensemble, model._link
    if (theirs.name, sum(theirs.widths)) != (link.name, sum(link.widths)):
        raise ValueError(
            f"init_model has {sum(theirs.widths)} outputs and the link {theirs.name!r}, but this "
            f"loss and y need {sum(link.widths)} and {link.name!r}."
        )
    check_columns(model, X, categorical)
    scale = theirs.slope / (theirs.trees_per_output(trees.n_trees) if theirs.is_average else 1)
    gains = np.where(trees.columns == LEAF, 0, trees.gains)  # A forest's leaves have impurities.
    return replace(trees, baseline=trees.baseline * scale, values=trees.values * scale, gains=gains)


def check_columns(model: TreeModel, X: Any, categorical: list[int]) -> None:
    """Raise unless a fit with these categorical columns reads X as the model does."""
    trees, source = model._ensemble, model._matching_source(X)
    if source.is_sparse and getattr(model, "_absent_is_missing", False):
        raise ValueError(
            "init_model reads the absent cells of a sparse matrix as missing, and this model reads "
            "them as 0. Pass a dense X with NaN in those cells."
        )
    for column in np.intersect1d(trees.columns, categorical).tolist():
        labels = trees.categories.get(column)
        if labels is None or (labels.dtype == object and (labels[:-1] > labels[1:]).any()):
            raise ValueError(
                f"init_model splits {source.describe_column(column)} at thresholds, and here it is "
                "categorical. Pass it as numbers."
            )
