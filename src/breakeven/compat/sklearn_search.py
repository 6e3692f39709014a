"""The private parts of scikit-learn's searches that breakeven's searches build on.

breakeven replaces `BaseSearchCV.fit`, and scikit-learn has no public form of the steps inside it.
"""

import warnings
from copy import copy
from typing import Any, TypeAlias, TypeVar

from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import _search, _search_successive_halving, _validation
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params, _num_samples

Class = TypeVar("Class", bound=type[Any])
# The scores, times and error of one fit, in the form that `fit_and_score` returns.
FitScores: TypeAlias = dict[str, Any]

# Fits an estimator on one split and scores it, handling failures by `error_score`.
fit_and_score = _validation._fit_and_score
# (estimator, X, y, scorer, score_params, error_score): applies a scorer, handling failures.
apply_scorer = _validation._score
# (estimator, X, y, rows, train_rows=None): selects rows, and columns of a precomputed kernel.
safe_split = _safe_split
# (X, params, rows): selects rows of those parameters that have one value per row of X.
index_params = _check_method_params
# These are public only after an import that changes scikit-learn for the whole process.
HalvingGridSearchCV = _search_successive_halving.HalvingGridSearchCV
HalvingRandomSearchCV = _search_successive_halving.HalvingRandomSearchCV


def with_device_constraint(cls: Class) -> Class:
    """Add the `device` parameter to the constraints that a search class inherits."""
    cls._parameter_constraints = {**cls._parameter_constraints, "device": [str]}
    return cls


def has_callbacks(search: Any) -> bool:
    return bool(getattr(search, "_skl_callbacks", None))


def best_estimator_has(name: str) -> Any:
    """Return the check by which scikit-learn's searches offer a method, for `available_if`."""
    return _search._search_estimator_has(name)


def get_scorer(search: Any) -> Any:
    """Return the search's `scoring` as one callable, which may compute several metrics."""
    return search._get_scorers()[0]


def scorers_by_name(scorer: Any) -> dict[str, Any] | None:
    """Return the parts of a scorer for several metrics, or None for any other scorer."""
    return getattr(scorer, "_scorers", None)


def is_builtin_scorer(scorer: Any) -> bool:
    """Whether scikit-learn made this scorer and all its parts, as `make_scorer` does."""
    parts = (scorers_by_name(scorer) or {"score": scorer}).values()
    return all(type(part).__module__ == "sklearn.metrics._scorer" for part in parts)


def replace_metric(scorer: Any, metric: Any, replacement: Any) -> Any:
    """Copy a scorer that scikit-learn made, with another function in the place of a metric."""
    if not is_builtin_scorer(scorer):
        return scorer
    scorer = copy(scorer)
    if parts := scorers_by_name(scorer):
        scorer._scorers = {key: replace_metric(parts[key], metric, replacement) for key in parts}
    elif getattr(scorer, "_score_func", None) is metric:
        scorer._score_func = replacement
    return scorer


def route_params(search: Any, params: dict[str, Any]) -> tuple[Any, Any, Any]:
    """Divide the arguments of the search's `fit` among its splitter, estimator and scorer."""
    routed = search._get_routed_params_for_fit(params)
    return routed.splitter.split, routed.estimator.fit, routed.scorer.score


def check_failures(search: Any, fits: list[FitScores]) -> None:
    """Warn of failed fits, or raise if none succeeded."""
    _validation._warn_or_raise_about_fit_failures(fits, search.error_score)
    if callable(search.scoring):  # Only its results show which metrics it computes.
        _validation._insert_error_scores(fits, search.error_score)


def warn_of_failures(fits: list[FitScores]) -> None:
    """Warn as `check_failures` does, even if no fit succeeded."""
    if errors := dict.fromkeys(fit["fit_error"] for fit in fits if fit["fit_error"]):
        causes = " ".join(error.strip().splitlines()[-1] for error in errors)
        warnings.warn(f"Some fits failed, and have the error_score. {causes}", FitFailedWarning, 3)


def check_halving(search: Any, splitter: Any, X: Any, y: Any, **params: Any) -> dict[str, Any]:
    """Check a copy of a halving search, and return the attributes that its schedule starts from."""
    search._checked_cv_orig = splitter
    search._check_input_parameters(X, y, params)
    return {
        "_n_samples_orig": _num_samples(X),
        "n_splits_": splitter.get_n_splits(X, y, **params),
        "min_resources_": search.min_resources_,
        "max_resources_": search.max_resources_,
    }


def run_halving(search: Any, splitter: Any, evaluate: Any) -> None:
    """Run a halving search's schedule, which calls `evaluate` with each round's candidates."""
    search._checked_cv_orig = splitter
    try:
        search._run_search(evaluate, callback_ctx=_NoCallbacks())
    finally:
        del search._checked_cv_orig  # A model file could not hold every splitter.


class _NoCallbacks:
    """Stands for the callbacks' context. Each of its methods does nothing, and returns it."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **options: self


def store_results(
    search: Any,
    candidates: list[dict[str, Any]],
    fits: list[FitScores],
    more_columns: dict[str, list[int]] | None = None,
) -> None:
    """Set `cv_results_` and the attributes that follow from it, as `BaseSearchCV.fit` does.

    `fits` is ordered by candidate, and then by split.
    """
    n_splits = len(fits) // len(candidates)
    results = search._format_results(candidates, n_splits, fits, more_columns)
    is_multimetric = isinstance(fits[0]["test_scores"], dict)
    if callable(search.scoring) and is_multimetric:
        search._check_refit_for_multimetric(fits[0]["test_scores"])
    search.cv_results_, search.n_splits_, search.multimetric_ = results, n_splits, is_multimetric
    if search.refit or not is_multimetric:
        metric = search.refit if is_multimetric else "score"
        search.best_index_ = search._select_best_index(search.refit, metric, results)
        search.best_params_ = results["params"][search.best_index_]
        if not callable(search.refit):
            search.best_score_ = results[f"mean_test_{metric}"][search.best_index_]
