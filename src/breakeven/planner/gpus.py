"""Several GPUs in this process, described as workers, and the choice among them."""

import math
from collections import Counter
from collections.abc import Sequence

from breakeven.cuda import cupy_api, nvml
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.gpu import started_gpu, why_no_gpu
from breakeven.cuda.nvml import GpuSpecs
from breakeven.distributed.layout import PieceLayout
from breakeven.distributed.workers import AssignedGpu, Hardware, Worker
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine, gpu_machine, hypothetical_machine
from breakeven.planner.placement import PlacementChoice, choose_placement
from breakeven.utils.config import listed_gpus, n_threads


def place_on_gpus(job: Job, request: str, gpus: list[Worker]) -> PlacementChoice:
    layout = PieceLayout.of_slices(job.data.n_rows, is_sent=False)
    return choose_placement(job, request, gpus, [layout])


def allowed_indices(request: str) -> list[int]:
    """The GPUs of "cuda:0,1" or "cuda:all". Raises `GpuUnavailableError` if one is absent."""
    if obstacle := why_no_gpu():
        raise GpuUnavailableError(obstacle)
    try:
        indices, n_visible = listed_gpus(request), cupy_api.device_count()
    except (ImportError, OSError, RuntimeError) as error:
        raise GpuUnavailableError(f"CUDA did not start ({str(error).strip()})") from error
    if indices and max(indices) >= n_visible:
        raise GpuUnavailableError(f"there is no GPU {max(indices)}; CUDA sees {n_visible}")
    return indices or list(range(n_visible))


def allowed_gpus(request: str) -> list[Worker]:
    """Describe each allowed GPU. One that is listed twice is two workers."""
    indices = allowed_indices(request)
    return _as_workers(indices, list(map(_describe, indices)))


def installed_gpus() -> list[Worker]:
    """Describe the visible GPUs, without starting any."""
    indices = range(nvml.count_visible())
    return _as_workers(indices, list(map(_describe, indices)))


def hypothetical_gpus(count: int, card: GpuSpecs) -> list[Worker]:
    """Describe this host as if it had so many of that GPU, started and idle."""
    return _as_workers(range(count), [hypothetical_machine(card)] * count, are_started=True)


def _describe(index: int) -> Machine:
    try:
        return gpu_machine(index)
    except RuntimeError as error:  # A lost GPU cannot report its free memory.
        raise GpuUnavailableError(f"GPU {index} is lost ({str(error).strip()})") from error


def _as_workers(
    indices: Sequence[int], machines: Sequence[Machine], are_started: bool = False
) -> list[Worker]:
    """Each has all the threads, which placement divides among those that it chooses."""
    n_users, threads, workers = Counter(indices), n_threads(), []
    for rank, (index, machine) in enumerate(zip(indices, machines, strict=True)):
        hardware = Hardware(threads, None, machine.rates.card, str(index), build="")
        is_started = are_started or started_gpu(index) is not None
        gpu = AssignedGpu(index, int(machine.capacity / n_users[index]), is_started)
        workers.append(Worker(f"{rank:04}", "", threads, math.inf, 0, hardware, assigned_gpu=gpu))
    return workers
