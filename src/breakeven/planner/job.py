"""A call as the planner sees it, and its predicted time and memory on one machine."""

import math
from collections.abc import Callable
from typing import NamedTuple

from breakeven.cuda.gpu import KEPT_BYTES
from breakeven.distributed.workers import Link
from breakeven.planner import overheads
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, DataSummary, Phases, Work, repeat

# The name of the phase that is paid once, however many calls follow.
START_UP = "start-up"


class Job(NamedTuple):
    """A fit or a prediction as the planner sees it: an input, and a function that counts its work.

    Attributes
    ----------
    data
        The input.
    work
        The cost function. It takes the data, so that a plan can try other numbers of rows, and
        the machine, since an algorithm may use another method there.
    result_bytes_per_row
        The size of the array that the call returns, which goes back to where the input is.
    max_threads
        The estimator's own limit, such as `n_jobs`, if it has one.
    assumption
        A sentence for the plan, if the count rests on a guess.
    n_tasks
        The number of tasks, such as trees or fits, that a cluster's workers divide. If it is
        None, they divide the rows.
    needs_whole_input
        Whether every worker needs all the rows.
    target_bytes_per_row
        The size of the targets and weights that the client sends with each row.
    n_workers, fraction, is_thread, link, has_nccl
        Set by placement, for one worker's part of the job. See `Machine`.
    """

    data: DataSummary
    work: Callable[[DataSummary, Machine], Work]
    result_bytes_per_row: int = 0
    max_threads: int | None = None
    assumption: str = ""
    n_tasks: int | None = None
    needs_whole_input: bool = False
    target_bytes_per_row: int = 0
    n_workers: int = 1
    fraction: float = 1.0
    is_thread: bool = False
    link: Link | None = None
    has_nccl: bool = False


def divided_by_tasks(job: Job, n_tasks: int) -> Job:
    """Return the job of one worker's part of so many equal tasks. Each still loads all of X."""

    def work(data: DataSummary, machine: Machine) -> Work:
        whole = job.work(data, machine.standalone())
        phases = {
            name: amounts if name in ("plan", "load") else repeat(machine.fraction, amounts)
            for name, amounts in whole.phases.items()
        }
        return whole._replace(phases=phases)

    return job._replace(work=work, n_tasks=n_tasks, needs_whole_input=True)


class CostEstimate(NamedTuple):
    """The predicted seconds and memory of a job on one machine."""

    machine: Machine
    start_up: list[Amount]  # This is the process's start-up. The job may add some of its own.
    amounts: Phases
    phases: dict[str, float]  # These are the seconds of `amounts`.
    min_bytes: float
    peak_bytes: float  # This includes as much of the optional memory as is free.

    @property
    def fits_in_memory(self) -> bool:
        """Whether the device has enough memory. The host always qualifies, since it can swap."""
        return not self.machine.is_gpu or self.min_bytes < self.machine.capacity

    @property
    def seconds(self) -> float:
        """The whole call's time, or infinity if it does not fit in memory."""
        return sum(self.phases.values()) if self.fits_in_memory else math.inf

    @property
    def warm_seconds(self) -> float:
        """The time without start-up."""
        return self.seconds - self.phases[START_UP]


def estimate_cost(job: Job, machine: Machine, start_up: list[Amount]) -> CostEstimate:
    """Price the job's work at the machine's rates, given the start-up that is still to be paid.

    This adds the copies that the job's cost function leaves out: bringing GPU input to the CPU,
    and returning the result to where the input was.
    """
    if job.max_threads:
        machine = machine._replace(threads=job.max_threads)
    if job.n_workers > 1:
        machine = machine._replace(n_workers=job.n_workers, fraction=job.fraction)
        machine = machine._replace(is_thread=job.is_thread, link=job.link, has_nccl=job.has_nccl)
    job_phases, min_bytes, optional_bytes = job.work(job.data, machine)
    data = job.data if job.needs_whole_input else machine.local_part(job.data)
    is_input_on_gpu = data.gpu_index is not None

    phases: Phases = {"plan": [], START_UP: start_up}
    if is_input_on_gpu and not machine.is_gpu:
        phases["load"] = overheads.download(data.n_bytes)
        min_bytes += data.n_bytes
    phases |= {name: phases.get(name, []) + amounts for name, amounts in job_phases.items()}

    result_bytes = job.result_bytes_per_row * data.n_rows
    if is_input_on_gpu or not machine.is_gpu:  # Otherwise the result leaves block by block.
        min_bytes += result_bytes
    peak_bytes = max(min(min_bytes + optional_bytes, machine.capacity), min_bytes)

    ending = [overheads.ALLOCATION(1)] if machine.is_gpu and peak_bytes > KEPT_BYTES else []
    if result_bytes and is_input_on_gpu != machine.is_gpu:
        ending += (overheads.upload if is_input_on_gpu else overheads.download)(result_bytes)
    last = next(reversed(phases))
    phases[last] = phases[last] + ending
    seconds = {name: machine.seconds(amounts) for name, amounts in phases.items()}
    return CostEstimate(machine, start_up, phases, seconds, min_bytes, peak_bytes)
