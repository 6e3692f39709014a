"""The decorators behind all CPU kernels."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock

from breakeven.compat.numba_cache import enable_cache
from breakeven.compat.numba_compiler import Part, Root

Function = TypeVar("Function", bound=Callable[..., Any])
# In compiled code, an integer of any width.
Integer: TypeAlias = Any

_PART = {
    "error_model": "numpy",
    "fastmath": False,
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": Part,
}

# A fork waits for another thread's compilation, whose locks the child could never take.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def compiled(function: Function) -> Function:
    """Compile at first use, without the GIL, with arithmetic exactly as written."""
    return _jit(function, nogil=True)


def compiled_reordering(function: Function) -> Function:
    """As `compiled`, but sums may be reordered and fused, so that they vectorise."""
    return _jit(function, nogil=True, fastmath={"reassoc", "contract"})


def compiled_with_gil(function: Function) -> Function:
    """As `compiled`, for code that calls Python's C API."""
    return _jit(function, nogil=False)


def compiled_helper(function: Function) -> Function:
    """For what only compiled code calls. It cannot allocate, and so counts no references."""
    return _ignoring_constants(numba.njit(function, **_PART))


def compiled_inline(function: Function) -> Function:
    """As `compiled_helper`, for the bodies of hot loops."""
    return _ignoring_constants(numba.njit(function, forceinline=True, **_PART))


def _ignoring_constants(dispatcher: Any) -> Any:
    """Numba would compile it anew for each constant argument, which LLVM folds anyway."""
    if (resolve := getattr(dispatcher, "get_call_template", None)) is None:
        return dispatcher
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher


def _jit(function: Function, fastmath: set[str] | bool = False, **options: bool) -> Function:
    # fastmath is always given, or a function would inherit its first caller's.
    dispatcher = numba.njit(
        function,
        error_model="numpy",
        fastmath=fastmath,
        no_cfunc_wrapper=True,
        pipeline_class=Root,
        **options,
    )
    enable_cache(dispatcher)
    return dispatcher
