"""The searches' scikit-learn face. Little but `fit` is their own."""

import time
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from copy import copy, deepcopy
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import indexable

from breakeven.base.dask_fits import takes_dask
from breakeven.base.state import VersionedState
from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import client_for, computed
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.search.batch import with_settings
from breakeven.search.cost import search_job
from breakeven.search.distributed import OnWorkers
from breakeven.search.grading import Cell, Grader
from breakeven.search.ledger import Ledger
from breakeven.search.routes import Here
from breakeven.utils.config import config
from breakeven.utils.docstrings import with_sections
from breakeven.utils.progress import progress

_with_shared_sections = with_sections(
    parameters="""
scoring, refit, cv, verbose, error_score, return_train_score
    As in scikit-learn.
n_jobs, pre_dispatch
    For estimators that are not breakeven's. Its own use the threads that `config` allows.
device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    Where estimators run whose own `device` is "auto". "auto" chooses for the search as a whole.
""",
    attributes="""
cv_results_, best_estimator_, best_params_, best_score_, best_index_, scorer_, n_splits_
    As in scikit-learn. Fits that ran in one batch share its time evenly.
report_ : Report
    Where the search ran, why, and where its time went.
""",
)


class _Search(VersionedState):
    @abstractmethod
    def _candidates(self) -> Iterable[dict[str, Any]]: ...

    @takes_dask
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best.

        Parameters
        ----------
        X : anything that the estimator takes
        y : array-like, optional
        **params
            For the estimator's `fit`, such as `sample_weight`; and `groups`, for the splitter.
        """
        ledger = Ledger()
        self._validate_params()
        y = to_host(y) if is_gpu_array(y) else y
        params = {name: to_host(v) if is_gpu_array(v) else v for name, v in params.items()}
        with config(device=requested_device(self.device)):
            if getattr(self, "_skl_callbacks", None):  # They expect each fit on its own.
                with ledger.phase("other fits"):
                    super().fit(X, y, **params)
                self.report_ = ledger.report()
            else:
                X, y = indexable(X, y)
                self._search(X, y, params, ledger)
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """By `scoring`, or else by the best estimator's own. Dask arguments are computed whole."""
        X, y, *values = computed(X, y, *params.values())
        return super().score(X, y, **dict(zip(params, values, strict=True)))

    def _explained(self, X: Any, y: Any, method: str) -> tuple[Job, str]:
        if method != "fit":
            raise ValueError(f"For method={method!r}, explain the search's best_estimator_.")
        self._validate_params()
        twin = copy(self)  # The fit must still find the random state as it was.
        twin.random_state = deepcopy(getattr(self, "random_state", None))
        with config(device=requested_device(self.device)):
            return search_job(self, list(twin._candidates()), X, y, self.cv)

    def _search(self, X: Any, y: Any, params: dict[str, Any], ledger: Ledger) -> None:
        scorer, metric = self._get_scorers()
        routed = self._get_routed_params_for_fit(params)
        splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        candidates = list(self._candidates())
        if not (splits and candidates):
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates?"
            )
        if len(splits) != (promised := splitter.get_n_splits(X, y, **routed.splitter.split)):
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {promised} splits, got {len(splits)}"
            )
        n_fits = len(splits) * len(candidates)
        if self.verbose:
            print(
                f"Fitting {len(splits)} folds for each of {len(candidates)} candidates, "
                f"totalling {n_fits} fits"
            )
        cells = [Cell(*pair) for pair in product(range(len(candidates)), range(len(splits)))]
        with ExitStack() as stack:
            with progress("Searching", n_fits) as advance:
                grader = Grader(self, X, y, splits, candidates, scorer, routed, advance, cells)
                client = client_for(X)
                site = OnWorkers(client, grader, ledger.started) if client else Here(grader, ledger)
                stack.callback(site.close)
                site.evaluate()
            self._rank(grader, metric)
            self._refit(site)

    def _rank(self, grader: Grader, metric: str) -> None:
        outcomes, splits, scorer = grader.outcomes(), grader.splits, grader.scorer
        results = self._format_results(grader.candidates, len(splits), outcomes)
        is_multimetric = isinstance(outcomes[0]["test_scores"], dict)
        if callable(self.scoring) and is_multimetric:
            self._check_refit_for_multimetric(outcomes[0]["test_scores"])
            metric = self.refit
        self.cv_results_, self.n_splits_, self.multimetric_ = results, len(splits), is_multimetric
        self._keep_scorer(scorer)
        if self.refit or not is_multimetric:
            self._choose_best(metric)

    def _keep_scorer(self, scorer: Any) -> None:
        self.scorer_ = getattr(scorer, "_scorers", scorer)

    def _choose_best(self, metric: str) -> None:
        results = self.cv_results_
        self.best_index_ = self._select_best_index(self.refit, metric, results)
        self.best_params_ = results["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, site: Here | OnWorkers) -> None:
        if not self.refit:
            _, self.report_ = site.finish(None)
            return
        started = time.perf_counter()
        best = with_settings(self.estimator, self.best_params_)
        best, self.report_ = site.finish(best)
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - started
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


@_with_shared_sections
class GridSearchCV(_Search, model_selection.GridSearchCV):
    """Every combination of settings, cross-validated as one job.

    A replacement for scikit-learn's class of this name, with the same results.

    Parameters
    ----------
    estimator : estimator or Pipeline
    param_grid : dict or list of dicts
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> from sklearn.datasets import load_iris
    >>> search = be.GridSearchCV(be.SVC(), {"C": [0.01, 10]}).fit(*load_iris(return_X_y=True))
    >>> search.best_params_
    {'C': 10}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **model_selection.GridSearchCV._parameter_constraints,
        "device": [str],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        device: str = "auto",
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.device = device

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(self.param_grid)


@_with_shared_sections
class RandomizedSearchCV(_Search, model_selection.RandomizedSearchCV):
    """Settings drawn at random, cross-validated as one job.

    A replacement for scikit-learn's class of this name, with the same draws and results.

    Parameters
    ----------
    estimator : estimator or Pipeline
    param_distributions : dict or list of dicts
    n_iter : int, default=10
    random_state : int, RandomState or None, default=None
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **model_selection.RandomizedSearchCV._parameter_constraints,
        "device": [str],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        random_state: int | np.random.RandomState | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        device: str = "auto",
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            random_state=random_state,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.device = device

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
