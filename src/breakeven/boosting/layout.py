"""What a fit keeps in memory, laid out alike on every device. cuda/layout.cuh is its twin.

Gradients and hessians are float32 in memory, and are rounded to integers as they are summed, so
that no sum depends on its order. A histogram cell is two int64: the gradient, and the `mass`,
which holds the hessian above the count of rows.
"""

from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import Array

# A histogram is [group, bin, column in the group, gradient or mass].
N_BINS, MISSING_BIN, GROUP = 256, 255, 8
BIN_WORDS = 2 * GROUP
GROUP_WORDS = N_BINS * BIN_WORDS

N_EXPONENTS = 256
NOT_IN_TREE = LARGER_SIDE = -1

# A leaf's quantile is found by radix selection, on keys of a residual above a row's number.
FIRST_SHIFT, ROW_BITS = 56, 32

# Losses are summed in fixed point. The largest one's biased exponent, the peak, sets the unit: a
# loss times 2 ** (UNIT_PEAK - peak) has its whole part in one limb, and its fraction in another.
PEAK, WHOLE, FRACTION = range(3)
LIMB_BITS = 31
UNIT_PEAK = 1022 + LIMB_BITS
LEAST_PEAK = 100


def _record(**fields: object) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# A node as it grows. Children are made in pairs, so a left child's index is odd.
NODE = _record(
    gradient="i8",
    mass="i8",
    value="f8",
    lower="f8",  # Monotonic constraints bound the values in and below a node.
    upper="f8",
    priority="f8",  # the least gain among its split and those above
    key="i8",  # for random draws; a hash of the path from the root
    cursor="i8",  # on a GPU, how many of the pair's rows have been placed
    start="i4",  # in the tree's list of rows
    parent="i4",
    left="i4",  # 0 until the node is expanded
    depth="i4",
    n_path_columns="i4",  # distinct ones, among the splits above
    slot="i4",  # of its histogram
    order="i4",  # its index in the finished tree, or NOT_IN_TREE
    is_built="?",  # Its histogram is summed from rows, and not its parent's less its sibling's.
    is_searched="?",
)
# A node's best split: the sums of the left side, and one bit for each code that goes there.
SPLIT = _record(gain="f8", gradient="i8", mass="i8", column="i4", bin="i4", left_codes=("i8", 4))
QUEUED = _record(gain="f8", order="i4", node="i4")
# A tree as it grows. The limits are in the units of its rounded gradients and hessians.
GROWTH = _record(
    l1="f8",
    l2="f8",
    max_step="f8",
    least_gain="f8",
    least_hessian="i8",
    gradient_scale="f4",
    hessian_scale="f4",
    first_fresh="i4",  # The nodes from this one on await their histograms and splits.
    n_nodes="i4",
    n_ordered="i4",
    n_queued="i4",
    n_slots="i4",
)
# A node of a finished tree. `left` is 0 in a leaf, and `n_rows` is 0 past the last node.
FINISHED = _record(
    column="i4", left="i4", n_rows="i4", bin="i4", value="f8", gain="f8", left_codes=("i8", 4)
)


class Rules(NamedTuple):
    """The numbers that decide the model."""

    n_rows: int  # with those that are held out
    n_columns: int
    n_outputs: int
    loss: int
    quantile: float
    quantile_method: int  # a `QuantileMethod`
    last_shift: int  # of the first selection for a quantile: 0 finds a row, and ROW_BITS a value
    weight_scale: float  # A leaf's quantile counts each weight times this, rounded down.
    is_weighted: int
    measures_losses: int
    count_bits: int
    most_wide_rows: int
    learning_rate: float
    l1: float
    l2: float
    max_step: float  # of a leaf, before the learning rate; infinite without a bound
    balance_bonus: float  # An even split earns a quarter of this share of its node's score.
    least_gain: float
    least_hessian: float
    least_leaf_rows: int
    most_leaves: int
    most_depth: int
    is_monotonic: int
    limits_columns: int
    most_path_columns: int
    n_group_words: int
    node_column_share: float
    row_share: float
    column_key: int
    row_key: int
    rounds_a_draw: int


class Room(NamedTuple):
    """The numbers that decide only time and memory."""

    stripe_width: int
    n_groups: int
    n_nodes: int
    n_fresh: int
    n_kept_slots: int  # These last for a whole tree. Any further ones last for a step.
    n_slots: int
    # The share of the splits yet to be made that may be expanded ahead of their turn.
    foresight: float


class Data(NamedTuple):
    codes: Array  # or for the CPU, `SparseCodes`
    targets: Array
    weights: Array  # empty if there are none
    is_held_out: Array
    n_bins: Array
    is_categorical: Array
    # At a split that saw no missing value, one goes with this bin, or else to the larger side.
    missing_bins: Array  # or LARGER_SIDE
    directions: Array  # of monotonic constraints
    groups: Array  # [column, word]: a bit for each interaction group that has the column


class State(NamedTuple):
    """From `nodes` on, the first index is the tree, among those that grow at once."""

    raw: Array  # [output, row]
    derivatives: Array  # [output, row, gradient or hessian]
    normalizers: Array  # [row]: for softmax, the log of its denominator
    nodes: Array
    splits: Array
    queue: Array
    growth: Array
    rows: Array  # [tree, two lists, position]
    histograms: Array  # [tree, slot, word]
    candidates: Array  # [tree, fresh node, column or band]: SPLITs whose `gain` is still a score
    is_allowed: Array  # [tree, fresh node, column]
