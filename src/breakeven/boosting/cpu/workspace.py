"""Allocating the arrays of a fit on the CPU."""

from typing import Any

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.capacity import allocate_state
from breakeven.boosting.cpu.accumulation import PACKED_BINS, WIDE_PACKED_BINS
from breakeven.boosting.cpu.objectives import TILE_ROWS
from breakeven.boosting.cpu.structs import CpuFit, CpuWorkspace
from breakeven.boosting.structs import GROUP_WIDTH, PAGE_WORDS, BinnedData, Capacity, TrainParams
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, static_range
from breakeven.data.memory import Memory
from breakeven.utils.arrays import HostArray, aligned_empty, round_up

_TRANSPOSED_ROWS = 256
# These fields of a workspace describe the data, so all of a fit's workspaces have the same ones.
_SHARED_FIELDS = "by_column", "stripe_step", "column_step", "row_step", "group_bins"
_LINE_WORDS = 8  # in a cache line. Padding to this keeps threads from writing to the same line.


def allocate_fit(
    params: TrainParams,
    capacity: Capacity,
    data: BinnedData,
    raw: HostArray,
    memory: Memory,
    n_threads: int,
    n_candidates: int | None = None,
) -> CpuFit:
    """Allocate a state and a workspace. If memory allows, the bin indices are copied by column."""
    state = allocate_state(params, capacity, raw, aligned_empty, n_candidates)
    binned, by_column = data.binned, data.binned.transpose(0, 2, 1)
    if is_copied := 0 < 4 * binned.nbytes < memory.capacity:
        by_column = np.empty(by_column.shape, binned.dtype)
        run_team(n_threads, _transpose, binned, by_column)
    steps = (step // binned.itemsize for step in by_column.strides)
    group_bins = np.maximum.reduceat(data.n_bins, range(0, params.n_columns, GROUP_WIDTH))
    shared = (by_column if is_copied else binned).reshape(-1), *steps, group_bins
    workspace = _allocate_workspace(params, capacity, data, n_threads, shared)
    return CpuFit(params, capacity, data, state, workspace)


def for_one_thread(fit: CpuFit, capacity: Capacity) -> CpuFit:
    """A fit with the same rows, in which one thread grows trees by itself."""
    params, _, data, state, workspace = fit
    by_row = {name: getattr(state, name) for name in ("gradients", "log_sum_exp", "is_sampled")}
    # The arrays by row are shared. With no outputs, the new state's take no space.
    state = allocate_state(params._replace(n_outputs=0), capacity, state.raw, aligned_empty)
    shared = tuple(getattr(workspace, name) for name in _SHARED_FIELDS)
    workspace = _allocate_workspace(params, capacity, data, 1, shared)
    return CpuFit(params, capacity, data, state._replace(**by_row), workspace)


def _allocate_workspace(
    params: TrainParams,
    capacity: Capacity,
    data: BinnedData,
    n_threads: int,
    shared: tuple[Any, ...],
) -> CpuWorkspace:
    layout: dict[str, Any] = dict(zip(_SHARED_FIELDS, shared, strict=True))
    int64, n_groups = np.dtype(np.int64), capacity.stripe_width // GROUP_WIDTH
    n_trees, is_narrow = capacity.max_trees, capacity.bin_bytes == 1
    n_pages = n_groups if is_narrow else int(np.diff(data.first_pages).max())
    n_packed = PACKED_BINS if is_narrow else WIDE_PACKED_BINS
    packed = aligned_empty((n_threads, n_groups, GROUP_WIDTH, n_packed), int64)
    packed.fill(0)
    n_pairs = round_up(capacity.max_pending // 2, _LINE_WORDS)
    return CpuWorkspace(
        **layout,
        sampled=np.empty((2, params.n_rows), np.int32),
        n_sampled=np.full(1, -1),
        exponent_counts=aligned_empty((n_threads, n_trees, 2, 2 * structs.N_EXPONENTS), int64),
        n_left=aligned_empty((n_threads, n_trees, n_pairs), int64),
        partials=aligned_empty((n_threads, n_pages * PAGE_WORDS), int64),
        partial_tasks=aligned_empty((n_threads, _LINE_WORDS), int64),
        packed=packed,
        floats=np.empty((n_threads, max(4 * TILE_ROWS, 2 * PAGE_WORDS))),
        integers=aligned_empty((n_threads, 2 * structs.N_EXPONENTS + _LINE_WORDS), int64),
        selections=np.zeros(n_threads, structs.RadixSelection.dtype),
    )


@compiled
def _transpose(member: Member, binned: HostArray, out: HostArray) -> None:
    start, stop = static_range(member, binned.shape[1], _TRANSPOSED_ROWS)
    for stripe in range(len(binned)):
        for first in range(start, stop, _TRANSPOSED_ROWS):
            tile = binned[stripe][first : min(first + _TRANSPOSED_ROWS, stop)]
            for column in range(tile.shape[1]):
                column_out = out[stripe, column][first:]
                for row in range(len(tile)):
                    column_out[row] = tile[row, column]
