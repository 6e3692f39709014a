"""Reading any source as dense blocks of float32 or float64, the only input of tree kernels."""

from collections.abc import Iterator

import numpy as np

from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.memory import Csr, HostMemory, Memory
from breakeven.data.source import Block, Source
from breakeven.utils.arrays import HostArray

MAX_BLOCK_BYTES = 128 << 20


def float_blocks(source: Source, memory: Memory, absent: float = 0.0) -> Iterator[Block]:
    """Yield the rows as float blocks in `memory`. Each is valid until the next is asked for.

    `absent` is the value of the cells that a sparse matrix does not store.
    """
    matrix, dtype = source.matrix, exact_float_dtype(source.dtype)
    is_on_gpu = memory.gpu_index is not None and source.gpu_index is not None
    if is_on_gpu and matrix is not None and matrix.dtype == dtype:
        yield Block(matrix, 0)
        return
    # The limit is on the dense block, and the source counts its own bytes.
    dense_bytes = source.n_rows * source.n_columns * dtype.itemsize
    block_bytes = min(MAX_BLOCK_BYTES, memory.block_bytes) * source.n_bytes // max(dense_bytes, 1)
    for values, first_row, _ in source.blocks(block_bytes):
        if source.is_sparse and isinstance(memory, HostMemory) and not absent:
            values = values.toarray()
        values = memory.load_block(values, source.dtype, transient=True)
        if isinstance(values, Csr):
            values = memory.densify(values, slice(0, values.shape[0]), absent, dtype)
        yield Block(
            memory.xp.astype(values, exact_float_dtype(values.dtype), copy=False), first_row
        )


def finite_blocks(
    source: Source, memory: Memory, row_numbers: HostArray | None = None
) -> Iterator[Block]:
    """Yield `float_blocks`, but raise ValueError at an infinite value.

    If the source is only a part of X, `row_numbers` says where its rows are in X, for the message.
    """
    for block in float_blocks(source, memory):
        if memory.xp.any(is_infinite := memory.xp.isinf(block.values)):
            row, column = np.argwhere(memory.to_host(is_infinite))[0]
            row += block.first_row
            raise infinity_error(source, row if row_numbers is None else row_numbers[row], column)
        yield block


def infinity_error(source: Source, row: int, column: int) -> ValueError:
    return ValueError(
        f"Input X contains infinity, first in row {row} of {source.describe_column(column)}. "
        "Clip it, or make it NaN, which means missing."
    )
