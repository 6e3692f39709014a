"""Explicit SIMD vectors for compiled code, where LLVM would not vectorise a loop by itself.

Vectors support arithmetic, comparisons and bit operators, with each other and with scalars. Each
lane gets exactly the scalar result. LLVM maps them to the registers that the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from breakeven.compat.numba import cgutils

# This is a vector, or a scalar in code that serves both.
Lanes: TypeAlias = Any

_INDEX = ir.IntType(32)
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
}
# Each operator has one LLVM instruction for integers, and one for floats.
_ARITHMETIC = {
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: (None, "fdiv"),
    operator.and_: ("and_", None),
    operator.or_: ("or_", None),
    operator.xor: ("xor", None),
    operator.rshift: ("ashr", None),
}


class _Vector(types.Type):
    """Numba's type for `count` lanes of `dtype`."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba to hold a vector as an LLVM vector."""

    def __init__(self, manager: Any, vector: _Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    order = ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, order)


def _broadcast(context: Any, builder: Any, value: Any, numba_type: Any, wanted: Any) -> Any:
    if numba_type == wanted:
        return value
    if not isinstance(wanted, _Vector):
        return context.cast(builder, value, numba_type, wanted)
    lane = context.cast(builder, value, numba_type, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), lane, _INDEX(0))
    return _shuffle(builder, first, [0] * wanted.count)


def _vector_among(*numba_types: Any) -> _Vector | None:
    return next((numba_type for numba_type in numba_types if isinstance(numba_type, _Vector)), None)


def _define_operator(function: Callable[..., Any]) -> None:
    def result_type(left: Any, right: Any) -> _Vector | None:
        vector = _vector_among(left, right)
        return vector and _Vector(types.boolean, vector.count) if is_comparison else vector

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector: Any = _vector_among(*signature.args)
        left, right = (
            _broadcast(context, builder, value, numba_type, vector)
            for value, numba_type in zip(arguments, signature.args, strict=True)
        )
        is_float = isinstance(vector.dtype, types.Float)
        if is_comparison:
            is_signed = getattr(vector.dtype, "signed", False)
            as_integers = builder.icmp_signed if is_signed else builder.icmp_unsigned
            compare = builder.fcmp_ordered if is_float else as_integers
            return compare(_COMPARISONS[function], left, right)
        return getattr(builder, str(_ARITHMETIC[function][is_float]))(left, right)

    is_comparison = function in _COMPARISONS
    type_callable(function)(lambda context: result_type)
    for other in (_Vector, types.Number, types.Boolean):
        lower_builtin(function, _Vector, other)(generate)
        if other is not _Vector:
            lower_builtin(function, other, _Vector)(generate)


for _function in (*_COMPARISONS, *_ARITHMETIC):
    _define_operator(_function)


def _element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Load `count` values from a contiguous array at the flat index `start`. `count` is fixed."""
    vector = _Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        llvm_type = context.get_value_type(vector)
        address = builder.bitcast(_element_pointer(context, builder, *call), llvm_type.as_pointer())
        return builder.load(address, align=1, typ=llvm_type)

    return vector(array, types.int64, count), generate


def _store(array: Any, vector: Any, is_nontemporal: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        llvm_type = arguments[2].type
        address = builder.bitcast(
            _element_pointer(context, builder, signature, arguments), llvm_type.as_pointer()
        )
        stored = builder.store(arguments[2], address, align=1)
        if is_nontemporal:
            stored.align = context.get_abi_sizeof(llvm_type)
            stored.set_metadata("nontemporal", builder.module.add_metadata([_INDEX(1)]))

    return (
        (types.void(array, types.int64, vector), generate) if array.dtype == vector.dtype else None
    )


@intrinsic
def store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Store a vector in a contiguous array, at the flat index `start`."""
    return _store(array, vector, is_nontemporal=False)


@intrinsic
def store_nontemporal(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Store past the caches, at an address that is a multiple of the vector's size.

    Other threads and devices may not see it before `store_fence`.
    """
    return _store(array, vector, is_nontemporal=True)


@intrinsic
def store_fence(typing: Any) -> Any:
    """Make all that `store_nontemporal` wrote visible. On x86, LLVM's fences do not promise it."""

    def generate(context: Any, builder: Any, *call: Any) -> None:
        if builder.module.triple.startswith("x86"):
            prototype, name = ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse.sfence"
            builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), [])
        else:
            builder.fence("release")

    return types.void(), generate


@intrinsic
def prefetch(typing: Any, array: Any, start: Any) -> Any:
    """Start fetching the cache line that `load` would read."""

    def generate(context: Any, builder: Any, *call: Any) -> None:
        address = builder.bitcast(_element_pointer(context, builder, *call), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        for_reading, into_second_level, as_data = _INDEX(0), _INDEX(2), _INDEX(1)
        builder.call(function, [address, for_reading, into_second_level, as_data])

    return types.void(array, types.int64), generate


@intrinsic(prefer_literal=True)
def repeat(typing: Any, value: Any, count: Any) -> Any:
    """A vector with the value in each of `count` lanes."""
    vector = _Vector(types.unliteral(value), count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[0], value, vector)

    return vector(value, count), generate


@intrinsic
def pair(typing: Any, first: Any, second: Any) -> Any:
    """A vector of two lanes."""
    vector = _Vector(first, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = _broadcast(context, builder, arguments[0], first, vector)
        return builder.insert_element(both, arguments[1], _INDEX(1))

    return vector(first, first), generate


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Select by lane, like `np.where`. On scalars, it selects without a branch."""
    result = _vector_among(chosen, otherwise) or typing.unify_types(chosen, otherwise)
    if isinstance(condition, _Vector) and not isinstance(result, _Vector):
        result = _Vector(result, condition.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _broadcast(context, builder, arguments[1], chosen, result)
        second = _broadcast(context, builder, arguments[2], otherwise, result)
        return builder.select(arguments[0], first, second)

    return result(condition, chosen, otherwise), generate


@intrinsic
def as_float(typing: Any, integers: Any) -> Any:
    """Convert a signed integer, or a vector of them, to float64."""
    is_vector = isinstance(integers, _Vector)
    result = _Vector(types.float64, integers.count) if is_vector else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(result))

    return result(integers), generate


@intrinsic
def unzip(typing: Any, vector: Any) -> Any:
    """Split a vector into its even lanes and its odd lanes."""
    result = types.UniTuple(_Vector(vector.dtype, vector.count // 2), 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = [_shuffle(builder, arguments[0], range(odd, vector.count, 2)) for odd in (0, 1)]
        return context.make_tuple(builder, result, halves)

    return result(vector), generate


@intrinsic
def lane(typing: Any, vector: Any, position: Any) -> Any:
    """Extract one lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return vector.dtype(vector, types.int64), generate


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    """Whether any lane of a comparison's result is true."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), generate
