"""A source made ready for many passes: held in memory if it fits, and streamed if not."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from breakeven.data.columns import Columns, kernel_dtype
from breakeven.data.memory import Csr, HostMemory, Memory
from breakeven.data.source import Block, Source
from breakeven.utils.arrays import FLOAT32, Array, DType, slices
from breakeven.utils.progress import progress

# The rest is left for the algorithm's own arrays.
RESIDENT_SHARE = 0.6
# Compiled code does not see Ctrl-C, so even resident host data is visited in parts.
_HOST_PASS_BYTES = 1 << 30


@dataclass(frozen=True)
class Dataset:
    source: Source
    memory: Memory
    resident: Any = None

    @classmethod
    def prepare(cls, source: Source, memory: Memory) -> "Dataset":
        """For work that reads the data more than once. For a single pass, use `streamed`."""
        if _is_usable_in_place(source, memory):
            return cls.streamed(source, memory)
        if source.is_in_parts and source.gpu_index == memory.gpu_index:
            return cls(source, memory)
        limit = RESIDENT_SHARE * memory.capacity
        if source.n_bytes * kernel_dtype(source.dtype).itemsize / source.dtype.itemsize > limit:
            return cls(source, memory)
        if source.matrix is not None:
            return cls(source, memory, memory.bring(source.matrix, source.dtype))
        if source.is_sparse:
            return cls(source, memory)
        try:
            return cls(source, memory, gather(source, memory, limit=limit))
        except _OutgrewLimitError:
            return cls(source, memory)

    @classmethod
    def streamed(cls, source: Source, memory: Memory) -> "Dataset":
        if _is_usable_in_place(source, memory):
            return cls(source, memory, memory.bring(source.matrix, source.dtype))
        return cls(source, memory)

    def blocks(self) -> Iterator[Block]:
        """Blocks in this memory. A streamed block is valid until the next one is asked for."""
        if self.resident is None:
            for values, first_row, _ in self.source.blocks(self.memory.block_bytes):
                yield Block(self.memory.bring(values, self.source.dtype, transient=True), first_row)
        elif isinstance(self.resident, np.ndarray):
            for rows in slices(len(self.resident), _HOST_PASS_BYTES // self.resident[0].nbytes):
                yield Block(self.resident[rows], rows.start)
        else:
            yield Block(self.resident, 0)

    def select(self, columns: slice) -> "Dataset":
        source = self.source.select(range(self.source.n_columns)[columns])
        if self.resident is None or isinstance(self.resident, Csr):
            return Dataset(source, self.memory)
        return Dataset(source, self.memory, self.resident[:, columns])


class _OutgrewLimitError(Exception):
    pass


def gather(
    source: Source, memory: Memory, least_float: DType = FLOAT32, limit: float = np.inf
) -> Array:
    """The source as one dense matrix. Integers stay narrow until a null turns up among them."""
    order = "C" if source.is_sparse else "F"
    matrix = memory.xp.empty(source.shape, kernel_dtype(source.dtype), order=order)
    if not matrix.size:
        return matrix
    with progress("Reading", matrix.size) as advance:
        for piece in source.pieces(_piece_bytes(source, memory)):
            if isinstance(piece.values, Columns):
                dtype = piece.values.widen(matrix.dtype, least_float)
                if matrix.size * dtype.itemsize > limit:
                    raise _OutgrewLimitError
                with np.errstate(invalid="ignore"):  # Cells not yet written hold anything.
                    matrix = matrix.astype(dtype, copy=False)
            cells = matrix[piece.rows, piece.columns]
            memory.place(piece.values, cells)
            advance(cells.size)
    return matrix


def _piece_bytes(source: Source, memory: Memory) -> int:
    """Sparse pieces grow as they are made dense."""
    return memory.block_bytes * source.n_stored // (source.n_rows * source.n_columns)


def _is_usable_in_place(source: Source, memory: Memory) -> bool:
    matrix = source.matrix
    if matrix is None or source.gpu_index != memory.gpu_index:
        return False
    if source.is_sparse:
        return isinstance(memory, HostMemory)
    return matrix.dtype in (kernel_dtype(matrix.dtype), bool)
