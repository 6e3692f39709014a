"""Unpacking Arrow columns into a matrix on the CPU.

A table may have thousands of small chunks. They are described by address, so that one compiled
call unpacks all the chunks of a type. `cuda/unpack.py` does the same on the GPU.
"""

from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from breakeven.cpu.intrinsics import pointer
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.data.dtypes import kernel_dtype, null_value, numeric_dtype
from breakeven.data.structs import ColumnChunk
from breakeven.utils.arrays import FLOAT32, DType, HostArray, address_of, element_strides

_MIN_CELLS_PER_THREAD = 1 << 18


class ChunkedColumns(NamedTuple):
    """Numeric columns, as one array of `ColumnChunk`s for each dtype."""

    shape: tuple[int, int]
    chunks: dict[DType, HostArray]
    owners: list[Any]  # These keep alive the buffers that the chunks point to.

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        columns, found = [], defaultdict(list)
        for index, column in enumerate(table.columns):
            dtype, casts = _kernel_casts(column.type)
            for cast in casts:
                column = column.cast(cast)
            columns.append(column)
            row = 0
            for chunk in column.chunks:
                if length := len(chunk):
                    bitmap, data = chunk.buffers()
                    values, bit = data.address + chunk.offset * dtype.itemsize, chunk.offset % 8
                    validity = bitmap.address + chunk.offset // 8 if chunk.null_count else 0
                    found[dtype].append((values, 0, validity, bit, 0, length, row, index))
                    row += length
        chunks = {dtype: np.array(found[dtype], ColumnChunk.dtype) for dtype in found}
        return cls(table.shape, chunks, columns)

    def promote_for_nulls(self, dtype: DType, min_float: DType = FLOAT32) -> DType:
        """Return `dtype`, widened to a float type if an integer column has nulls."""
        for chunk_dtype, chunks in self.chunks.items():
            if chunk_dtype.kind != "f" and chunks["validity"].any():
                dtype = np.result_type(dtype, chunk_dtype, min_float)
        return dtype


@cache
def _kernel_casts(arrow_type: pa.DataType) -> tuple[DType, tuple[pa.DataType, ...]]:
    """The dtype in which kernels read a column, and the Arrow casts that lead to it."""
    dtype = kernel_dtype(np.dtype(numeric_dtype(arrow_type)))
    kernel_type = pa.from_numpy_dtype(dtype)
    if pa.types.is_decimal(arrow_type):
        # Arrow's direct cast is not the nearest float: 0.35 becomes 0.35000000000000003.
        return dtype, (pa.string(), kernel_type)
    return dtype, () if kernel_type == arrow_type else (kernel_type,)


def unpack_chunks(chunks: HostArray, dtype: DType, out: HostArray) -> None:
    """Write `ColumnChunk`s of one `dtype` into `out`, with NaN in place of each null."""
    n_threads = team_size(chunks["length"].sum(), _MIN_CELLS_PER_THREAD)
    matrix = address_of(out), *element_strides(out)
    run_team(n_threads, _unpack, chunks, dtype.type(0), *matrix, null_value(out.dtype))


@compiled
def _unpack(
    member: Member,
    chunks: HostArray,
    example: float,  # Any value of the chunks' type.
    out: int,
    row_step: int,
    column_step: int,
    missing: float,
) -> None:
    cells = pointer(out, missing)
    # Threads take whole chunks if there are enough, and otherwise share each chunk's rows.
    by_chunk = len(chunks) >= 4 * member.size
    first, last = static_range(member, len(chunks), 1) if by_chunk else (0, len(chunks))
    for chunk in chunks[first:last]:
        start, stop = (
            (0, chunk["length"]) if by_chunk else static_range(member, chunk["length"], 64)
        )
        offset = chunk["first_row"] * row_step + chunk["column"] * column_step
        if chunk["dictionary"]:
            entries, indices = (
                pointer(chunk["dictionary"], example),
                pointer(chunk["values"], np.uint8(0)),
            )
            for row in range(start, stop):
                cells[offset + row * row_step] = entries[indices[row]]
        else:
            values = pointer(chunk["values"], example)
            for row in range(start, stop):
                cells[offset + row * row_step] = values[row]
        if chunk["validity"]:
            bitmap = pointer(chunk["validity"], np.uint8(0))
            for row in range(start, stop):
                bit = chunk["first_bit"] + row
                if not bitmap[bit >> 3] >> (bit & 7) & 1:
                    cells[offset + row * row_step] = missing
