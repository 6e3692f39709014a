"""A block of Arrow columns, described by address so that kernels can unpack it in one call."""

from collections import defaultdict
from functools import cache

import numpy as np
import pyarrow as pa

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.utils.arrays import FLOAT32, FLOAT64, DType, HostArray, address_of, element_strides

# One chunk of one column. `validity` is 0 or the address of a bitmap, read from `first_bit` on.
RUN = np.dtype(
    [
        (field, np.int64)
        for field in ("values", "validity", "first_bit", "length", "first_row", "column")
    ]
)
_LEAST_SHARE_CELLS = 1 << 18


@cache
def numeric_dtype(arrow_type: pa.DataType) -> DType | None:
    """The NumPy type of a column without nulls; None if it does not hold numbers."""
    if pa.types.is_dictionary(arrow_type):
        return numeric_dtype(arrow_type.value_type)
    if pa.types.is_decimal(arrow_type) or pa.types.is_null(arrow_type):
        return FLOAT64
    plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return (
        np.dtype(arrow_type.to_pandas_dtype()) if any(test(arrow_type) for test in plain) else None
    )


def kernel_dtype(dtype: DType) -> DType:
    """The nearest type that CPU and GPU kernels both read."""
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind == "f":
        return FLOAT32 if dtype.itemsize <= 4 else FLOAT64
    return dtype.newbyteorder("=")


@cache
def _stored_as(arrow_type: pa.DataType) -> tuple[DType, tuple[pa.DataType, ...]]:
    """The type that kernels read a column in, and the casts that it needs first."""
    dtype = kernel_dtype(np.dtype(numeric_dtype(arrow_type)))
    plain_type = pa.from_numpy_dtype(dtype)
    if pa.types.is_decimal(arrow_type):
        # Arrow's direct cast is not the nearest float: 0.35 becomes 0.35000000000000003.
        return dtype, (pa.string(), plain_type)
    return dtype, () if plain_type == arrow_type else (plain_type,)


class Columns:
    """The numeric columns of an Arrow table, as one array of `RUN`s for each type."""

    def __init__(self, table: pa.Table) -> None:
        self.shape: tuple[int, int] = table.shape
        self._owners = []
        runs = defaultdict(list)
        for position, column in enumerate(table.columns):
            dtype, casts = _stored_as(column.type)
            for cast in casts:
                column = column.cast(cast)
            self._owners.append(column)
            row = 0
            for chunk in column.chunks:
                if length := len(chunk):
                    bitmap, data = chunk.buffers()
                    values = data.address + chunk.offset * dtype.itemsize
                    validity = bitmap.address + chunk.offset // 8 if chunk.null_count else 0
                    runs[dtype].append((values, validity, chunk.offset % 8, length, row, position))
                    row += length
        self.runs: dict[DType, HostArray] = {
            dtype: np.array(listed, RUN) for dtype, listed in runs.items()
        }

    def widen(self, dtype: DType, least_float: DType = FLOAT32) -> DType:
        """`dtype`, or what it must become to hold NaN in place of an integer column's nulls."""
        for own_dtype, runs in self.runs.items():
            if own_dtype.kind != "f" and runs["validity"].any():
                dtype = np.result_type(dtype, own_dtype, least_float)
        return dtype

    def unpack(self, out: HostArray) -> None:
        for dtype, runs in self.runs.items():
            size = team_size(runs["length"].sum(), _LEAST_SHARE_CELLS)
            missing = out.dtype.type(np.nan if out.dtype.kind == "f" else 0)
            run_team(
                size, _unpack, runs, dtype.type(0), address_of(out), *element_strides(out), missing
            )


@compiled
def _unpack(
    member: Member,
    runs: HostArray,
    example: float,
    out: int,
    row_step: int,
    column_step: int,
    missing: float,
) -> None:
    cells = pointer(out, missing)
    by_run = len(runs) >= 4 * member.size
    first, last = share(member, len(runs), 1) if by_run else (0, len(runs))
    for run in runs[first:last]:
        start, stop = (0, run["length"]) if by_run else share(member, run["length"], 64)
        values = pointer(run["values"], example)
        corner = run["first_row"] * row_step + run["column"] * column_step
        for row in range(start, stop):
            cells[corner + row * row_step] = values[row]
        if run["validity"]:
            bitmap = pointer(run["validity"], np.uint8(0))
            for row in range(start, stop):
                bit = run["first_bit"] + row
                if not bitmap[bit >> 3] >> (bit & 7) & 1:
                    cells[corner + row * row_step] = missing
