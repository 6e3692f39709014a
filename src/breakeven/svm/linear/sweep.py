"""A search's linear SVMs, trained together. Folds form a batch, and each C starts from the last."""

import time
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from typing import Any

from breakeven.base.fit import Input
from breakeven.execution.local import Context, execute
from breakeven.execution.sweep import FitResult, Fold, Sweep, Trial
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.params import LinearProblem, Targets
from breakeven.svm.linear.training import load, train


def run_sweep(sweep: Sweep) -> Report:
    """Fit every trial, and hand each to `sweep.on_result` as it ends."""
    started, model = time.perf_counter(), sweep.trials[0].model
    source = model._training_source(sweep.X)
    data, inputs = model._summarize(source), [Input(sweep.X, source)]
    y, weights = model._check_targets(sweep.y, sweep.weights, source.n_rows)
    targets: dict[tuple[Fold, str], Targets] = {}
    paths: dict[object, dict[Trial, LinearProblem]] = defaultdict(dict)
    for trial in sweep.trials:
        key = trial.fold, repr(getattr(trial.model, "class_weight", None))
        try:
            if key not in targets:
                targets[key] = trial.model._make_targets(y, weights, trial.fold.train)
            problem = trial.model._make_problem(inputs, targets[key])
        except (TypeError, ValueError) as error:
            sweep.on_result(FitResult(trial, error))
        else:
            paths[problem.objective, problem.limits, key[1]][trial] = problem

    def task(context: Context) -> None:
        backend = load(context)
        for path in paths.values():
            for result in context.timed("solve", _fit_path(context, backend, path)):
                with context.phase("score"):
                    sweep.on_result(result)

    job = model._sweep_job(sweep.summary(len(y)), data, model._count_classes(y))
    return execute(task, source, job, requested_device(model.device), started)[1]


def _fit_path(
    context: Context, backend: BlockBackend, path: dict[Trial, LinearProblem]
) -> Iterator[FitResult]:
    """Fit trials that differ only in their fold and in C."""
    first, Cs = next(iter(path.values())), sorted({problem.C for problem in path.values()})
    problems: list[Any] = []
    positions: dict[Targets, slice] = {}
    for targets in dict.fromkeys(problem.targets for problem in path.values()):
        own = targets.problems()
        positions[targets] = slice(len(problems), len(problems) + len(own))
        problems += own
    data, free_bytes = DataSummary.from_source(context.source), context.memory.capacity
    solutions = train(backend, data, free_bytes, problems, first.objective, Cs, first.limits)
    for trial, problem in path.items():
        fitted = copy(trial.model)
        try:
            fitted._store(
                problem, solutions[Cs.index(problem.C)].select(positions[problem.targets])
            )
        except Warning as error:  # A filter may turn a warning into an error.
            fitted = error
        yield FitResult(trial, fitted)
