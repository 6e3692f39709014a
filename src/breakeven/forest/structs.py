"""The constants and structs that both back ends grow trees with. CUDA kernels include this file.

Features. Each value of X is replaced by its *rank*: the index of one of up to 65,535 fine bins of
its column. Only a column with fewer distinct values than that has a rank for each value. A node
groups the ranks of a column into at most N_BINS *bins*, and a *cut* lies between two bins.

Targets. A tree's *samples* are its distinct training rows, each with an integer weight. For each
output, a sample adds an integer *amount* to one *channel*. A classifier has a channel for each
class, and the amount is the weight. A regressor has a channel for each output, and the amount is
the weight times the scaled target. Integer sums are exact in any order, so every device grows the
same trees. Each node scales its targets by the largest power of two that keeps its sums within 62
bits, so a huge target costs precision only in the nodes that hold it.

Criteria. In these terms, four of scikit-learn's criteria reduce to two formulas. Let s be a
channel's sum and W the total weight of a node, with l and r for its two sides. The *gain* of a
split, which is proportional to its decrease in impurity, is

    Gini, squared error:   W / (Wl Wr) * sum over channels of (sl - s Wl / W)^2
    entropy, Poisson:      sum over channels of sl log(sl / Wl) + sr log(sr / Wr) - s log(s / W)

Under absolute error, the gain is the fall in the weighted distances of the targets from their
side's median. cpu/medians.py finds it.

Randomness. Every random draw is a hash of a *key* and a counter. A node's key is a hash of its
parent's key and its side, so the order in which nodes are split changes nothing.
"""

from typing import Annotated, NamedTuple

import numpy as np

from breakeven.cuda.structs import Record
from breakeven.trees.ensemble import LEAF, NUMERIC  # noqa: F401 (for the CUDA kernels)
from breakeven.utils.arrays import Array

SMALL_NODE = 32  # With at most this many samples, each distinct rank has its own bin.
N_BINS = 256  # One bin is for missing values.
RANK_BITS, MISSING = 16, 65535  # MISSING is the rank of a missing value.
BITSET_BYTES, BITSET_WORDS = N_BINS // 8, N_BINS // 32
NOT_FOUND = 2**31 - 1
MAX_SCALE_BITS = 1000
# A split of more categories than this has its gain shrunk, as cpu/categories.py explains.
MAX_UNSHRUNK_CATEGORIES, SHRINKAGE_UNITS, MIN_SHRINKAGE_UNITS = 8, 1 << 30, 1 << 20

# Counters for a node's key. The side, the shuffle or the column is added to its first counter.
CHILD_KEY, SHUFFLE_KEY, N_SHUFFLES, ROTATION_DRAW, COLUMN_KEY = 0, 2, 4, 6, 7
# Counters for the key of one column in a node. The category is added to the last.
THRESHOLD_DRAW, MISSING_SIDE_DRAW, OUTPUT_DRAW, CLASS_DRAW, CATEGORY_DRAW = range(5)


class TreeSample(Record, align=16):
    """One of a tree's distinct training rows. The samples of a node are contiguous."""

    row: np.int32
    weight: np.uint32
    target: np.float64  # of the first output, which saves a random read of `ForestData.targets`


class TreeSpec(Record):
    """The parameters that differ from tree to tree."""

    root_key: np.int64
    bootstrap_key: np.int64
    min_leaf_weight: np.int64
    min_gain: np.float64
    ccp_alpha: np.float64
    gain_unit: np.float64  # A gain times this is scikit-learn's weighted decrease in impurity.


class ForestNode(Record):
    """A node of a tree that is being grown."""

    key: np.int64  # Pruning replaces it by the float64 that cpu/writer.py calls the saving.
    threshold: np.float64
    gain: np.float64
    tree: np.int32  # within the batch; GPU only
    start: np.int32  # the index of its first sample
    n_samples: np.int32
    n_left: np.int32
    depth: np.int32
    column: np.int32  # or LEAF
    left_child: np.int32  # The right child follows it. On a GPU it is -1 until they exist.
    missing_left: np.int8
    is_pure: np.int8  # whether the node is known to be pure; GPU only
    scale_bits: np.int16  # Its targets are scaled by 2**scale_bits. GPU only.
    node_id: np.int32  # its index in the finished tree
    # The writer first counts these in the node's subtree, and then turns the counts into offsets.
    n_internal: np.int32
    n_values: np.int32
    n_bitsets: np.int32


class SplitRecord(Record):
    """The best split found so far among a node's candidate columns."""

    gain: np.float64  # multiplied by `shrinkage`, since that is how columns compete
    shrinkage: np.float64
    threshold: np.float64  # as drawn, in extra trees
    # The column's position in the order that the node draws columns. It is NOT_FOUND until a
    # column that is not constant has been seen, even one that allows no split.
    draw: np.int32
    column: np.int32
    cut: np.int32  # the highest rank that goes left
    missing_left: np.int32
    # The ranks that the second level of the search should look at. Both are 0 if it is not needed.
    window_first: np.int32
    window_last: np.int32
    bitset: Annotated[np.uint8, BITSET_BYTES]  # the categories that go left


class ForestParams(NamedTuple):
    """The parameters of all trees, as plain numbers. Flags are 0 or 1."""

    n_rows: int
    n_columns: int
    stripe_bits: int  # A stripe of `ForestData.ranks` has 2**stripe_bits columns.
    max_ranks: int  # the width of `ForestData.edges` and `ForestData.max_values`
    n_outputs: int
    n_classes: int  # of all outputs together; 0 for a regressor
    first_channel: int  # 1 for binary Gini, where the two classes gain alike and one is enough
    takes_logs: int  # whether the criterion is entropy or Poisson
    takes_medians: int  # whether it is the absolute error
    has_bounds: int  # whether there are monotonic constraints, which cpu/bounds.py explains
    is_sparse: int  # whether `ForestData.ranks` has only the stored cells
    random_splits: int  # whether thresholds are drawn, as in extra trees
    max_features: int
    max_depth: int
    max_leaf_nodes: int  # 0 for no limit
    min_samples_split: int
    min_samples_leaf: int
    n_shared_values: int  # A one-output classifier's pure leaves share one value for each class.
    n_draws: int  # the size of a bootstrap sample; 0 takes every row once
    target_bits: int  # A regressor's scaled targets fit in this many bits.
    scale: float  # the target scale of a node that holds every row, in which all gains are stored


class ForestData(NamedTuple):
    """The training data, in the memory of the device that grows the trees."""

    ranks: Annotated[Array, "const uint16*"]  # [stripe, row, column in the stripe]
    # For wide sparse input, `ranks` is one column, which is the data of a CSR matrix. These two
    # are its other arrays, and the third has each column's rank of 0. Otherwise all are empty.
    row_starts: Annotated[Array, "const int64*"]
    stored_columns: Annotated[Array, "const int32*"]
    zero_ranks: Annotated[Array, "const int64*"]
    targets: Annotated[Array, "const float64*"]  # [output, row]; for a classifier, the channel
    origins: Annotated[Array, "const float64*"]  # by output; subtracted from targets before scaling
    edges: Annotated[Array, "const float64*"]  # [column, rank]: the threshold above the rank
    max_values: Annotated[Array, "const float64*"]  # [column, rank]: its largest known value
    is_exact: Annotated[Array, "const bool*"]  # by column: whether each rank is a single value
    is_categorical: Annotated[Array, "const bool*"]  # by column: whether it is split by a bitset
    directions: Annotated[Array, "const int8*"]  # by column: its monotonic constraint
    # `sample_weight` becomes the first of these with `bootstrap`, and the second without it.
    # Each is by row, or empty if it is not used.
    cumulative_weights: Annotated[Array, "const float64*"]
    weights: Annotated[Array, "const uint32*"]


class TreeArrays(NamedTuple):
    """Finished trees, as the `Ensemble` fields of the same names."""

    columns: Annotated[Array, "int32*"]
    links: Annotated[Array, "int32*"]
    thresholds: Annotated[Array, "float64*"]
    missing_left: Annotated[Array, "bool*"]
    set_starts: Annotated[Array, "int32*"]
    n_samples: Annotated[Array, "int32*"]
    gains: Annotated[Array, "float64*"]
    values: Annotated[Array, "float64*"]
    outputs: Annotated[Array, "int32*"]
    is_last: Annotated[Array, "bool*"]
    set_words: Annotated[Array, "uint32*"]
