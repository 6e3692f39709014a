"""Where a numeric column's bins end, found on the host from one sample of rows."""

from typing import NamedTuple

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.data.dataset import gather
from breakeven.data.memory import HostMemory, Memory
from breakeven.data.source import Source, exact_float
from breakeven.data.transpose import by_column
from breakeven.trees.bin_sample import is_every_row
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray, slices

_MOST_SAMPLE_BYTES = 512 << 20
_PIECE_CELLS = 1 << 17
_LEAST_SHARE_CELLS = 1 << 16


class Cuts(NamedTuple):
    """A value's bin is the number of its column's edges below it."""

    # [column, bin], ascending. The width is a power of two, and unused places are infinite.
    edges: HostArray
    tops: HostArray  # the largest sampled value in the bin
    n_distinct: HostArray  # by column, among the sampled values
    has_missing: HostArray  # by column, likewise

    def part(self, columns: slice) -> "Cuts":
        """Views of those columns."""
        return Cuts(*(array[columns] for array in self))


def find_cuts(
    source: Source, memory: Memory, rows: HostArray, most_bins: int, comm: Communicator
) -> Cuts:
    """`rows` are this worker's part of the sample. Workers divide the columns for the sorting."""
    edges, tops = np.empty((2, source.n_columns, 1 << (most_bins - 1).bit_length()))
    n_distinct, has_missing = np.empty(source.n_columns, np.int64), np.empty(source.n_columns, bool)
    cuts = Cuts(edges, tops, n_distinct, has_missing)
    room = min(_MOST_SAMPLE_BYTES, memory.capacity // 8) // exact_float(source.dtype).itemsize
    n_sampled, rooms = zip(*comm.allgather((len(rows), room)), strict=True)
    for columns in slices(source.n_columns, min(rooms) * comm.size // sum(n_sampled)):
        own = source.select(range(source.n_columns)[columns])
        sample = _sample(own, memory, rows) if len(rows) else np.empty((own.n_columns, 0), FLOAT32)
        parts = [comm.slice_of(own.n_columns, rank) for rank in range(comm.size)]
        if comm.size > 1:
            sample = np.hstack(comm.alltoall([sample[part] for part in parts]))
        size = max(min(team_size(sample.size, _LEAST_SHARE_CELLS), len(sample)), 1)
        out = cuts.part(columns)
        run_team(size, _sort_and_cut, sample, most_bins, out.part(parts[comm.rank]))
        if comm.size > 1:
            _swap_cuts(comm, sample, parts, out)
    return cuts


def _swap_cuts(comm: Communicator, sample: HostArray, parts: list[slice], cuts: Cuts) -> None:
    """Fill in the columns that others have cut. A forest's tables can outweigh its data.

    So a bin travels as the two values around its edge, in the data's type, and unused ones stay.
    """
    own, (edges, tops, n_distinct, has_missing) = parts[comm.rank], cuts
    n_edges = np.array([np.searchsorted(column, np.inf) for column in edges[own]], np.int64)
    borders = np.empty((n_edges.sum() + len(n_edges), 2), sample.dtype)
    _find_borders(sample, tops[own], n_edges, borders)
    everyone = comm.allgather((borders, n_edges, n_distinct[own], has_missing[own]))
    for part, (its_borders, its_n_edges, *facts) in zip(parts, everyone, strict=True):
        if part is not own:
            n_distinct[part], has_missing[part] = facts
            _fill_from_borders(its_borders, its_n_edges, edges[part], tops[part])


@compiled
def _find_borders(
    columns: HostArray, tops: HostArray, n_edges: HostArray, borders: HostArray
) -> None:
    """Each column starts with its distinct values. Its last bin has none above it."""
    done = 0
    for column, values in enumerate(columns):
        at = 0
        for top in tops[column, : n_edges[column]]:
            while values[at] <= top:
                at += 1
            borders[done, 0], borders[done, 1], done = top, values[at], done + 1
        borders[done], done = tops[column, n_edges[column]], done + 1


@compiled
def _fill_from_borders(
    borders: HostArray, n_edges: HostArray, edges: HostArray, tops: HostArray
) -> None:
    for column, count in enumerate(n_edges):
        own, borders = borders[: count + 1], borders[count + 1 :]
        for i in range(count + 1):
            edges[column, i], tops[column, i] = _between(own[i, 0], own[i, 1]), own[i, 0]
        edges[column, count:], tops[column, count + 1 :] = np.inf, np.inf


def _sample(source: Source, memory: Memory, rows: HostArray) -> HostArray:
    """A new array with a row for each column."""
    if isinstance(source.matrix, np.ndarray):
        sample = np.empty((source.n_columns, len(rows)), exact_float(source.dtype))
        size = team_size(sample.size, _PIECE_CELLS)
        run_team(size, _transpose_rows, source.matrix, rows, sample)
        return sample
    if source.is_sparse_matrix:  # Turned while it is still small.
        chosen = source.matrix[rows]
        return by_column(chosen, chosen.data.astype(exact_float(source.dtype))).T.toarray()
    home = HostMemory() if source.gpu_index is None else memory
    chosen = source if is_every_row(rows, source.n_rows) else source.take(rows)
    sample = home.fetch(gather(chosen, home, least_float=FLOAT64))
    return np.ascontiguousarray(sample.T, exact_float(sample.dtype))


def _transpose_rows(member: Member, matrix: HostArray, rows: HostArray, out: HostArray) -> None:
    pieces = list(slices(len(rows), _PIECE_CELLS // len(out)))
    for piece in pieces[slice(*share(member, len(pieces), 1))]:
        out[:, piece] = matrix[rows[piece]].T


def _sort_and_cut(member: Member, sample: HostArray, most_bins: int, out: Cuts) -> None:
    mine = slice(*share(member, len(sample), 1))
    sample[mine].sort()
    out.has_missing[mine] = np.isnan(sample[mine, -1])
    cut_sorted(sample[mine], most_bins, *out.part(mine)[:3])


@compiled
def cut_sorted(
    columns: HostArray, most_bins: int, edges: HostArray, tops: HostArray, n_distinct: HostArray
) -> None:
    counts = np.empty(columns.shape[1], np.int64)
    for column in range(len(columns)):
        values = columns[column]
        n_distinct[column] = count = collapse_ties(values, counts)
        edges[column], tops[column] = np.inf, np.inf
        share_bins(values[:count], counts[:count], edges[column, : most_bins - 1], tops[column])


@compiled_inline
def collapse_ties(values: HostArray, counts: HostArray) -> int:
    """Move the distinct values of a sorted column to its front. NaN sorts last, and is left out."""
    n_distinct = 0
    for value in values:
        if np.isnan(value):
            break
        if n_distinct and value == values[n_distinct - 1]:
            counts[n_distinct - 1] += 1
        else:
            # Adding turns -0 into 0: which of the two a sort puts first depends on the processor.
            values[n_distinct], counts[n_distinct] = value + 0.0, 1
            n_distinct += 1
    return n_distinct


@compiled_inline
def share_bins(values: HostArray, counts: HostArray, edges: HostArray, tops: HostArray) -> None:
    """A value that fills a bin by itself is heavy, and takes one. The light share the others.

    Plain quantiles would give half the bins to a value that half the rows have.
    """
    if len(values) <= len(edges) + 1:
        for i in range(len(values) - 1):
            edges[i] = _between(values[i], values[i + 1])
        for i in range(len(values)):
            tops[i] = values[i]
        return
    heavy, n_heavy, light_rows = _find_heavy(counts, len(edges) + 1)
    n_edges = filled = 0
    for i in range(len(values) - 1):
        light_bins = len(edges) + 1 - n_edges - n_heavy  # This one included.
        if counts[i] >= heavy:
            n_heavy -= 1
            closes = True
        else:
            filled += counts[i]
            if counts[i + 1] >= heavy:
                closes = light_bins > n_heavy or 2 * filled * light_bins >= light_rows
            else:
                closes = (2 * filled + counts[i + 1]) * light_bins >= 2 * light_rows
            closes &= light_bins > 1 or filled == light_rows
        if closes and n_edges < len(edges):
            edges[n_edges], tops[n_edges] = _between(values[i], values[i + 1]), values[i]
            n_edges += 1
            light_rows -= filled
            filled = 0
    tops[n_edges] = values[-1]


@compiled_inline
def _find_heavy(counts: HostArray, n_bins: int) -> tuple[int, int, int]:
    """The least count of a heavy value, their number, and the rows that remain."""
    heavy, n_heavy = 2**62, -1
    while True:
        found = light_rows = 0
        for count in counts:
            found += count >= heavy
            light_rows += count * (count < heavy)
        if found == n_heavy:
            return heavy, n_heavy, light_rows
        n_heavy = found
        heavy = light_rows // (n_bins - n_heavy) + 1


@compiled_inline
def _between(below: float, above: float) -> float:
    middle = np.float64(below) / 2 + np.float64(above) / 2
    return middle if below <= middle < above else np.nextafter(np.float64(above), -np.inf)


@compiled
def round_down(thresholds: HostArray, out: HostArray) -> None:
    """To values of `out`'s type that sort values of that type exactly as the originals do."""
    for i in range(len(thresholds)):
        nearest = np.float32(thresholds[i])
        # Half are rounded up, at random, so `nextafter` would wait for a wrong guess and a call.
        bits = nearest.view(np.int32)
        lower = np.int32(bits - (nearest > thresholds[i]) * (bits >> 31 | 1)).view(np.float32)
        out[i] = lower if out.itemsize == 4 else thresholds[i]
