"""Scoring parameters on unseen rows: a holdout set for `train`, and cross-validation for `tune`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import ParameterGrid

from breakeven.auto.families import ModelFamily
from breakeven.auto.importance import column_importances
from breakeven.auto.metrics import USUAL_METRICS, Metric, TargetSummary
from breakeven.auto.splits import Split
from breakeven.auto.training import Evaluation, TrainingTable
from breakeven.planner.report import Report
from breakeven.search.estimators import GridSearchCV
from breakeven.search.scores import PredictionScorer
from breakeven.utils.warnings import warn


class GridResult(NamedTuple):
    """One candidate's result. `breakeven tune --json` prints these fields by name."""

    parameters: dict[str, Any]
    rank: int
    score: float  # The mean over the folds.
    spread: float  # The standard deviation over the folds.


def choose_metric(data: TrainingTable, given: Metric | None) -> Metric:
    """Check or choose the metric. Accuracy is no default, since a rare class barely moves it."""
    if given and given.is_for_classes != data.is_classification:
        suitable = ", ".join(own for own in Metric if own.is_for_classes == data.is_classification)
        task = "classification" if data.is_classification else "regression"
        raise ValueError(f"--metric {given} is not for {task}. Choose from {suitable}.")
    for_classes = Metric.auc if data.family == ModelFamily.svm else Metric.log_loss
    return given or (for_classes if data.is_classification else Metric.r2)


def evaluate(
    data: TrainingTable, parameters: Mapping[str, Any], splits: list[Split], given: Metric | None
) -> Evaluation:
    """Fit and score on each split, and average. A metric that no split can measure is left out."""
    metrics = dict.fromkeys([*USUAL_METRICS[data.is_classification], *filter(None, [given])])
    scores, target, importances = defaultdict[str, list[float]](list), _summarize(data), None
    _require_two_classes(data, splits)
    for training, held_out in splits:
        X, y = data.with_statistics(training).X, data.y
        model = data.make_estimator(parameters, has_probabilities=True).fit(
            X[training], y[training]
        )
        X_held, y_held = X[held_out], y[held_out]
        for metric in metrics:
            if metric == Metric.log_loss and not hasattr(model, "predict_proba"):
                continue
            if not np.isnan(value := metric.measure(model, X_held, y_held, target)):
                scores[metric.label].append(value)
            if metric == Metric.accuracy:
                is_commonest = y_held == np.bincount(y).argmax()
                scores["accuracy of the commonest label"].append(is_commonest.mean())
    if data.family != ModelFamily.svm:  # One split is enough to rank the columns.
        importances = column_importances(model, X_held, data.encoder)
    if given and given.label not in scores:
        warn(f"--metric {given} cannot be measured with this model and these held-out rows.")
    means = {label: float(np.mean(values)) for label, values in scores.items()}
    return Evaluation(means, importances)


def search_grid(
    data: TrainingTable,
    fixed: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
    splits: list[Split],
    metric: Metric,
) -> tuple[list[GridResult], Report]:
    """Cross-validate every candidate in the grid, and rank them, best first."""
    for candidate in ParameterGrid(grid):  # Report a bad parameter before any fit has run.
        data.make_estimator({**fixed, **candidate})
    estimator = data.make_estimator(fixed, has_probabilities=metric == Metric.log_loss)
    if metric == Metric.log_loss and not hasattr(estimator, "predict_proba"):
        raise ValueError("--metric log-loss needs probabilities, so do not set probability=false.")
    _require_two_classes(data, splits)
    scorer = PredictionScorer(partial(metric.as_score, target=_summarize(data)))
    search = GridSearchCV(estimator, grid, scoring=scorer, refit=False, error_score="raise")
    # A fold's target statistics must not hold the targets that it is scored on.
    batches = [[split] for split in splits] if data.pending_indices else [splits]
    by_split = []
    for batch in (scorable for own in batches if (scorable := _scorable(data, own, metric))):
        search.set_params(cv=batch).fit(data.with_statistics(batch[0].training).X, data.y)
        by_split += [search.cv_results_[f"split{i}_test_score"] for i in range(len(batch))]
    if not by_split:
        raise ValueError(
            f"No fold has the rows that {metric.label} needs. Choose another --metric."
        )

    means = np.mean(by_split, axis=0)
    ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), "min").astype(int)
    columns = ranks, means * (-1) ** metric.is_loss, np.std(by_split, axis=0)
    rows = zip(search.cv_results_["params"], *(own.tolist() for own in columns), strict=True)
    return sorted(map(GridResult._make, rows), key=lambda result: result.rank), search.report_


def _summarize(data: TrainingTable) -> TargetSummary:
    class_sizes = np.bincount(data.y) if data.is_classification else np.empty(0)
    return TargetSummary(class_sizes, data.target_scaling[1])


def _require_two_classes(data: TrainingTable, splits: list[Split]) -> None:
    if data.is_classification and not all(np.ptp(data.y[split.training]) for split in splits):
        raise ValueError(
            "Holding rows out leaves only one class to fit on: the others are too rare, or are in "
            "too few groups or times. Hold out fewer rows, or divide them in another way."
        )


def _scorable(data: TrainingTable, splits: list[Split], metric: Metric) -> list[Split]:
    """An area under a curve needs two classes among the held-out rows."""
    if metric not in (Metric.auc, Metric.average_precision):
        return splits
    return [split for split in splits if np.ptp(data.y[split.held_out])]
