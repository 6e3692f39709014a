"""Numba's private interfaces for building dispatchers and intrinsics."""

from typing import Any

import numba
from llvmlite.binding import ffi
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from breakeven.utils.fork import hold_across_fork

# A fork waits for another thread's compilation, whose locks the child could never take. llvmlite's
# lock is also held outside compilations, by finalizers. The last lock listed is taken first.
for _lock in (ffi.lib._lock._lock, global_compiler_lock):
    hold_across_fork(_lock)


def ignore_literals(dispatcher: Any) -> Any:
    """Stop Numba from compiling a function anew for each constant argument. LLVM folds those."""
    if (resolve := getattr(dispatcher, "get_call_template", None)) is None:
        return dispatcher  # `NUMBA_DISABLE_JIT` leaves a plain function.
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher
