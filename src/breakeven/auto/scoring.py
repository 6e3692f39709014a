"""Scoring parameters on unseen rows: a holdout set for `train`, and cross-validation for `tune`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.model_selection import KFold, ParameterGrid, StratifiedKFold

from breakeven.auto.families import ModelFamily
from breakeven.auto.importance import column_importances
from breakeven.auto.training import Evaluation, TrainingTable
from breakeven.planner.report import Report
from breakeven.search.estimators import GridSearchCV
from breakeven.utils.arrays import HostArray


class GridResult(NamedTuple):
    """One candidate's result. `breakeven tune --json` prints these fields by name."""

    parameters: dict[str, Any]
    rank: int
    score: float  # The mean over the folds.
    spread: float  # The standard deviation over the folds.


def holdout_mask(data: TrainingTable, fraction: float) -> HostArray:
    """Mark a random `fraction` of each class's rows, but leave every class a row to train on."""
    n_rows = len(data.y)
    strata = data.y if data.is_classification else np.zeros(n_rows, int)
    # Sort the rows by class, in random order within each, and take the first few of every class.
    order = np.lexsort([np.random.default_rng(0).random(n_rows), strata])
    sizes = np.bincount(strata)
    ends = np.cumsum(sizes) - sizes + np.minimum(np.round(fraction * sizes), sizes - 1)
    is_held = np.empty(n_rows, bool)
    is_held[order] = np.arange(n_rows) < np.repeat(ends, sizes)
    return is_held


def score_holdout(
    data: TrainingTable, parameters: Mapping[str, Any], is_held: HostArray
) -> Evaluation:
    """Fit on the rows that are not held out, and evaluate on those that are."""
    X, y = data.with_statistics(~is_held).X, data.y
    model = data.make_estimator(parameters).fit(X[~is_held], y[~is_held])
    y_pred, y_true = model.predict(X_held := X[is_held]), y[is_held]
    if data.is_classification:
        scores = {"accuracy": np.mean(y_pred == y_true)}
        scores["accuracy of the commonest label"] = np.mean(y_true == np.bincount(y).argmax())
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(X_held)
            scores["log loss"] = metrics.log_loss(y_true, probabilities, labels=model.classes_)
    else:
        _, scale = data.target_scaling
        scores = {"R2": metrics.r2_score(y_true, y_pred)} if len(y_true) > 1 else {}
        scores["root mean squared error"] = scale * metrics.root_mean_squared_error(y_true, y_pred)
        scores["mean absolute error"] = scale * metrics.mean_absolute_error(y_true, y_pred)
    is_svm = data.family == ModelFamily.svm
    importances = None if is_svm else column_importances(model, X_held, data.encoder)
    return Evaluation({name: float(value) for name, value in scores.items()}, importances)


def search_grid(
    data: TrainingTable, fixed: Mapping[str, Any], grid: Mapping[str, Sequence[Any]], n_folds: int
) -> tuple[list[GridResult], Report]:
    """Cross-validate every candidate in the grid, and rank them by accuracy or R2, best first."""
    for candidate in ParameterGrid(grid):  # Report a bad parameter before any fit has run.
        data.make_estimator({**fixed, **candidate})
    splitter = StratifiedKFold if data.is_classification else KFold
    cv = splitter(n_folds, shuffle=True, random_state=0)
    search = GridSearchCV(data.make_estimator(fixed), grid, cv=cv, refit=False, error_score="raise")
    if data.pending_indices:
        columns = _search_each_fold(search, data)
    else:
        columns = search.fit(data.X, data.y).cv_results_
    scores = (columns[f"{name}_test_score"].tolist() for name in ("rank", "mean", "std"))
    results = [GridResult(*row) for row in zip(columns["params"], *scores, strict=True)]
    return sorted(results, key=lambda result: result.rank), search.report_


def _search_each_fold(search: GridSearchCV, data: TrainingTable) -> dict[str, Any]:
    """Run a search fold by fold, so that no fold's statistics hold the targets it is scored on."""
    scores = []
    for train, test in list(search.cv.split(data.X, data.y)):
        X = data.with_statistics(np.isin(np.arange(len(data.y)), train)).X
        search.set_params(cv=[(train, test)]).fit(X, data.y)
        scores.append(search.cv_results_["mean_test_score"])
    means = np.mean(scores, axis=0)
    return {
        "params": search.cv_results_["params"],
        "rank_test_score": rankdata(-np.nan_to_num(means, nan=-np.inf), "min").astype(int),
        "mean_test_score": means,
        "std_test_score": np.std(scores, axis=0),
    }
