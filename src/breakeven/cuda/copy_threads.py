"""The threads that fill and empty the ring. Between copies they sleep inside compiled code.

A team's members take the GIL in turn, to start and again to end. With 16 of them in a virtual
machine, that takes longer than copying 10 MB. A crew's helpers never take it.
"""

import ctypes
import os
import threading
from typing import NamedTuple

import numba
import numpy as np

from breakeven.cpu.intrinsics import acquire_lock, atomic_add, pointer, release_lock
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import wait_until
from breakeven.cuda.staged_copy import Channel, Transfer, relay
from breakeven.utils.arrays import address_of

_FOLLOWERS = 4  # Each thread wakes so many others, so 16 are awake in two steps.

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThread_allocate_lock", ctypes.pythonapi))
_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class _Job(NamedTuple):
    """All int64, so that helpers can read it from a plain array: the crew's desk."""

    n_helpers_done: int  # It comes first, so the desk's address is also this counter's.
    size: int
    bells: int
    channel: Channel
    transfer: Transfer


_BLANK = _Job(0, 0, 0, Channel(*[0] * len(Channel._fields)), Transfer(*[0] * len(Transfer._fields)))


def run_crew(size: int, channel: Channel, transfer: Transfer) -> int:
    """Relay on `size` threads, the caller among them. Returns the driver's first error, or 0."""
    try:
        crew = _idle_crews.pop()
    except IndexError:
        crew = _Crew()
    try:
        return crew.run(size, channel, transfer)
    finally:
        _idle_crews.append(crew)


class _Crew:
    def __init__(self) -> None:
        self._desk = np.hstack(_BLANK)
        # By rank, the lock that a helper sleeps on until another thread releases it.
        self._bells = np.zeros(1, np.int64)
        # Here, where an error is seen. A helper that failed would be awaited for ever.
        _serve.compile((numba.int64,) * 3)  # type: ignore[attr-defined]

    def run(self, size: int, channel: Channel, transfer: Transfer) -> int:
        while len(self._bells) < size:
            self._hire()
        self._desk[:] = 0, size, address_of(self._bells), *channel, *transfer
        return _serve(0, 0, address_of(self._desk))

    def _hire(self) -> None:
        _lock(bell := _new_lock(), True)
        arguments = len(self._bells), bell, address_of(self._desk)
        threading.Thread(target=_serve, args=arguments, name="breakeven-crew", daemon=True).start()
        self._bells = np.append(self._bells, bell)


_idle_crews: list[_Crew] = []
os.register_at_fork(after_in_child=_idle_crews.clear)


@compiled
def _serve(rank: int, bell: int, desk: int) -> int:
    """Rank 0 sees one job through. A helper takes part at each ring of its bell, for ever.

    They share a function so that any copy, even on one thread, compiles all that is needed.
    """
    while True:
        if rank > 0:
            acquire_lock(bell, True)
        _, size, bells, channel, transfer = pointer(desk, _BLANK)[0]
        for follower in range(_FOLLOWERS * rank + 1, min(_FOLLOWERS * (rank + 1) + 1, size)):
            release_lock(pointer(bells, 0)[follower])
        status = relay(rank, channel, transfer)
        if rank == 0:
            wait_until(desk, size - 1)  # Till then, helpers may use the caller's arrays.
            return status
        atomic_add(desk, 1)
