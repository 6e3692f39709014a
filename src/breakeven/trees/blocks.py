"""Reading any source as dense blocks of float32 or float64, the only input of tree kernels."""

from collections.abc import Iterator

import numpy as np

from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.memory import Csr, HostMemory, Memory
from breakeven.data.source import Block, Source
from breakeven.utils.arrays import Array, HostArray

_MAX_BLOCK_BYTES = 128 << 20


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
    block_bytes = min(_MAX_BLOCK_BYTES, memory.block_bytes) * source.n_bytes // max(dense_bytes, 1)
    for values, first_row, _ in source.blocks(block_bytes):
        if source.is_sparse and isinstance(memory, HostMemory):
            values = _to_dense(values, memory, absent) if absent else values.toarray()
        values = memory.load_block(values, source.dtype, transient=True)
        if isinstance(values, Csr):
            values = _to_dense(values, memory, absent)
        yield Block(values.astype(exact_float_dtype(values.dtype), copy=False), first_row)


def finite_blocks(
    source: Source, memory: Memory, row_numbers: HostArray | None = None
) -> Iterator[Block]:
    """Yield `float_blocks`, but raise ValueError at an infinite value.

    If the source is only a part of X, `row_numbers` says where its rows are in X, for the message.
    """
    for block in float_blocks(source, memory):
        if (is_infinite := memory.xp.isinf(block.values)).any():
            row, column = np.argwhere(memory.to_host(is_infinite))[0]
            row += block.first_row
            row = row if row_numbers is None else row_numbers[row]
            raise ValueError(
                f"Input X contains infinity, first in row {row} of "
                f"{source.describe_column(column)}. Clip it, or make it NaN, which means missing."
            )
        yield block


def _to_dense(csr: Csr, memory: Memory, absent: float) -> Array:
    xp = memory.xp
    dense = xp.full(csr.shape, absent, exact_float_dtype(csr.data.dtype))
    rows = xp.searchsorted(csr.indptr, xp.arange(len(csr.data)), side="right") - 1
    dense[rows, csr.indices] = csr.data
    return dense
