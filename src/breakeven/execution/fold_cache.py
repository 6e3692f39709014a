"""A cache through which a search's fits on one fold share prepared data, such as bins."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from sklearn.utils import check_random_state

T = TypeVar("T")
_MAX_ENTRIES = 4
_active: ContextVar["FoldCache | None"] = ContextVar("breakeven.fold_cache", default=None)


class FoldCache:
    """What has been prepared from one fold's training rows, `X`. The oldest entry goes first."""

    def __init__(self, X: Any) -> None:
        self.X = X
        self._entries: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Serve `cached_for_fold` in this thread, inside a block."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._entries:
                if len(self._entries) == _MAX_ENTRIES:
                    del self._entries[next(iter(self._entries))]
                self._entries[key] = make()
            return self._entries[key]


class PreparedFold(NamedTuple):
    """A fold's training data, and the X that its models are scored on."""

    cache: FoldCache
    y: Any
    fit_options: dict[str, Any]
    eval_data: Any


class KeptFolds:
    """The folds of one input, kept from one sweep to the next."""

    def __init__(self, n_folds: int) -> None:
        self.n_folds = n_folds
        self.seed = check_random_state(None).randint(2**31)  # The bins depend on it.
        # The one key says where, and in which form, the last sweep held them. Each has its number.
        self.by_form: dict[Hashable, dict[int, PreparedFold]] = {}


def cached_for_fold(X: Any, key: Hashable, make: Callable[[], T]) -> T:
    """Return `make()`, or its cached result for this X and `key`. Do not change the result."""
    cache = _active.get()
    return cache.get(key, make) if cache and is_shared(X) else make()


def is_shared(X: Any) -> bool:
    """Whether other fits may get the same results from `cached_for_fold`."""
    return (cache := _active.get()) is not None and cache.X is X
