"""Dividing a sweep's concurrent fits among this process's GPUs."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from breakeven.comm.worker import WorkerCommunicator
from breakeven.execution.concurrent_fits import describe_sweep, fit_concurrently
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.several_gpus import choose_gpus, may_divide
from breakeven.execution.sweep import Sweep, Trial
from breakeven.execution.worker import WholeInputTask
from breakeven.planner.choice import requested_device
from breakeven.planner.job import divided_by_tasks
from breakeven.planner.report import Report


def fit_on_listed_gpus(sweep: Sweep) -> Report:
    """Do what `fit_concurrently` does, on as many GPUs as are allowed and pay.

    Each takes consecutive trials, so those should be ordered by fold.
    """
    started, request = time.perf_counter(), requested_device(sweep.trials[0].model.device)
    if not may_divide(request):
        return fit_concurrently(sweep)
    job = divided_by_tasks(describe_sweep(sweep)[1], len(sweep.trials))
    if (gpus := choose_gpus(job, request)).single:
        return gpus.run_on_single(lambda: (None, fit_concurrently(sweep)))[1]

    def task_for(assignment: Assignment) -> WholeInputTask:
        return partial(_fit_part, sweep, assignment.select_tasks(sweep.trials))

    inputs = [gpus.pool.cut(sweep.X, job.data.n_rows)]
    with DistributedFit(gpus.pool, inputs, job, request, started) as call:
        call.start_workers(task_for)
        call.wait(lambda rank, result: sweep.on_result(result))
    return call.report()


def _fit_part(
    sweep: Sweep, trials: list[Trial], X: Any, comm: WorkerCommunicator
) -> tuple[None, Report]:
    return None, fit_concurrently(replace(sweep, trials=trials, on_result=comm.send_to_client))
