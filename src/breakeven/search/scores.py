"""Scoring a search's fits and collecting the results, with scikit-learn's rules for failures."""

import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sklearn import metrics

from breakeven.compat.sklearn_search import (
    FitScores,
    apply_scorer,
    index_params,
    replace_metric,
    scorers_by_name,
)
from breakeven.search.log_loss import log_loss
from breakeven.search.problem import FitKey, SearchProblem
from breakeven.search.row_arguments import RowScorer
from breakeven.utils.arrays import HostArray


class ScoringSet(NamedTuple):
    """The rows that a model is scored on, and the X and y that its scorer is given for them."""

    name: str  # "test" or "train"
    rows: HostArray
    X: Any
    y: Any


@dataclass(frozen=True)
class PredictionScorer:
    """A scorer that uses X only to ask for predictions, so a batch may make them in advance."""

    function: Callable[[Any, Any, Any], float]

    def __call__(self, model: Any, X: Any, y: Any) -> float:
        return self.function(model, X, y)


@dataclass
class ScoreCollector:
    """The results of the fits that have finished so far."""

    problem: SearchProblem
    advance: Callable[[float], None]  # Moves the progress bar by a number of fits.
    results: dict[FitKey, FitScores] = field(default_factory=dict)

    @cached_property
    def _scorer(self) -> Any:
        return replace_metric(self.problem.scorer, metrics.log_loss, log_loss)

    def score(
        self, key: FitKey, model: Any, sets: Iterable[ScoringSet], fit_time: float | None
    ) -> None:
        """Score a fitted model. A `fit_time` of None is filled in later by `divide_fit_time`."""
        problem = self.problem
        result: FitScores = {"fit_error": None, "fit_time": fit_time}
        for name, rows, X, y in sets:
            started = time.perf_counter()
            params = index_params(problem.X, problem.score_params, rows)
            scores = apply_scorer(model, X, y, self._scorer, params, problem.error_score)
            result[f"{name}_scores"] = scores
            # The test rows come first, and scikit-learn times only those.
            result.setdefault("score_time", time.perf_counter() - started)
        self.record(key, result)
        self._log(key)

    def fail(self, key: FitKey, error: Exception) -> None:
        """Give a failed fit the `error_score`, or raise its error if that is "raise"."""
        if (score := self.problem.error_score) == "raise":
            raise error
        result: FitScores = {"fit_time": 0.0, "score_time": 0.0}
        result["fit_error"] = "".join(traceback.format_exception(error))
        scorer = self.problem.scorer
        names = scorers_by_name(scorer.scorer if isinstance(scorer, RowScorer) else scorer)
        for name in ("test", "train") if self.problem.return_train_score else ("test",):
            result[f"{name}_scores"] = score if names is None else dict.fromkeys(names, score)
        self.record(key, result)
        self._log(key)

    def record(self, key: FitKey, result: FitScores) -> None:
        # A fit is recorded twice if its batch fails on the GPU and runs again on the CPU.
        self.advance(key not in self.results)
        self.results[key] = result

    def merge(self, results: dict[FitKey, FitScores]) -> None:
        """Add a worker's results. The worker has already reported their progress."""
        self.results.update(results)
        for key in results:
            self._log(key)

    def divide_fit_time(self, keys: list[FitKey], seconds: float) -> None:
        """Give each fit that was not timed separately an equal part of its batch's time."""
        for result in (self.results[key] for key in keys):
            if result["fit_time"] is None:
                result["fit_time"] = max(seconds / len(keys) - result["score_time"], 0.0)

    def _log(self, key: FitKey) -> None:
        if self.problem.verbose > 1:
            candidate = self.problem.candidates[key.candidate]
            result = self.results[key]
            score = result["test_scores"]
            if "train_scores" in result:
                score = f"(train={result['train_scores']}, test={score})"
            params = ", ".join(f"{name}={value}" for name, value in candidate.items())
            print(f"[CV {key.split + 1}/{len(self.problem.splits)}] END {params}; score={score}")
