"""The constants, records and arrays of a fit, which have one layout on every device.

The CUDA kernels include this file, and get C++ declarations of all that it defines.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from breakeven.cuda.structs import Record
from breakeven.utils.arrays import Array

# A histogram is int64 words, as [group of columns, bin, column in the group, `GradientSums`].
N_BINS, MISSING_BIN, GROUP_WIDTH = 256, 255, 8
BIN_WORDS = 2 * GROUP_WIDTH
GROUP_WORDS = N_BINS * BIN_WORDS
BITSET_WORDS = N_BINS // 64

# Quantization, which cpu/quantization.py explains.
N_EXPONENTS = 256  # of a float32
QUANTIZED_BITS = 17  # of all but the outliers
GRADIENT_SUM_BITS = 60
MAX_GRADIENT = 2.0**100

# Growth, which cpu/growth.py explains.
MAX_PENDING = 256  # nodes of one tree in one step
NOT_IN_TREE = -1
# Priorities are grouped by their leading bits, which gives 16 buckets for each factor of two.
N_BUCKETS, BUCKET_SHIFT = 256, 48
GAIN_TOLERANCE = 2.0**-48  # A gain under this fraction of the node's score is rounding error.

# As in scikit-learn: a category with less than this many rows' worth of hessian stays on the right,
# and the others are sorted as if each had this much more.
CATEGORY_SUPPORT = 10.0
LARGER_SIDE = -1  # in `BinnedData.missing_bins`

# Radix selection of leaf quantiles, which cpu/refit.py explains.
N_DIGITS, DIGIT_BITS, FIRST_SHIFT, ROW_BITS = 256, 8, 56, 32

# A sum of losses is three int64 words, which cpu/losses.py explains.
MAX_EXPONENT, WHOLE, FRACTION, LOSS_WORDS = range(4)
LIMB_BITS = 31
UNIT_EXPONENT = 1022 + LIMB_BITS
MIN_LOSS_EXPONENT = 100  # Keeps the scale finite when all losses are 0.
MAX_LOSS = 1e250


class ObjectiveId(IntEnum):
    """The number by which kernels know each objective. The numbers run from 0 without a break."""

    SQUARED_ERROR = 0
    ABSOLUTE_ERROR = 1
    QUANTILE = 2
    POISSON = 3
    GAMMA = 4
    BINOMIAL = 5
    MULTINOMIAL = 6


N_OBJECTIVES = len(ObjectiveId)


class QuantileMethod(IntEnum):
    """How a quantile is read from sorted rows. The first two are NumPy's methods of those names.

    LightGBM's method finds the row in which the quantile of the total weight falls. It interpolates
    from the previous row's value to that row's, or takes the previous value if the row's weight is
    under 1. The first and the last row give their own values.
    """

    LINEAR = 0
    INVERTED_CDF = 1
    LIGHTGBM_WEIGHTED = 2


class SelectionStage(IntEnum):
    """Which of a quantile's two order statistics is being selected."""

    FIRST_RANK = 0
    SECOND_RANK = 1
    SELECTED = 2


class GradientSums(Record):
    """The sums of some rows' quantized gradients and hessians, and the number of those rows."""

    gradient: np.int64
    hessian_count: np.int64  # The count is in the low `count_bits` bits, and the hessian above.


class GrowingNode(GradientSums):
    """A node of a growing tree. Children are made in pairs, so a left child's index is odd."""

    value: np.float64
    lower: np.float64  # Monotonic constraints bound the values in and below a node.
    upper: np.float64
    priority: np.float64  # the lowest gain among its split and its ancestors' splits
    key: np.int64  # a hash of the path from the root, which seeds column sampling
    cursor: np.uint64  # on a GPU, the counts of rows sent to this node and to its sibling
    start: np.int32  # of its rows, in `TrainState.rows`
    parent: np.int32
    left: np.int32  # 0 until the node is expanded
    depth: np.int32
    n_path_columns: np.int32  # distinct columns among its ancestors' splits
    slot: np.int32  # of its histogram
    is_built: np.bool_  # Its histogram is summed from rows, and not found by subtraction.
    is_splittable: np.bool_
    # This comes last because CUDA copies a derived struct slowly if it ends in padding.
    final_index: np.int32  # in the finished tree, or NOT_IN_TREE


class SplitInfo(GradientSums):
    """A split of a node, with the sums of its left side."""

    gain: np.float64
    column: np.int32
    bin: np.int32  # in a numeric column, the last bin that goes left
    left_bins: Annotated[np.int64, BITSET_WORDS]  # a bit for each bin that goes left


class QueuedLeaf(Record):
    """An entry in the priority queue of best-first growth."""

    gain: np.float64
    final_index: np.int32  # breaks ties
    node: np.int32


class GrowthState(Record):
    """A growing tree's counters, and its limits in the units of its quantized gradients."""

    l1: np.float64
    l2: np.float64
    max_step: np.float64
    min_gain: np.float64
    min_hessian: np.int64
    gradient_scale: np.float32
    hessian_scale: np.float32
    first_pending: np.int32  # The nodes from this one on still need their histograms and splits.
    n_nodes: np.int32
    n_final: np.int32  # nodes that have a `final_index`
    n_queued: np.int32
    n_slots: np.int32


class FinishedNode(Record, align=16):
    """A node of a finished tree."""

    column: np.int32
    left: np.int32  # 0 in a leaf. The right child follows the left.
    n_rows: np.int32  # 0 past the tree's last node
    bin: np.int32
    value: np.float64
    gain: np.float64
    left_bins: Annotated[np.int64, BITSET_WORDS]


class RadixSelection(Record):
    """The state of the search for one leaf's quantile. All zeros is the start."""

    stage: np.int64  # a `SelectionStage`
    prefix: np.uint64  # the digits found so far
    n_bits: np.int64  # in `prefix`
    total: np.int64  # the leaf's weight
    rank: np.int64  # the position sought within that weight
    below: np.int64  # the weight of the keys that sort before `prefix`
    value: np.float64
    fraction: np.float64  # how far to interpolate towards the second order statistic
    counts: Annotated[np.int64, N_DIGITS]  # the weight that has each next digit


class TrainParams(NamedTuple):
    """The parameters that decide the model, in the form that kernels read."""

    n_rows: int  # including those that are held out
    n_columns: int
    n_outputs: int
    objective: int  # an `ObjectiveId`
    alpha: float  # the objective's parameter
    leaf_quantile: float
    refits_leaves: int
    quantile_method: int  # a `QuantileMethod`
    last_shift: int  # of a leaf's first selection: 0 selects a row, and ROW_BITS only a value
    weight_scale: float  # A leaf's quantile counts each weight times this, rounded down.
    is_weighted: int
    measures_losses: int
    count_bits: int
    max_outliers: int  # rows whose quantized gradients may exceed QUANTIZED_BITS
    learning_rate: float
    l1: float
    l2: float
    max_step: float  # of a leaf, before the learning rate; infinite without a bound
    balance_bonus: float  # An even split earns a quarter of this fraction of its node's score.
    min_gain: float
    min_hessian: float
    min_leaf_rows: int
    max_leaves: int
    max_depth: int
    is_monotonic: int
    limits_columns: int  # by sampling or by interaction constraints
    max_path_columns: int
    n_interaction_words: int
    node_column_fraction: float
    row_fraction: float
    column_key: int  # The keys seed the sampling of columns and rows.
    row_key: int
    subsample_freq: int  # rounds that use one sample of the rows


class Capacity(NamedTuple):
    """The sizes of a fit's arrays. They affect time and memory, and never the model."""

    stripe_width: int  # A stripe is this many neighbouring columns, stored row by row.
    max_trees: int  # that grow together
    n_groups: int  # of columns, in a histogram
    max_nodes: int
    max_pending: int
    n_kept_slots: int  # These histograms last for a whole tree, and any others for one step.
    n_slots: int
    speculation: float  # the fraction of the remaining splits that a step may expand early


class BinnedData(NamedTuple):
    """The rows of a fit, and what is known of each column."""

    # The bin indices, as [stripe, row, column in the stripe]. The CPU also takes `SparseBins`.
    binned: Annotated[Array, "const uint8*"]
    targets: Annotated[Array, "const float64*"]
    weights: Annotated[Array, "const float64*"]  # empty if there are none
    is_held_out: Annotated[Array, "const bool*"]
    n_bins: Annotated[Array, "const int64*"]
    is_categorical: Annotated[Array, "const bool*"]
    # At a split that saw no missing value, one follows this bin, or goes to the LARGER_SIDE.
    missing_bins: Annotated[Array, "const int64*"]
    directions: Annotated[Array, "const float64*"]  # of monotonic constraints
    # [column, word]: a bit for each interaction set that contains the column
    interaction_sets: Annotated[Array, "const int64*"]


class TrainState(NamedTuple):
    """The arrays that training writes. A "tree" axis runs over the trees that grow together."""

    raw: Annotated[Array, "float64*"]  # [output, row]: predictions before the link
    gradients: Annotated[Array, "float32*"]  # [output, row, gradient or hessian]
    log_sum_exp: Annotated[Array, "float64*"]  # [row]: for softmax, the log of its denominator
    nodes: Annotated[Array, "GrowingNode*"]  # [tree, node]
    splits: Annotated[Array, "SplitInfo*"]  # [tree, node]
    queue: Annotated[Array, "QueuedLeaf*"]  # [tree, position]
    growth: Annotated[Array, "GrowthState*"]  # [tree]
    rows: Annotated[Array, "int32*"]  # [tree, one of two lists, position]
    histograms: Annotated[Array, "int64*"]  # [tree, slot, word]
    # [tree, pending node, column]: each column's best split, whose `gain` is still only a score
    candidates: Annotated[Array, "SplitInfo*"]
    is_allowed: Annotated[Array, "bool*"]  # [tree, pending node, column]
