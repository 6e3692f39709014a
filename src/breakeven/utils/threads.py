"""Python jobs on a pool of threads, and cooperative cancellation.

Each call makes its own pool, to read data ahead or to run a search's fits concurrently.
Compiled kernels that share one loop between threads use `cpu/team.py`.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, repeat, takewhile
from threading import Event, Lock
from typing import TypeVar

from breakeven.utils.config import context_for_thread

T = TypeVar("T")
# Waits poll, since a Ctrl-C that is delivered to another thread does not end a blocked wait.
POLL_SECONDS = 0.1


@dataclass
class _FitGroup:
    """Fits that run concurrently, and are cancelled together."""

    size: int
    turn_lock: "Lock | None" = None
    cancelled: Event = field(default_factory=Event)

    def turn(self) -> AbstractContextManager[object]:
        return self.turn_lock or nullcontext()

    def run(self, job: Callable[[], T]) -> T:
        _group.set(self)
        with self.turn():
            raise_if_cancelled()
            return job()


_group = ContextVar("breakeven.fit_group", default=_FitGroup(1))  # noqa: B039 (never changed)
is_team_cancelled = ContextVar[Callable[[], bool]]("breakeven.is_team_cancelled", default=bool)


def read_ahead(jobs: Iterable[Callable[[], T]], n_threads: int) -> Iterator[T]:
    """Yield the jobs' results in order, while a bounded number are computed ahead."""
    pool = ThreadPoolExecutor(n_threads, "breakeven-reader")
    try:
        yield from _results(pool, iter(jobs), n_threads + n_threads // 2, in_order=True)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prefetch(items: Iterator[T]) -> Iterator[T]:
    """Yield the items up to the first None, while the next one is made in the background."""
    ahead = read_ahead(repeat(partial(next, items, None)), n_threads=1)
    return takewhile(lambda item: item is not None, ahead)


def run_concurrently(
    fits: Iterable[Callable[[], T]], n_threads: int, take_turns: bool
) -> Generator[T]:
    """Yield the fits' results as they end. Closing the generator cancels those still running.

    With `take_turns`, one thread at a time runs Python, and hands over only in `yield_turn`. Fits
    on a GPU need that: they would otherwise pass the GIL at every kernel launch, and end later
    than they would one by one.
    """
    group = _FitGroup(n_threads, Lock() if take_turns else None)
    pool = ThreadPoolExecutor(n_threads, "breakeven-fit")
    jobs = (partial(group.run, fit) for fit in fits)
    try:
        yield from _results(pool, jobs, 2 * n_threads, in_order=False, turn=group.turn)
    finally:
        group.cancelled.set()
        pool.shutdown(cancel_futures=True)


def _results(
    pool: ThreadPoolExecutor,
    jobs: Iterator[Callable[[], T]],
    max_pending: int,
    in_order: bool,
    turn: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Iterator[T]:
    """Keep the pool supplied with jobs, and yield their results. The consumer holds the turn."""
    pending: list[Future[T]] = []
    done: set[Future[T]] = set()
    while True:
        with turn():
            for job in islice(jobs, max_pending - len(pending)):
                pending.append(pool.submit(context_for_thread().run, job))
            yield from (future.result() for future in done)
        if not pending:
            return
        done = wait(pending[:1] if in_order else pending, POLL_SECONDS, FIRST_COMPLETED).done
        pending = [future for future in pending if future not in done]
        raise_if_cancelled()


def n_concurrent_fits() -> int:
    """The number of fits that share the device with this one, itself included."""
    return _group.get().size


@contextmanager
def yield_turn() -> Iterator[None]:
    """Let another concurrent fit run Python while this one waits for the GPU."""
    if lock := _group.get().turn_lock:
        lock.release()
    try:
        yield
    finally:
        if lock:
            lock.acquire()


def interrupt_if_abandoned() -> None:
    """Pass Ctrl-C on to a thread that is compiling. Numba would swallow a plain `Exception`."""
    if _group.get().cancelled.is_set() or is_team_cancelled.get()():
        raise KeyboardInterrupt


def raise_if_cancelled() -> None:
    """Only the main thread sees Ctrl-C, so long loops on other threads call this."""
    if _group.get().cancelled.is_set():
        raise CancelledError


@contextmanager
def cancellable(cancelled: Event) -> Iterator[None]:
    """Let another thread cancel the fit in this block, by setting the event."""
    token = _group.set(_FitGroup(1, cancelled=cancelled))
    try:
        yield
    finally:
        _group.reset(token)
