"""Limits on the cores and the memory of this process."""

import ctypes
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import psutil
from threadpoolctl import ThreadpoolController

_MEMBERSHIP, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_DASKS_VARIABLES = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "6640"}


@cache
def usable_cores() -> int:
    return joblib.cpu_count()  # Unlike os.cpu_count, it respects affinity and cgroup quotas.


@cache
def thread_pools() -> list[Any]:
    """threadpoolctl's controllers for the BLAS and OpenMP libraries that are loaded."""
    import_module("sklearn")  # It loads all those that we use, and the list is made only once.
    return ThreadpoolController().lib_controllers


def openmp_limit() -> int:
    """The thread limit from `OMP_NUM_THREADS` or `threadpool_limits`. joblib sets it in workers.

    Both apply to every OpenMP library, so the highest limit counts. A library with a lower one is
    only following its own default.
    """
    limits = [pool.num_threads for pool in _openmp_pools()]
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    requested = int(outermost) if outermost.isdecimal() and not has_dasks_limit() else 0
    return min(max(limits, default=sys.maxsize), requested or sys.maxsize)


@cache
def _openmp_pools() -> list[Any]:
    """A library that was loaded under Dask's limit has taken it over, and is left out."""
    pools = [pool for pool in thread_pools() if pool.user_api == "openmp"]
    return [pool for pool in pools if pool.num_threads > 1] if has_dasks_limit() else pools


def has_dasks_limit() -> bool:
    """To start workers, Dask sets one thread in its own process too, and never undoes that."""
    is_set = all(os.environ.get(name) == value for name, value in _DASKS_VARIABLES.items())
    return is_set and not _started_with_a_limit()


@cache
def _started_with_a_limit() -> bool:
    return "OMP_NUM_THREADS" in psutil.Process().environ()


def available_memory() -> int:
    """The bytes that can still be allocated, within the host, the cgroups and the rlimits."""
    spare = [psutil.virtual_memory().available]
    spare += (group.spare_bytes() for group in _limiting_cgroups())
    if sys.platform == "linux":  # Windows has no such limits, and macOS does not enforce them.
        import resource

        # Each has what Linux counts against it, as psutil names that.
        for kind, counted in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                spare.append(limit - getattr(psutil.Process().memory_info(), counted))
    return min(spare)


def trim_heap() -> None:
    """Return the heap's free pages to the system. glibc keeps them for each thread."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class _Cgroup(NamedTuple):
    """A Linux control group with a memory limit."""

    limit: int
    usage_file: Path
    cache_fields: tuple[str, str]  # The lines of memory.stat that count cached files.

    def spare_bytes(self) -> int:
        """The unused bytes. Cached files count as unused, since the kernel drops them on demand."""
        lines = self.usage_file.with_name("memory.stat").read_text().splitlines()
        sizes = dict(map(str.split, lines))
        cached = sum(int(sizes.get(field, 0)) for field in self.cache_fields)
        return self.limit - int(self.usage_file.read_text()) + cached


@cache
def _limiting_cgroups() -> list[_Cgroup]:
    """The process's cgroups, and their ancestors, that allow less memory than the host has."""
    groups = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2 has one hierarchy for all controllers.
            mount, limit, usage, prefix = "", "max", "current", ""
        elif "memory" in controllers.split(","):
            mount, limit, usage, prefix = "memory", "limit_in_bytes", "usage_in_bytes", "total_"
        else:
            continue
        fields = f"{prefix}active_file", f"{prefix}inactive_file"
        for level in (leaf := Path(path.lstrip("/")), *leaf.parents):
            folder = _CGROUP_ROOT / mount / level
            # A container sees only the root, and "max" means no limit.
            with suppress(OSError, ValueError):
                n_bytes = int((folder / f"memory.{limit}").read_text())
                group = _Cgroup(n_bytes, folder / f"memory.{usage}", fields)
                group.spare_bytes()  # A group whose usage cannot be read is left out.
                if n_bytes < psutil.virtual_memory().total:
                    groups.append(group)
    return groups
