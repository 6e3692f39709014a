"""A replacement for Numba's disk cache, which stores functions in `utils/code_cache.py`.

Numba's cache numbers a function's variants in an index that it rewrites without a lock, so two
processes can leave one variant's code under another's signature. It also misses changes to a
callee in another file, and ignores a folder that it cannot write to.
"""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from breakeven.compat.numba_target import Target, loadable_targets, own_target
from breakeven.utils.code_cache import CacheEntry
from breakeven.utils.source_digest import module_digest


def enable_cache(dispatcher: Any) -> None:
    """Cache a function's code, unless this Numba lacks the private methods that store it."""
    if hasattr(CompileResult, "_reduce") and hasattr(CompileResult, "_rebuild"):
        dispatcher._cache = _FunctionCache(dispatcher.py_func)


class _FunctionCache(NullCache):
    """Numba's cache interface for one function, with an entry for each signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}".removeprefix("breakeven.")
        self._path = Path(function.__code__.co_filename)

    def load_overload(self, arguments: tuple[Any, ...], context: Any) -> Any:
        codes = (self._entry(arguments, target).load() for target in loadable_targets())
        if (code := next(filter(None, codes), None)) is None:
            return None
        # Stored code needs only Numba's runtime. `context.refresh()` would import its compiler too.
        rtsys.initialize(context)
        signature, parts = pickle.loads(code)
        # The key has only the types' names, which two classes may share.
        return CompileResult._rebuild(context, *parts) if signature == arguments else None

    def save_overload(self, arguments: tuple[Any, ...], result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Addresses hold in one process only.
            self._entry(arguments, own_target()).save(dumps((arguments, result._reduce())))

    def _entry(self, arguments: tuple[Any, ...], target: Target) -> CacheEntry:
        variant = list(map(str, arguments)), target.processor, target.features
        return CacheEntry(self._name, variant, (module_digest(self._path), target.software))
