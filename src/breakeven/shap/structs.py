"""The structs and constants that the CPU and CUDA kernels of this package share."""

from typing import Annotated, NamedTuple

import numpy as np

from breakeven.cuda.structs import Record
from breakeven.utils.arrays import Array

LEFT, RIGHT = 0, 1
# The flags of a `Split`. Shifting the first by a side gives the flag of that side.
LEFT_IS_LEAF, RIGHT_IS_LEAF, BOTH_ARE_LEAVES = 1, 2, 3
MISSING_GOES_LEFT = 4
IS_LAST_CHILD = 8  # No split of the parent's subtree comes after this one's subtree.
IS_RIGHT_CHILD = 16
IS_RIGHT_OF_EARLIER = 32  # The path to this split goes right at the `earlier` one.
# The columns of `SplitTable.numbers`. Adding a side to the first of a pair gives that side's.
SHARE = 0  # a child's fraction of the split's cover
LEAF_VALUE = 2  # a leaf child's value
EARLIER_SHARE = 4  # the product of the path's shares at all earlier splits on this column
N_NUMBERS = 5

WORD_BITS = 32  # in a word of a set of slots
LANES = 16  # the rows in a CPU's tile
BLOCK_ROWS = 128  # the threads in a GPU's block
# A GPU adds in fixed point, so that the order does not matter. This stands for 1.
FIXED_ONE = np.float32(2.0**60)


class Split(Record, align=16):
    """An internal node of a tree with one output."""

    column: np.int32  # an index into the ensemble's `used_columns`
    output: np.int32
    parent: np.int32  # It is -1 for a root.
    depth: np.int32
    earlier: np.int32  # the depth of the nearest ancestor on the same column, or -1
    slot: np.int32  # the column's place among the distinct ones on the path from the root
    set_start: np.int32  # as in `Ensemble`
    flags: np.int32


class SplitTable(NamedTuple):
    """The splits of all trees, each tree in preorder. Each field but the last has one per split."""

    splits: Annotated[Array, "const Split*"]
    numbers: Annotated[Array, "const float32*"]  # On the host, they are float64.
    thresholds: Annotated[Array, "const void*"]  # On a GPU, they have the input's type.
    set_words: Annotated[Array, "const uint32*"]


class Patterns(NamedTuple):
    """For the leaves of consecutive splits, the distinct ways in which background rows miss them.

    A pattern is the set of the slots at whose splits a row leaves the leaf's path.
    """

    first_split: int
    n_splits: int
    n_words: int  # in one set
    # These two have an item for each side of each split: where its patterns start and stop.
    starts: Annotated[Array, "const int64*"]
    stops: Annotated[Array, "const int64*"]
    # These have an item for each pattern.
    words: Annotated[Array, "const int32*"]
    sizes: Annotated[Array, "const int32*"]  # the number of slots in the set
    counts: Annotated[Array, "const int32*"]  # the number of background rows


class Destination(NamedTuple):
    """Where the kernels' sums go in a result, which is [row, column, partner, output]."""

    n_used: int
    n_columns: int
    n_outputs: int
    has_pairs: int  # Without pairs there is one partner.
    used_columns: Annotated[Array, "const int64*"]
    # A result's output is its source among the trees' outputs, times its scale.
    sources: Annotated[Array, "const int64*"]
    scales: Annotated[Array, "const float64*"]

    @property
    def row_shape(self) -> tuple[int, int, int]:
        return self.n_columns, self.n_columns if self.has_pairs else 1, self.n_outputs

    @property
    def cells_per_output(self) -> int:
        """The number of sums: one for each used column, or for each unordered pair of them."""
        return self.n_used * (self.n_used + 1) // 2 if self.has_pairs else self.n_used
