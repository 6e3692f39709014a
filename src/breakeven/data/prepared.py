"""`PreparedSource`: a source that is held in memory if it fits, and streamed if it does not."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from breakeven.data.dtypes import kernel_dtype
from breakeven.data.memory import Csr, HostMemory, Memory
from breakeven.data.source import Block, Source
from breakeven.data.unpack import ChunkedColumns
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, slices
from breakeven.utils.progress import progress

# Data may fill this fraction of a memory. The rest is left for the algorithm's own arrays.
MAX_RESIDENT_FRACTION = 0.6
# Compiled code does not see Ctrl-C, so even resident host data is visited in blocks.
_RESIDENT_BLOCK_BYTES = 1 << 30


@dataclass(frozen=True)
class PreparedSource:
    """A source, and the memory in which its blocks are wanted."""

    source: Source
    memory: Memory
    resident: Any = None  # The whole matrix in `memory`, or None if each pass reads the source.

    @classmethod
    def prepare(cls, source: Source, memory: Memory) -> Self:
        """Prepare for several passes, by loading the source into `memory` if it fits."""
        if _is_usable_in_place(source, memory):
            return cls.streamed(source, memory)
        if source.has_resident_blocks and source.gpu_index == memory.gpu_index:
            return cls(source, memory)
        max_bytes = MAX_RESIDENT_FRACTION * memory.capacity
        if source.n_bytes * kernel_dtype(source.dtype).itemsize / source.dtype.itemsize > max_bytes:
            return cls(source, memory)
        if source.matrix is not None:
            return cls(source, memory, memory.load_block(source.matrix, source.dtype))
        if source.is_sparse:
            return cls(source, memory)
        try:
            return cls(source, memory, materialize(source, memory, max_bytes=max_bytes))
        except _MatrixTooLargeError:
            return cls(source, memory)

    @classmethod
    def streamed(cls, source: Source, memory: Memory) -> Self:
        """Prepare for a single pass, which gains nothing from loading the source first."""
        if _is_usable_in_place(source, memory):
            return cls(source, memory, memory.load_block(source.matrix, source.dtype))
        return cls(source, memory)

    def blocks(self) -> Iterator[Block]:
        """Yield blocks of rows in `memory`. A streamed one is valid until the next is requested."""
        if self.resident is None:
            for values, first_row, _ in self.source.blocks(self.memory.block_bytes):
                loaded = self.memory.load_block(values, self.source.dtype, transient=True)
                yield Block(loaded, first_row)
        elif isinstance(matrix := self.resident, np.ndarray):
            for rows in slices(len(matrix), _RESIDENT_BLOCK_BYTES // matrix[0].nbytes):
                yield Block(matrix[rows], rows.start)
        else:
            yield Block(self.resident, 0)

    def select(self, columns: slice) -> "PreparedSource":
        """The given columns. Resident dense data stays resident, and sparse data is streamed."""
        source = self.source.select(range(self.source.n_columns)[columns])
        if self.resident is None or isinstance(self.resident, Csr):
            return PreparedSource(source, self.memory)
        return PreparedSource(source, self.memory, self.resident[:, columns])


class _MatrixTooLargeError(Exception):
    """Nulls turned an integer matrix into floats, which take more memory than is allowed."""


def materialize(
    source: Source, memory: Memory, min_float: DType = FLOAT32, max_bytes: float = np.inf
) -> Array:
    """Read the whole source into a new dense matrix, in a type that kernels read.

    Integers stay narrow until a null turns up among them. The matrix then becomes a float type
    at least as wide as `min_float`.
    """
    order = "C" if source.is_sparse else "F"
    matrix = memory.xp.empty(source.shape, kernel_dtype(source.dtype), order=order)
    if not matrix.size:
        return matrix
    # Sparse tiles grow as they are made dense, so they start smaller.
    tile_bytes = memory.block_bytes * source.n_stored // matrix.size
    with progress("Reading", matrix.size) as advance:
        for tile in source.tiles(tile_bytes):
            if isinstance(tile.values, ChunkedColumns):
                dtype = tile.values.promote_for_nulls(matrix.dtype, min_float)
                if matrix.size * dtype.itemsize > max_bytes:
                    raise _MatrixTooLargeError
                with np.errstate(invalid="ignore"):  # Unwritten cells may hold anything.
                    matrix = memory.xp.astype(matrix, dtype, copy=False)
            cells = matrix[tile.rows, tile.columns]
            memory.copy_into(tile.values, cells)
            advance(cells.size)
    return matrix


def to_dense(source: Source, memory: Memory) -> Array:
    """Read the source into a new matrix of its own dtype, or of float64 if integers have nulls."""
    matrix = materialize(source, memory, min_float=FLOAT64)
    was_promoted = matrix.dtype != kernel_dtype(source.dtype)
    return matrix if was_promoted else matrix.astype(source.dtype, copy=False)


def _is_usable_in_place(source: Source, memory: Memory) -> bool:
    """Whether kernels can read the source's matrix where it lies, without a conversion."""
    matrix = source.matrix
    if matrix is None or source.gpu_index != memory.gpu_index:
        return False
    if source.is_sparse:
        return isinstance(memory, HostMemory)
    return matrix.dtype in (kernel_dtype(matrix.dtype), bool)
