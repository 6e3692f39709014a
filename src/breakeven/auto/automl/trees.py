"""Turning the trees of several fits into one booster."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from breakeven.auto.automl.folds import LabeledRows
from breakeven.trees.categories import Categories
from breakeven.trees.ensemble import LEAF, NODE_DTYPES, NUMERIC, Ensemble

_LEAF_ROWS_PER_PRIOR_ROW = 2


def forest_as_raw(forest: Any, training: LabeledRows) -> Ensemble:
    """Rewrite a forest's leaves, so that they add up to raw predictions.

    The trees' probabilities p get a geometric mean. Smoothed towards the classes' shares q, each is
    proportional to q (1 + k p / q). A class that a leaf lacks therefore still needs no entry.
    """
    trees = forest._ensemble
    if not is_classifier(forest):
        return scaled(trees, 1 / trees.n_trees)
    totals = np.bincount(training.y, training.weights)
    shares, k = totals / totals.sum(), _LEAF_ROWS_PER_PRIOR_ROW * forest.min_samples_leaf
    values = _rounded(np.log1p(k * trees.values / shares[trees.outputs])) / trees.n_trees
    baseline, outputs, is_last = _rounded(np.log(shares)), trees.outputs, trees.is_last
    if len(shares) == 2:
        starts = np.flatnonzero(np.append(True, is_last[:-1]))
        odds = np.add.reduceat(np.where(outputs, values, -values), starts)
        values, baseline = odds.repeat(np.diff(starts, append=len(values))), np.diff(baseline)
        outputs, is_last = np.zeros_like(outputs), np.ones_like(is_last)
    else:
        # Even if every leaf is pure, a run of two entries must mark the leaves as vectors.
        values, outputs = (
            np.append(values, [0, 0]),
            np.append(outputs, np.arange(2, dtype=np.int32)),
        )
        is_last = np.append(is_last, [False, True])
    return replace(trees, baseline=baseline, values=values, outputs=outputs, is_last=is_last)


def first_rounds(booster: Any, n_rounds: int) -> Any:
    """Copy a booster with up to this many of its rounds."""
    model, n_trees = booster._shallow_copy(), booster.n_trees_per_iteration_
    model._ensemble = model._ensemble.select_trees(range(min(n_rounds, model.n_iter_) * n_trees))
    return model


def zero_round(n_outputs: int) -> Ensemble:
    """A tree of one leaf for each output, which adds nothing to it."""
    numbers = np.arange(n_outputs, dtype=np.int32)
    nodes: dict[str, Any] = {name: np.zeros(n_outputs, own) for name, own in NODE_DTYPES.items()}
    nodes["columns"][:], nodes["set_starts"][:], nodes["links"][:] = LEAF, NUMERIC, numbers
    return Ensemble(
        baseline=np.zeros(n_outputs),
        categories={},
        roots=np.arange(n_outputs + 1, dtype=np.int64),
        set_words=np.empty(0, np.uint32),
        values=np.zeros(n_outputs),
        outputs=numbers,
        is_last=np.ones(n_outputs, bool),
        **nodes,
    )


def scaled(trees: Ensemble, factor: float) -> Ensemble:
    products = {name: getattr(trees, name) * factor for name in ("baseline", "values", "gains")}
    return replace(trees, **products)


def with_columns_moved(trees: Ensemble, first: int, shift: int) -> Ensemble:
    """Renumber the numeric columns from `first` on."""
    return replace(trees, columns=trees.columns + np.int32(shift) * (trees.columns >= first))


def add_up(parts: list[Ensemble], categories: Categories) -> Ensemble:
    """Join ensembles into one that predicts their sum. Halving keeps the copying short."""
    if len(parts) == 1:
        return replace(parts[0].with_categories(categories), categories=categories)
    middle = len(parts) // 2
    left, right = add_up(parts[:middle], categories), add_up(parts[middle:], categories)
    return replace(left.concatenate(right), baseline=left.baseline + right.baseline)


def with_trees(booster: Any, trees: Ensemble, n_features: int) -> Any:
    """Make a booster that has this one's objective and classes, and predicts with these trees."""
    model = booster._shallow_copy()
    model._ensemble, model.n_features_in_ = trees, n_features
    model._seed = 0  # That of `booster` depends on which fit ended first.
    model.set_params(**type(booster)(booster.loss).get_params())
    model.categorical_features = sorted(trees.categories) or None
    model._mark_categorical(sorted(trees.categories), n_features)
    model.n_trees_per_iteration_ = len(trees.baseline) if trees.is_last.all() else 1
    model.train_score_ = model.validation_score_ = np.empty(0)
    model.do_early_stopping_, model.best_iteration_ = False, model.n_iter_
    return model


def _rounded(logs: Any) -> Any:
    """The last bits of a logarithm depend on the processor."""
    return logs.round(6)
