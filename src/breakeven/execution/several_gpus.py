"""Choosing how many of the listed GPUs a call takes, and dividing a prediction's rows."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from breakeven.data.source import Source
from breakeven.distributed.layout import PieceLayout
from breakeven.distributed.sharding import as_sharded_input
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context, execute, is_inside_a_call
from breakeven.execution.pools import GpuPool
from breakeven.planner import overheads
from breakeven.planner.gpus import allowed_gpus
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.placement import choose_placement
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary, Work
from breakeven.utils.arrays import Array
from breakeven.utils.config import is_gpu_list, override_settings

T = TypeVar("T")


class GpuChoice(NamedTuple):
    """The GPUs that a call may use, and the best of them if that one alone is enough."""

    pool: GpuPool
    single: str | None
    reason: str

    def on_single(self) -> AbstractContextManager[None]:
        """Make the list of GPUs stand for the chosen one, inside a block."""
        return override_settings(own_gpu=self.single)

    def run_on_single(self, call: Callable[[], tuple[T, Report]]) -> tuple[T, Report]:
        with self.on_single():
            result, report = call()
        return result, replace(report, reason=self.reason)


def may_divide(request: str) -> bool:
    """A call within another, such as a search's fit, stays on the GPU of that one."""
    return is_gpu_list(request) and not is_inside_a_call()


def choose_gpus(job: Job, request: str) -> GpuChoice:
    pool = GpuPool(allowed_gpus(request))
    choice = choose_placement(job, request, pool.gpus, [PieceLayout.in_process(job.data.n_rows)])
    first, *others = choice.chosen.workers
    assert first.own_gpu is not None
    return GpuChoice(pool, None if others else first.own_gpu.device, choice.reason)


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
        return gpus.run_on_single(lambda: execute(task, source, job, gpus.single or "", started))

    def run_task(context: Context, *unused: Any) -> Array:
        return task(context)

    inputs = [as_sharded_input(None, source.n_rows, source)]
    with DistributedFit(gpus.pool, inputs, divided, request, started) as workers:
        parts = workers.run(lambda assignment: run_task)
    return np.concatenate(parts), workers.report()


def divided_by_rows(job: Job) -> Job:
    """Return the job of one worker's part of a prediction, and of joining the results."""

    def work(data: DataSummary, machine: Machine) -> Work:
        own = job.work(machine.local_part(data), machine.standalone())
        joining = overheads.allgather(0, job.result_bytes_per_row * data.n_rows, machine)
        return own._replace(phases=own.phases | ({"return": joining} if joining else {}))

    return job._replace(work=work)
