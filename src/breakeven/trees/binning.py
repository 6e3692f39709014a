"""Binning: mapping feature values to small integer bin indices.

A `BinMapper` is found once, from a sample. A `Binner` then applies it block by block, so only the
bin indices of the whole data need to fit in memory.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven.comm.communicator import SINGLE_PROCESS, Communicator
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.cuda.gpu import Gpu
from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.memory import GpuMemory, Memory
from breakeven.data.source import Source
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.bin_thresholds import MIN_CELLS_PER_THREAD, find_bin_table, round_down
from breakeven.trees.categories import Categories, category_lookup
from breakeven.trees.cpu.binning import map_to_bins
from breakeven.trees.cpu.tiles import StridedMatrix
from breakeven.trees.rare_values import MAX_DISCRETE_VALUES, add_bins, find_unseen_values
from breakeven.trees.sparse_binning import find_sparse_bin_table
from breakeven.trees.structs import CategoryLookup
from breakeven.utils.arrays import Array, DType, HostArray, aligned_empty, ceil_div, slices

_BLOCK_THREADS, _BLOCKS_PER_MULTIPROCESSOR = 256, 8
_MAX_CELLS_PER_THREAD = 1 << 22  # This bounds each kernel call, during which Ctrl-C must wait.


@dataclass(frozen=True)
class BinMapper:
    """The bins of every column."""

    dtype: DType  # of the bin indices
    thresholds: HostArray  # `BinTable` describes this field and the next two.
    max_values: HostArray
    has_missing: HostArray
    is_exact: HostArray  # for each column, whether every bin is known to hold a single value
    categories: Categories
    category_bins: dict[int, HostArray]  # for each categorical column, the bin of each category
    missing_bin: int  # The indices of the values' bins skip this one.

    @classmethod
    def find(
        cls,
        source: Source,
        memory: Memory,
        sample: BinSample,
        max_bins: int | HostArray,
        categories: Categories,
        comm: Communicator = SINGLE_PROCESS,
    ) -> Self:
        """Find the bins from a sample. Columns with few values are then checked on all rows.

        `max_bins` may have an item for each column. Each category has its own bin, as far as those
        go. A caller gives a column with more categories its bins by other means.
        """
        max_bins = np.full(source.n_columns, max_bins, np.int64)
        if source.is_sparse_matrix and comm.size == 1 and not categories:
            dtype = exact_float_dtype(source.dtype)
            table = find_sparse_bin_table(source.matrix, sample.rows, dtype, max_bins)
        else:
            table = find_bin_table(source, memory, sample.rows, max_bins, comm)
        is_exact = table.n_distinct <= max_bins
        if any(comm.allgather(sample.count_unsampled(source.n_rows))):
            is_exact = table.n_distinct < np.minimum(max_bins, MAX_DISCRETE_VALUES)
            is_exact[list(categories)] = False
            if len(columns := np.flatnonzero(is_exact)):
                unseen = find_unseen_values(source, memory, table, columns, sample.is_used)
                table = add_bins(table, np.hstack(comm.allgather(unseen)), max_bins)
                is_exact &= table.n_distinct <= max_bins
        category_bins = {
            i: np.arange(len(categories[i])).clip(max=max_bins[i] - 1) for i in categories
        }
        arrays = table.thresholds, table.max_values, table.has_missing, is_exact
        dtype = np.min_scalar_type(max_bins.max())
        return cls(dtype, *arrays, categories, category_bins, int(np.iinfo(dtype).max))

    @property
    def n_bins(self) -> HostArray:
        """For each column, one more than the highest index of a value's bin."""
        n_bins = 1 + self.index_of((self.thresholds < np.inf).sum(axis=1))
        for column, bins in self.category_bins.items():
            n_bins[column] = bins.max(initial=0, where=bins != self.missing_bin) + 1
        return n_bins

    def index_of(self, n_below: HostArray) -> HostArray:
        """The bin index of a value that has this many thresholds below it."""
        return n_below + (n_below >= self.missing_bin)


def empty_binned(memory: Memory, n_rows: int, n_columns: int, width: int, dtype: DType) -> Array:
    """Allocate a binned matrix, laid out as [stripe, row, column within the stripe].

    A stripe is `width` adjacent columns. A kernel reads a row's part of a stripe with one load.
    """
    allocate = aligned_empty if memory.gpu_index is None else memory.xp.empty
    return allocate((ceil_div(n_columns, width), n_rows, width), dtype)


class Binner:
    """Applies a `BinMapper` on one device, where it keeps a copy of the mapper's tables."""

    def __init__(self, mapper: BinMapper, memory: Memory) -> None:
        self._mapper, self._memory = mapper, memory
        lookup = category_lookup(mapper.categories, np.arange(len(mapper.thresholds)))
        self._lookup = CategoryLookup(*map(memory.to_device, lookup))
        parts = [mapper.category_bins[column] for column in sorted(mapper.categories)]
        self._category_bins = memory.to_device(np.concatenate([[], *parts]).astype(mapper.dtype))
        self._thresholds: dict[DType, Array] = {}  # rounded to each type of input so far

    def bin_block(self, values: Array, binned: Array, first_row: int) -> None:
        """Write a float block's bin indices into `binned`. A stripe's padding columns get 0."""
        if (dtype := values.dtype) not in self._thresholds:
            rounded = _rounded_down(self._mapper.thresholds, dtype)
            self._thresholds[dtype] = self._memory.to_device(rounded)
        if isinstance(self._memory, GpuMemory):
            self._launch_on_gpu(self._memory.gpu, values, binned, first_row)
            return
        tables = (
            self._thresholds[dtype],
            self._lookup,
            self._category_bins,
            self._mapper.missing_bin,
        )
        n_threads = team_size(values.size, MIN_CELLS_PER_THREAD)
        for rows in slices(len(values), n_threads * _MAX_CELLS_PER_THREAD // values.shape[1]):
            matrix = StridedMatrix.of(values[rows])
            run_team(n_threads, map_to_bins, matrix, *tables, binned, first_row + rows.start)

    def _launch_on_gpu(self, gpu: Gpu, values: Array, binned: Array, first_row: int) -> None:
        (n_stripes, n_rows, width), thresholds = binned.shape, self._thresholds[values.dtype]
        max_blocks = ceil_div(gpu.cuda.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, n_stripes)
        grid = n_stripes, min(max_blocks, ceil_div(len(values) * width, _BLOCK_THREADS))
        tables = thresholds, thresholds.shape[1], struct_argument(self._lookup), self._category_bins
        arguments = (
            matrix_argument(values),
            *tables,
            self._mapper.missing_bin,
            binned,
            n_rows,
            width,
            first_row,
        )
        kernel = gpu.kernel(
            "trees/cuda/binning.cu", "map_to_bins", REAL=values.dtype, CODE=binned.dtype
        )
        kernel(grid, (_BLOCK_THREADS,), arguments)


def _rounded_down(thresholds: HostArray, dtype: DType) -> HostArray:
    """Apply `round_down` on several threads, since a forest's table can outweigh its data."""

    def round_part(member: Member) -> None:
        part = slice(*static_range(member, thresholds.size, 1))
        round_down(thresholds.reshape(-1)[part], out.reshape(-1)[part])

    out = np.empty(thresholds.shape, dtype)
    run_team(team_size(thresholds.size, MIN_CELLS_PER_THREAD), round_part)
    return out
