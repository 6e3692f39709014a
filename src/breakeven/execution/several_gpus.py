"""Choosing how many of the listed GPUs a call takes, and dividing a prediction's rows."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from breakeven.data.source import Source
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context, execute, is_inside_a_call
from breakeven.execution.pools import GpuPool
from breakeven.planner import overheads
from breakeven.planner.gpus import allowed_gpus, place_on_gpus
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary, Work
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import is_gpu_list, override_settings

T = TypeVar("T")


class GpuChoice(NamedTuple):
    """The GPUs that a call may use, and the best of them if that one alone is enough."""

    pool: GpuPool
    single: str | None
    reason: str

    def on_single(self) -> AbstractContextManager[None]:
        """Make the list of GPUs stand for the chosen one, inside a block."""
        return override_settings(assigned_gpu=self.single)

    def run_on_single(self, call: Callable[[], tuple[T, Report]]) -> tuple[T, Report]:
        with self.on_single():
            result, report = call()
        return result, replace(report, reason=self.reason)


def may_divide(request: str) -> bool:
    """A call within another, such as a search's fit, stays on the GPU of that one."""
    return is_gpu_list(request) and not is_inside_a_call()


def choose_gpus(job: Job, request: str) -> GpuChoice:
    pool = GpuPool(allowed_gpus(request))
    choice = place_on_gpus(job, request, pool.gpus)
    first, *others = choice.chosen.workers
    assert first.assigned_gpu is not None
    return GpuChoice(pool, None if others else first.assigned_gpu.device, choice.reason)


def execute_by_rows(
    task: Callable[[Context], Array], source: Source, job: Job, request: str, started: float
) -> tuple[Array, Report]:
    """Do what `execute` does, for a task whose result has a row for each row of its source.

    Input that is on a GPU already is not divided, since moving it would cost more than it saves.
    """
    if not may_divide(request) or source.gpu_index is not None:
        return execute(task, source, job, request, started)
    divided = divided_by_rows(job)
    if (gpus := choose_gpus(divided, request)).single:
        return gpus.run_on_single(partial(execute, task, source, job, gpus.single, started))

    def run_task(context: Context, *unused: Any) -> Array:
        return task(context)

    inputs = [gpus.pool.cut(None, source.n_rows, source)]
    # A worker numbers a bad row within its own part, so one GPU then finds the error again.
    with suppress(ValueError), DistributedFit(gpus.pool, inputs, divided, request, started) as call:
        return _join(call.run(lambda assignment: run_task)), call.report()
    return execute(task, source, job, request, started)


def _join(parts: list[HostArray]) -> HostArray:
    """Concatenate the parts and empty their list, so that each is freed once it is copied."""
    joined = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    stop = len(joined)
    while parts:
        joined[stop - len(parts[-1]) : stop] = parts[-1]
        stop -= len(parts.pop())
    return joined


def divided_by_rows(job: Job) -> Job:
    """Return the job of one worker's part of a prediction, and of joining the results."""

    def work(data: DataSummary, machine: Machine) -> Work:
        part = job.work(machine.local_part(data), machine.standalone())
        joining = overheads.allgather(0, job.result_bytes_per_row * data.n_rows, machine)
        return part._replace(phases=part.phases | ({"return": joining} if joining else {}))

    return job._replace(work=work)
