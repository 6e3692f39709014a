"""Sizing and allocating the arrays in which trees grow."""

from collections.abc import Callable

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.structs import (
    GROUP_WIDTH,
    PAGE_WORDS,
    BinnedData,
    Capacity,
    TrainParams,
    TrainState,
)
from breakeven.trees.blocks import MAX_BLOCK_BYTES
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, ceil_div

SPECULATION = 0.5  # as in `Capacity`. More would waste as much work as it saves in steps.
MAX_HISTOGRAM_BYTES = 1 << 30
# Keeping more histograms allows more subtraction. On the CPU, touching new memory can cost more
# than that saves, but on a GPU it cannot.
GPU_HISTOGRAM_FACTOR = 4
_FREE_BYTES_PER_HISTOGRAM_BYTE = 8
_N_INPUT_BLOCKS = 2  # Their memory lasts until the end of the fit.
_MAX_BATCH_TREES = 256
_MAX_EXPANSIONS_PER_SPLIT = 3


def max_batch_trees(
    params: TrainParams, n_pages: int, free_bytes: int, on_gpu: bool = False
) -> int:
    """The number of a round's trees that can grow together and keep all their histograms."""
    n_slots = _level_slots(params) if is_limited_by_depth(params) else 2 * params.max_leaves
    tree_bytes = n_slots * n_pages * PAGE_WORDS * 8 + 8 * params.n_rows
    n_affordable = _max_histogram_bytes(free_bytes, on_gpu) // tree_bytes
    limit = 1 if params.grows_alone else min(max(n_affordable, 1), _MAX_BATCH_TREES)
    return ceil_div(params.n_trees, ceil_div(params.n_trees, limit))


def _max_histogram_bytes(free_bytes: int, on_gpu: bool) -> int:
    limit = (GPU_HISTOGRAM_FACTOR if on_gpu else 1) * MAX_HISTOGRAM_BYTES
    return min(limit, free_bytes // _FREE_BYTES_PER_HISTOGRAM_BYTE)


def state_bytes(n_rows: int, n_outputs: int) -> int:
    """About what a fit keeps for its rows, besides their bin indices."""
    return n_rows * (24 + 24 * n_outputs)


def bytes_for_bins(n_rows: int, n_outputs: int, free_bytes: float) -> float:
    """The memory of a GPU that the rows' state, the histograms and the input's blocks leave."""
    histograms = _max_histogram_bytes(int(free_bytes), on_gpu=True)
    blocks = _N_INPUT_BLOCKS * min(MAX_BLOCK_BYTES, free_bytes / 16)
    return max(free_bytes - state_bytes(n_rows, n_outputs) - histograms - blocks, 0)


def share_of_memory(free_bytes: int, n_fits: int) -> int:
    """What each of several CPU fits may count as free, for their histograms to share one limit."""
    return _FREE_BYTES_PER_HISTOGRAM_BYTE * _max_histogram_bytes(free_bytes, on_gpu=False) // n_fits


def is_limited_by_depth(params: TrainParams) -> bool:
    """Whether `max_leaves` is at least 2**max_depth - 1, so that speculation wastes no splits."""
    return params.max_depth < (int(params.max_leaves) + 1).bit_length()


def _level_slots(params: TrainParams) -> int:
    """The most histograms that a tree of this depth keeps. Its deepest leaves have none."""
    return 1 << min(params.max_depth - 1, 62)


def count_pages(params: TrainParams, data: BinnedData) -> int:
    """The size of a histogram of dense rows."""
    return int(data.first_pages[-1]) * params.leaf_size


def plan_capacity(
    params: TrainParams,
    binned: Array,
    n_pages: int,
    n_trees: int,
    speculation: float,
    free_bytes: int,
    on_gpu: bool = False,
) -> Capacity:
    """Size the arrays for `n_trees` that grow together."""
    n_affordable = _max_histogram_bytes(free_bytes, on_gpu) // (n_trees * n_pages * PAGE_WORDS * 8)
    n_expansions = (params.max_leaves - 1) * (_MAX_EXPANSIONS_PER_SPLIT if speculation else 1)
    n_pairs = min(int(params.max_leaves * speculation), structs.MAX_PENDING // 2)
    speculation = 1.0 if speculation and is_limited_by_depth(params) else speculation
    n_kept = n_slots = min(n_expansions + 1, _level_slots(params))
    n_pairs = n_pairs if n_slots <= n_affordable else min(n_pairs, n_affordable // 4)
    max_nodes, max_pending = 2 * n_expansions + 1, 2 * max(n_pairs, 1)
    if n_slots > n_affordable:
        n_kept = max(n_affordable - max_pending, 0)
        n_slots = n_kept + max_pending
    n_groups = ceil_div(params.n_columns, GROUP_WIDTH)
    sizes = n_trees, n_groups, n_pages, max_nodes, max_pending, n_kept, n_slots
    return Capacity(binned.shape[2], binned.itemsize, *sizes, speculation)


def allocate_state(
    params: TrainParams,
    capacity: Capacity,
    raw: Array,
    empty: Callable[[tuple[int, ...], DType], Array],
    n_candidates: int | None = None,
) -> TrainState:
    """Allocate with `empty`. A node has `n_candidates` splits, or by default one per column."""
    n_rows, n_trees = params.n_rows, capacity.max_trees
    pending, histogram_words = (n_trees, capacity.max_pending), capacity.n_pages * PAGE_WORDS
    is_softmax = params.objective == structs.ObjectiveId.MULTINOMIAL
    return TrainState(
        raw=raw,
        gradients=empty((params.n_outputs, n_rows, 2), FLOAT32),
        log_sum_exp=empty((n_rows if is_softmax else 0,), FLOAT64),
        is_sampled=empty((n_rows * params.is_stepwise,), np.dtype(bool)),
        nodes=empty((n_trees, capacity.max_nodes), structs.GrowingNode.dtype),
        splits=empty((n_trees, capacity.max_nodes), structs.SplitInfo.dtype),
        queue=empty((n_trees, params.max_leaves), structs.QueuedLeaf.dtype),
        growth=empty((n_trees,), structs.GrowthState.dtype),
        rows=empty((n_trees, 2, n_rows), np.dtype(np.int32)),
        histograms=empty((n_trees, capacity.n_slots, histogram_words), np.dtype(np.int64)),
        candidates=empty((*pending, n_candidates or params.n_columns), structs.SplitInfo.dtype),
        is_allowed=empty((*pending, params.n_columns), np.dtype(bool)),
    )
