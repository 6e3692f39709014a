"""Raw memory, atomics and C calls for compiled code. Addresses are plain 64-bit integers."""

import sys
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from breakeven.compat.numba import cgutils

_WORD = ir.IntType(64)

IS_WINDOWS = sys.platform == "win32"

sched_yield = types.ExternalFunction(
    "SwitchToThread" if IS_WINDOWS else "sched_yield", types.int32()
)
# Windows has neither this nor the clock of `monotonic_ns`.
usleep = types.ExternalFunction("usleep", types.int32(types.uint32))
memcpy = types.ExternalFunction("memcpy", types.intp(types.intp, types.intp, types.intp))

# The locks of Python's stable C API need no GIL, and any thread may release one.
acquire_lock = types.ExternalFunction("PyThread_acquire_lock", types.intc(types.intp, types.intc))
release_lock = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))


@intrinsic
def pointer(typing: Any, address: Any, example: Any) -> Any:
    """A pointer to values of the same type as `example`."""
    result = types.CPointer(example)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, example), generate


def _word_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _WORD.as_pointer())


@intrinsic
def load_word(typing: Any, array: Any, start: Any) -> Any:
    """Read eight bytes from an index of a contiguous array, with no alignment and no check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _word_pointer(context, builder, signature, arguments), align=1, typ=_WORD
        )

    return types.uint64(array, types.int64), generate


@intrinsic
def store_word(typing: Any, array: Any, start: Any, word: Any) -> Any:
    """Write eight bytes, as `load_word` reads them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _word_pointer(context, builder, signature, arguments), align=1)

    return types.void(array, types.int64, types.uint64), generate


@intrinsic
def atomic_add(typing: Any, address: Any, amount: Any) -> Any:
    """Add to the 64-bit integer at `address`, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.inttoptr(arguments[0], _WORD.as_pointer())
        return builder.atomic_rmw("add", word, arguments[1], "seq_cst")

    return types.int64(types.int64, types.int64), generate


@intrinsic
def atomic_load(typing: Any, address: Any) -> Any:
    """Read the 64-bit integer at `address`, with acquire ordering."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.inttoptr(arguments[0], _WORD.as_pointer())
        return builder.load_atomic(word, "acquire", 8, typ=_WORD)

    return types.int64(types.int64), generate


@intrinsic
def monotonic_ns(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        timespec, c_int = cgutils.alloca_once(builder, _WORD, 2), ir.IntType(32)
        kind = ir.FunctionType(c_int, [c_int, timespec.type])
        function = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(function, [c_int(time.CLOCK_MONOTONIC), timespec])
        seconds, nanoseconds = (builder.load(builder.gep(timespec, [_WORD(i)])) for i in range(2))
        return builder.add(builder.mul(seconds, _WORD(10**9)), nanoseconds)

    return types.int64(), generate


@intrinsic
def call_c(typing: Any, function: Any, words: Any) -> Any:
    """Call the C function at an address with a tuple of 64-bit words; it returns an int.

    Unlike a ctypes global, an address that is passed in leaves the caller cacheable.
    """
    count = len(words)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(ir.IntType(32), [_WORD] * count)
        callee = builder.inttoptr(arguments[0], prototype.as_pointer())
        return builder.call(callee, [builder.extract_value(arguments[1], i) for i in range(count)])

    return types.int32(types.int64, types.UniTuple(types.int64, count)), generate


@intrinsic
def unlikely(typing: Any, condition: Any) -> Any:
    """The condition, with a hint that keeps the code which it guards out of the hot loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = arguments[0].type
        expect = builder.module.declare_intrinsic(
            "llvm.expect", [bit], ir.FunctionType(bit, [bit, bit])
        )
        return builder.call(expect, [arguments[0], bit(0)])

    return types.boolean(types.boolean), generate
