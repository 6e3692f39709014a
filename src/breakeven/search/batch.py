"""A batch: candidates that differ only in the parameters of their last step.

A batch runs as sweeps of that step. For a plain estimator, all splits make one sweep. For a
pipeline, the earlier steps are fitted once per split, on its training rows alone, and each split is
then a sweep over the transformed rows.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from breakeven.compat.sklearn import num_samples, safe_indexing
from breakeven.compat.sklearn_search import index_params, is_builtin_scorer, safe_split
from breakeven.execution.fold_cache import KeptFolds
from breakeven.execution.sweep import EvalSet, FitResult, Fold, Sweep, Trial
from breakeven.search.problem import FitKey, last_step
from breakeven.search.report import ReportBuilder
from breakeven.search.scores import PredictionScorer, ScoreCollector, ScoringSet
from breakeven.utils.arrays import HostArray


class Split(NamedTuple):
    """One cross-validation split, prepared for a sweep."""

    number: int
    train: HostArray  # The training rows, numbered as in the search's X.
    scored_rows: dict[str, HostArray]  # The rows to score on: "test", and perhaps "train".
    fold: Fold  # The sweep's view of this split. Its rows are numbered as in the sweep's X.
    earlier_steps: list[tuple[str, Any]]  # A pipeline's fitted steps before the last.


class CandidateBatch:
    """Runs the fits of one batch. `models` maps its candidates' numbers to unfitted models."""

    def __init__(
        self,
        scores: ScoreCollector,
        report: ReportBuilder,
        models: dict[int, Any],
        kept: KeptFolds | None,
    ) -> None:
        self._problem, self._scores, self._report = scores.problem, scores, report
        self._models, self._first = models, next(iter(models.values()))
        self._keys_by_split = defaultdict[int, list[FitKey]](list)
        self._is_pipeline = last_step(self._first) is not self._first
        self._kept = None if self._is_pipeline else kept  # Earlier steps make new data each time.
        prefix = f"{self._first.steps[-1][0]}__" if self._is_pipeline else ""
        self._weights_name = f"{prefix}sample_weight"
        # scikit-learn's scorers ask a model only for predictions, which a sweep can precompute.
        scorer = self._problem.scorer
        self._only_predicts = is_builtin_scorer(scorer) or isinstance(scorer, PredictionScorer)

    def run(self, keys: list[FitKey]) -> None:
        """Run and score the given fits of this batch's candidates."""
        problem = self._problem
        for key in keys:
            self._keys_by_split[key.split].append(key)
        if not self._is_pipeline or len(self._first) == 1:
            splits = [self._make_split(number) for number in self._keys_by_split]
            weights = problem.fit_params.get(self._weights_name)
            self._run_sweep(problem.X, problem.y, weights, splits)
            return
        for number in self._keys_by_split:
            try:
                with self._report.phase("earlier steps"):
                    X, y, weights, split = self._fit_earlier_steps(self._make_split(number))
            except Exception as error:
                for key in self._keys_by_split[number]:
                    self._scores.fail(key, error)
            else:
                self._run_sweep(X, y, weights, [split])

    def _make_split(self, number: int) -> Split:
        # Indexing turns a splitter's masks, lists and negative numbers into plain row numbers.
        all_rows = np.arange(num_samples(self._problem.X))
        train, test = (all_rows[np.asarray(rows)] for rows in self._problem.splits[number])
        scored = {"test": test} | ({"train": train} if self._problem.return_train_score else {})
        eval_sets = [EvalSet(None, rows) for rows in scored.values() if self._only_predicts]
        return Split(number, train, scored, Fold(train, eval_sets, number), [])

    def _fit_earlier_steps(self, split: Split) -> tuple[Any, Any, Any, Split]:
        """Return the last step's training X, y and weights, and a split that refers to them."""
        problem, earlier = self._problem, clone(self._first[:-1])
        X, y = safe_split(self._first, problem.X, problem.y, split.train)
        fit_params = index_params(problem.X, problem.fit_params, split.train)
        weights = fit_params.pop(self._weights_name, None)
        X = earlier.fit_transform(X, y, **fit_params)
        self._report.add_model("earlier steps", earlier)
        eval_sets = []
        if self._only_predicts:
            # If a step fails here, the scorer gets the whole pipeline and reports the error itself.
            with suppress(Exception):
                inputs = (safe_indexing(problem.X, rows) for rows in split.scored_rows.values())
                eval_sets = [EvalSet(_transform(earlier, rows), None) for rows in inputs]
        fold = Fold(np.arange(len(split.train)), eval_sets)
        return X, y, weights, split._replace(fold=fold, earlier_steps=earlier.steps)

    def _run_sweep(self, X: Any, y: Any, weights: Any, splits: list[Split]) -> None:
        """Fit the last steps together, and score each one as it finishes."""
        trials = {
            Trial(last_step(self._models[key.candidate]), split.fold): (key, split)
            for split in splits
            for key in self._keys_by_split[split.number]
        }
        is_scoring = False

        def on_result(result: FitResult) -> None:
            nonlocal is_scoring
            is_scoring = True
            self._score(result, *trials[result.trial])
            is_scoring = False

        sweep = Sweep(
            X=X, y=y, weights=weights, trials=list(trials), on_result=on_result, kept=self._kept
        )
        keys = [key for key, _ in trials.values()]
        try:
            report = last_step(self._first)._sweep(sweep)
        except (TypeError, ValueError) as error:
            if is_scoring:  # `error_score` has been applied already, so this is for the user.
                raise
            for key in keys:  # The sweep refused its input, so all its fits have failed.
                self._scores.fail(key, error)
        else:
            self._report.add_sweep(report)
            self._scores.divide_fit_time(keys, report.seconds)

    def _score(self, result: FitResult, key: FitKey, split: Split) -> None:
        if isinstance(result.fitted, Exception):
            self._scores.fail(key, result.fitted)
            return
        model = result.fitted
        if self._is_pipeline and not split.fold.eval_sets:  # The scorer will pass it raw rows.
            model = copy(self._models[key.candidate])
            model.steps = [*split.earlier_steps, (model.steps[-1][0], result.fitted)]
        self._scores.score(key, model, self._scoring_sets(split, result.n_cached), result.seconds)

    def _scoring_sets(self, split: Split, n_cached: int) -> Iterator[ScoringSet]:
        """Yield a model's inputs. Raw rows are copied, as a scorer or a step may change them."""
        problem, eval_sets = self._problem, split.fold.eval_sets
        for i, (name, rows) in enumerate(split.scored_rows.items()):
            if i < n_cached:  # The model holds these predictions, with the `EvalSet` as their key.
                X = eval_sets[i]
            elif eval_sets and eval_sets[i].rows is None:  # The earlier steps have transformed it.
                X = eval_sets[i].X
            else:
                X = safe_split(self._first, problem.X, None, rows, split.train)[0]
            y = None if problem.y is None else safe_indexing(problem.y, rows)
            yield ScoringSet(name, rows, X, y)


def _transform(pipeline: Pipeline, X: Any) -> Any:
    """Apply the steps one by one, as `Pipeline.transform` rejects a stateless last step."""
    for _, step in pipeline.steps:
        X = X if step in (None, "passthrough") else step.transform(X)
    return X
