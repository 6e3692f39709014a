"""Running a sweep as ordinary fits on several threads, which share prepared data."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from sklearn.base import clone
from sklearn.utils import check_random_state

from breakeven.compat.sklearn import safe_indexing
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import is_text
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import GpuMemory
from breakeven.data.prepared import PreparedSource
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.data.targets import as_weights
from breakeven.execution.concurrent_cost import (
    can_keep_folds,
    concurrent_fits_job,
    fits_at_once,
    keeps_resident,
)
from breakeven.execution.fold_cache import FoldCache, PreparedFold
from breakeven.execution.local import Context, execute
from breakeven.execution.sweep import FitArguments, FitResult, Fold, Sweep, Trial
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import n_threads, override_settings
from breakeven.utils.threads import run_concurrently


def fit_concurrently(sweep: Sweep) -> Report:
    """Choose one device for the whole sweep, and fit its trials there."""
    started, first = time.perf_counter(), sweep.trials[0]
    source, job = describe_sweep(sweep)
    data = job.data
    sweep = replace(sweep, weights=as_weights(sweep.weights, "sample_weight", data.n_rows, "X"))

    def task(context: Context) -> int:
        with context.phase("load"):
            runner = _TrialRunner(sweep, context, data)
        bytes_moved = 0
        is_gpu = context.memory.gpu_index is not None
        with closing(run_concurrently(runner.jobs(), runner.n_at_once, is_gpu)) as results:
            for result in context.timed("fit", results):
                with context.phase("score"):
                    if not isinstance(result.fitted, Exception):
                        bytes_moved += result.fitted.report_.bytes_moved
                    sweep.on_result(result)
        return bytes_moved

    request = requested_device(first.model.device)
    bytes_moved, report = execute(task, source, job, request, started)
    return replace(report, bytes_moved=report.bytes_moved + bytes_moved)


def describe_sweep(sweep: Sweep) -> tuple[Source, Job]:
    """Return the source of a sweep's X, and the work of its fits."""
    model = sweep.trials[0].model
    data = model._summarize(source := model._training_source(sweep.X))
    return source, concurrent_fits_job(sweep.summary(data.n_rows), data, _count_classes(sweep))


def _count_classes(sweep: Sweep) -> int:
    try:
        return sweep.trials[0].model._count_classes(sweep.y)
    except (TypeError, ValueError):  # Each fit will say so, if its own rows are at fault.
        return 2


class _TrialRunner:
    """Cuts each fold from the input once, and fits trials on it with their part of the device."""

    def __init__(self, sweep: Sweep, context: Context, data: DataSummary) -> None:
        self._sweep, self._context = sweep, context
        memory = context.memory
        self._gpu = memory.gpu if isinstance(memory, GpuMemory) else None
        # One seed lets the models share their bins, and compares them on the same draws.
        self._seed = sweep.kept.seed if sweep.kept else check_random_state(None).randint(2**31)
        self._kept = self._kept_folds(data)
        folds = {trial.fold for trial in sweep.trials}
        is_prepared = all(f.make_arguments or f.number in (self._kept or ()) for f in folds)
        self._resident = None
        is_matrix = keeps_resident(data, context.machine) and _is_numeric_matrix(
            context.source, sweep
        )
        if is_matrix and not is_prepared:
            self._resident = PreparedSource.prepare(context.source, memory).resident
        self.n_at_once = fits_at_once(len(sweep.trials), data, context.machine)
        self._settings: dict[str, Any] = {
            "device": f"cuda:{memory.gpu_index}" if self._gpu else "cpu",
            "n_threads": max(n_threads() // self.n_at_once, 1),
            "gpu_memory_share": memory.capacity // self.n_at_once,
            "progress": False,
        }

    def jobs(self) -> Iterator[Callable[[], FitResult]]:
        """Yield a job for each trial, fold by fold, so that few folds are in memory at once."""
        sweep = self._sweep
        for fold in dict.fromkeys(trial.fold for trial in sweep.trials):
            prepared = (self._kept or {}).get(fold.number) or self._prepare(fold)
            if self._kept is not None:
                self._kept[fold.number] = prepared
            for trial in sweep.trials:
                if trial.fold is fold:
                    yield partial(self._fit, trial, prepared)

    def _kept_folds(self, data: DataSummary) -> dict[int, PreparedFold] | None:
        """Return this device's kept folds, or None if it is not to keep any."""
        kept, device = self._sweep.kept, self._context.memory.gpu_index
        if kept is None:
            return None
        if (
            key := (device, _is_numeric_matrix(self._context.source, self._sweep))
        ) not in kept.by_form:
            kept.by_form.clear()
            if can_keep_folds(kept.n_folds, data, self._context.machine):
                kept.by_form[key] = {}
        return kept.by_form.get(key)

    def _prepare(self, fold: Fold) -> PreparedFold:
        X, y, options = fold.make_arguments() if fold.make_arguments else self._cut(fold.train)
        eval_data = self._first_eval_data(fold)
        if self._gpu:
            self._gpu.cuda.synchronize()  # The fits run on other streams.
        return PreparedFold(FoldCache(X), y, options, eval_data)

    def _cut(self, rows: HostArray) -> FitArguments:
        y, weights = self._sweep.y, self._sweep.weights
        options = {} if weights is None else {"sample_weight": weights[rows]}
        return FitArguments(
            self._take(rows), None if y is None else safe_indexing(y, rows), options
        )

    def _fit(self, trial: Trial, prepared: PreparedFold) -> FitResult:
        started, model = time.perf_counter(), clone(trial.model)
        cache, y, options, eval_data = prepared
        if getattr(model, "random_state", 0) is None:
            model.random_state = self._seed
        with override_settings(**self._settings), cache.activate(), ExitStack() as stack:
            if self._gpu:
                stack.enter_context(self._gpu.cuda.activate())
                stack.enter_context(self._gpu.own_stream())
            try:
                model.fit(cache.X, y, **options)
            except (MemoryError, GpuUnavailableError):
                raise  # The whole sweep may still run on the CPU.
            except Exception as error:
                return FitResult(trial, error)
            seconds = time.perf_counter() - started
            with suppress(ValueError):  # The scorer will raise the same error.
                if trial.fold.eval_sets and model._cache_predictions(
                    trial.fold.eval_sets[0], eval_data
                ):
                    return FitResult(trial, model, seconds, n_cached=1)
        return FitResult(trial, model, seconds)

    def _first_eval_data(self, fold: Fold) -> Any:
        X, rows = fold.eval_sets[0] if fold.eval_sets else (None, None)
        return X if rows is None else self._take(rows)

    def _take(self, rows: HostArray) -> Any:
        if self._resident is None:
            return safe_indexing(self._sweep.X, rows)
        source = self._context.source
        values = self._resident[self._context.memory.to_device(rows)]
        return Table(MatrixSource(values, source.names, source.origin))


def _is_numeric_matrix(source: Source, sweep: Sweep) -> bool:
    """Whether the source can be held as one matrix of numbers, with nothing lost."""
    types = source.types if isinstance(source, ArrowSource) else ()
    may_be_long = types or source.dtype.kind in "iu"
    listed = (getattr(trial.model, "categorical_features", None) for trial in sweep.trials)
    if may_be_long and any(not isinstance(columns, str | None) for columns in listed):
        return False  # A matrix of floats would merge long integers, which may be categories.
    return not (source.is_sparse or any(is_text(t) or pa.types.is_dictionary(t) for t in types))
