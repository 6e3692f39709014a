"""Any source as dense blocks of float32 or float64, the only types that tree kernels read."""

from collections.abc import Iterator

import numpy as np

from breakeven.data.memory import Csr, HostMemory, Memory
from breakeven.data.source import Block, Source, exact_float
from breakeven.utils.arrays import (
    Array,
    HostArray,
)

_MOST_BLOCK_BYTES = 128 << 20


def float_blocks(source: Source, memory: Memory, absent: float = 0.0) -> Iterator[Block]:
    """Each block is valid until the next one is asked for. `absent` fills a sparse matrix."""
    matrix, real = source.matrix, exact_float(source.dtype)
    is_resident = memory.gpu_index is not None and source.gpu_index is not None
    if is_resident and matrix is not None and matrix.dtype == real:
        yield Block(matrix, 0)
        return
    dense_bytes = source.n_rows * source.n_columns * real.itemsize
    block_bytes = min(_MOST_BLOCK_BYTES, memory.block_bytes) * source.n_bytes // max(dense_bytes, 1)
    for values, first_row, _ in source.blocks(block_bytes):
        if source.is_sparse and isinstance(memory, HostMemory):
            values = _densified(values, memory, absent) if absent else values.toarray()
        values = memory.bring(values, source.dtype, transient=True)
        if isinstance(values, Csr):
            values = _densified(values, memory, absent)
        yield Block(values.astype(exact_float(values.dtype), copy=False), first_row)


def finite_blocks(
    source: Source, memory: Memory, numbers: HostArray | None = None
) -> Iterator[Block]:
    """As `float_blocks`, but infinity is refused. `numbers` are those of the rows, within X."""
    for block in float_blocks(source, memory):
        if (is_infinite := memory.xp.isinf(block.values)).any():
            row, column = np.argwhere(memory.fetch(is_infinite))[0]
            row = block.first_row + row if numbers is None else numbers[block.first_row + row]
            raise ValueError(
                f"Input X contains infinity, first in row {row} of "
                f"{source.describe_column(column)}. Clip it, or make it NaN, which means missing."
            )
        yield block


def _densified(csr: Csr, memory: Memory, absent: float) -> Array:
    xp = memory.xp
    dense = xp.full(csr.shape, absent, exact_float(csr.data.dtype))
    rows = xp.searchsorted(csr.indptr, xp.arange(len(csr.data)), side="right") - 1
    dense[rows, csr.indices] = csr.data
    return dense
