"""`Plan`, which shows a choice of device before the call runs."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from breakeven.cuda.nvml import GpuSpecs
from breakeven.planner.choice import DeviceChoice, choose_device, choose_hypothetically
from breakeven.planner.crossover import Crossover, Curves
from breakeven.planner.display import Tabular
from breakeven.planner.explanations import describe_bottleneck
from breakeven.planner.job import Job
from breakeven.planner.placement import PlacementChoice
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.utils.units import format_bytes, format_seconds

_LINE_STYLES = {"cpu": "C0-", "cuda": "C1-", "cuda, once started": "C1--"}
# The plot extends by this factor beyond the smallest and the largest marked number of rows.
_PLOT_MARGIN = 30
_GPUS = "The times by number of GPUs are projections."


@pickled_by_stable_name
@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(Tabular):
    """The predicted cost of a call on each device, and the device that it would use.

    `explain` returns one. It prints as a table.

    Attributes
    ----------
    device : str
        The device that the call would run on now.
    reason : str
        The reason for that choice.
    seconds : dict
        The predicted seconds under "cpu" and "cuda". The second is infinite if there is no usable
        GPU, or if the call does not fit in its memory.
    phases : dict
        The predicted seconds of each phase, for each usable device.
    memory : dict
        The bytes that the call would take on each usable device, besides X itself.
    bottleneck : str
        A sentence that names what takes most time on `device`.
    break_even_rows : int or None
        The number of rows from which the GPU is faster, counting any start-up that is still to be
        paid. It is None if the GPU is never faster.
    warm_break_even_rows : int or None
        The same, once the GPU has started.
    gpu : str or None
        The GPU's name.
    is_calibrated : bool
        Whether all rates were measured on this machine. It is False for a card named by `gpu=`.
    workers : int
        The number of a cluster's workers, or of the listed GPUs, that the call would use. On a
        cluster, the figures for each device are those of the first worker.
    seconds_by_workers : dict
        The predicted seconds for each number of workers. It is empty without a cluster.
    seconds_by_gpus : dict
        The predicted seconds for each number of this machine's GPUs. It is empty unless there are
        several to choose among.
    """

    device: str
    reason: str
    seconds: dict[str, float]
    phases: dict[str, dict[str, float]]
    memory: dict[str, int]
    bottleneck: str
    break_even_rows: int | None
    warm_break_even_rows: int | None
    gpu: str | None
    is_calibrated: bool
    workers: int
    seconds_by_workers: dict[int, float]
    _remarks: list[str]
    _n_rows: int
    _curves: Curves = field(compare=False)
    _seconds_by_gpus: tuple[tuple[int, float], ...] = ()  # Earlier pickles lack it.

    @property
    def seconds_by_gpus(self) -> dict[int, float]:
        return dict(self._seconds_by_gpus)

    def plot(self, ax: Any = None) -> Any:
        """Draw each device's time against the number of rows, and return the Matplotlib axes."""
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError(
                    "Plots need Matplotlib. Install breakeven's `plot` extra."
                ) from error
            ax = plt.subplots(layout="constrained")[1]
        from matplotlib.ticker import EngFormatter

        break_evens = {n for n in (self.break_even_rows, self.warm_break_even_rows) if n and n > 1}
        marked, rows = {self._n_rows, *break_evens}, np.array(self._curves.rows)
        is_shown = (min(marked) / _PLOT_MARGIN <= rows) & (rows <= max(marked) * _PLOT_MARGIN)
        for name, seconds in self._curves.seconds.items():
            label = name.replace("cuda", str(self.gpu)).replace("cpu", "CPU")
            ax.loglog(rows[is_shown], np.array(seconds)[is_shown], _LINE_STYLES[name], label=label)
        for n_rows in sorted(break_evens):
            ax.axvline(n_rows, color="C1", linewidth=0.5, label=f"break-even: {n_rows:,} rows")
        ax.axvline(self._n_rows, color="grey", linestyle=":", label=f"X: {self._n_rows:,} rows")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.yaxis.set_major_formatter("{x:g}")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_minor_formatter("")
        basis = "calibrated" if self.is_calibrated else "estimate"
        ax.set(xlabel="rows", ylabel=f"predicted seconds ({basis})")
        ax.legend()
        return ax

    def _table(self) -> tuple[str, list[list[str]]]:
        devices = list(self.phases)
        rows = [["predicted", *devices]]
        # The GPU has the most phases, so its order leads.
        for name in dict.fromkeys(name for device in devices[::-1] for name in self.phases[device]):
            cells = [self.phases[device].get(name, 0.0) for device in devices]
            if any(cells):
                rows.append([name, *(format_seconds(cell) if cell else "-" for cell in cells)])
        rows.append(["total", *(_format_total(self.seconds[device]) for device in devices)])
        rows.append(["memory", *map(format_bytes, self.memory.values())])
        for count, seconds in self.seconds_by_workers.items():
            totals = (_format_total(seconds) if d in self.device else "" for d in devices)
            rows.append([f"on {count} worker{'s' if count > 1 else ''}", *totals])
        for count, seconds in self._seconds_by_gpus:
            rows.append([f"on {count} GPU{'s' if count > 1 else ''}", "", _format_total(seconds)])
        return f"Use {self.device}: {self.reason}", rows

    def _notes(self) -> list[str]:
        return [self.bottleneck, *([self._break_even_note()] if self.gpu else []), *self._remarks]

    def _break_even_note(self) -> str:
        now, warm = self.break_even_rows, self.warm_break_even_rows
        if warm is None:
            return "The GPU is not faster at any number of rows."
        once_started = f"{_from_rows(warm)} once it has started"
        if now is None:
            return f"The GPU is faster only {once_started}."
        if now == warm:
            return f"The GPU is faster {_from_rows(now)}."
        return f"The GPU is faster {_from_rows(now)}, and {once_started}."


def make_plan(job: Job, request: str, card: GpuSpecs | None = None) -> Plan:
    """Plan a call in this process, or with `card`, in a new process that has that GPU."""
    if card:
        basis = f"This is an estimate from the {card.name}'s data sheet, not a measurement."
        return _plan_from(job, choose_hypothetically(job, request, card), basis)
    choice = choose_device(job, request, must_compare=True)
    basis = "The rates are estimates for such hardware. `breakeven calibrate` measures them."
    if _is_calibrated(choice):
        basis = "The rates were measured on this machine."
    return _plan_from(job, choice, basis)


def make_cluster_plan(placement: PlacementChoice, basis: str) -> Plan:
    """Plan a fit on a cluster. `basis` is a sentence that says where the rates come from."""
    job, choice = placement.chosen.jobs[0], placement.chosen.choices[0]
    return replace(
        # The worker's machine already has the job's limit on threads, or a lower one.
        _plan_from(job._replace(max_threads=None), choice, basis),
        reason=f"{placement.reason} On the first, {choice.reason}",
        is_calibrated=False,
        workers=len(placement.chosen.workers),
        seconds_by_workers=placement.seconds_by_workers,
    )


def with_several_gpus(plan: Plan, placement: PlacementChoice, is_allowed: bool) -> Plan:
    """Add the times on several GPUs to the plan for one. If they are not allowed, only advise."""
    count, seconds = len(placement.chosen.workers), placement.seconds_by_workers
    plan = replace(plan, _seconds_by_gpus=tuple(seconds.items()), _remarks=[*plan._remarks, _GPUS])
    if is_allowed:
        numbers = ",".join(worker.hardware.gpu_id for worker in placement.chosen.workers)
        return replace(plan, device=f"cuda:{numbers}", reason=placement.reason, workers=count)
    if count > 1 and plan.device != "cpu":
        plan._remarks.insert(0, f"With device='cuda:all', {placement.reason}")
    return plan


def _plan_from(job: Job, choice: DeviceChoice, basis: str) -> Plan:
    cpu, gpu = choice.cpu, choice.gpu
    estimates = {"cpu": cpu, "cuda": gpu} if gpu else {"cpu": cpu}
    crossover, remarks = Crossover(job, estimates), []
    if gpu and not gpu.fits_in_memory:
        remarks.append(f"It has room for about {_two_digits(crossover.max_gpu_rows())} rows.")
    if cpu.min_bytes >= cpu.machine.capacity:
        needed, free = format_bytes(cpu.min_bytes), format_bytes(cpu.machine.capacity)
        remarks.append(f"The CPU would need {needed} of memory, and has {free}.")
    card = gpu and gpu.machine.rates.card
    return Plan(
        device=choice.device,
        reason=choice.reason,
        seconds={"cuda": gpu.seconds if gpu else math.inf, "cpu": cpu.seconds},
        phases={device: estimate.phases for device, estimate in estimates.items()},
        memory={device: round(estimate.peak_bytes) for device, estimate in estimates.items()},
        bottleneck=describe_bottleneck(choice.estimate),
        break_even_rows=crossover.break_even_rows(choice.missed_savings),
        warm_break_even_rows=crossover.break_even_rows(missed_savings=math.inf),
        gpu=card.name if card else None,
        is_calibrated=_is_calibrated(choice),
        workers=1,
        seconds_by_workers={},
        _remarks=list(filter(None, [*remarks, job.assumption, basis])),
        _n_rows=job.data.n_rows,
        _curves=crossover.curves(),
    )


def _is_calibrated(choice: DeviceChoice) -> bool:
    factors = (choice.gpu or choice.cpu).machine.rates.factors
    return bool(factors.get("gpu") if choice.gpu else factors)


def _format_total(seconds: float) -> str:
    return format_seconds(seconds) if seconds < math.inf else "no room"


def _from_rows(n_rows: int) -> str:
    return "at any size" if n_rows == 1 else f"from about {_two_digits(n_rows)} rows"


def _two_digits(n_rows: int) -> str:
    """Round to two significant digits: 312539 gives "310,000"."""
    return f"{float(f'{n_rows:.2g}'):,.0f}"
