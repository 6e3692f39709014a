"""The constants and structs that the linear SVMs' kernels share with their launchers."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from breakeven.utils.arrays import Array

# Every CUDA kernel runs with this many threads per block.
BLOCK_THREADS = 256
# The sums over rows that a pass of `evaluate_rows` returns, in the order of `RowSums`.
N_ROW_SUMS = 5


class RowPass(IntEnum):
    """What a pass over the scores changes."""

    PROBE = 0  # It changes nothing.
    STEP = 1  # It moves the scores, and stores the loss's derivatives there.
    UPDATE_MULTIPLIERS = 2


class RowFactor(IntEnum):
    """What a transposed product multiplies each row x by."""

    GRADIENT = 0  # The derivative of its loss.
    DIAGONAL = 1  # Its weight if it is active, times x itself, cell by cell.
    CURVATURE = 2  # Its weight if it is active, times its score for a vector.


class RowState(NamedTuple):
    """Each problem's numbers for each row. Every array but `y` has `n_rows` for each problem."""

    n_rows: int
    is_regression: int
    is_squared: int
    epsilon: float
    y: Annotated[Array, "const float64*"]
    signed_weights: Annotated[Array, "const float64*"]
    scores: Annotated[Array, "float64*"]
    changes: Annotated[Array, "float64*"]  # The change in the scores over a step of length 1.
    multipliers: Annotated[Array, "float64*"]
    derivatives: Annotated[Array, "float64*"]
    is_active: Annotated[Array, "uint8*"]  # Whether the loss is quadratic at the row's score.


class RowBlock(NamedTuple):
    """Consecutive rows of X, in CSR format or else dense and row-major."""

    first_row: int
    n_rows: int
    n_columns: int
    is_sparse: int
    data: Annotated[Array, "const void*"]  # It holds float32 or float64.
    indices: Annotated[Array, "const int32*"]
    indptr: Annotated[Array, "const int64*"]
