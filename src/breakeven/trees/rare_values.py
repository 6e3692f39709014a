"""Bins for the values that the sample missed, in columns with few distinct values.

A flag that is set in a few rows of millions looks constant in the sample. So one more pass reads
such columns, where they lie, and each value that it finds gets a bin of its own.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.cuda.structs import matrix_argument
from breakeven.data.arrow import ArrowSource
from breakeven.data.dataset import Dataset
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.source import Source
from breakeven.trees.edges import Cuts, cut_sorted
from breakeven.trees.sparse import codes_of_zero, stored_codes
from breakeven.trees.tiles import TILE_ROWS, Cells, load_column
from breakeven.utils.arrays import FLOAT64, Array, HostArray, ceil_div, slices

# With fewer distinct values in the sample, at most about 2% of the rows hold unseen ones.
MAX_DISCRETE_VALUES = 4096
_MAX_MARKED_CELLS, _MIN_SHARE_CELLS, _THREADS = 1 << 25, 1 << 16, 256
_SLOTS_PER_VALUE, _HASH_FACTOR = 4, np.uint64(0x9E3779B97F4A7C15)


def find_unseen(
    source: Source, memory: Memory, cuts: Cuts, columns: HostArray, is_used: HostArray | None
) -> HostArray:
    """The values of those columns that are in no bin, as two rows: their columns, and they."""
    is_used = np.broadcast_to(True, source.n_rows) if is_used is None else is_used
    if source.is_sparse:
        parts = _unseen_stored(source, cuts, columns, is_used)
    else:
        home = HostMemory() if source.gpu_index is None else memory
        parts = _unseen_cells(source, home, cuts, columns, is_used)
    return np.hstack([np.empty((2, 0)), *map(_distinct, parts if source.n_rows else ())])


def with_values(cuts: Cuts, unseen: HostArray, max_bins: int) -> Cuts:
    """The cuts with a bin for each unseen value, or for evenly spaced ones if bins run out."""
    columns, values = _distinct(unseen)
    columns, starts, counts = np.unique(columns.astype(np.int64), True, return_counts=True)
    n_distinct = cuts.n_distinct + np.bincount(columns, counts, len(cuts.edges)).astype(np.int64)
    needed = int(min(n_distinct[columns].max(initial=1), max_bins))
    if (padding := (1 << (needed - 1).bit_length()) - cuts.edges.shape[1]) > 0:
        edges, tops = (
            np.pad(own, [(0, 0), (0, padding)], constant_values=np.inf) for own in cuts[:2]
        )
        cuts = cuts._replace(edges=edges, tops=tops)
    for column, (start, stop) in zip(columns, pairwise([*starts, len(values)]), strict=True):
        known = cuts.tops[column, : cuts.n_distinct[column]]
        chosen = np.linspace(start, stop - 1, min(stop - start, max_bins - len(known)), dtype=int)
        merged = np.union1d(known, values[chosen])
        cut_sorted(merged[None], max(len(merged), 2), *cuts.part(slice(column, column + 1))[:3])
    return cuts._replace(n_distinct=n_distinct)


def _distinct(pairs: HostArray) -> HostArray:
    """Sorted by column, and then by value."""
    pairs = pairs[:, np.lexsort(pairs[::-1])]
    is_first = np.ones(pairs.shape[1], bool)
    is_first[1:] = (pairs[:, 1:] != pairs[:, :-1]).any(axis=0)
    return pairs[:, is_first]


def _unseen_stored(
    source: Source, cuts: Cuts, columns: HostArray, is_used: HostArray
) -> Iterator[HostArray]:
    is_wanted = np.isin(np.arange(source.n_columns), columns)

    def unseen(places: HostArray, codes: HostArray, values: HostArray) -> HostArray:
        is_known = (cuts.tops[places, codes] == values) & (cuts.n_distinct[places] > 0)
        is_unseen = is_wanted[places] & ~is_known & ~np.isnan(values)
        return np.array([places[is_unseen], values[is_unseen]], FLOAT64)

    for block in source.blocks():
        matrix = block.values if is_used[block.rows].all() else block.values[is_used[block.rows]]
        codes = stored_codes(matrix, cuts.edges, np.dtype(np.uint16))
        codes = codes.clip(max=cuts.edges.shape[1] - 1)  # That of NaN lies past the tables.
        yield unseen(matrix.indices, codes, matrix.data)
        n_stored = np.bincount(matrix.indices, minlength=source.n_columns)
        with_zeros = np.flatnonzero(n_stored < matrix.shape[0])
        yield unseen(with_zeros, codes_of_zero(cuts.edges)[with_zeros], np.zeros(len(with_zeros)))


def _unseen_cells(
    source: Source, memory: Memory, cuts: Cuts, columns: HostArray, is_used: HostArray
) -> Iterator[HostArray]:
    places, counts = columns, cuts.n_distinct[columns]
    if isinstance(source, ArrowSource):  # A matrix would be copied to select from it.
        source, places = source.select(columns.tolist()), np.arange(len(columns))
    known = np.ascontiguousarray(cuts.tops[columns, : 1 << int(counts.max() - 1).bit_length()])
    tables = [memory.send(table) for table in (places, known, counts)]
    for block in Dataset.streamed(source, memory).blocks():
        for part in slices(len(block.values), _MAX_MARKED_CELLS // len(columns)):
            # Rows are marked first, since a mark for each cell would cost more than the search.
            rows = np.flatnonzero(_mark_unseen(block.values[part], 1, memory, *tables)) + part.start
            if len(rows := rows[is_used[block.first_row + rows]]):
                values = block.values[memory.send(rows)]
                rows, own = _mark_unseen(values, len(columns), memory, *tables).nonzero()
                yield np.array([columns[own], memory.fetch(values)[rows, places[own]]], FLOAT64)


def _mark_unseen(
    values: Array, n_marks: int, memory: Memory, places: Array, known: Array, counts: Array
) -> HostArray:
    """Each row gets `n_marks`: one for all its columns, or one for each."""
    marks, n_cells = memory.xp.zeros((len(values), n_marks), bool), len(values) * len(places)
    if isinstance(memory, GpuMemory):
        memory.gpu.kernel("trees/rare_values", "mark_unseen", VALUE=values.dtype)(
            (ceil_div(n_cells, _THREADS),),
            (_THREADS,),
            (matrix_argument(values), places, matrix_argument(known), counts, marks, n_marks),
        )
    else:
        size, example = team_size(n_cells, _MIN_SHARE_CELLS), values.dtype.type(0)
        run_team(size, _mark, Cells.of(values), example, places, known, counts, marks)
    return memory.fetch(marks)


@compiled
def _mark(
    member: Member,
    cells: Cells,
    example: float,
    places: HostArray,
    known: HostArray,
    counts: HostArray,
    marks: HostArray,
) -> None:
    """A direct-mapped cache of each column's known values saves most binary searches."""
    n_slots = _SLOTS_PER_VALUE * known.shape[1]
    caches, shift = np.full((len(places), n_slots), np.nan), np.uint64(64 - np.log2(n_slots))
    values = np.full(TILE_ROWS, example)
    start, stop = share(member, cells.n_rows, TILE_ROWS)
    for tile in range(start, stop, TILE_ROWS):
        n_rows = min(TILE_ROWS, stop - tile)
        for column, place in enumerate(places):
            load_column(cells, tile, n_rows, place, values)
            for row in range(n_rows):
                value = np.float64(values[row])
                bits = np.float64(value).view(np.uint64)
                slot = (bits ^ bits >> np.uint64(32)) * _HASH_FACTOR >> shift
                if (caches[column, slot] == value) | np.isnan(value):
                    continue
                at, count = 0, counts[column]
                while count > 1:
                    at += (count >> 1) * (known[column, at + (count >> 1)] <= value)
                    count -= count >> 1
                if count and known[column, at] == value:
                    caches[column, slot] = value
                else:
                    marks[tile + row, column % marks.shape[1]] = True
