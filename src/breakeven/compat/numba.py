"""Numba's private interfaces for building dispatchers and intrinsics."""

import itertools
import secrets
from typing import Any

import numba
from llvmlite.binding import ffi
from numba.core import cgutils
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler_lock import global_compiler_lock

from breakeven.utils.fork import hold_across_fork, register_at_fork

# A fork waits for another thread's compilation, whose locks the child could never take. llvmlite's
# lock is also held outside compilations, by finalizers. The last lock listed is taken first.
for _lock in (ffi.lib._lock._lock, global_compiler_lock):
    hold_across_fork(_lock)


def _make_symbols_unique() -> None:
    """Number this process's compiled functions from a random start.

    Closures of one function have symbols that differ only in that number, which Numba counts from
    1. A stored kernel would then be linked to another's closure, if two processes compiled them.
    """
    FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))


_make_symbols_unique()
register_at_fork(after_in_child=_make_symbols_unique)


def ignore_literals(dispatcher: Any) -> Any:
    """Stop Numba from compiling a function anew for each constant argument. LLVM folds those."""
    if (resolve := getattr(dispatcher, "get_call_template", None)) is None:
        return dispatcher  # `NUMBA_DISABLE_JIT` leaves a plain function.
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher
