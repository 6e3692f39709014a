"""A choice of device, spelt out for a person."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from breakeven.cuda.nvml import Specs
from breakeven.planner.choice import Choice, choose, choose_with, is_gpu_faster
from breakeven.planner.display import Tabular
from breakeven.planner.job import START_UP, Forecast, Job, forecast
from breakeven.planner.placement import PlacementChoice
from breakeven.planner.wording import bottleneck
from breakeven.utils.units import format_bytes, format_seconds

_LEAST_ROWS, _MOST_ROWS, _POINTS_A_DECADE = 10, 10**9, 8


class Curves(NamedTuple):
    """Predicted seconds for the same call on other numbers of rows."""

    rows: list[int]
    seconds: dict[str, list[float]]


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(Tabular):
    """What `explain` returns.

    Attributes
    ----------
    device : str
        Where the fit would run now.
    reason : str
        Why that device.
    seconds : dict
        Predicted seconds under "cpu" and "cuda", whichever GPU that is; infinite without a
        usable GPU that has room.
    phases : dict
        For each usable device, those seconds by phase.
    memory : dict
        For each usable device, the bytes that the fit would take there, besides X itself.
    bottleneck : str
        What takes most time on `device`, in one sentence.
    break_even_rows, warm_break_even_rows : int or None
        From how many rows the GPU is faster: as things stand, and once it has started. None if
        it never is.
    gpu : str or None
        The GPU's name.
    is_calibrated : bool
        Whether all rates were measured on this machine. For a named `gpu` they are estimates.
    workers : int
        How many of a cluster's workers the fit would use; 1 without a cluster. The figures by
        device are then those of the first worker.
    seconds_by_workers : dict
        Predicted seconds for each number of workers; empty without a cluster.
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

    def plot(self, ax: Any = None) -> Any:
        """Draw each device's time against the number of rows. Returns the Matplotlib axes."""
        from breakeven.planner.chart import draw_curves

        return draw_curves(self, ax)

    def _table(self) -> tuple[str, list[list[str]]]:
        names = dict.fromkeys(name for own in reversed(self.phases.values()) for name in own)
        rows = [["predicted", *self.phases]]
        for name in names:
            cells = [own.get(name, 0.0) for own in self.phases.values()]
            if any(cells):
                rows.append([name, *(format_seconds(cell) if cell else "-" for cell in cells)])
        totals = (self.seconds[device] for device in self.phases)
        rows.append(["total", *(format_seconds(s) if s < math.inf else "no room" for s in totals)])
        rows.append(["memory", *map(format_bytes, self.memory.values())])
        for count, seconds in self.seconds_by_workers.items():
            cell = format_seconds(seconds) if seconds < math.inf else "no room"
            label = f"on {count} worker{'s' * (count > 1)}"
            rows.append([label, *(cell * (own == self.device[:4]) for own in self.phases)])
        return f"Use {self.device}: {self.reason}", rows

    def _notes(self) -> list[str]:
        return [self.bottleneck, *([self._crossing()] if self.gpu else []), *self._remarks]

    def _crossing(self) -> str:
        now, warm = self.break_even_rows, self.warm_break_even_rows
        if warm is None:
            return "The GPU is not faster at any number of rows."
        once_started = f"{_from(warm)} once it has started"
        if now is None:
            return f"The GPU is faster only {once_started}."
        return f"The GPU is faster {_from(now)}{f', and {once_started}' * (now != warm)}."


def make_plan(job: Job, request: str, imagined: Specs | None = None) -> Plan:
    choice = choose_with(imagined, job, request) if imagined else choose(job, request, True)
    return _spelt_out(job, choice, _basis(choice, imagined))


def make_cluster_plan(staffing: PlacementChoice, basis: str) -> Plan:
    job, choice = staffing.chosen.jobs[0], staffing.chosen.choices[0]
    return replace(
        _spelt_out(job._replace(most_threads=None), choice, basis),
        reason=f"{staffing.reason} On the first, {choice.reason}",
        is_calibrated=False,
        workers=len(staffing.chosen.workers),
        seconds_by_workers=staffing.seconds,
    )


def _spelt_out(job: Job, choice: Choice, basis: str) -> Plan:
    cpu, gpu = choice.cpu, choice.gpu
    forecasts = {"cpu": cpu} | ({"cuda": gpu} if gpu else {})
    resized = {name: cache(partial(_resized, job, own)) for name, own in forecasts.items()}
    n_points = _POINTS_A_DECADE * round(math.log10(_MOST_ROWS / _LEAST_ROWS)) + 1
    grid = np.geomspace(_LEAST_ROWS, _MOST_ROWS, n_points).round().astype(int).tolist()
    rows = sorted({*grid, job.data.n_rows})
    along = {name: list(map(at, rows)) for name, at in resized.items()}
    curves = {name: [point.seconds for point in points] for name, points in along.items()}
    if gpu and gpu.phases[START_UP] > cpu.phases[START_UP]:
        curves["cuda, once started"] = [
            p.warm_seconds + cpu.phases[START_UP] for p in along["cuda"]
        ]

    def crossing(forgone: float) -> int | None:
        def wins(n_rows: int) -> bool:
            return is_gpu_faster(resized["cpu"](n_rows), resized["cuda"](n_rows), forgone)

        return _break_even(wins, rows, job.data.n_rows) if gpu else None

    remarks = [_host_memory(cpu), job.assumption, basis]
    if gpu and not gpu.fits:
        remarks.insert(0, _gpu_memory(resized["cuda"], job.data.n_rows))
    card = gpu and gpu.machine.rates.card
    return Plan(
        device=choice.device,
        reason=choice.reason,
        seconds={"cuda": math.inf} | {name: own.seconds for name, own in forecasts.items()},
        phases={name: own.phases for name, own in forecasts.items()},
        memory={name: round(own.n_bytes) for name, own in forecasts.items()},
        bottleneck=bottleneck(choice.expected),
        break_even_rows=crossing(choice.forgone_seconds),
        warm_break_even_rows=crossing(math.inf),
        gpu=card.name if card else None,
        is_calibrated=_is_calibrated(choice),
        workers=1,
        seconds_by_workers={},
        _remarks=list(filter(None, remarks)),
        _n_rows=job.data.n_rows,
        _curves=Curves(rows, curves),
    )


def _resized(job: Job, like: Forecast, n_rows: int) -> Forecast:
    resized = job._replace(data=job.data.with_rows(n_rows))
    return forecast(resized, like.machine, like.start_up)


def _break_even(wins: Callable[[int], bool], grid: list[int], n_rows: int) -> int | None:
    """Where the run of the GPU's wins begins that holds `n_rows`, or else the next or last run."""
    marks = [(0, False), *((rows, wins(rows)) for rows in grid)]
    starts = [(low, high) for (low, won), (high, now) in pairwise(marks) if now and not won]
    if not starts:
        return None
    later = [start for start in starts if start[1] > n_rows]
    earlier = starts[: len(starts) - len(later)]
    low, high = later[0] if later and not wins(n_rows) else earlier[-1]
    return bisect_left(range(high), True, low, key=wins) if low else 1


def _gpu_memory(resized: Callable[[int], Forecast], n_rows: int) -> str:
    most = bisect_left(range(n_rows), True, 1, key=lambda rows: not resized(rows).fits) - 1
    return f"It has room for about {_rounded(most)} rows."


def _host_memory(cpu: Forecast) -> str:
    needed, free = cpu.least_bytes, cpu.machine.capacity
    if needed < free:
        return ""
    return f"The CPU would need {format_bytes(needed)} of memory, and has {format_bytes(free)}."


def _is_calibrated(choice: Choice) -> bool:
    if choice.gpu:
        return bool(choice.gpu.machine.rates.factors.get("gpu"))
    return bool(choice.cpu.machine.rates.factors)


def _basis(choice: Choice, imagined: Specs | None) -> str:
    if imagined:
        return f"This is an estimate from the {imagined.name}'s data sheet, not a measurement."
    if _is_calibrated(choice):
        return "The rates were measured on this machine."
    return "The rates are estimates for such hardware. `breakeven calibrate` measures them."


def _from(n_rows: int) -> str:
    return "at any size" if n_rows == 1 else f"from about {_rounded(n_rows)} rows"


def _rounded(n_rows: int) -> str:
    return f"{float(f'{n_rows:.2g}'):,.0f}"
