"""`gpu_memory_limit` as a cap: under it, a call makes its arrays in a pool of that size."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple

from breakeven.cuda.gpu import Gpu
from breakeven.utils.config import settings

# A call's fixed needs are not planned, so a smaller limit only makes it stream smaller blocks.
MIN_CAP_BYTES = 64 << 20


class MemoryCap(NamedTuple):
    """One call's pool. The calls within it share that, on whichever thread they run."""

    gpu: Gpu
    pool: Any
    n_bytes: int


_current = ContextVar[MemoryCap | None]("breakeven.memory_cap", default=None)


def current_cap() -> MemoryCap | None:
    return _current.get()


def cap_for_call(gpu: Gpu) -> AbstractContextManager[None]:
    """Apply the configured limit inside a block, in which the GPU must be active."""
    if (cap := current_cap()) and cap.gpu is gpu:
        return _allocating_under(cap)
    return _new_cap(gpu, limit) if (limit := settings().gpu_memory_limit) else nullcontext()


@contextmanager
def _new_cap(gpu: Gpu, limit: int) -> Iterator[None]:
    n_bytes = max(limit, MIN_CAP_BYTES)
    cap = MemoryCap(gpu, gpu.cuda.new_pool(n_bytes), n_bytes)
    try:
        with _allocating_under(cap):
            yield
    finally:
        cap.pool.free_all_blocks()


def resumed(cap: MemoryCap | None) -> AbstractContextManager[None]:
    """Go on under the cap of a call that has returned, but keeps its state on the GPU."""
    return _allocating_under(cap) if cap else nullcontext()


@contextmanager
def _allocating_under(cap: MemoryCap) -> Iterator[None]:
    token = _current.set(cap)
    try:
        with cap.gpu.cuda.allocating_from(cap.pool):
            yield
    finally:
        _current.reset(token)
