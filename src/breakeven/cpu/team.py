"""Thread teams, as in an OpenMP parallel region: every member runs the same kernel.

A team starts once a call, and synchronises at barriers inside compiled code. The caller is the
member of rank 0, and the others are idle threads from a pool, so two callers never share a barrier.
Numba's own threading layers will not do: OpenMP kills a forked child, and the workqueue aborts when
two threads call it.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from breakeven.cpu import intrinsics
from breakeven.cpu.jit import compiled, compiled_helper
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import n_threads
from breakeven.utils.fork import register_at_fork
from breakeven.utils.limits import usable_cores
from breakeven.utils.threads import POLL_SECONDS, is_team_cancelled, raise_if_cancelled

# These are the byte offsets of a team's shared counters, a cache line apart.
_ARRIVALS, _GENERATION, _CANCELLED = 0, 64, 128
_OVERSUBSCRIBED, _DEADLINE_ADDRESS = _CANCELLED + 8, _CANCELLED + 16  # These are only read.
_SPINS_BEFORE_YIELDING, _SPINS_BEFORE_SLEEPING, _SLEEP_MICROSECONDS = 2000, 8000, 20
_SLOW_YIELD_NS, _NO_YIELD_NS = 1_000_000, 100_000_000
_no_yield_deadline = np.zeros(1, np.int64)  # It is a time on the monotonic clock.
_WAKE_FAN_OUT = 2

# A member that calls parallel code runs it alone.
_in_team = ContextVar("breakeven.in_team", default=False)


class Member(NamedTuple):
    """One thread's view of its team, which a kernel takes as its first argument."""

    rank: int
    size: int
    counters: int  # The address of the counters that the team shares.


def _new_counters() -> HostArray:
    counters = np.zeros(_DEADLINE_ADDRESS // 8 + 1, np.int64)
    counters[-1] = _no_yield_deadline.ctypes.data
    return counters


# A lone member never waits at a barrier, so all can share one set of counters.
_LONE_COUNTERS = _new_counters()
_ALONE = Member(0, 1, _LONE_COUNTERS.ctypes.data)


def team_size(work: float, min_per_thread: float) -> int:
    """The number of threads to use: all that are allowed, if each gets enough of the work."""
    if _in_team.get():
        return 1
    return max(1, min(n_threads(), int(work / min_per_thread)))


def run_team(size: int, task: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Run `task(member, *arguments)` on `size` threads, and return the results by rank."""
    if size == 1:
        return [task(_ALONE, *arguments)]
    return _Team(size, task, arguments).run()


def run_team_interruptibly(size: int, task: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Run a long task as `run_team` does, while the caller only waits, and so sees Ctrl-C at once.

    The task should poll `is_cancelled`.
    """
    return _Team(size, task, arguments).run(caller_is_member=False)


class _Team:
    """One run of a task. Ctrl-C can land anywhere in the caller, so the caller takes no lock."""

    def __init__(self, size: int, task: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._size, self._task, self._arguments = size, task, arguments
        self._counters = _new_counters()
        self._counters[_OVERSUBSCRIBED // 8] = size > usable_cores()
        self._address = self._counters.ctypes.data
        self._busy: set[int] = set()
        self._ended: SimpleQueue[None] = SimpleQueue()
        self._results: list[Any] = [None] * size
        self._errors: list[BaseException] = []

    def run(self, caller_is_member: bool = True) -> list[Any]:
        try:
            if caller_is_member:
                copy_context().run(self._run_member, 0)
            else:
                self._wake(0)
            for _ in range(caller_is_member, self._size):
                self._await_one()
                if self._errors:
                    raise self._errors.pop(0)
        except BaseException:
            self._cancel()
            raise
        return self._results

    def _await_one(self) -> None:
        while True:
            with suppress(Empty):
                return self._ended.get(timeout=POLL_SECONDS)
            raise_if_cancelled()

    def _run_member(self, rank: int) -> None:
        _in_team.set(True)
        is_team_cancelled.set(partial(self._counters.item, _CANCELLED // 8))
        # Waking a thread can take 70 us. Members share that work, so the first can start early.
        first = _WAKE_FAN_OUT * rank + 1
        for child in range(first, min(first + _WAKE_FAN_OUT, self._size)):
            self._wake(child)
        self._results[rank] = self._task(Member(rank, self._size, self._address), *self._arguments)

    def _wake(self, rank: int) -> None:
        _borrow_thread().put(
            (partial(copy_context().run, self._run_pooled_member, rank), self._ended)
        )

    def _run_pooled_member(self, rank: int) -> None:
        self._busy.add(rank)
        try:
            if not self._counters[_CANCELLED // 8]:
                self._run_member(rank)
        except BaseException as error:
            self._errors.append(error)
            self._counters[_CANCELLED // 8] = 1
        finally:
            self._busy.remove(rank)

    def _cancel(self) -> None:
        """Stop the members and wait for them, even through Ctrl-C: they hold raw addresses."""
        self._counters[_CANCELLED // 8] = 1
        while self._busy:
            with suppress(KeyboardInterrupt):
                time.sleep(0.001)
        self._errors.clear()  # Their tracebacks would hold the arguments in a cycle.


@compiled
def static_range(member: Member, total: int, granule: int) -> tuple[int, int]:
    """The start and stop of this member's part of `range(total)`, in multiples of `granule`."""
    granules = (total + granule - 1) // granule
    start = granules * member.rank // member.size * granule
    stop = granules * (member.rank + 1) // member.size * granule
    return min(start, total), min(stop, total)


@compiled
def is_cancelled(member: Member) -> bool:
    """Whether a member has failed, or the user has pressed Ctrl-C."""
    return intrinsics.atomic_load(member.counters + _CANCELLED) != 0


@compiled
def barrier(member: Member) -> bool:
    """Wait for the whole team. False means that a member failed, and the task should return."""
    if member.size == 1:
        return not is_cancelled(member)
    generation = intrinsics.atomic_load(member.counters + _GENERATION)
    if (intrinsics.atomic_add(member.counters + _ARRIVALS, 1) + 1) % member.size == 0:
        intrinsics.atomic_add(member.counters + _GENERATION, 1)
        return not is_cancelled(member)
    return wait_for(member, member.counters + _GENERATION, generation + 1)


@compiled
def wait_for(member: Member, counter: int, target: int) -> bool:
    """Wait until the integer at address `counter` reaches `target`. False means cancelled.

    A waiting thread spins, and then gives way to other threads.
    """
    spins = 0
    while intrinsics.atomic_load(counter) < target:
        if is_cancelled(member):
            return False
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _give_way(member, spins)
    return True


@compiled_helper
def _yield_or_sleep(member: Member, spins: int) -> None:
    """A busy neighbour answers each yield by taking a whole time slice.

    So after a slow yield, the process's threads sleep instead for a while. That is not the default,
    since waking a virtual core is slow.
    """
    deadline = intrinsics.atomic_load(member.counters + _DEADLINE_ADDRESS)
    now, until = intrinsics.monotonic_ns(), intrinsics.atomic_load(deadline)
    if now >= until or intrinsics.atomic_load(member.counters + _OVERSUBSCRIBED):
        intrinsics.sched_yield()
        if intrinsics.monotonic_ns() - now > _SLOW_YIELD_NS:
            intrinsics.pointer(deadline, now)[0] = now + _NO_YIELD_NS
    elif spins > _SPINS_BEFORE_SLEEPING:
        intrinsics.usleep(_SLEEP_MICROSECONDS)


@compiled_helper
def _yield(member: Member, spins: int) -> None:
    intrinsics.sched_yield()


# The shortest sleep on Windows is a whole time slice too.
_give_way = _yield if intrinsics.IS_WINDOWS else _yield_or_sleep


@compiled_helper
def spin_until(counter: int, target: int) -> None:
    """Wait like `wait_for`, but never sleep. This is for copy threads, which cannot fail."""
    spins = 0
    while intrinsics.atomic_load(counter) < target:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            intrinsics.sched_yield()


# A pooled thread is known by its inbox, which takes a job and a queue on which to report its end.
_Inbox: TypeAlias = SimpleQueue[tuple[Callable[[], None], SimpleQueue[None]]]
_idle_threads: list[_Inbox] = []
register_at_fork(after_in_child=_idle_threads.clear)


def _borrow_thread() -> _Inbox:
    try:
        return _idle_threads.pop()
    except IndexError:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(target=_run_jobs, args=[inbox], name="breakeven-team", daemon=True).start()
        return inbox


def _run_jobs(inbox: _Inbox) -> None:
    while True:
        job, ended = inbox.get()
        job()
        del job  # An idle thread must not keep a call's arrays alive.
        _idle_threads.append(inbox)
        ended.put(None)
