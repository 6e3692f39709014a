"""A search's SVMs, trained together: X is loaded once, and one kernel cache serves all the fits."""

import time
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from breakeven.base.fit import Input
from breakeven.data.inputs import as_source
from breakeven.data.targets import encode_labels
from breakeven.execution.local import Context, execute
from breakeven.execution.sweep import EvalSet, FitResult, Sweep, Trial
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.svm.features import SparseFeatures, SvmFeatures, load_features
from breakeven.svm.model import Postprocess
from breakeven.svm.params import SvmProblem, TrainingSet
from breakeven.svm.platt import CalibrationFolds
from breakeven.svm.solution import SvmSolution
from breakeven.svm.training import SvmFit, train
from breakeven.svm.workspace import SvmData
from breakeven.utils.arrays import Array, HostArray


def run_sweep(sweep: Sweep) -> Report:
    """Fit every trial, and hand each to `sweep.on_result` as it ends."""
    started, model = time.perf_counter(), sweep.trials[0].model
    source = model._training_source(sweep.X)
    y, weights = model._check_targets(sweep.y, sweep.weights, source.n_rows)
    is_classifier = model._svm_type.is_classifier
    classes = encode_labels(y, "y")[1] if is_classifier else np.zeros(len(y), np.int32)
    all_rows = TrainingSet.from_rows(np.arange(len(y)), None, classes, int(classes.max()) + 1)
    problem = SvmProblem([Input(sweep.X, source)], y, weights, all_rows)

    def task(context: Context) -> None:
        with context.phase("load"):
            trials = _SvmTrials(sweep, problem, context)
            trial_of_fit = {fit: trial for trial in sweep.trials if (fit := trials.start(trial))}
        cache_size = max(trial.model.cache_size for trial in sweep.trials)
        data = SvmData(trials.features, all_rows, cache_size)
        for fit in context.timed("solve", train(data, list(trial_of_fit))):
            with context.phase("score"):
                trials.finish(trial_of_fit[fit], fit)

    job = model._sweep_job(sweep.summary(len(y)), model._summarize(source), all_rows.n_classes)
    return execute(task, source, job, requested_device(model.device), started)[1]


class _SvmTrials:
    """Turns trials into fits, and finished fits into estimators.

    Trials with the same fold and class weights get the very same `TrainingSet`, and the same
    calibration folds. That is what lets them warm-start each other.
    """

    def __init__(self, sweep: Sweep, problem: SvmProblem, context: Context) -> None:
        self._on_result, self._problem, self._context = sweep.on_result, problem, context
        is_precomputed = sweep.trials[0].model._is_precomputed
        self.features = load_features(context.source, context.memory, is_precomputed)
        self._training_sets: dict[object, tuple[TrainingSet, dict[str, Any]]] = {}
        self._folds: dict[object, CalibrationFolds | None] = {}
        self._eval_features: dict[int, SvmFeatures] = {}

    def start(self, trial: Trial) -> SvmFit | None:
        """Make a trial's fit, or report the trial as failed and return None."""
        model = trial.model
        try:
            samples = self._training_set(trial)[0]
            key = samples, getattr(model, "probability", None), getattr(model, "random_state", None)
            if key not in self._folds:
                self._folds[key] = model._calibration_folds(samples)
            task = model._make_task(self.features, trial.fold.train, samples)
        except (TypeError, ValueError) as error:
            self._on_result(FitResult(trial, error))
            return None
        return SvmFit(task, self._folds[key])

    def finish(self, trial: Trial, fit: SvmFit) -> None:
        """Report a trial's fitted estimator, or its error."""
        try:
            fitted = self._make_estimator(trial, fit)
        except (ValueError, Warning) as error:  # A filter may turn a warning into an error.
            fitted = error
        self._on_result(FitResult(trial, fitted, n_cached=len(trial.fold.eval_sets)))
        fit.solution = None  # It would keep its workspace's memory.

    def _training_set(self, trial: Trial) -> tuple[TrainingSet, dict[str, Any]]:
        key = trial.fold, repr(getattr(trial.model, "class_weight", None))
        if key not in self._training_sets:
            rows, y, weights = trial.fold.train, self._problem.y, self._problem.sample_weight
            weights = None if weights is None else weights[rows]
            self._training_sets[key] = trial.model._make_training_set(rows, y[rows], weights)
        return self._training_sets[key]

    def _make_estimator(self, trial: Trial, fit: SvmFit) -> Any:
        model, n_rows = copy(trial.model), len(trial.fold.train)
        X, source = self._problem.inputs[0]
        shape = n_rows, n_rows if model._is_precomputed else source.n_columns
        # A model that is only to be scored needs no support vectors on the host.
        result = fit.result(with_vectors=not trial.fold.eval_sets)
        vars(model).update(self._training_set(trial)[1])
        model._store_summary(result, shape)
        if trial.fold.eval_sets:
            assert fit.solution is not None
            model._predict_eval_set = partial(self._predict, fit.solution, {})
            return model
        model._store_model(result)
        if model._is_precomputed:
            model.n_features_in_ = n_rows
        else:
            model._record_features(X, source)
        return model

    def _predict(
        self, solution: SvmSolution, memo: dict[int, Array], rows: EvalSet, postprocess: Postprocess
    ) -> HostArray:
        """Predict for an evaluation set. `memo` keeps the decision values for further scorers."""
        if id(rows) not in memo:
            memo[id(rows)] = self._evaluate(solution, rows)
        memory = self._context.memory
        return memory.to_host(postprocess(memory.xp, memo[id(rows)]))

    def _evaluate(self, solution: SvmSolution, eval_set: EvalSet) -> Array:
        if eval_set.rows is not None:
            return solution.evaluate(eval_set.rows)
        if (features := self._eval_features.get(id(eval_set.X))) is None:
            source = self._context.accessible(as_source(eval_set.X))
            is_sparse = isinstance(self.features, SparseFeatures)
            features = load_features(source, self._context.memory, is_sparse=is_sparse)
            self._eval_features[id(eval_set.X)] = features
        rows, workspace = np.arange(features.source.n_rows), solution.workspace
        return solution.evaluate(features.to_points(rows, workspace.centre, workspace.points.dtype))
