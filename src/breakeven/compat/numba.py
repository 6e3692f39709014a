"""Numba's private interfaces for building dispatchers and intrinsics."""

import os
from typing import Any

import numba
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

# A fork waits for another thread's compilation, whose locks the child could never take.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def ignore_literals(dispatcher: Any) -> Any:
    """Stop Numba from compiling a function anew for each constant argument. LLVM folds those."""
    if (resolve := getattr(dispatcher, "get_call_template", None)) is None:
        return dispatcher
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher
