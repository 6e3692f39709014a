"""Floating-point functions without branches or calls, so that loops over them vectorise."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_KEY = ir.IntType(32)
# Each float width has its mantissa bits, its exponent bias, and the length of its Taylor series.
_FORMATS = {32: (23, 127, 8), 64: (52, 1023, 14)}


@intrinsic
def exp2_negative(typing: Any, exponent: Any) -> Any:
    """`2 ** min(exponent, 0)`, clamped from below so that products with it are never denormal."""
    n_mantissa_bits, bias, n_terms = _FORMATS[exponent.bitwidth]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, integer = arguments[0].type, ir.IntType(exponent.bitwidth)
        fuse = builder.module.declare_intrinsic(
            "llvm.fmuladd", [real], ir.FunctionType(real, [real] * 3)
        )
        x, lowest = arguments[0], real(-bias // 2)
        x = builder.select(builder.fcmp_ordered("<", real(0), x), real(0), x)
        x = builder.select(builder.fcmp_ordered(">", lowest, x), lowest, x)
        # Adding this rounds to a whole power, and leaves it in the low bits with its bias.
        shifter = real(1.5 * 2**n_mantissa_bits + bias)
        shifted = builder.fadd(x, shifter)
        rest = builder.fsub(x, builder.fsub(shifted, shifter))
        terms = [real(math.log(2) ** power / math.factorial(power)) for power in range(n_terms)]
        series = terms.pop()
        while terms:
            series = builder.call(fuse, [series, rest, terms.pop()])
        scale = builder.shl(builder.bitcast(shifted, integer), integer(n_mantissa_bits))
        return builder.fmul(series, builder.bitcast(scale, real))

    return exponent(exponent), generate


@intrinsic
def argmax_key(typing: Any, value: Any, index: Any, mask: Any) -> Any:
    """An int32 that sorts like the float32 `value`, with `index` in the low bits that `mask` sets.

    A plain maximum of such keys vectorises, and also tells where the maximum was found.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _KEY)
        ordered = builder.xor(bits, builder.lshr(builder.ashr(bits, _KEY(31)), _KEY(1)))
        return builder.or_(builder.and_(ordered, builder.not_(arguments[2])), arguments[1])

    return types.int32(types.float32, types.int32, types.int32), generate
