"""How Arrow's types map to NumPy's, and which NumPy types kernels and results use."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from breakeven.utils.arrays import FLOAT32, FLOAT64, DType

# Arrow's own `to_pandas_dtype` needs pandas in some versions.
_CODES = "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"
_NUMBERS = {pa.from_numpy_dtype(dtype): dtype for dtype in map(np.dtype, _CODES)}


def is_text(arrow_type: pa.DataType) -> bool:
    """Whether the type holds strings, dictionary-encoded or not."""
    if pa.types.is_dictionary(arrow_type):
        return is_text(arrow_type.value_type)
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


@cache
def numeric_dtype(arrow_type: pa.DataType) -> DType | None:
    """The NumPy type of a column that has no nulls, or None if it does not hold numbers."""
    if pa.types.is_dictionary(arrow_type):
        return numeric_dtype(arrow_type.value_type)
    if pa.types.is_decimal(arrow_type) or pa.types.is_null(arrow_type):
        return FLOAT64
    return _NUMBERS.get(arrow_type)


def kernel_dtype(dtype: DType) -> DType:
    """The nearest type that both CPU and GPU kernels can read."""
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return FLOAT32 if dtype.itemsize <= 4 else FLOAT64
    return dtype.newbyteorder("=")


def float_dtype(dtype: DType) -> DType:
    """The type of results computed from `dtype`. As in scikit-learn, only float32 stays narrow."""
    return FLOAT32 if dtype == FLOAT32 else FLOAT64


def exact_float_dtype(dtype: DType) -> DType:
    """float32 if that holds every value of `dtype` exactly, and otherwise float64."""
    return FLOAT32 if np.can_cast(dtype, FLOAT32) else FLOAT64


def null_value(dtype: DType) -> Any:
    """What a null becomes in a matrix. An integer matrix has no nulls, so its 0 is never used."""
    return dtype.type(np.nan if dtype.kind == "f" else 0)
