"""Running a search's fits in this process: in batches where possible, and otherwise one by one."""

from collections import defaultdict
from dataclasses import dataclass
from numbers import Number
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from breakeven.base.estimator import Estimator
from breakeven.compat.sklearn import validate_parameters
from breakeven.compat.sklearn_search import fit_and_score
from breakeven.execution.fold_cache import KeptFolds
from breakeven.planner.report import Report
from breakeven.search.batch import CandidateBatch
from breakeven.search.problem import FitKey, SearchProblem, clone_with, last_step
from breakeven.search.report import ReportBuilder
from breakeven.search.scores import ScoreCollector


@dataclass
class LocalRunner:
    """Runs a search's fits, and then its refit, in this process."""

    scores: ScoreCollector
    report: ReportBuilder
    kept: KeptFolds | None = None

    def evaluate(self, keys: list[FitKey]) -> None:
        """Run and score the given fits."""
        problem = self.scores.problem
        batches: dict[Any, dict[int, Any]] = defaultdict(dict)
        for candidate in dict.fromkeys(key.candidate for key in keys):
            params = problem.candidates[candidate]
            model = clone_with(problem.estimator, params)
            batches[_batch_key(model, params, problem)][candidate] = model
        unbatched = batches.pop(None, None)
        for models in batches.values():
            batch = CandidateBatch(self.scores, self.report, models, self.kept)
            batch.run([key for key in keys if key.candidate in models])
        if unbatched:
            with self.report.phase("other fits"):
                self._fit_one_by_one([key for key in keys if key.candidate in unbatched])

    def finish(self, best: Any) -> tuple[Any, Report]:
        """Fit `best` on all rows unless it is None, and return it with the search's report."""
        problem = self.scores.problem
        if best is not None:
            data = (problem.X,) if problem.y is None else (problem.X, problem.y)
            with self.report.phase("refit"):
                best.fit(*data, **problem.fit_params)
            self.report.add_model("refit", best)
        return best, self.report.build()

    def _fit_one_by_one(self, keys: list[FitKey]) -> None:
        """Run fits just as scikit-learn's search does."""
        problem = self.scores.problem
        jobs = (
            delayed(fit_and_score)(
                clone(problem.estimator),
                problem.X,
                problem.y,
                scorer=problem.scorer,
                train=problem.splits[split][0],
                test=problem.splits[split][1],
                verbose=problem.verbose,
                parameters=problem.candidates[candidate],
                fit_params=problem.fit_params,
                score_params=problem.score_params,
                return_train_score=problem.return_train_score,
                return_times=True,
                split_progress=(split, len(problem.splits)),
                candidate_progress=(candidate, len(problem.candidates)),
                error_score=problem.error_score,
            )
            for candidate, split in keys
        )
        run = Parallel(problem.n_jobs, pre_dispatch=problem.pre_dispatch, return_as="generator")
        for key, result in zip(keys, run(jobs), strict=True):
            self.scores.record(key, result)


def _batch_key(model: Any, params: dict[str, Any], problem: SearchProblem) -> Any:
    """Return a key that is equal for candidates that can share a batch, or None for no batch."""
    last, fit_params = last_step(model), problem.fit_params
    if not _is_batchable(last):
        return None
    is_pairwise = get_tags(last).input_tags.pairwise
    # A sweep takes no fit parameters other than the weights.
    if last is model:
        has_only_weights = set(fit_params) <= {"sample_weight"}
        return (type(last), last.device, is_pairwise) if has_only_weights else None
    step = model.steps[-1][0]
    last_params = {name for name in fit_params if name.startswith(f"{step}__") or "__" not in name}
    if last_params - {f"{step}__sample_weight"}:
        return None
    is_routed = get_config()["enable_metadata_routing"] and (fit_params or problem.score_params)
    if is_routed or is_pairwise or get_tags(model).input_tags.pairwise:
        return None
    # The earlier steps' parameters must match: numbers and strings by value, the rest by identity.
    earlier_params = frozenset(
        (name, type(value), value if isinstance(value, Number | str) else id(value))
        for name, value in params.items()
        if name.partition("__")[0] != step
    )
    return type(last), last.device, earlier_params


def _is_batchable(model: Any) -> bool:
    # A user's subclass may override `fit`, which a sweep would not call.
    if not isinstance(model, Estimator) or type(model).__module__.split(".")[0] != "breakeven":
        return False
    try:
        validate_parameters(model)
    except ValueError:  # Fitting it one by one reports this error for each split.
        return False
    return model._can_sweep
