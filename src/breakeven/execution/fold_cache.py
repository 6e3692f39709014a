"""What fits on one input have prepared, kept for the others while a search runs them."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_ITEMS = 4
_open: ContextVar["FoldCache | None"] = ContextVar("breakeven.shelf", default=None)


class FoldCache:
    def __init__(self, X: Any) -> None:
        self.X = X
        self._items: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    @contextmanager
    def opened(self) -> Iterator[None]:
        token = _open.set(self)
        try:
            yield
        finally:
            _open.reset(token)

    def get(self, recipe: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if recipe not in self._items:
                if len(self._items) == _MOST_ITEMS:
                    del self._items[next(iter(self._items))]
                self._items[recipe] = make()
            return self._items[recipe]


def cached_for_fold(X: Any, recipe: Hashable, make: Callable[[], T]) -> T:
    """`make()`, or in a search what it gave another fit on this X. Nobody may change that."""
    shelf = _open.get()
    return make() if shelf is None or shelf.X is not X else shelf.get(recipe, make)
