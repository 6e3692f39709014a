"""The decorators that compile all CPU kernels with Numba."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba

from breakeven.compat.numba import ignore_literals
from breakeven.compat.numba_cache import enable_cache
from breakeven.compat.numba_compiler import HelperCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
# In compiled code, this is an integer of any width.
Integer: TypeAlias = Any

# fastmath is always given, or a function would inherit its first caller's.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_REORDERING = {"reassoc", "contract"}
_HELPER_OPTIONS = _OPTIONS | {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "pipeline_class": HelperCompiler,
}


def compiled(function: Function) -> Function:
    """Compile a kernel at first use. It runs without the GIL, with arithmetic as written."""
    return _compile_kernel(function)


def compiled_reordering(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered and fused, so that they vectorise."""
    return _compile_kernel(function, fastmath=_REORDERING)


def compiled_helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate or return arrays."""
    return ignore_literals(numba.njit(function, **_HELPER_OPTIONS))


def compiled_inline(function: Function) -> Function:
    """Compile a helper that is always inlined, for the body of a hot loop."""
    return ignore_literals(numba.njit(function, forceinline=True, **_HELPER_OPTIONS))


def compiled_reordering_inline(function: Function) -> Function:
    """Compile an inlined helper whose sums may be reordered and fused."""
    options = _HELPER_OPTIONS | {"fastmath": _REORDERING}
    return ignore_literals(numba.njit(function, forceinline=True, **options))


def _compile_kernel(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(
        function, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS | options
    )
    enable_cache(dispatcher)
    return dispatcher
