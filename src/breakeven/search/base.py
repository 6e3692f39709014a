"""`BaseSearch`: the `fit` that takes the place of the one in scikit-learn's searches."""

import time
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from copy import copy, deepcopy
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeAlias

from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from breakeven.base.estimator import Estimator
from breakeven.base.fit import with_input_time
from breakeven.base.state import VersionedState
from breakeven.compat import sklearn_search
from breakeven.compat.sklearn import validate_parameters
from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.remote import apply_whole, is_remote, keep_whole
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import client_for, compute_together, materialized
from breakeven.distributed.targets import DaskTasks
from breakeven.execution.pools import DaskPool
from breakeven.execution.several_gpus import choose_gpus, may_divide
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.search.cost import cluster_job, search_job
from breakeven.search.distributed import ClusterRunner
from breakeven.search.local import LocalRunner
from breakeven.search.problem import SEARCH_OPTIONS, SearchProblem, clone_with, last_step
from breakeven.search.report import ReportBuilder
from breakeven.search.row_arguments import RowScorer, split_row_arguments
from breakeven.search.scores import ScoreCollector
from breakeven.search.splitting import SplitArguments, can_split_on_a_worker
from breakeven.utils.config import config, settings
from breakeven.utils.docstrings import with_sections
from breakeven.utils.progress import progress

Runner: TypeAlias = LocalRunner | ClusterRunner
with_shared_sections = with_sections(
    parameters="""
scoring, refit, cv, verbose, error_score, return_train_score
    As in scikit-learn.
n_jobs
    Applies only to fits that cannot be batched, as any `pre_dispatch` does. Batches use the threads
    that `config` allows.
device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
    The device for estimators whose own `device` is "auto". "auto" chooses once for each batch.
""",
    attributes="""
cv_results_, best_estimator_, best_params_, best_score_, best_index_, scorer_, n_splits_
    As in scikit-learn. SVMs that were solved in one batch each get an equal part of its time.
report_ : Report
    Where the search ran, why, and where its time went.
""",
)


def _of_best_estimator(name: str) -> Any:
    """Make scikit-learn's method of this name pass on further arguments, such as an offset."""

    def method(self: "BaseSearch", X: Any, **params: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, **params)

    method.__name__, method.__doc__ = name, f"Call `{name}` on the best estimator."
    return available_if(sklearn_search.best_estimator_has(name))(method)


class Splitting(NamedTuple):
    """A checked `cv`, and the arguments for its methods."""

    splitter: Any
    arguments: SplitArguments


class BaseSearch(VersionedState):
    """The methods that replace those of scikit-learn's search classes."""

    report_: Report

    @abstractmethod
    def _candidates(self) -> Iterable[dict[str, Any]]: ...

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best.

        Parameters
        ----------
        X : anything that the estimator takes
        y : array-like, optional
        **params
            Arguments for the estimator's `fit`, such as `sample_weight`, and `groups` for the
            splitter. A booster's `offset`, and a ranker's `groups`, also go to its scoring.
        """
        arguments, called = {"X": X, "y": y, **params}, time.perf_counter()
        stays_remote = can_split_on_a_worker(self.cv) and not sklearn_search.has_callbacks(self)
        keep = DaskTasks.keep_joined if stays_remote else None
        with materialized(arguments, keep, inputs=["X"]) as values:
            input_seconds = time.perf_counter() - called
            self._fit_materialized(values.pop("X"), values)
        self.report_ = with_input_time(self.report_, arguments, input_seconds)
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score the best estimator by `scoring`, or else by its own `score` method.

        Dask collections are first computed in full.
        """
        X, y, *values = compute_together(X, y, *params.values())
        params = dict(zip(params, values, strict=True))
        shared, _, others = split_row_arguments(self.estimator, params)
        if not (shared and self.refit):
            return super().score(X, y, **params)
        check_is_fitted(self)
        scorer = self.scorer_[self.refit] if self.multimetric_ else self.scorer_
        return RowScorer(scorer)(self.best_estimator_, X, y, **shared, **others)

    predict = _of_best_estimator("predict")
    predict_proba = _of_best_estimator("predict_proba")
    decision_function = _of_best_estimator("decision_function")

    def _explain(self, X: Any, y: Any, method: str) -> tuple[Job, str]:
        if method != "fit":
            raise ValueError(f"For method={method!r}, explain the search's best_estimator_.")
        validate_parameters(self)
        search = copy(self)  # Drawing the candidates must not advance the user's random state.
        search.random_state = deepcopy(getattr(self, "random_state", None))
        with config(device=requested_device(self.device)):
            candidates = list(search._candidates())
            return search_job(self.estimator, candidates, X, y, self.cv, bool(self.refit))

    def _fit_materialized(self, X: Any, arguments: dict[str, Any]) -> None:
        """Fit on arguments that are no longer lazy. `arguments` holds y and the fit parameters."""
        report = ReportBuilder()
        validate_parameters(self)
        with config(device=requested_device(self.device)):
            if sklearn_search.has_callbacks(self):  # Callbacks expect each fit to run separately.
                with report.phase("other fits"):
                    super().fit(X, **_on_host(arguments))
                self.report_ = report.build()
            else:
                self._search(*self._make_problem(X, arguments), report)

    def _make_problem(self, X: Any, arguments: dict[str, Any]) -> tuple[SearchProblem, Splitting]:
        """List the candidates and the splits, with scikit-learn's checks and messages."""
        params = _on_host(arguments)
        y = params.pop("y")
        if not is_remote(y):  # Otherwise the splitter checks its length.
            X, y = indexable(X, y)
        scorer = sklearn_search.get_scorer(self)
        cv, (shared, for_fit, others) = self.cv, split_row_arguments(self.estimator, params)
        split_params, fit_params, score_params = sklearn_search.route_params(self, others)
        fit_params, score_params = fit_params | for_fit, score_params | shared
        scorer = RowScorer(scorer) if shared else scorer
        if "groups" in shared:
            split_params = split_params | {"groups": shared["groups"]}
        if not (cv is None or isinstance(cv, Integral)):
            splitter = model_selection.check_cv(cv)
        elif "groups" in shared:
            splitter = model_selection.GroupKFold(cv or 5)  # A query must not be cut in two.
        else:
            is_stratified = is_classifier(self.estimator)
            splitter = apply_whole(model_selection.check_cv, cv, y, classifier=is_stratified)
        rows = SplitArguments(X, y, split_params)
        splits, candidates = rows.split(splitter), list(self._candidates())
        if not (splits and candidates):
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates?"
            )
        if len(splits) != (expected := rows.apply(splitter.get_n_splits)):
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {expected} splits, got {len(splits)}"
            )
        options = {name: getattr(self, name) for name in SEARCH_OPTIONS}
        parts = X, y, candidates, splits, scorer, fit_params, score_params
        return SearchProblem(*parts, **options), Splitting(splitter, rows)

    def _search(self, problem: SearchProblem, splitting: Splitting, report: ReportBuilder) -> None:
        """Run all the fits, rank the candidates, and refit the best."""
        with ExitStack() as stack:
            runner, fits = self._evaluate(problem, report, stack)
            sklearn_search.store_results(self, problem.candidates, fits)
            self._store_scorer()
            self._refit(runner)

    def _evaluate(
        self, problem: SearchProblem, report: ReportBuilder, stack: ExitStack
    ) -> tuple[Runner, list[sklearn_search.FitScores]]:
        """Run all the problem's fits. The runner can refit until `stack` is closed."""
        keys = problem.all_fits()
        if self.verbose:
            print(
                f"Fitting {len(problem.splits)} folds for each of {len(problem.candidates)} "
                f"candidates, totalling {len(keys)} fits"
            )
        with progress("Searching", len(keys)) as advance:
            scores = ScoreCollector(problem, advance)
            runner = self._make_runner(scores, report, stack)
            runner.evaluate(keys)
        fits = [scores.results[key] for key in keys]
        sklearn_search.check_failures(self, fits)
        return runner, fits

    def _make_runner(
        self, scores: ScoreCollector, report: ReportBuilder, stack: ExitStack
    ) -> Runner:
        """Choose between a cluster, several of this process's GPUs, and one device."""
        problem, model = scores.problem, last_step(self.estimator)
        request = requested_device(model.device) if isinstance(model, Estimator) else "auto"
        client = client_for(problem.X)
        if not (client or may_divide(request)):
            return LocalRunner(scores, report)
        job = cluster_job(problem, bool(self.refit))
        if client:
            runner = ClusterRunner(DaskPool(client), job, settings().device, scores, report.started)
        elif job.data.gpu_index is not None:  # Every fit reads X, so they stay on its GPU.
            return LocalRunner(scores, report)
        elif (gpus := choose_gpus(job, request)).single:
            stack.enter_context(gpus.on_single())
            return LocalRunner(scores, report)
        else:
            runner = ClusterRunner(gpus.pool, job, request, scores, report.started)
        stack.enter_context(runner.cluster)
        return runner

    def _store_scorer(self) -> None:
        """Set `scorer_`. Loading a model file calls this too, since files hold no scorers."""
        scorer = sklearn_search.get_scorer(self)
        self.scorer_ = sklearn_search.scorers_by_name(scorer) or scorer

    def _refit(self, runner: Runner) -> None:
        """Fit the best candidate on all rows if `refit` asks for that, and set `report_`."""
        if not self.refit:
            _, self.report_ = runner.finish(None)
            return
        started = time.perf_counter()
        best, self.report_ = runner.finish(clone_with(self.estimator, self.best_params_))
        self.best_estimator_, self.refit_time_ = best, time.perf_counter() - started
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _on_host(arguments: dict[str, Any]) -> dict[str, Any]:
    """Splitters and scorers work on the host."""
    return {name: keep_whole(_to_host, own) for name, own in arguments.items()}


def _to_host(value: Any) -> Any:
    return to_host(value) if is_gpu_array(value) else value
