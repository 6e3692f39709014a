"""Structs that Python and CUDA share, defined once in Python.

A kernel file says `#include "svm/structs.py"`, and gets C++ declarations of all that the module
defines, in the module's order:

- an upper-case int or float becomes a `constexpr`;
- an `IntEnum` becomes an unscoped `enum`;
- a `Record` becomes a struct for arrays in memory, and has the matching NumPy `dtype`;
- a `NamedTuple` becomes a struct of 8-byte fields, which `struct_argument` passes by value.

    class Sums(Record):                    struct Sums {
        gradient: np.int64                   int64 gradient;
                                           };
    class Node(Sums, align=16):            struct __align__(16) Node : Sums {
        bins: Annotated[np.uint8, 24]        uint8 bins[24];
                                           };
    class Batch(NamedTuple):               struct Batch {
        n_rows: int                          int64 n_rows;
        nodes: Annotated[Array, "Node*"]     Node* nodes;
                                           };
"""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache
from inspect import get_annotations
from itertools import chain
from types import ModuleType
from typing import Any, ClassVar, get_args, get_type_hints

import numpy as np

from breakeven.utils.arrays import DType, GpuArray, HostArray, address_of, element_strides, round_up

_NUMBERS = int, float, np.generic
_SCALARS = {int: "int64", float: "float64"}


class Record:
    """The layout of one element of a structured array. A base class's fields come first.

    End a derived record with a wide field. NVRTC copies one that ends in padding in small pieces.
    """

    dtype: ClassVar[DType]
    align: ClassVar[int]

    def __init_subclass__(cls, align: int = 1) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = [(name, *_type_and_length(hint)) for name, hint in hints.items()][2:]
        packed = np.dtype([(name, np.dtype(kind), length) for name, kind, length in fields], True)
        layout: Any = {"names": packed.names, "formats": [packed[name] for name, *_ in fields]}
        cls.dtype = np.dtype(layout | {"itemsize": round_up(packed.itemsize, align)}, align=True)
        cls.align = align


def declarations(module: ModuleType) -> str:
    """The C++ form of a module's constants, enums and structs."""
    return "\n".join(chain.from_iterable(_declare(module, *item) for item in vars(module).items()))


def _declare(module: ModuleType, name: str, value: Any) -> Iterator[str]:
    if name.isupper() and isinstance(value, _NUMBERS) and not name.startswith("_"):
        suffix = "f" * isinstance(value, np.float32)
        yield f"constexpr auto {name} = {value}{suffix};"
    elif not isinstance(value, type) or value.__module__ != module.__name__:
        return
    elif issubclass(value, IntEnum):
        yield f"enum {name} {{ {', '.join(f'{item.name} = {item.value}' for item in value)} }};"
    elif issubclass(value, Record):
        base, align = value.__bases__[0], f"__align__({value.align}) " * (value.align > 1)
        yield f"struct {align}{name}{'' if base is Record else f' : {base.__name__}'} {{"
        for field, hint in get_annotations(value).items():
            kind, length = _type_and_length(hint)
            c_type = kind.__name__ if issubclass(kind, Record) else np.dtype(kind).name
            yield f"  {c_type} {field}{''.join(f'[{size}]' for size in length)};"
        yield f"}};\nstatic_assert(sizeof({name}) == {value.dtype.itemsize});"
    else:
        yield f"struct {name} {{"
        for field, hint in get_annotations(value).items():
            # An array's annotation ends with its pointer type.
            c_type = get_args(hint)[-1] if get_args(hint) else _SCALARS.get(hint, hint.__name__)
            yield f"  {c_type} {field};"
        yield "};"


def _type_and_length(hint: Any) -> tuple[Any, tuple[int, ...]]:
    kind, *length = get_args(hint) or [hint]
    return kind, tuple(length)


def struct_argument(*parts: Sequence[GpuArray | int | float]) -> HostArray:
    """Pack tuples end to end into one struct of 8-byte fields, for a kernel to take by value.

    A field is float64 only if its NamedTuple declares it `float`. Others are pointers or int64.
    """
    codes = "".join(_field_codes(type(part), len(part)) for part in parts)
    words = (field if isinstance(field, _NUMBERS) else address_of(field) for field in chain(*parts))
    packed = struct.pack(codes, *words)
    return np.frombuffer(packed, f"V{len(packed)}")  # Named fields would slow every launch.


@cache
def _field_codes(kind: type[Any], n_fields: int) -> str:
    hints = get_type_hints(kind).values() or [int] * n_fields
    return "".join("d" if hint is float else "q" for hint in hints)


def matrix_argument(matrix: GpuArray) -> HostArray:
    """A 2-D GPU array as the prelude's `Matrix`."""
    return struct_argument([matrix, *matrix.shape, *element_strides(matrix)])


NO_MATRIX = struct_argument([0] * 5)  # It has no rows or columns.
