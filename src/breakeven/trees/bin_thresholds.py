"""Finding the bin thresholds of numeric columns from a sample of rows.

Each sampled column is sorted and reduced to its distinct values with their counts.
`place_thresholds` then divides those among the bins. A GPU finds the same thresholds.
"""

from typing import NamedTuple

import numpy as np

from breakeven.comm.communicator import Communicator, ReadOnly
from breakeven.comm.reducer import Reducer
from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.cpu.team import Member, run_team, static_range, team_size
from breakeven.data.dtypes import exact_float_dtype, kernel_dtype
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.prepared import materialize
from breakeven.data.source import Source
from breakeven.data.transpose import csr_to_csc
from breakeven.trees.bin_sample import is_every_row
from breakeven.trees.cuda.bin_thresholds import find_thresholds
from breakeven.utils.arrays import FLOAT32, FLOAT64, GpuArray, HostArray, slices

MIN_CELLS_PER_THREAD = 1 << 16
# The host sorts a smaller sample sooner. A GPU closes one bin at a time, in about a microsecond.
MIN_GPU_CELLS, _MAX_GPU_BINS = 1 << 17, 4096
_MAX_SAMPLE_BYTES = 512 << 20
_TRANSPOSE_CHUNK_CELLS = 1 << 17


class BinTable(NamedTuple):
    """The bins of numeric columns. A value's bin index is the number of thresholds below it.

    With the thresholds [0.5, 2.5], the values 0, 2.5 and 7 fall in bins 0, 1 and 2.
    """

    # Both tables are [column, bin]. Their width is a power of two, for binary search, and unused
    # entries are infinite.
    thresholds: HostArray
    max_values: HostArray  # the largest sampled value in each bin
    n_distinct: HostArray  # each column's number of distinct sampled values
    has_missing: HostArray  # whether each column's sample has a missing value

    def select(self, columns: slice) -> "BinTable":
        """Return a view of these columns."""
        return BinTable(*(array[columns] for array in self))


def find_bin_table(
    source: Source, memory: Memory, rows: HostArray, max_bins: HostArray, comm: Communicator
) -> BinTable:
    """Find all columns' bins. `rows` are this worker's part of the sample.

    Columns are taken in batches whose sample fits in memory. Workers exchange a batch's sample so
    that each sorts whole columns, and then they share the results. One process's GPUs copy theirs
    so quickly that each takes all the columns.
    """
    n_columns, width = source.n_columns, 1 << int(max_bins.max() - 1).bit_length()
    thresholds, max_values = np.empty((2, n_columns, width))
    n_distinct, has_missing = np.empty(n_columns, np.int64), np.empty(n_columns, bool)
    table = BinTable(thresholds, max_values, n_distinct, has_missing)
    max_cells = (
        min(_MAX_SAMPLE_BYTES, memory.capacity // 8) // exact_float_dtype(source.dtype).itemsize
    )
    sample_sizes, cell_limits = zip(*comm.allgather((len(rows), max_cells)), strict=True)
    n_sampled = sum(sample_sizes)
    is_for_gpu = suits_gpu(n_sampled * n_columns, int(max_bins.max()), comm.is_one_process)
    gpu = memory if is_for_gpu and isinstance(memory, GpuMemory) else None
    for columns in slices(n_columns, min(cell_limits) * (1 if gpu else comm.size) // n_sampled):
        selected, batch = source.select(range(n_columns)[columns]), table.select(columns)
        if gpu:
            matrix, chosen = _load_sample(selected, gpu, rows)
            if reducer := comm.open_reducer(gpu):
                assert chosen is None  # A divided fit's input comes from the host.
                matrix = _allgather_samples(matrix, n_sampled, gpu, reducer)
            found = find_thresholds(gpu, matrix, chosen, max_bins[columns], width)
            for out, values in zip(batch, found, strict=True):
                out[:] = values
            continue
        sample = _read_sample(selected, memory, rows)
        parts = [comm.slice_of(len(sample), rank) for rank in range(comm.size)]
        if comm.size > 1:
            sample = np.hstack(comm.alltoall([sample[part] for part in parts]))
        n_threads = max(min(team_size(sample.size, MIN_CELLS_PER_THREAD), len(sample)), 1)
        limits = max_bins[columns][parts[comm.rank]]
        run_team(n_threads, _sort_and_bin, sample, limits, batch.select(parts[comm.rank]))
        if comm.size > 1:
            _allgather_bins(comm, sample, parts, batch)
    return table


def suits_gpu(n_sampled_cells: float, max_bins: int, is_one_process: bool) -> bool:
    return n_sampled_cells >= MIN_GPU_CELLS and max_bins <= _MAX_GPU_BINS and is_one_process


def _load_sample(
    source: Source, memory: GpuMemory, rows: HostArray
) -> tuple[GpuArray, HostArray | None]:
    """Return a float matrix on the GPU, and the sample's rows in it unless they are all."""
    matrix, dtype = source.matrix, exact_float_dtype(source.dtype)
    if not len(rows):
        return memory.xp.empty((0, source.n_columns), dtype), None
    if source.gpu_index is not None:
        if matrix is not None and matrix.dtype == dtype:
            return matrix, rows
        sample = materialize(source.take(rows), memory, min_float=FLOAT64)
    elif isinstance(matrix, np.ndarray) and _has_plain_rows(matrix):
        sample = memory.transfers.upload_rows(matrix, rows)
    else:
        sample = memory.to_device(_read_sample(source, memory, rows)).T
    return memory.xp.astype(sample, exact_float_dtype(sample.dtype), copy=False), None


def _allgather_samples(own: GpuArray, n_rows: int, memory: GpuMemory, reducer: Reducer) -> GpuArray:
    whole, start = memory.xp.empty((n_rows, own.shape[1]), own.dtype), 0
    for part in reducer.allgather(memory.xp.ascontiguousarray(own)):
        memory.xp.copyto(whole[start : start + len(part)], part)
        start += len(part)
    return whole


def _read_sample(source: Source, memory: Memory, rows: HostArray) -> HostArray:
    """Read the sampled rows into a new host array, transposed to [column, row]."""
    if not len(rows):
        return np.empty((source.n_columns, 0), FLOAT32)
    if isinstance(source.matrix, np.ndarray):
        sample = np.empty((source.n_columns, len(rows)), exact_float_dtype(source.dtype))
        n_threads = team_size(sample.size, _TRANSPOSE_CHUNK_CELLS)
        run_team(n_threads, _transpose_rows, source.matrix, rows, sample)
        return sample
    if source.is_sparse_matrix:  # Transposing is cheaper while the sample is still sparse.
        sampled = source.matrix[rows]
        return csr_to_csc(sampled, sampled.data.astype(exact_float_dtype(source.dtype))).T.toarray()
    memory = HostMemory() if source.gpu_index is None else memory
    sampled = source if is_every_row(rows, source.n_rows) else source.take(rows)
    sample = memory.to_host(materialize(sampled, memory, min_float=FLOAT64))
    return np.ascontiguousarray(sample.T, exact_float_dtype(sample.dtype))


def _has_plain_rows(matrix: HostArray) -> bool:
    return matrix.dtype == kernel_dtype(matrix.dtype) and matrix.strides[1] == matrix.itemsize


def _transpose_rows(member: Member, matrix: HostArray, rows: HostArray, out: HostArray) -> None:
    chunks = list(slices(len(rows), _TRANSPOSE_CHUNK_CELLS // len(out)))
    for chunk in chunks[slice(*static_range(member, len(chunks), 1))]:
        out[:, chunk] = matrix[rows[chunk]].T


def _sort_and_bin(member: Member, sample: HostArray, max_bins: HostArray, out: BinTable) -> None:
    columns = slice(*static_range(member, len(sample), 1))
    sample[columns].sort()
    out.has_missing[columns] = np.isnan(sample[columns, -1])
    bin_sorted_columns(sample[columns], max_bins[columns], out.select(columns))


@compiled
def bin_sorted_columns(columns: HostArray, max_bins: HostArray, out: BinTable) -> None:
    """Fill `out`, except for `has_missing`. Each column's distinct values move to its front."""
    counts = np.empty(columns.shape[1], np.int64)
    for column in range(len(columns)):
        values = columns[column]
        out.n_distinct[column] = size = count_sorted(values, counts)
        thresholds, max_values = out.thresholds[column], out.max_values[column]
        thresholds[:], max_values[:] = np.inf, np.inf
        thresholds = thresholds[: max_bins[column] - 1]
        place_thresholds(values[:size], counts[:size], thresholds, max_values)


@compiled_inline
def count_sorted(values: HostArray, counts: HostArray) -> int:
    """Move a sorted column's distinct values to its front, count each, and return their number.

    NaN sorts last, and is left out.
    """
    n_distinct = 0
    for value in values:
        if np.isnan(value):
            break
        if n_distinct and value == values[n_distinct - 1]:
            counts[n_distinct - 1] += 1
        else:
            # Adding turns -0 into 0. Which of the two a sort puts first depends on the processor.
            values[n_distinct], counts[n_distinct] = value + 0.0, 1
            n_distinct += 1
    return n_distinct


@compiled_inline
def place_thresholds(
    values: HostArray, counts: HostArray, thresholds: HostArray, max_values: HostArray
) -> None:
    """Divide a column's distinct values greedily among `len(thresholds) + 1` bins.

    A value that fills a bin by itself is heavy, and gets one bin. The light values share the other
    bins evenly. Plain quantiles would waste half the bins on a value that half the rows have.
    For example, with 3 bins the counts [90, 3, 2, 3, 2] are divided as [90], [3, 2], [3, 2].
    """
    n_bins = len(thresholds) + 1
    if len(values) <= n_bins:
        for i in range(len(values) - 1):
            thresholds[i] = _midpoint(values[i], values[i + 1])
        for i in range(len(values)):
            max_values[i] = values[i]
        return
    # `n_heavy` and `light_rows` count what is not yet in a closed bin.
    min_heavy_count, n_heavy, light_rows = _find_heavy_values(counts, n_bins)
    n_closed = bin_rows = 0
    for i in range(len(values) - 1):
        light_bins = n_bins - n_closed - n_heavy  # This includes the open bin.
        if counts[i] >= min_heavy_count:
            n_heavy -= 1
            closes = True
        else:
            # A light bin aims at light_rows / light_bins rows. Before a heavy value, it closes if
            # bins are plentiful or it is half full. Otherwise it closes nearest to its aim.
            bin_rows += counts[i]
            if counts[i + 1] >= min_heavy_count:
                closes = light_bins > n_heavy or 2 * bin_rows * light_bins >= light_rows
            else:
                closes = (2 * bin_rows + counts[i + 1]) * light_bins >= 2 * light_rows
            closes &= light_bins > 1 or bin_rows == light_rows
        if closes and n_closed < len(thresholds):
            thresholds[n_closed] = _midpoint(values[i], values[i + 1])
            max_values[n_closed] = values[i]
            n_closed += 1
            light_rows -= bin_rows
            bin_rows = 0
    max_values[n_closed] = values[-1]


@compiled_inline
def _find_heavy_values(counts: HostArray, n_bins: int) -> tuple[int, int, int]:
    """Return the count from which a value is heavy, the number of such values, and the other rows.

    Taking out heavy values makes the other bins smaller, so this repeats until no more are found.
    """
    min_heavy_count, n_heavy = 2**62, -1
    while True:
        n_found = light_rows = 0
        for count in counts:
            n_found += count >= min_heavy_count
            light_rows += count * (count < min_heavy_count)
        if n_found == n_heavy:
            return min_heavy_count, n_heavy, light_rows
        n_heavy = n_found
        min_heavy_count = light_rows // (n_bins - n_heavy) + 1


@compiled_inline
def _midpoint(below: float, above: float) -> float:
    """Return a threshold that separates two values, even adjacent or infinite ones."""
    middle = np.float64(below) / 2 + np.float64(above) / 2
    return middle if below <= middle < above else np.nextafter(np.float64(above), -np.inf)


def _allgather_bins(
    comm: Communicator, distinct: HostArray, parts: list[slice], table: BinTable
) -> None:
    """Fill in the columns that other workers have binned. `parts` are each worker's columns.

    A forest's table can outweigh its data. So only the bins in use are sent, each as its bounds:
    the two values on either side of its threshold, in the data's own type.
    """
    local = table.select(parts[comm.rank])
    n_thresholds = np.array([column.searchsorted(np.inf) for column in local.thresholds], np.int64)
    bounds = np.empty((n_thresholds.sum() + len(n_thresholds), 2), distinct.dtype)
    _pack_bounds(distinct, local.max_values, n_thresholds, bounds)
    message = ReadOnly((bounds, n_thresholds, local.n_distinct, local.has_missing))
    for rank, received in enumerate(comm.allgather(message)):
        bounds, n_thresholds, n_distinct, has_missing = received.value
        if rank != comm.rank:
            remote = table.select(parts[rank])
            remote.n_distinct[:], remote.has_missing[:] = n_distinct, has_missing
            _unpack_bounds(bounds, n_thresholds, remote)


@compiled
def _pack_bounds(
    distinct: HostArray, max_values: HostArray, n_thresholds: HostArray, bounds: HostArray
) -> None:
    """Write each bin's largest value and the next distinct value. A last bin repeats its own."""
    n_packed = 0
    for column, values in enumerate(distinct):
        above = 0
        for max_value in max_values[column, : n_thresholds[column]]:
            while values[above] <= max_value:
                above += 1
            bounds[n_packed, 0], bounds[n_packed, 1] = max_value, values[above]
            n_packed += 1
        bounds[n_packed] = max_values[column, n_thresholds[column]]
        n_packed += 1


@compiled
def _unpack_bounds(bounds: HostArray, n_thresholds: HostArray, out: BinTable) -> None:
    for column, count in enumerate(n_thresholds):
        for i in range(count + 1):
            out.thresholds[column, i] = _midpoint(bounds[i, 0], bounds[i, 1])
            out.max_values[column, i] = bounds[i, 0]
        out.thresholds[column, count:], out.max_values[column, count + 1 :] = np.inf, np.inf
        bounds = bounds[count + 1 :]


@compiled
def round_down(thresholds: HostArray, out: HostArray) -> None:
    """Round float64 thresholds down to the dtype of `out`, which is float32 or float64.

    For a value x of that dtype, `x <= rounded` is then the same test as `x <= threshold`.
    """
    for i in range(len(thresholds)):
        nearest = np.float32(thresholds[i])
        # A random half were rounded up. Stepping their bits back avoids a mispredicted branch.
        bits = nearest.view(np.int32)
        lower = np.int32(bits - (nearest > thresholds[i]) * (bits >> 31 | 1)).view(np.float32)
        out[i] = lower if out.itemsize == 4 else thresholds[i]
