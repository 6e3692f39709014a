"""The memory that both devices grow trees in. cuda/layout.cuh mirrors it.

A row adds an integer amount to one channel for each output. For a classifier a channel is a class,
and the amount is the row's weight. For a regressor it is the output, and the amount is the weight
times the scaled target. So sums are exact in any order, and there are only two criteria. With s a
channel's sum and W the weight, on a node and on its left and right sides, a split gains

    squares (gini, squared error)   W / (Wl Wr) times the channels' sum of (sl - s Wl / W)^2
    logs (entropy, Poisson)         the channels' sum of sl log(sl/Wl) + sr log(sr/Wr) - s log(s/W)

Each node scales its targets by the largest power of two that keeps its sums within 62 bits, so a
huge target costs precision only in the nodes that hold it.

A node bins each column afresh. Up to FEW_ROWS, a bin is a row's rank. In a larger node, the bins
divide the range of its own codes evenly, so they grow finer with depth. The two bins beside the
best cut are then divided again, or a rare class in a tail could never be cut off.
"""

from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import Array

FEW_ROWS, N_BINS = 32, 256  # One bin is for missing values.
MISSING, CODE_BITS = 65535, 16
SET_BYTES, SET_WORDS = N_BINS // 8, N_BINS // 32
NO_SLOT = 2**31 - 1
MAX_SCALE_BITS = 1000

# What a node's key is mixed with, for each of its draws. A column's key takes the last kind.
LEFT_CHILD, FIRST_SHUFFLE, N_SHUFFLES, ROTATION, FIRST_COLUMN = 0, 2, 4, 6, 7
THRESHOLD, MISSING_SIDE, LEAD_OUTPUT, LEAD_ROW, FIRST_CATEGORY = range(5)

# A row in a tree's bag. A node's entries lie together. `target` is that of the first output.
ENTRY = np.dtype([("row", np.int32), ("weight", np.uint32), ("target", np.float64)])

TREE = np.dtype(
    [
        ("key", np.int64),  # of its root
        ("bag_key", np.int64),
        ("least_weight", np.int64),  # of a leaf
        ("least_gain", np.float64),
        ("gain_unit", np.float64),  # from a gain to a decrease in impurity
    ]
)

NODE = np.dtype(
    [
        ("key", np.int64),  # It follows from the path, and so from no order of work.
        ("threshold", np.float64),
        ("gain", np.float64),
        ("tree", np.int32),
        ("start", np.int32),  # of its entries
        ("n_rows", np.int32),
        ("n_left", np.int32),
        ("depth", np.int32),
        ("column", np.int32),  # or LEAF
        ("children", np.int32),  # the left one, with the right one next; -1 until they exist
        ("missing_left", np.int8),
        ("is_pure", np.int8),  # A leaf may be pure without this.
        ("scale_bits", np.int16),  # on a GPU, the power of two that scales its targets
        # In the finished tree. The last three count its subtree and, later, what precedes it.
        ("place", np.int32),
        ("forks", np.int32),
        ("values", np.int32),
        ("sets", np.int32),
    ]
)

# The best split among some of a node's columns. A column's slot is its turn in the node's draw.
CANDIDATE = np.dtype(
    [
        ("gain", np.float64),
        ("threshold", np.float64),  # if it was drawn
        ("slot", np.int32),  # NO_SLOT until a column varies, even if it allows no split
        ("column", np.int32),
        ("cut", np.int32),  # the last code that goes left
        ("missing_left", np.int32),
        ("window", np.int32, 2),  # the first and last code of the two bins, if they are coarse
        ("set", np.uint8, SET_BYTES),  # for a categorical column, the codes that go left
    ]
)


class Rules(NamedTuple):
    n_rows: int
    n_columns: int
    stripe_bits: int  # A stripe of the codes is this power of two wide.
    most_codes: int  # the width of `edges` and `tops`
    n_outputs: int
    n_classes: int  # of all outputs together; 0 for a regressor
    first_channel: int  # 1 where the second of two classes says all
    takes_logs: int
    is_random: int  # whether thresholds are drawn
    max_features: int
    most_depth: int
    most_leaves: int  # or 0
    least_split_rows: int
    least_leaf_rows: int
    n_shared_values: int  # Pure leaves of one output share these, one for each class.
    n_draws: int  # for a bag; 0 takes every row once
    target_bits: int  # of a regressor's scaled targets
    scale: float  # for all rows' targets. Nodes keep their gains in its unit.


class Data(NamedTuple):
    codes: Array  # [stripe, row, column in the stripe]
    targets: Array  # [output, row]; for a classifier, the channel
    origins: Array  # by output, subtracted from targets before they are scaled
    edges: Array  # These three are as in `trees.binning.Bins`.
    tops: Array
    is_exact: Array
    is_categorical: Array
    # By row, and empty if all are equal. Drawn bags have the first, and whole ones the second.
    cumulative_chances: Array
    weights: Array


class TreeArrays(NamedTuple):
    """Some finished trees, as the arrays of an `Ensemble`."""

    columns: Array
    links: Array
    thresholds: Array
    missing_left: Array
    set_starts: Array
    n_samples: Array
    gains: Array
    values: Array
    outputs: Array
    is_last: Array
    set_words: Array
