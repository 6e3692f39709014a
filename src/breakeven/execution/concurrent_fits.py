"""A sweep as ordinary fits on several threads, which load the data and prepare each fold once."""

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
from breakeven.cuda.gpu import GpuUnavailableError
from breakeven.data.arrow import ArrowSource, is_text
from breakeven.data.dataset import Dataset
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import GpuMemory
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.data.targets import as_weights
from breakeven.execution.concurrent_cost import concurrent_fits_job, fits_at_once, keeps_resident
from breakeven.execution.fold_cache import FoldCache
from breakeven.execution.local import Context, execute
from breakeven.execution.sweep import FitResult, Fold, Sweep, Trial
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.planner.work import DataProfile
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config, n_threads
from breakeven.utils.threads import run_concurrently


def fit_concurrently(work: Sweep) -> Report:
    started, first = time.perf_counter(), work.trials[0]
    source = first.model._fit_source(work.X)
    data = first.model._profile(source)
    work = replace(work, weights=as_weights(work.weights, "sample_weight", data.n_rows, "X"))

    def task(context: Context) -> int:
        with context.phase("load"):
            fitter = _Fitter(work, context, data)
        bytes_moved = 0
        is_gpu = context.memory.gpu_index is not None
        with closing(run_concurrently(fitter.jobs(), fitter.n_at_once, is_gpu)) as verdicts:
            for verdict in context.timed("fit", verdicts):
                with context.phase("score"):
                    if not isinstance(verdict.fitted, Exception):
                        bytes_moved += verdict.fitted.report_.bytes_moved
                    work.on_result(verdict)
        return bytes_moved

    request = requested_device(first.model.device)
    job = concurrent_fits_job(work.summary(data.n_rows), data, _count_classes(work))
    bytes_moved, report = execute(task, source, job, request, started)
    return replace(report, bytes_moved=report.bytes_moved + bytes_moved)


def _count_classes(work: Sweep) -> int:
    try:
        return work.trials[0].model._count_classes(work.y)
    except (TypeError, ValueError):  # Each fit will say so, if its own rows are at fault.
        return 2


class _Fitter:
    def __init__(self, work: Sweep, context: Context, data: DataProfile) -> None:
        self._work, self._context = work, context
        memory = context.memory
        self._gpu = memory.gpu if isinstance(memory, GpuMemory) else None
        # One seed lets the models share their bins, and compares them on the same draws.
        self._seed = check_random_state(None).randint(2**31)
        self._resident = None
        if keeps_resident(data, context.machine) and _is_plain(context.source, work):
            self._resident = Dataset.prepare(context.source, memory).resident
        self.n_at_once = fits_at_once(len(work.trials), data, context.machine)
        self._settings: dict[str, Any] = {
            "device": f"cuda:{memory.gpu_index}" if self._gpu else "cpu",
            "n_threads": max(n_threads() // self.n_at_once, 1),
            "gpu_memory_limit": memory.capacity // self.n_at_once,
            "progress": False,
        }

    def jobs(self) -> Iterator[Callable[[], FitResult]]:
        work = self._work
        for fold in dict.fromkeys(trial.fold for trial in work.trials):
            shelf, exam = FoldCache(self._take(fold.train)), self._nearby_exam(fold)
            y = None if work.y is None else safe_indexing(work.y, fold.train)
            weights = None if work.weights is None else work.weights[fold.train]
            if self._gpu:
                self._gpu.cuda.synchronize()  # The fits run on other streams.
            for trial in work.trials:
                if trial.fold is fold:
                    yield partial(self._fit, trial, shelf, y, weights, exam)

    def _fit(self, trial: Trial, shelf: FoldCache, y: Any, weights: Any, exam: Any) -> FitResult:
        started, model = time.perf_counter(), clone(trial.model)
        if model.random_state is None:
            model.random_state = self._seed
        with config(**self._settings), shelf.opened(), ExitStack() as stack:
            if self._gpu:
                stack.enter_context(self._gpu.cuda.activate())
                stack.enter_context(self._gpu.own_stream())
            try:
                model.fit(shelf.X, y, **({} if weights is None else {"sample_weight": weights}))
            except (MemoryError, GpuUnavailableError):
                raise  # The whole sweep may still run on the CPU.
            except Exception as error:
                return FitResult(trial, error)
            seconds = time.perf_counter() - started
            with suppress(ValueError):  # The scorer will meet it again.
                if trial.fold.eval_sets and model._cache_predictions(trial.fold.eval_sets[0], exam):
                    return FitResult(trial, model, seconds, n_cached=1)
        return FitResult(trial, model, seconds)

    def _nearby_exam(self, fold: Fold) -> Any:
        X, rows = fold.eval_sets[0] if fold.eval_sets else (None, None)
        return X if rows is None else self._take(rows)

    def _take(self, rows: HostArray) -> Any:
        if self._resident is None:
            return safe_indexing(self._work.X, rows)
        source = self._context.source
        values = self._resident[self._context.memory.send(rows)]
        return Table(MatrixSource(values, source.names, source.origin))


def _is_plain(source: Source, work: Sweep) -> bool:
    """Whether a matrix of numbers says all that the source does."""
    types = source.types if isinstance(source, ArrowSource) else ()
    may_be_long = types or source.dtype.kind in "iu"
    listed = (getattr(trial.model, "categorical_features", None) for trial in work.trials)
    if may_be_long and any(not isinstance(own, str | None) for own in listed):
        return False  # A matrix of floats would merge long integers, which may be categories.
    return not (source.is_sparse or any(is_text(t) or pa.types.is_dictionary(t) for t in types))
