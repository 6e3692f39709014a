"""A search's SVMs as one batch: one upload, shared products, and scores from the same matrix."""

import time
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.data.targets import encode_labels
from breakeven.execution.local import Context, execute
from breakeven.execution.sweep import EvalSet, FitResult, Sweep, Trial
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.svm import features
from breakeven.svm.duals import Sample
from breakeven.svm.features import Features
from breakeven.svm.fitting import Fit, Folds, fit_all
from breakeven.svm.training import Ground, Solution
from breakeven.utils.arrays import Array, HostArray


def sweep(work: Sweep) -> Report:
    started, model = time.perf_counter(), work.trials[0].model
    source = model._fit_source(work.X)
    y, weights = model._check_targets(work.y, work.weights, source.n_rows)
    classes = encode_labels(y, "y")[1] if model._kind.classifies else np.zeros(len(y), np.int32)
    everything = Sample.of(np.arange(len(y)), None, classes, int(classes.max()) + 1)

    def task(context: Context) -> None:
        with context.phase("load"):
            loaded = features.load(context.source, context.memory, model._is_precomputed)
            batch = _Batch(work, context, source, loaded, y, weights)
            trials = {fit: trial for trial in work.trials if (fit := batch.pose(trial))}
        cache_bytes = max(trial.model._cache_bytes for trial in work.trials)
        ground = Ground(loaded, everything.rows, everything.class_starts, cache_bytes)
        for fit in context.timed("solve", fit_all(ground, list(trials))):
            with context.phase("score"):
                batch.conclude(trials[fit], fit)

    job = model._sweep_job(work.summary(len(y)), model._profile(source), everything.n_classes)
    return execute(task, source, job, requested_device(model.device), started)[1]


class _Batch:
    """Trials with one fold and class weights get the same sample, and so can start each other."""

    def __init__(
        self, work: Sweep, context: Context, source: Source, loaded: Features, y: Any, weights: Any
    ) -> None:
        self._work, self._context, self._source, self._loaded = work, context, source, loaded
        self._y, self._weights = y, weights
        self._samples: dict[object, tuple[Sample, dict[str, Any]]] = {}
        self._folds: dict[object, Folds | None] = {}
        self._exams: dict[int, Features] = {}

    def pose(self, trial: Trial) -> Fit | None:
        model = trial.model
        try:
            sample = self._learn(trial)[0]
            key = sample, getattr(model, "probability", None), getattr(model, "random_state", None)
            if key not in self._folds:
                self._folds[key] = model._folds(sample)
            return model._pose(self._loaded, trial.fold.train, sample, self._folds[key])
        except (TypeError, ValueError) as error:
            self._work.on_result(FitResult(trial, error))
            return None

    def conclude(self, trial: Trial, fit: Fit) -> None:
        try:
            fitted = self._finish(trial, fit)
        except (ValueError, Warning) as error:  # A filter may turn a warning into an error.
            fitted = error
        self._work.on_result(FitResult(trial, fitted, n_cached=len(trial.fold.eval_sets)))
        fit.solution = None

    def _finish(self, trial: Trial, fit: Fit) -> Any:
        model, n_rows = copy(trial.model), len(trial.fold.train)
        shape = n_rows, n_rows if model._is_precomputed else self._source.n_columns
        model._keep(fit, shape, self._learn(trial)[1])
        if trial.fold.eval_sets:
            model._foresight = partial(self._cache_predictions, fit.outcome(), {})
            return model
        model._keep_vectors(fit)
        if model._is_precomputed:
            model.n_features_in_ = n_rows
        else:
            model._record_features(self._work.X, self._source)
        return model

    def _learn(self, trial: Trial) -> tuple[Sample, dict[str, Any]]:
        class_weight = getattr(trial.model, "class_weight", None)
        key = trial.fold, repr(class_weight)
        if key not in self._samples:
            rows = trial.fold.train
            weights = None if self._weights is None else self._weights[rows]
            self._samples[key] = trial.model._learn_targets(rows, self._y[rows], weights)
        return self._samples[key]

    def _cache_predictions(
        self, solution: Solution, known: dict[int, Array], exam: EvalSet, finish: Any
    ) -> HostArray:
        if id(exam) not in known:
            known[id(exam)] = self._decide(solution, exam)
        memory = self._context.memory
        return memory.fetch(finish(memory.xp, known[id(exam)]))

    def _decide(self, solution: Solution, exam: EvalSet) -> Array:
        if exam.rows is not None:
            return solution.decide(exam.rows)
        if id(exam.X) not in self._exams:
            source = self._context.within_reach(as_source(exam.X))
            is_sparse = isinstance(self._loaded, features.SparseFeatures)
            self._exams[id(exam.X)] = features.load(source, self._context.memory, False, is_sparse)
        loaded, space = self._exams[id(exam.X)], solution.space
        rows = np.arange(loaded.source.n_rows)
        return solution.decide(loaded.points(rows, space.centre, space.points.real))
