"""The threads that copy between ordinary memory and the pinned ring.

They are apart from `cpu/team.py` because a team's members take the GIL in turn, to start and again
to end. With 16 threads in a virtual machine that takes a millisecond, twice as long as copying
10 MB. Copy threads sleep inside compiled code, and never take the GIL.
"""

import ctypes
import threading
from typing import NamedTuple

import numba
import numpy as np

from breakeven.cpu.intrinsics import acquire_lock, atomic_add, pointer, release_lock
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import spin_until
from breakeven.cuda.staged_copy import CopyJob, RingLayout, copy_chunks
from breakeven.utils.arrays import address_of
from breakeven.utils.fork import register_at_fork

_WAKE_FAN_OUT = 4  # Each thread wakes so many others, so 16 are awake in two steps.

# One of Python's own locks serves as a binary semaphore.
_new_semaphore = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class _Request(NamedTuple):
    """What the threads are to copy. All fields are int64, so they read it from a plain array."""

    n_done: int  # It comes first, so the request's address is also this counter's.
    n_threads: int
    semaphores: int
    ring: RingLayout
    job: CopyJob


_BLANK = _Request(
    0, 0, 0, RingLayout(*[0] * len(RingLayout._fields)), CopyJob(*[0] * len(CopyJob._fields))
)


def run_copy(n_threads: int, ring: RingLayout, job: CopyJob) -> int:
    """Copy on so many threads, the caller among them. Returns the driver's first error, or 0."""
    try:
        pool = _idle_pools.pop()
    except IndexError:
        pool = _CopyPool()
    try:
        return pool.run(n_threads, ring, job)
    finally:
        _idle_pools.append(pool)


def compile_copy() -> None:
    _serve.compile((numba.int64,) * 3)  # type: ignore[attr-defined]


class _CopyPool:
    """Sleeping copy threads, which serve one caller at a time."""

    def __init__(self) -> None:
        self._request = np.hstack(_BLANK)
        self._semaphores = np.zeros(1, np.int64)  # Each rank but 0 sleeps on one.
        # Compiling here shows any error. The caller would wait for ever for a thread that failed.
        compile_copy()

    def run(self, n_threads: int, ring: RingLayout, job: CopyJob) -> int:
        while len(self._semaphores) < n_threads:
            self._add_thread()
        self._request[:] = 0, n_threads, address_of(self._semaphores), *ring, *job
        return _serve(0, 0, address_of(self._request))

    def _add_thread(self) -> None:
        _acquire(semaphore := _new_semaphore(), True)
        arguments = len(self._semaphores), semaphore, address_of(self._request)
        threading.Thread(target=_serve, args=arguments, name="breakeven-copy", daemon=True).start()
        self._semaphores = np.append(self._semaphores, semaphore)


_idle_pools: list[_CopyPool] = []
register_at_fork(after_in_child=_idle_pools.clear)


@compiled
def _serve(rank: int, semaphore: int, request: int) -> int:
    """Rank 0 serves one request. The others loop for ever, and serve one each time they are woken.

    All ranks share this function so that any copy, even on one thread, compiles all that is needed.
    """
    while True:
        if rank > 0:
            acquire_lock(semaphore, True)
        _, n_threads, semaphores, ring, job = pointer(request, _BLANK)[0]
        first_child = _WAKE_FAN_OUT * rank + 1
        for child in range(first_child, min(first_child + _WAKE_FAN_OUT, n_threads)):
            release_lock(pointer(semaphores, 0)[child])
        status = copy_chunks(rank, ring, job)
        if rank == 0:
            spin_until(request, n_threads - 1)  # Until then, others may use the caller's arrays.
            return status
        atomic_add(request, 1)
