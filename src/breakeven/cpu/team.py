"""A team of threads, dispatched once a call, that meets at barriers inside compiled code.

Each call borrows workers that no other call is using, so two calling threads never wait at each
other's barriers. The caller itself is the member of rank 0.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from breakeven.cpu.intrinsics import (
    atomic_add,
    atomic_load,
    monotonic_ns,
    pointer,
    sleep_microseconds,
    yield_core,
)
from breakeven.cpu.jit import compiled, compiled_helper
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import n_threads
from breakeven.utils.limits import usable_cores
from breakeven.utils.threads import raise_if_cancelled

# Byte offsets of a team's shared counters, a cache line apart.
_ARRIVALS, _MEETINGS, _DISBANDED = 0, 64, 128
_OVERSUBSCRIBED, _DEADLINE_ADDRESS = _DISBANDED + 8, _DISBANDED + 16  # These are only read.
_SPINS_BEFORE_YIELDING, _SPINS_BEFORE_SLEEPING, _SLEEP_MICROSECONDS = 2000, 8000, 20
_SLOW_YIELD_NS, _NO_YIELD_NS = 1_000_000, 100_000_000
_no_yield_deadline = np.zeros(1, np.int64)  # on the monotonic clock
_FOLLOWERS = 2
_WAIT_SECONDS = 0.1

# A member that calls parallel code runs it alone.
_in_team = ContextVar("breakeven.in_team", default=False)


class Member(NamedTuple):
    rank: int
    size: int
    counters: int


def _new_counters() -> HostArray:
    counters = np.zeros(_DEADLINE_ADDRESS // 8 + 1, np.int64)
    counters[-1] = _no_yield_deadline.ctypes.data
    return counters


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


def run_team_interruptibly(size: int, task: Callable[..., Any], *arguments: Any) -> list[Any]:
    """As `run_team`, for long tasks. The caller only waits, so it sees Ctrl-C at once.

    The task should then return soon after `is_cancelled`.
    """
    return _Team(size, task, arguments).run(caller_serves=False)


class _Team:
    """Ctrl-C can land between any two steps of the caller, so it holds nothing that others need."""

    def __init__(self, size: int, task: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._size, self._task, self._arguments = size, task, arguments
        self._counters = _new_counters()
        self._counters[_OVERSUBSCRIBED // 8] = size > usable_cores()
        self._address = self._counters.ctypes.data
        self._busy: set[int] = set()
        self._ended: SimpleQueue[None] = SimpleQueue()
        self._results: list[Any] = [None] * size
        self._errors: list[BaseException] = []

    def run(self, caller_serves: bool = True) -> list[Any]:
        try:
            if caller_serves:
                copy_context().run(self._serve, 0)
            else:
                self._wake(0)
            for _ in range(caller_serves, self._size):
                self._await_one()
                if self._errors:
                    raise self._errors.pop(0)
        except BaseException:
            self._disband()
            raise
        return self._results

    def _await_one(self) -> None:
        """In short waits: a signal that another thread takes, or that comes early, ends none."""
        while True:
            with suppress(Empty):
                return self._ended.get(timeout=_WAIT_SECONDS)
            raise_if_cancelled()

    def _serve(self, rank: int) -> None:
        _in_team.set(True)
        # Waking a thread can take 70 us. Members share that work, so the first can start early.
        first = _FOLLOWERS * rank + 1
        for follower in range(first, min(first + _FOLLOWERS, self._size)):
            self._wake(follower)
        self._results[rank] = self._task(Member(rank, self._size, self._address), *self._arguments)

    def _wake(self, rank: int) -> None:
        _borrow_worker().put((partial(copy_context().run, self._follow, rank), self._ended))

    def _follow(self, rank: int) -> None:
        self._busy.add(rank)
        try:
            if not self._counters[_DISBANDED // 8]:
                self._serve(rank)
        except BaseException as error:
            self._errors.append(error)
            self._counters[_DISBANDED // 8] = 1
        finally:
            self._busy.remove(rank)

    def _disband(self) -> None:
        """Members work on raw addresses, so not even Ctrl-C may end the call while one is busy."""
        self._counters[_DISBANDED // 8] = 1
        while self._busy:
            with suppress(KeyboardInterrupt):
                time.sleep(0.001)
        self._errors.clear()  # Their tracebacks would hold the arguments in a cycle.


@compiled
def share(member: Member, total: int, granule: int) -> tuple[int, int]:
    """This member's part of `range(total)`. It starts at a multiple of `granule`."""
    granules = (total + granule - 1) // granule
    start = granules * member.rank // member.size * granule
    stop = granules * (member.rank + 1) // member.size * granule
    return min(start, total), min(stop, total)


@compiled
def is_cancelled(member: Member) -> bool:
    """Whether a member has failed, or the user has pressed Ctrl-C."""
    return atomic_load(member.counters + _DISBANDED) != 0


@compiled
def barrier(member: Member) -> bool:
    """Wait for the whole team. False means that a member failed, and the task should return."""
    meetings = atomic_load(member.counters + _MEETINGS)
    if (atomic_add(member.counters + _ARRIVALS, 1) + 1) % member.size == 0:
        atomic_add(member.counters + _MEETINGS, 1)
        return not is_cancelled(member)
    return wait_for(member, member.counters + _MEETINGS, meetings + 1)


@compiled
def wait_for(member: Member, counter: int, least: int) -> bool:
    """Wait until the integer at address `counter` reaches `least`. False as in `barrier`.

    A waiting thread spins, and then yields. But a busy neighbour answers each yield by taking a
    whole time slice. So after a slow yield, the process's threads sleep instead for a while. That
    is not the default, since waking a virtual core is slow.
    """
    spins, deadline = 0, atomic_load(member.counters + _DEADLINE_ADDRESS)
    while atomic_load(counter) < least:
        if is_cancelled(member):
            return False
        spins += 1
        if spins <= _SPINS_BEFORE_YIELDING:
            continue
        now, until = monotonic_ns(), atomic_load(deadline)
        if now >= until or atomic_load(member.counters + _OVERSUBSCRIBED):
            yield_core()
            if monotonic_ns() - now > _SLOW_YIELD_NS:
                pointer(deadline, now)[0] = now + _NO_YIELD_NS
        elif spins > _SPINS_BEFORE_SLEEPING:
            sleep_microseconds(_SLEEP_MICROSECONDS)
    return True


@compiled_helper
def wait_until(counter: int, least: int) -> None:
    """As `wait_for`, among threads that cannot fail, and that must answer a bus at once."""
    spins = 0
    while atomic_load(counter) < least:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            yield_core()


# A worker is known by its inbox, which takes a job and the queue on which to say that it ended.
_Inbox: TypeAlias = SimpleQueue[tuple[Callable[[], None], SimpleQueue[None]]]
_idle_workers: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle_workers.clear)


def _borrow_worker() -> _Inbox:
    try:
        return _idle_workers.pop()
    except IndexError:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(target=_work, args=[inbox], name="breakeven-team", daemon=True).start()
        return inbox


def _work(inbox: _Inbox) -> None:
    while True:
        job, ended = inbox.get()
        job()
        del job  # An idle worker must not keep a call's arrays alive.
        _idle_workers.append(inbox)
        ended.put(None)
