"""The arguments of the kernels in array_kernels.cu."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from breakeven.utils.arrays import GpuArray


class ElementType(IntEnum):
    """NumPy's types, by their names in upper case."""

    BOOL = 0
    INT8 = 1
    INT16 = 2
    INT32 = 3
    INT64 = 4
    UINT8 = 5
    UINT16 = 6
    UINT32 = 7
    UINT64 = 8
    FLOAT32 = 9
    FLOAT64 = 10


class Operation(IntEnum):
    """NumPy's ufuncs, by their names in upper case."""

    POSITIVE = 0  # This is a copy.
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    GREATER = 5
    EQUAL = 6
    ISINF = 7
    ISFINITE = 8
    EXP = 9


class Operand(NamedTuple):
    """A matrix of any type and strides, or else a scalar, whose `data` is null."""

    data: Annotated[GpuArray | int, "char*"] = 0
    type: int = 0
    row_stride: int = 0  # in bytes
    column_stride: int = 0
    scalar: float = 0.0


class ElementwiseCall(NamedTuple):
    """It sets `out` to `operation(a, b)`. If `rows_of_a` is an array, it selects a's rows."""

    operation: int
    type: int  # to compute in
    n_rows: int
    n_columns: int
    out: Operand
    a: Operand
    b: Operand
    rows_of_a: Operand
