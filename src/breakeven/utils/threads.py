"""Whole fits that run side by side, each on a thread.

On a GPU they take turns at Python, and change over only while they wait for the card. Left to the
interpreter they would change at every launch, and end later than they would one by one.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from itertools import islice
from threading import Event, Lock
from typing import TypeVar

T = TypeVar("T")
_WAIT_SECONDS = 0.1  # A longer wait could miss a signal that another thread takes.
_MOST_HEAD_START_SECONDS = 0.03
_starting_gate, _has_head_start = Lock(), ContextVar("breakeven.head_start", default=False)


@dataclass
class _Crowd:
    size: int
    floor: "Lock | None"
    abandoned: Event = field(default_factory=Event)

    def turn(self) -> AbstractContextManager[object]:
        return self.floor or nullcontext()

    def serve(self, job: Callable[[], T]) -> T:
        _crowd.set(self)
        with self.turn():
            raise_if_cancelled()
            return job()


_crowd = ContextVar("breakeven.crowd", default=_Crowd(1, None))  # noqa: B039 (never changed)


def run_concurrently(jobs: Iterable[Callable[[], T]], size: int, take_turns: bool) -> Generator[T]:
    """The jobs' results as they end. Closing this abandons those that are still running."""
    crowd, jobs = _Crowd(size, Lock() if take_turns else None), iter(jobs)
    pool = ThreadPoolExecutor(size, "breakeven-fit")
    ended: set[Future[T]] = set()
    pending: set[Future[T]] = set()
    try:
        while True:
            with crowd.turn():
                for job in islice(jobs, 2 * size - len(pending)):
                    pending.add(pool.submit(copy_context().run, crowd.serve, job))
                yield from (future.result() for future in ended)
            if not pending:
                return
            ended, pending = wait(pending, _WAIT_SECONDS, FIRST_COMPLETED)
            raise_if_cancelled()
    finally:
        crowd.abandoned.set()
        pool.shutdown(cancel_futures=True)


def n_concurrent_fits() -> int:
    return _crowd.get().size


def raise_if_cancelled() -> None:
    """Only the main thread sees Ctrl-C, so the others must ask."""
    if _crowd.get().abandoned.is_set():
        raise CancelledError


@contextmanager
def cancellable(abandoned: Event) -> Iterator[None]:
    """For a fit on its own, which another thread may end."""
    token = _crowd.set(_Crowd(1, None, abandoned))
    try:
        yield
    finally:
        _crowd.reset(token)


@contextmanager
def yield_turn() -> Iterator[None]:
    """Let another fit have the turn during a wait."""
    if floor := _crowd.get().floor:
        floor.release()
    try:
        yield
    finally:
        if floor:
            floor.acquire()


@contextmanager
def head_start() -> Iterator[None]:
    """For users' own threads: one at a time takes the small steps that lead to a long kernel.

    Interleaved, all would reach the GPU late. Nobody waits long, since a step may read a file.
    """
    token = _has_head_start.set(_starting_gate.acquire(timeout=_MOST_HEAD_START_SECONDS))
    try:
        yield
    finally:
        end_head_start()
        _has_head_start.reset(token)


def end_head_start() -> None:
    if _has_head_start.get():
        _has_head_start.set(False)
        _starting_gate.release()
