"""The constants, records and arrays of a fit, which have one layout on every device.

The CUDA kernels include this file, and get C++ declarations of all that it defines.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from breakeven.cuda.structs import Record
from breakeven.utils.arrays import Array

# A histogram is int64 words, as [group of columns, bin, column in the group, `GradientSums`].
# A group takes one page of N_BINS bins, or as many pages as its column with the most bins needs.
# The indices of such a column's bins skip MISSING_BIN, and so take all of MAX_BINS.
N_BINS, MISSING_BIN, GROUP_WIDTH, MAX_BINS = 256, 255, 8, 65536
BIN_WORDS = 2 * GROUP_WIDTH
PAGE_WORDS = N_BINS * BIN_WORDS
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

# A categorical split has one of these in `SplitInfo.bin`. Only the second pays `cat_l2`.
ONE_CATEGORY, SORTED_CATEGORIES = -1, -2
# A GROUPED column pays for each bin that it sorts, and so needs only this part of `cat_smooth`.
GROUPED_SMOOTHING = 0.2
# The counters for a node's key. The side is subtracted from the first, and columns count from 0.
CHILD_KEY, THRESHOLD_KEY, LEVEL_KEY = -1, -3, -4
LARGER_SIDE = -1  # in `BinnedData.missing_bins`

# Radix selection of leaf quantiles, which cpu/refit.py explains.
N_DIGITS, DIGIT_BITS, FIRST_SHIFT, ROW_BITS = 256, 8, 56, 32

# A sum of losses is three int64 words, which cpu/losses.py explains.
MAX_EXPONENT, WHOLE, FRACTION, LOSS_WORDS = range(4)
LIMB_BITS = 31
UNIT_EXPONENT = 1022 + LIMB_BITS
MIN_LOSS_EXPONENT = 100  # Keeps the scale finite when all losses are 0.
MAX_LOSS = 1e250


# Ranking, which cpu/ranking.py explains.
MAX_QUERY_ROWS = 10_000  # A query's sums of LAMBDA_SCALE then fit in 63 bits.
LAMBDA_SCALE, SCORE_SMOOTHING = 2.0**30, 0.01

# Bounds on the standardised errors of log time. See cpu/survival.py.
MAX_Z, MAX_EXTREME_Z = 30.0, 8.0

# GOSS ranks rows by this many leading bits of a float32, after its sign.
MAGNITUDE_BITS = 12
N_MAGNITUDES = 1 << MAGNITUDE_BITS

# Sums by key, which stepwise/sums.py explains.
GRADIENT_SUM, HESSIAN_SUM, SQUARE_SUM, ROW_COUNT, N_KEY_SUMS = range(5)


class ObjectiveId(IntEnum):
    """The number by which kernels know each objective. The numbers run from 0 without a break."""

    SQUARED_ERROR = 0
    ABSOLUTE_ERROR = 1
    QUANTILE = 2
    POISSON = 3
    GAMMA = 4
    BINOMIAL = 5
    MULTINOMIAL = 6
    TWEEDIE = 7
    HUBER = 8
    PSEUDO_HUBER = 9
    ABSOLUTE_PERCENTAGE_ERROR = 10
    SQUARED_LOG_ERROR = 11
    EXTERNAL = 12  # Other code computes its gradients and losses. See objectives/external.py.


N_OBJECTIVES = len(ObjectiveId)


class GradientFlag(IntEnum):
    """What `store_gradients` reports of a custom loss's values."""

    HAS_INVALID = 0  # A value is not finite, or a hessian is negative.
    HAS_GRADIENT = 1  # Some gradient is not zero.
    HAS_HESSIAN = 2


class ColumnKind(IntEnum):
    """Which splits of a column are tried."""

    NUMERIC = 0  # every threshold
    ONE_HOT = 1  # each category against the rest
    CATEGORICAL = 2  # the lowest and the highest categories by gradient over hessian
    GROUPED = 3  # both of those kinds, on ordered groups of categories: see stepwise/categories.py


class RankingMetric(IntEnum):
    """What the weight of a pair of rows follows."""

    NDCG = 0
    MAP = 1
    PAIRWISE = 2  # Every pair has the weight 1.


class Distribution(IntEnum):
    """The noise of an accelerated failure time model. The last gives Weibull times."""

    NORMAL = 0
    LOGISTIC = 1
    EXTREME = 2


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
    priority: np.float64  # the lowest `QueuedLeaf.order` among its split and its ancestors' splits
    key: np.int64  # a hash of the path from the root, which seeds column sampling
    cursor: np.uint64  # on a GPU, the counts of rows sent to this node and to its sibling
    start: np.int32  # of its rows, in `TrainState.rows`. On a GPU, see `Fit::range_of`.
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
    left_bins: Annotated[np.int64, BITSET_WORDS]  # a bit for each of the first N_BINS bins


class QueuedLeaf(Record):
    """An entry in the priority queue of best-first growth."""

    order: np.float64  # the gain of its split, or in depth-wise growth 1 / (depth + 1)
    final_index: np.int32  # breaks ties
    node: np.int32


class GrowthState(Record):
    """A growing tree's counters, and its limits in the units of its quantized gradients."""

    l1: np.float64
    l2: np.float64
    cat_l2: np.float64
    group_penalty: np.float64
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
    gain: np.float64  # A leaf has its sum of hessians here.
    left_bins: Annotated[np.int64, BITSET_WORDS]


class RadixSelection(Record):
    """The state of the search for one leaf's quantile. It starts at all zeros but `quantile`."""

    stage: np.int64  # a `SelectionStage`
    quantile: np.float64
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
    n_targets: int  # 1 if all outputs have the same targets, and otherwise `n_outputs`
    leaf_size: int  # the outputs of one tree: 1, or with vector leaves `n_outputs`
    n_trees: int  # in a round
    grows_alone: int  # A tree then never grows together with others of its round.
    objective: int  # an `ObjectiveId`
    # If set, the caller provides each round's gradients and sample. See stepwise/__init__.py.
    is_stepwise: int
    refits_leaves: int
    quantile_method: int  # a `QuantileMethod`
    last_shift: int  # of a leaf's first selection: 0 selects a row, and ROW_BITS only a value
    weight_scale: float  # A leaf's quantile counts each weight times this, rounded down.
    is_weighted: int
    measures_losses: int
    count_bits: int
    max_outliers: int  # rows whose quantized gradients may exceed QUANTIZED_BITS
    l1: float
    l2: float
    path_smooth: float
    max_step: float  # of a leaf, before the learning rate; infinite without a bound
    balance_bonus: float  # An even split earns a quarter of this fraction of its node's score.
    min_gain: float
    min_hessian: float
    min_leaf_rows: int
    max_leaves: int
    max_depth: int
    is_depthwise: int
    is_monotonic: int
    random_thresholds: int
    cat_l2: float
    cat_smooth: float  # Categories are sorted as if each had this much more hessian.
    cat_support: float  # One with less than this many rows' worth of hessian stays on the right.
    max_cat_threshold: int  # categories on the left
    min_cat_step: int  # rows that the left must gain between two splits that are tried
    # LightGBM keeps missing values on the right, and tries one more split from the top.
    lightgbm_categories: int
    limits_columns: int  # by sampling or by interaction constraints
    max_path_columns: int
    n_interaction_words: int
    level_column_fraction: float
    node_column_fraction: float
    samples_rows: int
    row_fraction: float
    column_key: int  # The keys seed the sampling of columns and rows.
    row_key: int
    subsample_freq: int  # rounds that use one sample of the rows


class Capacity(NamedTuple):
    """The sizes of a fit's arrays. They affect time and memory, and never the model."""

    stripe_width: int  # A stripe is this many neighbouring columns, stored row by row.
    bin_bytes: int  # of a bin index: 1 or 2
    max_trees: int  # that grow together
    n_groups: int  # of columns
    n_pages: int  # in a histogram. With vector leaves, each output has an equal part of them.
    max_nodes: int
    max_pending: int
    n_kept_slots: int  # These histograms last for a whole tree, and any others for one step.
    n_slots: int
    speculation: float  # the fraction of the remaining splits that a step may expand early


class BinnedData(NamedTuple):
    """The rows of a fit, and what is known of each column."""

    # The bin indices, as [stripe, row, column in the stripe]. The CPU also takes `SparseBins`,
    # and a GPU `PagedBins`. They take two bytes each if any column has more than N_BINS bins.
    binned: Annotated[Array, "const uint8*"]
    targets: Annotated[Array, "const float64*"]  # [target, row]
    weights: Annotated[Array, "const float64*"]  # empty if there are none
    is_held_out: Annotated[Array, "const bool*"]
    alphas: Annotated[Array, "const float64*"]  # [output]: the objective's parameter
    n_bins: Annotated[Array, "const int64*"]  # one more than the highest index of a value's bin
    first_pages: Annotated[Array, "const int64*"]  # [group], and then the end of the last
    kinds: Annotated[Array, "const int8*"]  # a `ColumnKind`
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
    is_sampled: Annotated[Array, "bool*"]  # [row], in a stepwise fit
    nodes: Annotated[Array, "GrowingNode*"]  # [tree, node]
    splits: Annotated[Array, "SplitInfo*"]  # [tree, node]
    queue: Annotated[Array, "QueuedLeaf*"]  # [tree, position]
    growth: Annotated[Array, "GrowthState*"]  # [tree]
    rows: Annotated[Array, "int32*"]  # [tree, one of two lists, position]
    histograms: Annotated[Array, "int64*"]  # [tree, slot, word]
    # [tree, pending node, column]: each column's best split, whose `gain` is still only a score
    candidates: Annotated[Array, "SplitInfo*"]
    is_allowed: Annotated[Array, "bool*"]  # [tree, pending node, column]


class TreeSettings(NamedTuple):
    """The parameters that may differ from one request for trees to the next."""

    learning_rate: float = 1.0
    # A set of a GROUPED column's bins pays this much gain for each bin that it was chosen from.
    group_penalty: float = 0.0


class QueryData(NamedTuple):
    """Queries of consecutive rows, and what their order is judged by."""

    metric: int  # a `RankingMetric`
    cutoff: int  # the number of leading positions that count
    starts: Annotated[Array, "const int64*"]  # [query], and then the end of the last
    gains: Annotated[Array, "const float64*"]  # [row]
    # [query]: 1 over its ideal DCG or its number of relevant rows, or 0 if it has none
    norms: Annotated[Array, "const float64*"]
    discounts: Annotated[Array, "const float64*"]  # [position]
    # [position]: the sum of the discounts before it, counting only those within `cutoff`
    cumulative_discounts: Annotated[Array, "const float64*"]
