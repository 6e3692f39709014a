"""Placing a job on workers: how many to use, which ones, and with what part each.

The workers are a cluster's, or else threads of this process that each drive a GPU.

The workers are ranked by speed, and the job is estimated on the best one, the best two, and so on.
A placement takes as long as its slowest worker, plus the time to start the workers and move their
input. The winner is the one with the fewest workers that comes within 5% of the best time.
"""

import math
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from breakeven.cuda.errors import GpuUnavailableError
from breakeven.data.memory import HostMemory
from breakeven.distributed.layout import PieceLayout
from breakeven.distributed.workers import Worker
from breakeven.planner import overheads
from breakeven.planner.cards import UNKNOWN
from breakeven.planner.choice import DeviceChoice, choose_between
from breakeven.planner.job import Job, estimate_cost
from breakeven.planner.machine import Machine, hypothetical_machine
from breakeven.planner.rates import rates_for
from breakeven.planner.work import Bound
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import settings
from breakeven.utils.units import format_seconds

# The estimates are too rough to justify more workers for a smaller gain.
_MIN_SPEEDUP = 1.05
_UNLIMITED_BYTES = 2.0**60


class Placement(NamedTuple):
    """One way to run a job on a cluster. The first four fields have an entry for each rank."""

    workers: list[Worker]  # Their `threads` include any that idle workers lend them.
    quotas: HostArray  # These follow the workers' speeds, and add up to 1.
    jobs: list[Job]
    choices: list[DeviceChoice]
    owners: list[HostArray]  # For each input, this has the rank that takes each partition.
    setup_seconds: float  # This covers starting the workers and moving their input.
    seconds: float
    fits_in_memory: bool

    @property
    def cpu_threads(self) -> int | None:
        """The threads of all the workers together, or None if any worker should use a GPU."""
        if all(choice.device == "cpu" for choice in self.choices):
            return sum(choice.cpu.machine.threads for choice in self.choices)
        return None


class PlacementChoice(NamedTuple):
    """The chosen placement, the best time for each number of workers, and the reason."""

    chosen: Placement
    seconds_by_workers: dict[int, float]
    reason: str


def choose_placement(
    job: Job, request: str, workers: list[Worker], layouts: list[PieceLayout]
) -> PlacementChoice:
    """Choose the workers for a job. `layouts` has one entry for each input, starting with X."""
    layout, is_thread = layouts[0], workers[0].assigned_gpu is not None
    data = replace(job.data, is_file=layout.is_file, gpu_index=0 if layout.is_on_gpu else None)
    job = job._replace(
        data=job.data if is_thread else data, is_thread=is_thread, link=workers[0].link
    )
    model, noun = _ClusterModel(job, request, layouts), "GPU" if is_thread else "worker"
    max_workers = job.n_tasks or len(layout.sizes)
    ranked = _lend_threads(model.rank(_eligible_workers(workers, request, layout)), max_workers)
    n_requested, asked = settings().n_workers, f"n_workers={settings().n_workers}"
    if not n_requested and is_thread and len({w.hardware.gpu_id for w in workers}) < len(workers):
        n_requested, asked = len(workers), f"device={request!r}"  # A GPU is listed twice.
    n_required = n_requested and min(n_requested, len(ranked))

    best: dict[int, Placement] = {}
    for n_workers in _counts_to_try(len(ranked), n_required):
        # Partitions that workers already hold may stay where they are, or move to even the load.
        for rebalance in (False, True) if layout.holders else (False,):
            placement = model.place(ranked[:n_workers], rebalance)
            count = len(placement.workers)
            rival = best.get(count, placement)
            best[count] = min(rival, placement, key=lambda p: (not p.fits_in_memory, p.seconds))
    seconds = {n: p.seconds if p.fits_in_memory else math.inf for n, p in sorted(best.items())}

    if n_required:
        count = max(n for n in best if n <= n_required)
        but = "" if count == n_requested else f", and only {_count(count, noun)} can have work"
        return PlacementChoice(best[count], seconds, f"{asked} was asked for{but}.")
    enough = _MIN_SPEEDUP * min(seconds.values())
    count = min(n for n in seconds if seconds[n] <= enough) if enough < math.inf else max(seconds)
    reason = _describe_count(count, seconds, job, noun, has_spares=max_workers < len(workers))
    return PlacementChoice(best[count], seconds, reason)


def task_bounds(quotas: HostArray, n_tasks: int) -> list[int]:
    """Give each rank consecutive tasks. Return each one's first, and then the end of the last."""
    return [round(fraction * n_tasks) for fraction in np.cumsum([0, *quotas]).tolist()]


class _ClusterModel:
    """The cost model of one job on any set of a cluster's workers."""

    def __init__(self, job: Job, request: str, layouts: list[PieceLayout]) -> None:
        self._job, self._request, self._layouts = job, request, layouts
        self._choices: dict[object, DeviceChoice] = {}  # Equal workers share one estimate.

    def rank(self, workers: list[Worker]) -> list[Worker]:
        """Sort the fastest first. Ties go to idle workers, then to those that hold most rows."""
        if self._job.is_thread:
            return self._rank_gpus(workers)
        held = self._layouts[0].rows_held_by
        return sorted(
            workers, key=lambda w: (self._seconds_alone(w), w.is_busy, -held(w.address), w.address)
        )

    def _rank_gpus(self, workers: list[Worker]) -> list[Worker]:
        """Others may have filled a GPU, so memory comes first. Ties go to started ones."""

        def key(worker: Worker) -> tuple[bool, bool, float, bool]:
            fits_whole, fits_part = (
                self._choose(worker, job).estimate.fits_in_memory for job in (self._job, part)
            )
            is_cold = not (worker.assigned_gpu and worker.assigned_gpu.is_started)
            return not fits_whole, not fits_part, self._seconds_alone(worker), is_cold

        count = min(len(workers), self._job.n_tasks or len(workers))
        part = self._job._replace(n_workers=count, fraction=1 / count)
        return sorted(workers, key=key)

    def place(self, workers: list[Worker], rebalance: bool) -> Placement:
        """Divide the job among the workers by their speed. Any that get no work are left out."""
        job, addresses = self._job, [worker.address for worker in workers]
        n_sharing = len(workers) if job.is_thread else 1
        speeds = np.array([1 / self._seconds_alone(worker) for worker in workers])
        quotas = speeds / speeds.sum()
        owners = [layout.assign(addresses, quotas, rebalance) for layout in self._layouts]
        rows = np.bincount(owners[0], self._layouts[0].sizes, len(workers))
        parts = np.diff(task_bounds(quotas, job.n_tasks)) if job.n_tasks else rows
        if not parts.all():
            return self.place([w for w, n in zip(workers, parts, strict=True) if n], rebalance)
        fractions = parts / parts.sum()

        workers = [w._replace(threads=max(w.threads // n_sharing, 1)) for w in workers]
        if job.is_thread and len(workers) > 1:  # Input on a GPU reaches the others by the host.
            job = job._replace(data=replace(job.data, gpu_index=None))
        # NCCL refuses two workers on one GPU.
        gpus = {(w.host, w.hardware.gpu_id) for w in workers if w.hardware.has_nccl}
        job = job._replace(n_workers=len(workers), has_nccl=len(gpus) == len(workers))
        jobs = [job._replace(fraction=fraction) for fraction in fractions.tolist()]
        choices = [self._choose(*pair) for pair in zip(workers, jobs, strict=True)]
        received, moved_bytes = self._transfers(addresses, owners[0], rows)
        setup = self._setup_seconds(workers, moved_bytes, choices[0].cpu.machine)
        fits = all(map(_fits_on, workers, choices, received))
        seconds = float(setup + _slowest_worker_seconds(workers, choices))
        return Placement(workers, quotas, jobs, choices, owners, setup, seconds, fits)

    def _setup_seconds(self, workers: list[Worker], moved_bytes: float, host: Machine) -> float:
        job, host = self._job, host._replace(link=self._job.link, is_thread=self._job.is_thread)
        amounts = overheads.worker_start_up(len(workers), moved_bytes, host)
        if not job.is_thread:
            return host.seconds(amounts)
        if len(workers) == 1:  # The calling thread does the work.
            amounts = []
        elif job.data.gpu_index is not None:
            amounts += overheads.download(job.data.n_bytes)
        n_cold = len(
            {
                w.assigned_gpu.number
                for w in workers
                if w.assigned_gpu and not w.assigned_gpu.is_started
            }
        )
        return host.seconds(
            [*amounts, overheads.CUDA_CONTEXT(n_cold), overheads.GPU_LIBRARIES(n_cold)]
        )

    def _transfers(
        self, addresses: list[str], owners: HostArray, rows: HostArray
    ) -> tuple[HostArray, float]:
        """Count the bytes of X that each worker receives, and all bytes that the fit waits for."""
        job, layout = self._job, self._layouts[0]
        n_received = rows if layout.is_sent else layout.rows_to_move(owners, addresses)
        if job.needs_whole_input and not layout.is_file:
            n_received = n_received + job.data.n_rows - rows
        received = n_received * job.data.n_bytes / job.data.n_rows * (not job.is_thread)
        # The client sends to one worker at a time, but workers fetch from each other in parallel.
        input_bytes = received.sum() if layout.is_sent else received.max()
        n_targets = job.data.n_rows * (len(addresses) if job.n_tasks else 1)
        return received, input_bytes + job.target_bytes_per_row * n_targets

    def _seconds_alone(self, worker: Worker) -> float:
        """Estimate the whole job on one worker, ignoring memory, since a part of it may fit."""
        return sum(self._choose(worker, self._job, ignore_memory=True).estimate.phases.values())

    def _choose(self, worker: Worker, job: Job, ignore_memory: bool = False) -> DeviceChoice:
        """Choose a worker's device. A cluster's workers outlive a fit, so start-up is left out."""
        threads = min(worker.threads, job.max_threads or worker.threads)
        free_bytes = _UNLIMITED_BYTES if ignore_memory else _free_bytes(worker)
        card = None if worker.hardware.no_gpu_reason else worker.hardware.gpu_specs or UNKNOWN
        assigned = worker.assigned_gpu
        if assigned and job.data.gpu_index not in (None, assigned.number):
            job = job._replace(data=replace(job.data, gpu_index=None))
        part = job.data.gpu_index, job.n_workers, job.fraction, job.has_nccl
        if (
            key := (threads, free_bytes, card, assigned and assigned.free_bytes, part)
        ) not in self._choices:
            job = job._replace(max_threads=threads)
            cpu = estimate_cost(job, Machine(rates_for(None), threads, free_bytes), [])
            self._choices[key] = DeviceChoice(self._request, "cpu", cpu)
            if card:
                if assigned:
                    gpu = Machine(rates_for(card), threads, assigned.free_bytes)
                else:
                    gpu = hypothetical_machine(card)
                gpu = gpu._replace(capacity=_UNLIMITED_BYTES) if ignore_memory else gpu
                self._choices[key] = choose_between(self._request, cpu, estimate_cost(job, gpu, []))
        return self._choices[key]._replace(no_gpu_reason=worker.hardware.no_gpu_reason)


def _free_bytes(worker: Worker) -> float:
    """Give a worker's free host memory to two digits, so that similar workers compare equal."""
    free = worker.max_bytes - worker.used_bytes
    return float(f"{max(free, 1):.2g}") if free < math.inf else HostMemory().capacity


def _fits_on(worker: Worker, choice: DeviceChoice, received_bytes: float) -> bool:
    host_bytes = received_bytes + (choice.cpu.min_bytes if choice.device == "cpu" else 0)
    return choice.estimate.fits_in_memory and host_bytes < _free_bytes(worker)


def _slowest_worker_seconds(workers: list[Worker], choices: list[DeviceChoice]) -> float:
    """Estimate when the last worker ends. Workers that share a GPU wait for each other's work."""
    n_users = Counter((w.host, w.hardware.gpu_id) for w in workers if not w.hardware.no_gpu_reason)
    slowest = 0.0
    for worker, choice in zip(workers, choices, strict=True):
        estimate = choice.estimate
        seconds = sum(estimate.phases.values())
        if estimate.machine.is_gpu:
            on_gpu = [a for a in chain(*estimate.amounts.values()) if a.operation.bound]
            n_others = n_users[worker.host, worker.hardware.gpu_id] - 1
            seconds += n_others * estimate.machine.seconds(on_gpu)
            if worker.assigned_gpu:  # Threads launch kernels in turn, since that needs the GIL.
                launches = (a for a in on_gpu if a.operation.bound == Bound.LATENCY)
                seconds += (len(workers) - 1 - n_others) * estimate.machine.seconds(launches)
        slowest = max(slowest, seconds)
    return slowest


def _eligible_workers(workers: list[Worker], request: str, layout: PieceLayout) -> list[Worker]:
    """Apply the configured thread count, and keep only workers with a GPU if one is needed."""
    if threads := settings().n_threads:
        workers = [worker._replace(threads=threads) for worker in workers]
    if not (request.startswith("cuda") or layout.is_on_gpu):
        return workers
    if with_gpus := [worker for worker in workers if not worker.hardware.no_gpu_reason]:
        return with_gpus
    raise GpuUnavailableError(f"on every worker, {workers[0].hardware.no_gpu_reason}")


def _lend_threads(workers: list[Worker], max_workers: int) -> list[Worker]:
    """Keep the first `max_workers`, and give them the threads of the rest on the same host."""
    kept, spare = workers[:max_workers], Counter[str]()
    for worker in () if settings().n_threads else workers[max_workers:]:
        spare[worker.host] += worker.threads
    n_kept = Counter(worker.host for worker in kept)
    extra = (min(spare[w.host] // n_kept[w.host], w.hardware.cores - w.threads) for w in kept)
    return [w._replace(threads=w.threads + max(n, 0)) for w, n in zip(kept, extra, strict=True)]


def _counts_to_try(n_available: int, n_required: int | None) -> list[int]:
    """List 1 to 8 workers, then 12, 16, 24, 32, 48 and so on, and both arguments."""
    large = (base << shift for shift in range(n_available.bit_length()) for base in (8, 12))
    counts = {*range(1, 8), *large, n_available, n_required or 1}
    return sorted(count for count in counts if count <= n_available)


def _describe_count(
    count: int, seconds: dict[int, float], job: Job, noun: str, has_spares: bool
) -> str:
    """Say why the call uses `count` workers, as the end of a sentence."""
    if seconds[count] == math.inf:
        return f"the fit looks too large for the {noun}s' memory, so all of them are used."
    if len(seconds) == 1:
        cause = "it is a single task" if job.n_tasks else "the input has one partition"
        return f"one {noun} is used, since {cause if has_spares else 'there is no other'}."
    chosen = f"{_count(count, noun)} should take {format_seconds(seconds[count])}"
    other = max(seconds) if count == 1 else 1
    if seconds[other] == math.inf:
        return f"{chosen}, and {_count(other, noun)} would not have enough memory."
    return f"{chosen}, and {_count(other, noun)} {format_seconds(seconds[other])}."


def _count(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count} {noun}s"
