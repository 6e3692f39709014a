"""The choice of how many of a cluster's workers to use, which, and with what share each."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from breakeven.cuda.gpu import GpuUnavailableError
from breakeven.cuda.nvml import Specs
from breakeven.data.memory import HostMemory
from breakeven.distributed.layout import Layout
from breakeven.distributed.workers import Worker
from breakeven.planner import traffic
from breakeven.planner.cards import UNKNOWN
from breakeven.planner.choice import Choice, compared
from breakeven.planner.job import Forecast, Job, forecast
from breakeven.planner.machine import Machine, imagined_machine
from breakeven.planner.rates import rates_for
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import settings
from breakeven.utils.units import format_seconds

_ALL_COUNTS_UP_TO = 8
_LEAST_GAIN = 1.05  # that is worth more workers, given what the estimates can tell


class Placement(NamedTuple):
    """From `workers` to `choices`, by rank."""

    workers: list[Worker]  # with the threads that they may use
    portions: HostArray  # of the tasks
    jobs: list[Job]
    choices: list[Choice]
    owners: list[HostArray]  # for each input, the rank that takes each piece
    hiring_seconds: float  # with moving the input
    seconds: float
    fits: bool

    @property
    def cpu_threads(self) -> int | None:
        """None if any worker should use a GPU."""
        if all(choice.device == "cpu" for choice in self.choices):
            return sum(choice.cpu.machine.threads for choice in self.choices)
        return None


class PlacementChoice(NamedTuple):
    chosen: Placement
    seconds: dict[int, float]  # by the number of workers
    reason: str


def staff(job: Job, request: str, workers: list[Worker], layouts: list[Layout]) -> PlacementChoice:
    """The first layout is that of the job's data."""
    first, n_listed = layouts[0], len(workers)
    data = replace(job.data, is_file=first.is_file, gpu_index=0 if first.is_on_gpu else None)
    options = _Options(job._replace(data=data), request, layouts)
    most = job.n_tasks or len(first.sizes)
    workers = _lent_threads(options.ranked(_eligible(workers, request, first)), most)
    asked = settings().n_workers
    wanted = asked and min(asked, len(workers))
    best: dict[int, Placement] = {}
    for count in _counts(len(workers), wanted):
        for rebalances in (False, True) if first.homes else (False,):
            option = options.place(workers[:count], rebalances)
            known = best.setdefault(len(option.workers), option)
            best[len(option.workers)] = min(known, option, key=lambda o: (not o.fits, o.seconds))
    seconds = {n: own.seconds if own.fits else math.inf for n, own in sorted(best.items())}
    if wanted:
        count = max(n for n in best if n <= wanted)
        limit = f", and only {_workers(count)} can have work" * (count != asked)
        return PlacementChoice(best[count], seconds, f"n_workers={asked} was asked for{limit}.")
    least = _LEAST_GAIN * min(seconds.values())
    count = min(n for n in seconds if seconds[n] <= least) if least < math.inf else max(seconds)
    return PlacementChoice(best[count], seconds, _why(count, seconds, job, most < n_listed))


class _Options:
    def __init__(self, job: Job, request: str, layouts: list[Layout]) -> None:
        self._job, self._request, self._layouts = job, request, layouts
        self._choose = cache(self._choose)  # type: ignore[method-assign]

    def ranked(self, workers: list[Worker]) -> list[Worker]:
        """The fastest first, and among equals the idle, and then those that hold most."""
        held = self._layouts[0].rows_held_by
        return sorted(
            workers, key=lambda w: (self._seconds_alone(w), w.is_busy, -held(w.address), w.address)
        )

    def place(self, workers: list[Worker], rebalances: bool) -> Placement:
        job, first, addresses = self._job, self._layouts[0], [worker.address for worker in workers]
        speeds = np.array([1 / self._seconds_alone(worker) for worker in workers])
        portions = speeds / speeds.sum()
        owners = [layout.deal(addresses, portions, rebalances) for layout in self._layouts]
        rows = np.bincount(owners[0], first.sizes, len(workers))
        if not (job.n_tasks or rows.all()):
            return self.place([w for w, own in zip(workers, rows, strict=True) if own], rebalances)
        shares = (rows / rows.sum()).tolist()
        if job.n_tasks:
            counts = np.diff(np.round(np.cumsum([0, *portions]) * job.n_tasks))
            shares = (counts.clip(1) / job.n_tasks).tolist()
        jobs = [job._replace(n_workers=len(workers), share=share) for share in shares]
        choices = [self._choice(*pair) for pair in zip(workers, jobs, strict=True)]
        arriving: HostArray = rows if first.is_sent else first.rows_to_move(owners[0], addresses)
        if job.needs_whole_input and not first.is_file:
            arriving = job.data.n_rows - (rows - arriving)
        arriving = arriving * job.data.n_bytes / job.data.n_rows
        moved = arriving.sum() if first.is_sent else arriving.max()  # The client is one sender.
        moved += job.target_bytes_a_row * job.data.n_rows * (len(workers) if job.n_tasks else 1)
        hiring = choices[0].cpu.machine.seconds(traffic.hiring(len(workers), moved))
        by_card = Counter(
            (w.host, w.hardware.card_id) for w in workers if w.hardware.obstacle is None
        )
        seconds = max(
            _with_sharing(choice, by_card[worker.host, worker.hardware.card_id])
            for worker, choice in zip(workers, choices, strict=True)
        )
        fits = all(
            choice.expected.fits and choice.cpu.least_bytes * (choice.device == "cpu") + own < free
            for choice, own, free in zip(choices, arriving, map(_free_bytes, workers), strict=True)
        )
        return Placement(workers, portions, jobs, choices, owners, hiring, hiring + seconds, fits)

    def _seconds_alone(self, worker: Worker) -> float:
        """As if it had room, since it may yet have room for a share."""
        card = _card(worker)
        return _seconds_given_room(
            self._choose(self._threads(worker), 2.0**60, card, 1, 1.0, True).expected
        )

    def _choice(self, worker: Worker, job: Job) -> Choice:
        machine = self._threads(worker), _free_bytes(worker), _card(worker)
        choice = self._choose(*machine, job.n_workers, job.share, False)
        return choice._replace(obstacle=worker.hardware.obstacle)

    def _threads(self, worker: Worker) -> int:
        return min(worker.threads, self._job.most_threads or worker.threads)

    def _choose(
        self,
        threads: int,
        free: float,
        card: Specs | None,
        count: int,
        share: float,
        has_room: bool,
    ) -> Choice:
        """Workers outlive a fit, so their start-up does not count."""
        job = self._job._replace(n_workers=count, share=share, most_threads=threads)
        cpu = forecast(job, Machine(rates_for(None), threads, free), [])
        if card is None:
            return Choice(self._request, "cpu", cpu)
        machine = imagined_machine(card)
        gpu = forecast(job, machine._replace(capacity=free) if has_room else machine, [])
        return compared(self._request, cpu, gpu, 0.0)


def _card(worker: Worker) -> Specs | None:
    return None if worker.hardware.obstacle else worker.hardware.card or UNKNOWN


def _free_bytes(worker: Worker) -> float:
    free = worker.most_bytes - worker.used_bytes
    # Rounded, so that like workers share a forecast.
    return float(f"{max(free, 1):.2g}") if free < math.inf else HostMemory().capacity


def _seconds_given_room(forecast: Forecast) -> float:
    return sum(forecast.phases.values())


def _with_sharing(choice: Choice, n_on_the_card: int) -> float:
    """Processes take turns on a GPU."""
    own = choice.expected
    on_gpu = [amount for phase in own.amounts.values() for amount in phase if amount[0].limit]
    return _seconds_given_room(own) + own.machine.is_gpu * (
        n_on_the_card - 1
    ) * own.machine.seconds(on_gpu)


def _eligible(workers: list[Worker], request: str, layout: Layout) -> list[Worker]:
    if threads := settings().n_threads:
        workers = [worker._replace(threads=threads) for worker in workers]
    if not (request.startswith("cuda") or layout.is_on_gpu):
        return workers
    if with_gpus := [worker for worker in workers if not worker.hardware.obstacle]:
        return with_gpus
    raise GpuUnavailableError(f"on every worker, {workers[0].hardware.obstacle}")


def _lent_threads(workers: list[Worker], most: int) -> list[Worker]:
    """Those for which there is no work lend their threads to the others on their host."""
    busy, spare = workers[:most], Counter[str]()
    for worker in workers[most:] if not settings().n_threads else ():
        spare[worker.host] += worker.threads
    n_busy = Counter(worker.host for worker in busy)
    shares = (min(spare[w.host] // n_busy[w.host], w.hardware.cores - w.threads) for w in busy)
    return [w._replace(threads=w.threads + max(n, 0)) for w, n in zip(busy, shares, strict=True)]


def _counts(most: int, wanted: int | None) -> list[int]:
    powers = (size << bit for bit in range(most.bit_length()) for size in (8, 12))
    counts = {*range(1, _ALL_COUNTS_UP_TO), *powers, most, wanted or 1}
    return sorted(count for count in counts if count <= most)


def _why(count: int, seconds: dict[int, float], job: Job, is_limited: bool) -> str:
    if seconds[count] == math.inf:
        return "the fit looks too large for the workers' memory, so all of them are used."
    if len(seconds) == 1:
        cause = "it is a single task" if job.n_tasks else "the input is in one piece"
        return f"one worker is used, since {cause if is_limited else 'there is no other'}."
    other = max(seconds) if count == 1 else 1
    if seconds[other] == math.inf:
        return (
            f"{_workers(count)} should take {format_seconds(seconds[count])}, and one has no room."
        )
    own, others = format_seconds(seconds[count]), format_seconds(seconds[other])
    return f"{_workers(count)} should take {own}, and {_workers(other)} {others}."


def _workers(count: int) -> str:
    return "one worker" if count == 1 else f"{count} workers"
