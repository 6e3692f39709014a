"""The choice of device."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from breakeven.planner.display import Tabular
from breakeven.planner.machine import (
    Machine,
    bus_seconds,
    cpu_machine,
    gpu_machine,
    start_up_seconds,
)
from breakeven.planner.work import DataProfile, Work
from breakeven.runtime.gpu import GpuUnavailableError, gpu_obstacle, started_gpu
from breakeven.runtime.settings import check_device, gpu_index, settings
from breakeven.runtime.units import format_seconds


@dataclass(frozen=True)
class Job:
    data: DataProfile
    # An algorithm may take another route on another machine.
    work: Callable[[Machine], Work]
    result_bytes: int = 0


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(Tabular):
    """What `explain` returns.

    Attributes
    ----------
    device : str
        Where the fit would run now.
    seconds : dict
        Predicted seconds on "cpu" and on "cuda"; infinite where there is no usable GPU.
    phases : dict
        For each usable device, those seconds by phase.
    reason : str
        Why that device.
    """

    device: str
    seconds: dict[str, float]
    phases: dict[str, dict[str, float]]
    reason: str

    def _table(self) -> tuple[str, list[list[str]]]:
        columns = [{**phases, "total": self.seconds[name]} for name, phases in self.phases.items()]
        rows = [
            [
                phase,
                *(format_seconds(column[phase]) if column[phase] else "-" for column in columns),
            ]
            for phase in columns[0]
        ]
        return f"Use {self.device}: {self.reason}", [["predicted", *self.phases], *rows]


def requested_device(device: str) -> str:
    """An estimator's own `device`, or the configured one if that is "auto"."""
    return settings().device if check_device(device) == "auto" else device


def chosen_gpu(device: str, data: DataProfile) -> int | None:
    """The GPU that was named, else the one that holds the data; None means the current one."""
    return data.gpu_index if gpu_index(device) is None else gpu_index(device)


def make_plan(job: Job, request: str) -> Plan:
    obstacle = gpu_obstacle()
    if obstacle and request.startswith("cuda"):
        raise GpuUnavailableError(obstacle)
    phases = {"cpu": _cpu_phases(job)}
    if not obstacle:
        phases["cuda"] = _gpu_phases(job, chosen_gpu(request, job.data))
    seconds = {"cpu": math.inf, "cuda": math.inf}
    seconds.update((name, sum(parts.values())) for name, parts in phases.items())
    if request != "auto":
        device, reason = request, f"device={request!r} was asked for."
    elif obstacle:
        device, reason = "cpu", f"{obstacle.partition('. ')[0]}."
    else:
        device = min(seconds, key=seconds.__getitem__)
        reason = _compare(seconds, phases["cuda"])
    return Plan(device=device, seconds=seconds, phases=phases, reason=reason)


def _cpu_phases(job: Job) -> dict[str, float]:
    return _phases(job, cpu_machine(job.data), 0.0, result_crosses=job.data.gpu_index is not None)


def _gpu_phases(job: Job, index: int | None) -> dict[str, float]:
    gpu = started_gpu(index)
    machine, start_up = gpu_machine(job.data, gpu), start_up_seconds(job.data, gpu)
    return _phases(job, machine, start_up, result_crosses=job.data.gpu_index is None)


def _phases(job: Job, machine: Machine, start_up: float, result_crosses: bool) -> dict[str, float]:
    return {
        "start-up": start_up,
        "load": 0.0 if machine.reloads else machine.load_seconds,
        "compute": machine.seconds(job.work(machine)),
        "return": bus_seconds(job.result_bytes) if result_crosses else 0.0,
    }


def _compare(seconds: dict[str, float], gpu_phases: dict[str, float]) -> str:
    cpu, gpu = format_seconds(seconds["cpu"]), format_seconds(seconds["cuda"])
    if seconds["cuda"] < seconds["cpu"]:
        return f"the GPU should take {gpu}, and the CPU {cpu}."
    start_up = gpu_phases["start-up"]
    if seconds["cuda"] - start_up < seconds["cpu"]:
        cause = f"{format_seconds(start_up)} of that is start-up, which warm_up() pays once"
    elif gpu_phases["load"] + gpu_phases["return"] > gpu_phases["compute"]:
        cause = "there is too little work to repay moving the data"
    else:
        cause = "there is too little work to keep it busy"
    return f"the CPU should take {cpu}, and the GPU {gpu}: {cause}."
