"""How well some parameters do on rows that their fit has not seen."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.model_selection import KFold, ParameterGrid, StratifiedKFold

from breakeven.auto.examples import Examples
from breakeven.planner.report import Report
from breakeven.search.estimator import GridSearchCV
from breakeven.utils.arrays import HostArray


class Trial(NamedTuple):
    parameters: dict[str, Any]
    rank: int
    score: float  # the mean over folds
    spread: float


def hold_out(examples: Examples, share: float) -> HostArray:
    """That share of each class, but never its last row."""
    y = examples.y
    groups = y if examples.classifies else np.zeros(len(y), int)
    order, sizes = (
        np.lexsort([np.random.default_rng(0).random(len(y)), groups]),
        np.bincount(groups),
    )
    limits = np.cumsum(sizes) - sizes + np.minimum(np.round(share * sizes), sizes - 1)
    is_held = np.empty(len(y), bool)
    is_held[order] = np.arange(len(y)) < np.repeat(limits, sizes)
    return is_held


def held_out_scores(
    examples: Examples, parameters: Mapping[str, Any], is_held: HostArray
) -> dict[str, float]:
    X, y = examples.X, examples.y
    model = examples.estimator(parameters).fit(X[~is_held], y[~is_held])
    found, truth = model.predict(held := X[is_held]), y[is_held]
    if examples.classifies:
        scores = {"accuracy": np.mean(found == truth)}
        scores["accuracy of the commonest label"] = np.mean(truth == np.bincount(y).argmax())
        if hasattr(model, "predict_proba"):
            shares = model.predict_proba(held)
            scores["log loss"] = metrics.log_loss(truth, shares, labels=model.classes_)
    else:
        _, spread = examples.target_scaling
        scores = {"R2": metrics.r2_score(truth, found)} if len(truth) > 1 else {}
        scores["root mean squared error"] = spread * metrics.root_mean_squared_error(truth, found)
        scores["mean absolute error"] = spread * metrics.mean_absolute_error(truth, found)
    return {name: float(value) for name, value in scores.items()}


def try_grid(
    examples: Examples, fixed: Mapping[str, Any], grid: Mapping[str, Sequence[Any]], n_folds: int
) -> tuple[list[Trial], Report]:
    """Best first, by accuracy or R2."""
    for candidate in ParameterGrid(grid):  # A mistake in the last must not wait for the others.
        examples.estimator({**fixed, **candidate})
    folds = (StratifiedKFold if examples.classifies else KFold)(
        n_folds, shuffle=True, random_state=0
    )
    search = GridSearchCV(
        examples.estimator(fixed), grid, cv=folds, refit=False, error_score="raise"
    )
    results = search.fit(examples.X, examples.y).cv_results_
    fields = (results[f"{name}_test_score"].tolist() for name in ("rank", "mean", "std"))
    trials = [Trial(*row) for row in zip(results["params"], *fields, strict=True)]
    return sorted(trials, key=lambda trial: trial.rank), search.report_
