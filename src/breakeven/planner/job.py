"""A call as the planner sees it, and its predicted time on one machine."""

import math
from collections.abc import Callable
from typing import NamedTuple

from breakeven.cuda.gpu import KEPT_BYTES
from breakeven.planner import traffic
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, DataProfile, Phases, Work

START_UP = "start-up"  # the phase that is paid once, however many calls follow


class Job(NamedTuple):
    data: DataProfile
    # An algorithm may take another route on another machine.
    work: Callable[[DataProfile, Machine], Work]
    result_bytes_a_row: int = 0
    most_threads: int | None = None  # if fewer than the settings allow
    assumption: str = ""  # a sentence for the plan, if the work rests on a guess
    # On a cluster, workers divide so many tasks; or else they divide the rows.
    n_tasks: int | None = None
    needs_whole_input: bool = False  # on each worker
    target_bytes_a_row: int = 0  # that the client sends to whoever needs the row
    n_workers: int = 1  # These two are as in `Machine`.
    share: float = 1.0


class Forecast(NamedTuple):
    machine: Machine
    start_up: list[Amount]  # that was given, without the job's own
    amounts: Phases
    phases: dict[str, float]
    least_bytes: float
    n_bytes: float

    @property
    def fits(self) -> bool:
        """The host may swap, and is tried in any case."""
        return not self.machine.is_gpu or self.least_bytes < self.machine.capacity

    @property
    def seconds(self) -> float:
        return sum(self.phases.values()) if self.fits else math.inf

    @property
    def warm_seconds(self) -> float:
        return self.seconds - self.phases[START_UP]


def forecast(job: Job, machine: Machine, start_up: list[Amount]) -> Forecast:
    data = job.data
    if job.most_threads:
        machine = machine._replace(threads=job.most_threads)
    if job.n_workers > 1:
        machine = machine._replace(n_workers=job.n_workers, share=job.share)
    phases, least_bytes, optional_bytes = job.work(data, machine)
    data = data if job.needs_whole_input else machine.own(data)
    amounts: Phases = {"plan": [], START_UP: start_up}
    result_bytes, is_resident = job.result_bytes_a_row * data.n_rows, data.gpu_index is not None
    if is_resident and not machine.is_gpu:
        amounts["load"] = traffic.download(data.n_bytes)
        least_bytes += data.n_bytes
    for name, own in phases.items():
        amounts[name] = amounts[name] + own if name in amounts else own
    if is_resident or not machine.is_gpu:
        least_bytes += result_bytes
    n_bytes = max(min(least_bytes + optional_bytes, machine.capacity), least_bytes)

    ending = [traffic.ALLOCATION(1)] if machine.is_gpu and n_bytes > KEPT_BYTES else []
    if result_bytes and is_resident != machine.is_gpu:
        ending += (traffic.upload if is_resident else traffic.download)(result_bytes)
    last = next(reversed(amounts))
    amounts[last] = amounts[last] + ending
    seconds = {name: machine.seconds(own) for name, own in amounts.items()}
    return Forecast(machine, start_up, amounts, seconds, least_bytes, n_bytes)
