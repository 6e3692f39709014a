"""Successive halving: scikit-learn's schedule, with each of its rounds run as one job."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from copy import copy
from functools import partial
from typing import Any, NoReturn

import numpy as np

from breakeven.compat import sklearn_search
from breakeven.compat.sklearn_search import FitScores
from breakeven.search.base import BaseSearch, Runner, Splitting, with_shared_sections
from breakeven.search.problem import SearchProblem
from breakeven.search.report import ReportBuilder


class _HalvingSearch(BaseSearch):
    pre_dispatch = "2*n_jobs"  # scikit-learn's halving searches do not take it.

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return [{}]  # The schedule draws them, since their number can depend on the data.

    def _explain(self, X: Any, y: Any, method: str) -> NoReturn:
        raise ValueError(
            "A halving search plans each round when it knows the candidates that are left. Explain "
            "a GridSearchCV of one round instead."
        )

    def _search(self, problem: SearchProblem, splitting: Splitting, report: ReportBuilder) -> None:
        candidates, fits = list[dict[str, Any]](), list[FitScores]()
        columns, runners = defaultdict[str, list[int]](list), list[Runner]()

        def evaluate(survivors: Any, cv: Any, more_results: dict[str, list[int]], **_: Any) -> Any:
            stack.close()  # A cluster's workers stay up only after the last round, for the refit.
            splits = splitting.arguments.split(cv)
            round_ = problem._replace(candidates=list(survivors), splits=splits)
            runner, results = self._evaluate(round_, report, stack)
            runners[:] = [runner]
            candidates.extend(round_.candidates)
            fits.extend(results)
            for name, values in more_results.items():
                columns[name] += values
            sklearn_search.store_results(self, candidates, fits, columns)
            return self.cv_results_

        with ExitStack() as stack:
            check = partial(sklearn_search.check_halving, copy(self), splitting.splitter)
            self.__dict__.update(splitting.arguments.apply(check))
            sklearn_search.run_halving(self, splitting.splitter, evaluate)
            self._store_scorer()
            self._refit(runners[0])


@with_shared_sections
@sklearn_search.with_device_constraint
class HalvingGridSearchCV(_HalvingSearch, sklearn_search.HalvingGridSearchCV):
    """Successive halving over a grid: all candidates get few resources, and the best get more.

    A replacement for scikit-learn's class of this name, with the same results.

    Parameters
    ----------
    estimator : estimator or Pipeline
    param_grid : dict or list of dicts
    factor, resource, max_resources, min_resources, aggressive_elimination, random_state
        As in scikit-learn. The resource is rows, or a parameter such as "max_iter".
    {parameters}

    Attributes
    ----------
    n_resources_, n_candidates_, n_iterations_
        As in scikit-learn.
    {attributes}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "exhaust",
        aggressive_elimination: bool = False,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@with_shared_sections
@sklearn_search.with_device_constraint
class HalvingRandomSearchCV(_HalvingSearch, sklearn_search.HalvingRandomSearchCV):
    """Successive halving over parameters drawn at random.

    A replacement for scikit-learn's class of this name, with the same draws and results.

    Parameters
    ----------
    estimator : estimator or Pipeline
    param_distributions : dict or list of dicts
    n_candidates, factor, resource, max_resources, min_resources, aggressive_elimination
        As in scikit-learn. The resource is rows, or a parameter such as "max_iter".
    random_state : int, RandomState or None, default=None
    {parameters}

    Attributes
    ----------
    n_resources_, n_candidates_, n_iterations_
        As in scikit-learn.
    {attributes}
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_candidates: int | str = "exhaust",
        factor: float = 3,
        resource: str = "n_samples",
        max_resources: int | str = "auto",
        min_resources: int | str = "smallest",
        aggressive_elimination: bool = False,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())
