"""Work that runs ahead of its consumer, so that decoding overlaps copying and computing."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import repeat, takewhile
from typing import TypeVar

from breakeven.utils.config import context_for_thread

T = TypeVar("T")


def read_ahead(jobs: Iterable[Callable[[], T]], n_threads: int) -> Iterator[T]:
    """The jobs' results in order, with a bounded number computed ahead."""
    depth = n_threads + n_threads // 2
    pool = ThreadPoolExecutor(n_threads, "breakeven-reader")
    pending: deque[Future[T]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(context_for_thread().run, job))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prefetch(items: Iterator[T]) -> Iterator[T]:
    """The same items, with the next one always being made in the background."""
    ahead = read_ahead(repeat(partial(next, items, None)), n_threads=1)
    return takewhile(lambda item: item is not None, ahead)
