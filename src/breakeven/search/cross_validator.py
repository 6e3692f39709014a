"""`CrossValidator`: scoring candidates as they are thought of, on folds that are prepared once."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from breakeven.compat import sklearn_search
from breakeven.compat.sklearn import validate_parameters
from breakeven.distributed.collections import compute_together
from breakeven.execution.fold_cache import KeptFolds
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.search.estimators import GridSearchCV
from breakeven.search.local import LocalRunner
from breakeven.search.problem import SearchProblem
from breakeven.search.report import ReportBuilder
from breakeven.search.scores import ScoreCollector
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config
from breakeven.utils.progress import progress


class CrossValidator:
    """Cross-validates batches of candidates, for a tuner that chooses each batch from the last.

    A tree model's folds, and their bins, stay on the device until `close`, or until the end of a
    `with` block. X must not change until then.

    Parameters
    ----------
    estimator : estimator or Pipeline
    X, y : anything that the estimator takes
    cv, scoring, error_score, device
        As in `GridSearchCV`, but with one metric. The folds are drawn once.
    **params
        As in `GridSearchCV.fit`, such as `sample_weight` and `groups`.

    Attributes
    ----------
    fold_scores_ : ndarray of shape (n_candidates, n_folds)
        The scores of the last call.
    report_ : Report
        Where the last call ran, why, and where its time went.

    Examples
    --------
    >>> import breakeven as be
    >>> from sklearn.datasets import load_iris
    >>> with be.CrossValidator(be.SVC(), *load_iris(return_X_y=True)) as folds:
    ...     folds.evaluate([{"C": 0.01}, {"C": 10}]).round(2).tolist()
    [0.92, 0.99]
    """

    fold_scores_: HostArray
    report_: Report

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        error_score: float | str = np.nan,
        device: str = "auto",
        **params: Any,
    ) -> None:
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one metric; got {scoring!r}.")
        options = {"cv": cv, "scoring": scoring, "error_score": error_score, "device": device}
        self._search = GridSearchCV(estimator, {}, **options)
        validate_parameters(self._search)
        X, y, *values = compute_together(X, y, *params.values())
        arguments = {"y": y} | dict(zip(params, values, strict=True))
        self._problem: SearchProblem | None = self._search._make_problem(X, arguments)[0]
        self._kept = KeptFolds(len(self._problem.splits))

    def evaluate(self, candidates: Iterable[Mapping[str, Any]]) -> HostArray:
        """Return each candidate's mean score. A candidate is a dictionary for `set_params`."""
        if self._problem is None:
            raise ValueError("This CrossValidator has been closed.")
        if isinstance(candidates, Mapping):
            raise TypeError("evaluate takes a list of candidates. For one, pass [candidate].")
        problem = self._problem._replace(candidates=list(map(dict, candidates)))
        keys, report = problem.all_fits(), ReportBuilder()
        device = requested_device(self._search.device)
        with config(device=device), progress("Scoring", len(keys)) as advance:
            scores = ScoreCollector(problem, advance)
            LocalRunner(scores, report, self._kept).evaluate(keys)
        fits = [scores.results[key] for key in keys]
        sklearn_search.warn_of_failures(fits)
        by_fit = np.array([fit["test_scores"] for fit in fits], float)
        self.fold_scores_, self.report_ = by_fit.reshape(-1, len(problem.splits)), report.build()
        return self.fold_scores_.mean(axis=1)

    def close(self) -> None:
        """Release the data and the folds."""
        self._problem = None
        self._kept.by_form.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
