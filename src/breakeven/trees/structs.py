"""The structs and constants that the CPU and CUDA kernels of this package share."""

from typing import Annotated, NamedTuple

import numpy as np

from breakeven.cuda.structs import Record
from breakeven.utils.arrays import Array

MAX_STRIPE_WIDTH = 32  # the most columns in one stripe of a binned matrix
SORT_THREADS = 1024  # in a block of bin_thresholds.cu
MAX_PREDICTOR_THREADS = 1024  # the largest block that predictor.cu is launched with
MAX_COMPLETE_OUTPUTS = 4  # complete_trees.cu keeps so many sums in registers.
# The flags in the lowest bits of a packed internal node's word. packing.py describes the word.
MISSING_LEFT, CATEGORICAL, FLAG_BITS = 1, 2, 2


class CategoryLookup(NamedTuple):
    """The sorted categories of some columns, end to end. Numeric columns have none."""

    is_categorical: Annotated[Array, "const bool*"]
    starts: Annotated[Array, "const int64*"]  # each column's first entry in `values`, and the end
    values: Annotated[Array, "const float64*"]


class LeafEntry(Record, align=16):
    """A value that a leaf adds to one output. A leaf's entries end at one with `is_last`."""

    value: np.float64
    output: np.int32
    is_last: np.int32


class PackedTrees(NamedTuple):
    """An `Ensemble` in the form that the prediction kernels read. packing.py builds it."""

    # A node's field types depend on the model and the input, so predictor.cu declares the struct.
    nodes: Annotated[Array, "const struct PackedNode*"]
    roots: Annotated[Array, "const int64*"]
    entries: Annotated[Array, "const LeafEntry*"]
    set_starts: Annotated[Array, "const int32*"]
    set_words: Annotated[Array, "const uint32*"]
    used_columns: Annotated[Array, "const int64*"]
    child_shift: int  # where the left child starts in a node's word
    # Only the CPU reads these: the internal nodes of small trees without category sets, and where
    # each tree's nodes start among them.
    scan_nodes: Annotated[Array, "const int64*"]
    scan_starts: Annotated[Array, "const int64*"]
