"""Values as small integer codes, made block by block so that only the codes need to fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven.comm.communicator import SINGLE_PROCESS, Communicator
from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory, Memory
from breakeven.data.source import Source, exact_float
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.categories import Categories, Lookup
from breakeven.trees.edges import find_cuts, round_down
from breakeven.trees.rare_values import MAX_DISCRETE_VALUES, find_unseen, with_values
from breakeven.trees.sparse import find_sparse_cuts
from breakeven.trees.tiles import TILE_ROWS, Cells, category_index, load_column
from breakeven.utils.arrays import Array, DType, HostArray, aligned_empty, ceil_div, slices

MOST_WIDTH = 32
_THREADS, _BLOCKS_A_MULTIPROCESSOR = 256, 8
_LEAST_SHARE_CELLS = 1 << 16
_MOST_SHARE_CELLS = 1 << 22  # Ctrl-C waits for so many searches.


@dataclass(frozen=True)
class Bins:
    """How each column is cut. The largest value of `dtype` is the code of a missing value."""

    dtype: DType
    edges: HostArray  # These three are as in `Cuts`.
    tops: HostArray
    has_missing: HostArray
    is_exact: HostArray  # by column: whether each bin is known to hold one value only
    categories: Categories
    # For each categorical column, the bin of each category.
    category_bins: dict[int, HostArray]

    @classmethod
    def find(
        cls,
        source: Source,
        memory: Memory,
        sample: BinSample,
        most_bins: int,
        categories: Categories,
        counts: dict[int, HostArray],
        comm: Communicator = SINGLE_PROCESS,
    ) -> Self:
        if source.is_sparse_matrix and comm.size == 1 and not categories:
            real = exact_float(source.dtype)
            cuts = find_sparse_cuts(source.matrix, sample.rows, real, most_bins)
        else:
            cuts = find_cuts(source, memory, sample.rows, most_bins, comm)
        is_exact = cuts.n_distinct <= most_bins
        if any(comm.allgather(sample.count_left_out(source.n_rows))):
            is_exact = cuts.n_distinct < min(most_bins, MAX_DISCRETE_VALUES)
            is_exact[list(categories)] = False
            if len(columns := np.flatnonzero(is_exact)):
                unseen = find_unseen(source, memory, cuts, columns, sample.is_used)
                cuts = with_values(cuts, np.hstack(comm.allgather(unseen)), most_bins)
                is_exact &= cuts.n_distinct <= most_bins
        bins = {column: _category_bins(counts[column], most_bins) for column in categories}
        tables = cuts.edges, cuts.tops, cuts.has_missing, is_exact
        return cls(np.min_scalar_type(most_bins), *tables, categories, bins)

    @property
    def counts(self) -> HostArray:
        """Each column's number of bins, but for that of missing values."""
        counts = 1 + (self.edges < np.inf).sum(axis=1)
        for column, bins in self.category_bins.items():
            counts[column] = bins.max(initial=0) + 1
        return counts


def _category_bins(counts: HostArray, most_bins: int) -> HostArray:
    """Bins in the order of the categories. If there are too many, the rarest share the last."""
    if len(counts) <= most_bins:
        return np.arange(len(counts))
    bins = np.full(len(counts), most_bins - 1)
    bins[np.sort(np.argsort(-counts, kind="stable")[: most_bins - 1])] = np.arange(most_bins - 1)
    return bins


def empty_codes(memory: Memory, n_rows: int, n_columns: int, width: int, dtype: DType) -> Array:
    """Codes are kept as [stripe, row, column in the stripe], so that a row's part is one read."""
    shape = ceil_div(n_columns, width), n_rows, width
    return (
        aligned_empty(shape, dtype) if memory.gpu_index is None else memory.xp.empty(shape, dtype)
    )


class Encoder:
    """Writes the codes of float blocks. Columns that only fill a stripe get the code 0."""

    def __init__(self, bins: Bins, memory: Memory) -> None:
        self._bins, self._memory = bins, memory
        lookup = Lookup.of(bins.categories, np.arange(len(bins.edges)))
        self._lookup = Lookup(*map(memory.send, lookup))
        tables = [bins.category_bins[column] for column in sorted(bins.categories)]
        self._category_bins = memory.send(np.concatenate([[0], *tables])[1:].astype(bins.dtype))
        self._edges: dict[DType, Array] = {}

    def encode(self, values: Array, codes: Array, first_row: int) -> None:
        memory, real = self._memory, values.dtype
        if real not in self._edges:
            self._edges[real] = memory.send(_rounded(self._bins.edges, real))
        edges, missing = self._edges[real], np.iinfo(codes.dtype).max
        if not isinstance(memory, GpuMemory):
            tables = edges, self._lookup, self._category_bins, missing
            size = team_size(values.size, _LEAST_SHARE_CELLS)
            for rows in slices(len(values), size * _MOST_SHARE_CELLS // values.shape[1]):
                run_team(
                    size, _encode, Cells.of(values[rows]), *tables, codes, first_row + rows.start
                )
            return
        n_stripes, n_rows, width = codes.shape
        n_blocks = ceil_div(memory.gpu.cuda.multiprocessors * _BLOCKS_A_MULTIPROCESSOR, n_stripes)
        tables = edges, edges.shape[1], struct_argument(self._lookup), self._category_bins
        memory.gpu.kernel("trees/binning", "encode", REAL=real, CODE=codes.dtype)(
            (n_stripes, min(n_blocks, ceil_div(len(values) * width, _THREADS))),
            (_THREADS,),
            (matrix_argument(values), *tables, codes, n_rows, width, first_row),
        )


def _rounded(edges: HostArray, real: DType) -> HostArray:
    def round_share(member: Member) -> None:
        own = slice(*share(member, edges.size, 1))
        round_down(edges.reshape(-1)[own], out.reshape(-1)[own])

    out = np.empty(edges.shape, real)
    run_team(team_size(edges.size, _LEAST_SHARE_CELLS), round_share)
    return out


@compiled
def _encode(
    member: Member,
    cells: Cells,
    edges: HostArray,
    lookup: Lookup,
    category_bins: HostArray,
    missing: int,
    codes: HostArray,
    first_row: int,
) -> None:
    values, found = np.zeros(TILE_ROWS, edges.dtype), np.zeros(TILE_ROWS, np.uint32)
    n_stripes, _, width = codes.shape
    start, stop = share(member, cells.n_rows, TILE_ROWS)
    for tile in range(start, stop, TILE_ROWS):
        n_rows = min(TILE_ROWS, stop - tile)
        for column in range(n_stripes * width):
            if column >= len(edges):
                found[:] = 0
            elif lookup.is_categorical[column]:
                load_column(cells, tile, n_rows, column, values)
                for row in range(n_rows):
                    index = category_index(lookup, column, values[row])
                    known = category_bins[lookup.starts[column] :]
                    found[row] = known[index] if index >= 0 else missing
            else:
                load_column(cells, tile, n_rows, column, values)
                _search(edges[column], values, missing, found)
            out = codes[column // width, first_row + tile :, column % width]
            for row in range(n_rows):
                out[row] = found[row]


@compiled_inline
def _search(edges: HostArray, values: HostArray, missing: int, found: HostArray) -> None:
    """Count the edges below each value, by binary searches in step so that no load waits."""
    for row in range(TILE_ROWS):
        found[row] = 0
    for bit in range(int(np.log2(len(edges))) - 1, -1, -1):
        probes = edges[(1 << bit) - 1 :]
        for row in range(TILE_ROWS):
            # For Intel's cores, LLVM would turn a product or a choice into a branch.
            found[row] += np.uint32(probes[found[row]] < values[row]) << bit
    for row in range(TILE_ROWS):
        if np.isnan(values[row]):
            found[row] = missing
