"""How much room a fit's trees and histograms get."""

from collections.abc import Callable

import numpy as np

from breakeven.boosting.layout import (
    GROUP,
    GROUP_WORDS,
    GROWTH,
    NODE,
    QUEUED,
    SPLIT,
    Room,
    Rules,
    State,
)
from breakeven.boosting.losses import Kind
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, ceil_div

MOST_FRESH = _MOST_WAVE = 256
FORESIGHT = 0.5  # as in `Room`. More wastes as much work as it saves in steps.
_MOST_EXPANSIONS_A_SPLIT = 3
MOST_HISTOGRAM_BYTES = 1 << 30
# A node without its parent's histogram is summed anew. Only on the CPU can fresh memory cost more.
GPU_ALLOWANCE = 4
_INT32, _INT64, _BOOL = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.bool_)


def widest_wave(rules: Rules, spare: int) -> int:
    """As many trees at once as can keep their histograms, and their lists of rows."""
    histograms = 2 * rules.most_leaves * ceil_div(rules.n_columns, GROUP) * GROUP_WORDS * 8
    affordable = min(MOST_HISTOGRAM_BYTES, spare // 8) // (histograms + 8 * rules.n_rows)
    n_waves = ceil_div(rules.n_outputs, min(max(affordable, 1), _MOST_WAVE))
    return ceil_div(rules.n_outputs, n_waves)


def make_room(
    rules: Rules,
    stripe_width: int,
    n_trees: int,
    foresight: float,
    spare: int,
    n_groups: int | None = None,
    allowance: int = 1,
) -> Room:
    """For `n_trees` that grow at once, on a device with `spare` bytes.

    `n_groups` is the size of a histogram that does not have every bin of every column.
    """
    n_groups = n_groups or ceil_div(rules.n_columns, GROUP)
    most_bytes = min(allowance * MOST_HISTOGRAM_BYTES, spare // 8)
    affordable = most_bytes // (n_trees * n_groups * GROUP_WORDS * 8)
    n_expansions = (rules.most_leaves - 1) * (_MOST_EXPANSIONS_A_SPLIT if foresight else 1)
    n_fresh = 2 * max(1, min(int(rules.most_leaves * foresight), MOST_FRESH // 2, affordable // 4))
    if n_expansions < affordable:
        n_kept = n_slots = n_expansions + 1
    else:
        n_kept = max(affordable - n_fresh, 0)
        n_slots = n_kept + n_fresh
    return Room(stripe_width, n_groups, 2 * n_expansions + 1, n_fresh, n_kept, n_slots, foresight)


def make_state(
    rules: Rules,
    room: Room,
    n_trees: int,
    raw: Array,
    empty: Callable[[tuple[int, ...], DType], Array],
    n_candidates: int | None = None,
) -> State:
    """A fresh node has `n_candidates` for its split; by default, one a column."""
    by_column = n_trees, room.n_fresh, rules.n_columns
    return State(
        raw=raw,
        derivatives=empty((rules.n_outputs, rules.n_rows, 2), FLOAT32),
        normalizers=empty((rules.n_rows * (rules.loss == Kind.MULTINOMIAL),), FLOAT64),
        nodes=empty((n_trees, room.n_nodes), NODE),
        splits=empty((n_trees, room.n_nodes), SPLIT),
        queue=empty((n_trees, rules.most_leaves), QUEUED),
        growth=empty((n_trees,), GROWTH),
        rows=empty((n_trees, 2, rules.n_rows), _INT32),
        histograms=empty((n_trees, room.n_slots, room.n_groups * GROUP_WORDS), _INT64),
        candidates=empty((n_trees, room.n_fresh, n_candidates or rules.n_columns), SPLIT),
        is_allowed=empty(by_column, _BOOL),
    )
