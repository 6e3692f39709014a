"""The settings in force, and `config` to change them for a block of code."""

import math
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from breakeven.utils.limits import openmp_limit, usable_cores
from breakeven.utils.units import parse_bytes


@dataclass(frozen=True)
class Settings:
    """The values that `config` sets."""

    device: str = "auto"
    n_threads: int | None = None
    gpu_memory_limit: int | None = None
    progress: bool = True
    client: Any = None
    n_workers: int | None = None
    assigned_gpu: str | None = None  # Once a call has chosen from a list of GPUs, this replaces it.
    gpu_memory_share: int | None = None  # A search's fit or a worker plans with no more than this.
    max_process_bytes: float = math.inf  # A Dask worker's memory limit sets this.


_PLANNED_FRACTION = 0.9
_DEVICE = re.compile(r"auto|cpu|cuda(:all|:[0-9]+(,[0-9]+)*)?")
_settings = ContextVar("breakeven.settings", default=Settings())  # noqa: B039 (frozen)


def settings() -> Settings:
    """The settings in force in this thread."""
    return _settings.get()


def n_threads() -> int:
    """The number of CPU threads that a call may use."""
    return settings().n_threads or min(usable_cores(), openmp_limit())


def plannable_gpu_bytes(free_bytes: float) -> int:
    """The memory that a call may plan with. A limit keeps a margin for what plans leave out."""
    limit, share = settings().gpu_memory_limit or math.inf, settings().gpu_memory_share or math.inf
    return int(max(min(free_bytes, _PLANNED_FRACTION * limit, share), 0))


def context_for_thread() -> Context:
    """Copy the caller's context for a helper thread, which would not see its OpenMP limit."""
    with override_settings(n_threads=n_threads()):
        return copy_context()


def check_device(device: object) -> str:
    if not (isinstance(device, str) and _DEVICE.fullmatch(device)):
        raise ValueError(
            "device must be 'auto', 'cpu', 'cuda', 'cuda:N', a list such as 'cuda:0,1', or "
            f"'cuda:all'; got {device!r}."
        )
    return device


def check_count(count: Any, name: str) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"{name} must be a positive integer; got {count!r}.")
    return int(count)


def is_gpu_list(device: str) -> bool:
    return device == "cuda:all" or "," in device


def listed_gpus(device: str) -> list[int]:
    """The numbers in "cuda:N" or "cuda:0,1". Any other name has none."""
    return list(map(int, re.findall(r"[0-9]+", device)))


def gpu_index(device: str) -> int | None:
    """The first GPU that the name picks, or None if it picks none."""
    return next(iter(listed_gpus(device)), None)


def config(
    *,
    device: str | None = None,
    n_threads: int | None = None,
    gpu_memory_limit: int | str | None = None,
    progress: bool | None = None,
    client: Any = None,
    n_workers: int | None = None,
) -> AbstractContextManager[None]:
    """Change settings inside a `with` block, for the calling thread. None keeps a setting.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}
        Where estimators run whose own `device` is "auto".
    n_threads : int
        CPU threads a call may use. The default is every core this process is allowed, within
        `OMP_NUM_THREADS` and `threadpool_limits`, and on a cluster each worker's own threads.
    gpu_memory_limit : int or str
        The most GPU memory for a call's arrays, in bytes or as "8GB". Larger data is streamed.
    progress : bool
        Whether long reads and fits show a progress bar in a terminal or notebook.
    client : distributed.Client
        Fits and searches run on this cluster's workers.
    n_workers : int
        Use this many of a cluster's workers, or of the listed GPUs, even if fewer would be
        faster, as far as there is work.
    """
    changes: dict[str, Any] = {}
    if device is not None:
        changes["device"] = check_device(device)
    if n_threads is not None:
        changes["n_threads"] = check_count(n_threads, "n_threads")
    if gpu_memory_limit is not None:
        changes["gpu_memory_limit"] = parse_bytes(str(gpu_memory_limit))
        if not changes["gpu_memory_limit"]:
            raise ValueError(
                f"gpu_memory_limit must be a positive size such as '8GB'; got {gpu_memory_limit!r}."
            )
    if progress is not None:
        changes["progress"] = bool(progress)
    if client is not None:
        if not hasattr(client, "who_has") or client.asynchronous:
            raise TypeError(f"client must be a synchronous distributed.Client; got {client!r}.")
        changes["client"] = client
    if n_workers is not None:
        changes["n_workers"] = check_count(n_workers, "n_workers")
    return override_settings(**changes)


@contextmanager
def override_settings(**changes: Any) -> Iterator[None]:
    """Change any fields of `Settings` inside a block, unchecked."""
    token = _settings.set(replace(settings(), **changes))
    try:
        yield
    finally:
        _settings.reset(token)
