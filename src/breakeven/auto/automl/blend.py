"""Joining weighted fold models into one estimator, on one matrix of features."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from breakeven.auto.automl.fitting import BatchFitter
from breakeven.auto.automl.folds import FoldData
from breakeven.auto.automl.svm_blend import SvmBlend
from breakeven.auto.automl.trees import add_up, scaled, with_columns_moved, with_trees, zero_round
from breakeven.auto.category_statistics import CategoryStatistics
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import FLOAT64


class Member(NamedTuple):
    """One fitted model of a blend."""

    weight: float
    fold: FoldData
    model: Any
    uses_statistics: bool


def blend(members: list[Member], fitter: BatchFitter) -> tuple[Any, list[CategoryStatistics]]:
    """Return the estimator, and the statistics that it reads after the data set's own features.

    Each fold's trees keep reading that fold's statistics, so those lie side by side.
    """
    n_base, first = fitter.data.rows.X.shape[1], fitter.first_booster
    statistics, shifts, parts, svms = list[CategoryStatistics](), dict[FoldData, int](), [], []
    for weight, fold, model, uses_statistics in members:
        if not isinstance(model, TreeModel):
            svms.append((weight, model))
            continue
        if uses_statistics and fold not in shifts:
            shifts[fold] = sum(own.n_features for own in statistics)
            statistics += fold.statistics(uses_statistics)
        trees = scaled(model._ensemble, weight)
        parts.append(with_columns_moved(trees, n_base, shifts.get(fold, 0)))
    # A booster needs a round, even in a blend of SVMs alone.
    parts = parts or [zero_round(first.n_trees_per_iteration_)]

    categories = {i: np.arange(n, dtype=FLOAT64) for i, n in fitter.data.n_levels.items()}
    trees, n_features = add_up(parts, categories), n_base + sum(s.n_features for s in statistics)
    if not svms:
        return with_trees(first, trees, n_features), statistics
    blended, (mean, scale) = SvmBlend(), fitter.svm_target_scaling
    trees = replace(trees, baseline=trees.baseline + mean * sum(weight for weight, _ in svms))
    blended.booster_ = with_trees(first, trees, n_features)
    blended.svms_ = [(weight * scale, svm.set_params(device="auto")) for weight, svm in svms]
    blended._features = tuple(fitter.svm_features)
    return blended, statistics
