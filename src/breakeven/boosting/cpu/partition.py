"""Maintaining each tree's list of rows, in which a node's rows are contiguous and ascending.

Sampling and splitting are both stable partitions, done in two passes. Each thread first divides its
range of the rows into scratch space. After a barrier, it copies its two parts to their places.
"""

import numpy as np

from breakeven.boosting.cpu.bitset import goes_left
from breakeven.boosting.cpu.load_balancing import task_range
from breakeven.boosting.cpu.quantization import count_of
from breakeven.boosting.cpu.sparse_index import SparseIndex, divide_sparse_rows
from breakeven.boosting.cpu.structs import CpuFit, CpuWorkspace
from breakeven.boosting.structs import Capacity, TrainParams
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, barrier, static_range
from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import HostArray

_MEASURE, _DIVIDE, _GATHER = range(3)


@compiled_inline
def column_start(capacity: Capacity, workspace: CpuWorkspace, column: int) -> Integer:
    """The position of a column's first row in `workspace.by_column`."""
    stripe, offset = divmod(np.uint32(column), np.uint32(capacity.stripe_width))
    return stripe * workspace.stripe_step + offset * workspace.column_step


@compiled_inline
def sampling_key(params: TrainParams, round_: int) -> int:
    """A row is in the round's sample if `uniform(key, row)` is under `row_fraction`."""
    return mix(params.row_key, round_ // params.subsample_freq)


@compiled_helper
def sample_rows(member: Member, fit: CpuFit, round_: int) -> bool:
    """Fill `workspace.sampled` and `workspace.n_sampled`."""
    params, _, data, state, workspace = fit
    key, scratch = sampling_key(params, round_), workspace.sampled[1]
    start, stop = static_range(member, params.n_rows, 1)
    front, back = start, stop - 1
    for row in range(start, stop):
        is_sampled = not data.is_held_out[np.uint64(row)]
        if params.is_stepwise:
            is_sampled = state.is_sampled[np.uint64(row)]
        elif params.samples_rows:
            is_sampled &= uniform(key, row) < params.row_fraction
        scratch[np.uint64(front)] = scratch[np.uint64(back)] = row
        front, back = front + is_sampled, back - 1 + is_sampled
    counts = workspace.n_left[:, 0, 0]
    counts[member.rank] = front - start
    if not barrier(member):
        return False
    _gather(scratch, workspace.sampled[0], start, stop, counts, member.rank)
    if member.rank == 0:
        workspace.n_sampled[0] = _total(counts)
    return barrier(member)


@compiled_helper
def partition(member: Member, fit: CpuFit, sparse: SparseIndex | None, n_trees: int) -> bool:
    """Divide the rows of each newly expanded node between its children."""
    params, capacity, _, state, workspace = fit
    total = 0
    for stage in range(_MEASURE, _GATHER + 1):
        before = 0
        for tree in range(n_trees):
            growth, nodes = state.growth[tree], state.nodes[tree]
            for pair, left in enumerate(range(growth["first_pending"], growth["n_nodes"], 2)):
                parent = nodes[left]["parent"]
                n_rows = count_of(nodes[parent]["hessian_count"], params.count_bits)
                start, stop = task_range(member, before, n_rows, total, 1)
                before += n_rows
                rows = state.rows[tree, 0][nodes[parent]["start"] :]
                scratch = state.rows[tree, 1][nodes[parent]["start"] :]
                if stage == _DIVIDE:
                    split, part, out = state.splits[tree, parent], rows[start:stop], scratch[start:]
                    if sparse is None:
                        first = column_start(capacity, workspace, split["column"])
                        column, step = workspace.by_column[first:], workspace.row_step
                        n_left = _divide_rows(part, column, step, split, out)
                    else:
                        n_left = divide_sparse_rows(part, sparse, split, out)
                    workspace.n_left[member.rank, tree, pair] = n_left
                elif stage == _GATHER and start < stop:
                    counts = workspace.n_left[:, tree, pair]
                    _gather(scratch, rows, start, stop, counts, member.rank)
        total = before
        if stage != _MEASURE and not barrier(member):
            return False
    return True


@compiled_inline
def _divide_rows(
    rows: HostArray, column: HostArray, row_step: int, split: np.void, out: HostArray
) -> int:
    """Write left rows from the front of `out` and right rows from the back, and count the left."""
    left_bins, last_bin, front = split["left_bins"], split["bin"], 0
    for done in range(len(rows)):
        row = rows[done]
        is_left = goes_left(left_bins, last_bin, column[np.uint64(row * row_step)])
        # Writing to both ends saves a branch. The wrong copy is overwritten later.
        out[np.uint64(front)] = out[np.uint64(len(rows) - 1 - done + front)] = row
        front += is_left
    return front


@compiled_helper
def _gather(
    divided: HostArray, out: HostArray, start: int, stop: int, n_left: HostArray, rank: int
) -> None:
    """Copy one thread's divided range to its places among all left rows and all right rows."""
    left_before, middle = _total(n_left[:rank]) if start else 0, start + n_left[rank]
    left_rows, left_out = divided[start:middle], out[left_before:]
    for i in range(len(left_rows)):
        left_out[i] = left_rows[i]
    right_rows, right_out = divided[middle:stop], out[_total(n_left) + start - left_before :]
    for i in range(len(right_rows)):
        right_out[i] = right_rows[np.uint64(len(right_rows) - 1 - i)]


@compiled_inline
def _total(counts: HostArray) -> int:
    total = 0
    for count in counts:
        total += count
    return total
