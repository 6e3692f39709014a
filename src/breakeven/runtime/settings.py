"""The settings in force, and `config` to change them for a block of code."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any

import joblib

from breakeven.runtime.units import parse_bytes


@dataclass(frozen=True)
class Settings:
    device: str = "auto"
    n_threads: int | None = None
    gpu_memory_limit: int | None = None
    progress: bool = True


_settings = ContextVar("breakeven.settings", default=Settings())  # noqa: B039 (frozen)


def settings() -> Settings:
    return _settings.get()


def n_threads() -> int:
    return settings().n_threads or _usable_cores()


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()  # Unlike os.cpu_count, it respects affinity and cgroup quotas.


def check_device(device: object) -> str:
    if not (isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", device)):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}.")
    return device


def gpu_index(device: str) -> int | None:
    """The N of "cuda:N"; None where the name leaves the GPU open."""
    return int(device.partition(":")[2]) if ":" in device else None


def config(
    *,
    device: str | None = None,
    n_threads: int | None = None,
    gpu_memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> AbstractContextManager[None]:
    """Change settings inside a `with` block, for the calling thread. None keeps a setting.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where estimators run whose own `device` is "auto".
    n_threads : int
        CPU threads a call may use. The default is every core this process is allowed.
    gpu_memory_limit : int or str
        GPU memory a call may plan to use, in bytes or as "8GB". Larger data is streamed.
    progress : bool
        Whether long reads and fits show a progress bar in a terminal or notebook.
    """
    changes: dict[str, Any] = {}
    if device is not None:
        changes["device"] = check_device(device)
    if n_threads is not None:
        if not isinstance(n_threads, Integral) or n_threads < 1:
            raise ValueError(f"n_threads must be a positive integer; got {n_threads!r}.")
        changes["n_threads"] = int(n_threads)
    if gpu_memory_limit is not None:
        changes["gpu_memory_limit"] = parse_bytes(str(gpu_memory_limit))
        if not changes["gpu_memory_limit"]:
            raise ValueError(
                f"gpu_memory_limit must be a positive size such as '8GB'; got {gpu_memory_limit!r}."
            )
    if progress is not None:
        changes["progress"] = bool(progress)
    return _changed(changes)


@contextmanager
def _changed(changes: dict[str, Any]) -> Iterator[None]:
    token = _settings.set(replace(settings(), **changes))
    try:
        yield
    finally:
        _settings.reset(token)
