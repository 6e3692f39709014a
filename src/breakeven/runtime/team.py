"""A team of threads, dispatched once a call, that meets at barriers inside compiled code.

Each call borrows workers that no other call is using, so two calling threads never wait at each
other's barriers. The caller itself is the member of rank 0.
"""

import os
import threading
from collections.abc import Callable
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from breakeven.runtime.arrays import HostArray
from breakeven.runtime.intrinsics import atomic_add, atomic_load, yield_core
from breakeven.runtime.jit import compiled
from breakeven.runtime.settings import n_threads

# Byte offsets of a team's shared counters, a cache line apart.
_ARRIVALS, _MEETINGS, _DISBANDED = 0, 64, 128
_SPINS_BEFORE_YIELDING = 2000
_FOLLOWERS = 2

# A member that calls parallel code runs it alone.
_in_team = ContextVar("breakeven.in_team", default=False)


class Member(NamedTuple):
    rank: int
    size: int
    counters: int


def _new_counters() -> HostArray:
    return np.zeros(_DISBANDED // 8 + 1, np.int64)


# A lone member never waits at a barrier, so all can share one set of counters.
_LONE_COUNTERS = _new_counters()
_ALONE = Member(0, 1, _LONE_COUNTERS.ctypes.data)


def team_size(work: float, least_share: float) -> int:
    """As many threads as the settings allow, if each gets `least_share` of the work."""
    if _in_team.get():
        return 1
    return max(1, min(n_threads(), int(work / least_share)))


def run_team(size: int, task: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Run `task(member, *arguments)` on `size` threads, and return the results by rank."""
    if size == 1:
        return [task(_ALONE, *arguments)]
    return _Team(size, task, arguments).run()


class _Team:
    def __init__(self, size: int, task: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._size, self._task, self._arguments = size, task, arguments
        self._counters = _new_counters()
        self._address = self._counters.ctypes.data
        self._workers: list[_Worker] = []  # Each comes after the one that woke it.
        self._results: list[Any] = [None] * size
        self._errors: list[BaseException] = []

    def run(self) -> list[Any]:
        self._serve(0)
        # Members work on raw addresses, so not even Ctrl-C may end the call while one is busy.
        while self._workers:
            try:
                self._workers[0].wait()
                _idle_workers.append(self._workers.pop(0))
            except KeyboardInterrupt as interrupt:
                self._fail(interrupt)
        if self._errors:
            del self._errors[1:]
            raise self._errors.pop()  # Popped, or its traceback would hold the team in a cycle.
        return self._results

    def _serve(self, rank: int) -> None:
        token = _in_team.set(True)
        try:
            self._wake_followers(rank)
            member = Member(rank, self._size, self._address)
            self._results[rank] = self._task(member, *self._arguments)
        except BaseException as error:
            self._fail(error)
        finally:
            _in_team.reset(token)

    def _wake_followers(self, rank: int) -> None:
        """Waking a thread can take 70 us. Members share that work, so the first can start early."""
        first = _FOLLOWERS * rank + 1
        for follower in range(first, min(first + _FOLLOWERS, self._size)):
            self._workers.append(worker := _borrow_worker())
            worker.start(self._serve, follower)

    def _fail(self, error: BaseException) -> None:
        self._errors.append(error)
        self._counters[_DISBANDED // 8] = 1


@compiled
def share(member: Member, total: int, granule: int) -> tuple[int, int]:
    """This member's part of `range(total)`. It starts at a multiple of `granule`."""
    granules = (total + granule - 1) // granule
    start = granules * member.rank // member.size * granule
    stop = granules * (member.rank + 1) // member.size * granule
    return min(start, total), min(stop, total)


@compiled
def is_disbanded(member: Member) -> bool:
    """Whether a member has failed, or the user has pressed Ctrl-C."""
    return atomic_load(member.counters + _DISBANDED) != 0


@compiled
def barrier(member: Member) -> bool:
    """Wait for the whole team. False means that a member failed, and the task should return."""
    meetings = atomic_load(member.counters + _MEETINGS)
    if (atomic_add(member.counters + _ARRIVALS, 1) + 1) % member.size == 0:
        atomic_add(member.counters + _MEETINGS, 1)
        return True
    return wait_for(member, member.counters + _MEETINGS, meetings + 1)


@compiled
def wait_for(member: Member, counter: int, least: int) -> bool:
    """Wait until the integer at address `counter` reaches `least`. False as in `barrier`."""
    spins = 0
    while atomic_load(counter) < least:
        if is_disbanded(member):
            return False
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            yield_core()  # With more threads than cores, the latecomer may need this one.
    return True


class _Worker:
    def __init__(self) -> None:
        self._inbox: SimpleQueue[tuple[Callable[[int], None], int]] = SimpleQueue()
        self._busy = threading.Lock()
        threading.Thread(target=self._serve, name="breakeven-team", daemon=True).start()

    def start(self, job: Callable[[int], None], rank: int) -> None:
        self._busy.acquire()
        self._inbox.put((job, rank))

    def wait(self) -> None:
        with self._busy:
            pass

    def _serve(self) -> None:
        while True:
            job, rank = self._inbox.get()
            job(rank)
            del job  # An idle worker must not keep a call's arrays alive.
            self._busy.release()


_idle_workers: list[_Worker] = []
os.register_at_fork(after_in_child=_idle_workers.clear)


def _borrow_worker() -> _Worker:
    try:
        return _idle_workers.pop()
    except IndexError:
        return _Worker()
