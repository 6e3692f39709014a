"""A replacement for Numba's disk cache, which stores functions in `utils/code_cache.py`.

Numba's cache numbers a function's variants in an index that it rewrites without a lock, so two
processes can leave one variant's code under another's signature. It also misses changes to a
callee in another file, and ignores a folder that it cannot write to.
"""

import pickle
import sys
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from breakeven.utils.code_cache import CacheEntry


def enable_cache(dispatcher: Any) -> None:
    """Cache a function's code, unless this Numba lacks the private methods that store it."""
    if hasattr(CompileResult, "_reduce") and hasattr(CompileResult, "_rebuild"):
        dispatcher._cache = _FunctionCache(dispatcher.py_func)


class _FunctionCache(NullCache):
    """Numba's cache interface for one function, with an entry for each signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}".removeprefix("breakeven.")

    def load_overload(self, arguments: tuple[Any, ...], context: Any) -> Any:
        context.refresh()
        if (code := self._entry(arguments, context.codegen()).load()) is None:
            return None
        signature, parts = pickle.loads(code)
        # The key has only the types' names, which two classes may share.
        return CompileResult._rebuild(context, *parts) if signature == arguments else None

    def save_overload(self, arguments: tuple[Any, ...], result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Addresses hold in one process only.
            self._entry(arguments, result.codegen).save(dumps((arguments, result._reduce())))

    def _entry(self, arguments: tuple[Any, ...], codegen: Any) -> CacheEntry:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        processor, checks_bounds = codegen.magic_tuple(), numba.config.BOUNDSCHECK
        key = list(map(str, arguments)), versions, processor, checks_bounds
        return CacheEntry(self._name, key)
