"""Control of the BLAS library's own threads, which would otherwise fight the team for cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from breakeven.utils.config import settings
from breakeven.utils.fork import register_at_fork
from breakeven.utils.limits import thread_pools


class _Requests:
    """The limits that running calls have asked for. BLAS has one a process, so the newest wins."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limits: list[int] = []
        self.users_limits: list[int] = []
        self.applied: int | None = None

    def apply(self) -> None:
        wanted = self.limits[-1] if self.limits else None
        if wanted != self.applied:
            self.applied = wanted
            for library, users_limit in zip(_libraries(), self.users_limits, strict=True):
                library.set_num_threads(wanted or users_limit)
                # From threadpoolctl 3.8 on, other threads' limits are otherwise ignored.
                if hasattr(library, "clear_controlling_thread"):
                    library.clear_controlling_thread()

    def reset(self) -> None:
        self.lock = threading.Lock()
        if self.limits:
            self.limits = []
            self.apply()


_requests = _Requests()
register_at_fork(after_in_child=_requests.reset)


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Limit BLAS to so many threads inside a block."""
    with _requests.lock:
        limits = _requests.limits
        if not limits:
            _requests.users_limits = [library.num_threads for library in _libraries()]
        if settings().n_threads is None:  # The user's own limit on BLAS then holds.
            limit = min(limit, max(_requests.users_limits, default=limit))
        limits.append(limit)
        _requests.apply()
    try:
        yield
    finally:
        with _requests.lock:
            del limits[-1 - limits[::-1].index(limit)]
            _requests.apply()


@cache
def _libraries() -> list[Any]:
    return [pool for pool in thread_pools() if pool.user_api == "blas"]
