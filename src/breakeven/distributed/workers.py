"""A cluster's workers and their hardware, and waits that end if one of them is lost."""

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from breakeven.comm.messages import WorkerLostError, check_open
from breakeven.cuda import nccl, nvml
from breakeven.cuda.gpu import why_no_gpu
from breakeven.cuda.nvml import GpuSpecs
from breakeven.utils.config import n_threads
from breakeven.utils.limits import usable_cores
from breakeven.utils.source_digest import source_digest

T = TypeVar("T")
# A worker may still turn up, as one does when its nanny restarts it.
MAX_SECONDS_WITHOUT_WORKERS = 30.0
_PAUSE_FRACTION = 0.8  # Dask pauses a worker at this fraction of its memory limit.
_LIVENESS_CHECK_SECONDS, _POLL_SECONDS = 1.0, 0.1
_LOST = (
    "Part of the input is lost, and Dask will not compute it again: it was scattered to a worker "
    "that has gone, or it was cancelled, or the cluster restarted. Load it again."
)


class Hardware(NamedTuple):
    """What a worker says of itself when it is first asked."""

    cores: int
    no_gpu_reason: str | None  # This says why no GPU can be used.
    gpu_specs: GpuSpecs | None  # It is also None if NVML cannot tell.
    gpu_id: str  # Workers on one host with the same id share a GPU.
    build: str
    has_nccl: bool = False


class Link(NamedTuple):
    """The measured cost of a message between two workers."""

    seconds_per_message: float
    seconds_per_byte: float


LOOPBACK = Link(1.3e-3, 2e-9)  # Dask reaches this on one host.


class AssignedGpu(NamedTuple):
    """The GPU of a worker that is a thread of this process."""

    number: int
    free_bytes: int  # Workers that share a GPU each get a part of it.
    is_started: bool

    @property
    def device(self) -> str:
        return f"cuda:{self.number}"


class Worker(NamedTuple):
    """A worker as the planner sees it."""

    address: str
    host: str
    threads: int
    max_bytes: float  # Its process should never take more.
    used_bytes: float
    hardware: Hardware
    is_busy: bool = False  # Dask's tasks occupy all its threads.
    assigned_gpu: AssignedGpu | None = None  # A cluster's worker finds its GPU for itself.
    link: Link | None = None  # Only a cluster of several hosts has one.


_hardware: WeakKeyDictionary[Any, dict[str, Hardware]] = WeakKeyDictionary()


def list_workers(client: Any) -> list[Worker]:
    """List the workers that accept work. If there is none, wait a while for one."""
    deadline = time.monotonic() + MAX_SECONDS_WITHOUT_WORKERS
    known = _hardware.setdefault(client, {})
    while True:
        check_open(client)
        running = _running(client)
        if new := [address for address in running if address not in known]:
            known.update(_ask_hardware(client, new))
        if running:
            tasks = client.processing()  # The listing's own counts are as old as a heartbeat.
            return [
                _worker(address, listed, known[address], len(tasks.get(address, ())))
                for address, listed in running.items()
            ]
        if time.monotonic() > deadline:
            cause = "whose memory is not full" if client.nthreads() else "at all"
            raise ConnectionError(
                f"The cluster at {client.scheduler.address} has no worker {cause}."
            )
        time.sleep(_POLL_SECONDS)


def hypothetical_workers(count: int, card: GpuSpecs | None) -> list[Worker]:
    """Workers for an estimate: each is on a host like this one, but with that GPU and NCCL."""
    hardware = _hardware_here()
    if card:
        hardware = hardware._replace(no_gpu_reason=None, gpu_specs=card, has_nccl=True)
    sizes = n_threads(), math.inf, 0
    return [Worker(f"{i}", f"{i}", *sizes, hardware, link=LOOPBACK) for i in range(count)]


def retry_while_alive(
    client: Any, addresses: Iterable[str], attempt: Callable[[float], T], for_tasks: bool = False
) -> T:
    """Call `attempt(seconds)` until it stops timing out. Raise if one of the workers is lost.

    With `for_tasks`, a paused worker counts as lost: it goes on with a program, but starts no task.
    """
    next_check = time.monotonic() + _LIVENESS_CHECK_SECONDS
    while True:
        check_open(client)
        with suppress(TimeoutError):
            return attempt(_POLL_SECONDS)
        if time.monotonic() > next_check:
            present = _running(client) if for_tasks else client.nthreads()
            if lost := sorted(set(addresses) - set(present)):
                raise WorkerLostError(f"{lost[0]} left the cluster, or ran out of memory")
            if not present:
                list_workers(client)
            next_check = time.monotonic() + _LIVENESS_CHECK_SECONDS


def wait_for(client: Any, futures: list[Any], addresses: Iterable[str] = ()) -> None:
    """Wait until each future has a result or an error."""

    # `distributed.wait` would need a default client, which this one may not be.
    def wait(seconds: float) -> None:
        for future in futures:
            if not future.done():
                future.exception(seconds)

    retry_while_alive(client, addresses, wait, for_tasks=True)


def check_not_lost(futures: list[Any]) -> None:
    """Raise if any future was cancelled, or if its computation failed."""
    for future in futures:
        if future.status == "cancelled":
            raise ConnectionError(_LOST)
        if future.status == "error":
            future.result()


def results_of(client: Any, futures: list[Any]) -> list[Any]:
    wait_for(client, futures)
    check_not_lost(futures)
    return client.gather(futures)


def _running(client: Any) -> dict[str, Any]:
    listed = client.scheduler_info(n_workers=-1)["workers"]
    return {address: info for address, info in listed.items() if info["status"] == "running"}


def _ask_hardware(client: Any, addresses: list[str]) -> dict[str, Hardware]:
    found = client.run(_hardware_here, workers=addresses, on_error="return")
    for address, hardware in found.items():
        if isinstance(hardware, OSError):
            raise WorkerLostError(f"{address} did not answer") from hardware
        if isinstance(hardware, Exception):
            raise ConnectionError(f"The worker {address} cannot run breakeven: {hardware}")
        if hardware.build != source_digest():
            raise ConnectionError(f"The worker {address} has another build of breakeven than this.")
    return found


def _hardware_here() -> Hardware:
    obstacle, visible = why_no_gpu(), os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    card, has_nccl = (None, False) if obstacle else (nvml.read_specs(0), nccl.is_installed())
    gpu_id = visible.partition(",")[0]
    return Hardware(usable_cores(), obstacle, card, gpu_id, source_digest(), has_nccl)


def _worker(address: str, listed: dict[str, Any], hardware: Hardware, n_tasks: int) -> Worker:
    max_bytes = _PAUSE_FRACTION * (listed["memory_limit"] or math.inf)
    sizes, threads = (max_bytes, listed["metrics"].get("memory", 0)), listed["nthreads"]
    return Worker(address, listed["host"], threads, *sizes, hardware, n_tasks >= threads)
