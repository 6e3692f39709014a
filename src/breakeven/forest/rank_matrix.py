"""The two layouts of X's ranks: dense stripes, and a CSR matrix for wide sparse input."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from breakeven.comm.communicator import Communicator
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import Memory
from breakeven.data.source import Source
from breakeven.execution.worker import row_numbers
from breakeven.trees.binning import BinMapper
from breakeven.trees.blocks import infinity_error
from breakeven.trees.sparse_binning import bin_stored_values, bins_of_zero
from breakeven.utils.arrays import Array, HostArray

# Reading a cell of the CSR matrix takes a binary search, which only much saved memory justifies.
MAX_SPARSE_DENSITY = 1 / 128


class RankMatrix(NamedTuple):
    """The first fields of `ForestData`."""

    ranks: Array
    row_starts: Array
    stored_columns: Array
    zero_ranks: Array

    @classmethod
    def dense(cls, ranks: Array, memory: Memory) -> Self:
        return cls(ranks, *(memory.xp.empty(0, dtype) for dtype in ("i8", "i4", "i8")))

    @classmethod
    def sparse(cls, source: Source, bins: BinMapper, memory: Memory) -> Self:
        csr = source.matrix
        ranks = bin_stored_values(csr, bins.thresholds, bins.dtype).reshape(1, -1, 1)
        indices = csr.indptr.astype(np.int64), csr.indices.astype(np.int32)
        return cls(*map(memory.to_device, (ranks, *indices, bins_of_zero(bins.thresholds))))


def gather_sparse(source: Source, comm: Communicator, row_ranges: HostArray | None) -> Source:
    """Return the rows of all workers as one CSR matrix. Raise ValueError at an infinite value."""
    if row_ranges is not None:
        ranges, shards = zip(*comm.allgather((row_ranges, _csr_blocks(source))), strict=True)
        blocks = [block for shard in shards for block in shard]
        csr = scipy.sparse.vstack(blocks, "csr")[row_numbers(np.vstack(ranges)).argsort()]
    elif (csr := source.matrix) is None:
        csr = scipy.sparse.vstack(_csr_blocks(source), "csr")
    if len(infinite := np.flatnonzero(np.isinf(csr.data))):
        row = csr.indptr.searchsorted(infinite[0], "right") - 1
        raise infinity_error(source, row, csr.indices[infinite[0]])
    return MatrixSource(csr)


def _csr_blocks(source: Source) -> list[scipy.sparse.csr_array]:
    return [block.values for block in source.blocks()]
