"""The structs and constants that Python, the Numba kernels and the CUDA kernels share.

In the pointer types, REAL is the float type of the dot products: float32 or float64.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from breakeven.cuda.structs import Record
from breakeven.utils.arrays import Array

EMPTY = -1  # stands for no variable, no row or no slot
# A working set is a row of buckets, each with this many positions.
BUCKET_SIZE = 4
# A position in the largest working set fits in these bits.
POSITION_MASK = 1023
# A round ends once the working set's gap is this fraction of the problem's, or at the step limit.
SUBPROBLEM_GAP_FRACTION, MAX_STEPS_PER_POSITION = 0.2, 8
# LIBSVM's TAU, which replaces a curvature that is not positive.
MIN_CURVATURE = np.float32(1e-12)

# The CUDA kernels and their launchers must agree on these sizes.
MAX_SELECTION_THREADS, GATHERED_ROWS_PER_WARP, QUERIES_PER_BLOCK = 1024, 8, 4
BINARY_THREADS = 1024  # at most, in a block of `add_binary_terms`


class Status(IntEnum):
    """How far a binary problem has come. A problem is active while `status <= RUNNING`."""

    INITIALIZING = 0  # The gradient does not yet account for all of the initial alpha.
    RUNNING = 1
    CONVERGED = 2
    OUT_OF_STEPS = 3
    NEEDS_FLOAT64 = 4  # Alpha has grown so large that float32 rounding could hide the optimum.


class BinaryProblem(Record):
    """The parameters and the progress of one dual problem."""

    # These four repeat `KernelParams`, so code that evaluates a kernel takes either struct.
    kernel_type: np.int64
    degree: np.int64
    gamma: np.float64
    coef0: np.float64

    offset: np.int64  # of its first variable in the batch's arrays
    n_variables: np.int64
    n_positive: np.int64  # Positive variables come first. Within each sign, rows ascend.
    n_constraints: np.int64  # 2 if each sign has an equality constraint of its own, else 1
    is_regression: np.int64  # If so, each row has both a positive and a negative variable.
    C: np.float64
    tolerance: np.float64
    max_steps: np.int64
    max_sq_alpha: np.float64  # If alpha's squared norm passes this, the status is NEEDS_FLOAT64.

    status: np.int64
    n_steps: np.int64
    n_initialized: np.int64  # the variables whose initial alpha the gradient accounts for
    n_changed: np.int64  # the variables that the last round changed
    gap: np.float64  # the largest violation of optimality
    biases: Annotated[np.float64, 2]  # for each constraint, the gradient of its free variables


class SmoBatch(NamedTuple):
    """The solver's state for binary problems that are solved together."""

    problems: Annotated[Array, "BinaryProblem*"]

    # These have an entry for each variable, problem after problem.
    rows: Annotated[Array, "const int32*"]  # in the kernel cache's points
    weights: Annotated[Array, "const float64*"]  # Alpha lies between 0 and C times this.
    alpha: Annotated[Array, "float64*"]
    gradient: Annotated[Array, "float64*"]

    # These are indexed by [problem, position in its working set].
    set_size: int
    working_set: Annotated[Array, "int32*"]  # variables, counted from the problem's first
    set_rows: Annotated[Array, "int32*"]  # those variables' rows
    set_slots: Annotated[Array, "int32*"]  # where `DotProducts.values` has those rows

    # For each problem, the first `n_changed` entries say what the last round did to alpha.
    changed_positions: Annotated[Array, "int32*"]
    alpha_deltas: Annotated[Array, "float64*"]


class DotProducts(NamedTuple):
    """The kernel cache's memory: the dot products of some rows with all rows."""

    values: Annotated[Array, "const REAL*"]  # [slot, row]
    sq_norms: Annotated[Array, "const REAL*"]  # each row's squared norm
    stride: int  # the elements from one slot to the next


class SupportVectors(NamedTuple):
    """A model's support vectors, sorted by class, as the decision function reads them."""

    columns: Annotated[Array, "const int32*"]  # in `QueryRows.dots`
    sq_norms: Annotated[Array, "const REAL*"]
    coefficients: Annotated[Array, "const float64*"]  # in the layout of LIBSVM's `sv_coef`
    class_starts: Annotated[Array, "const int64*"]
    n_classes: int


class QueryRows(NamedTuple):
    """The rows at which the decision function is evaluated."""

    dots: Annotated[Array, "const REAL*"]  # [slot, column]: dot products with support vectors
    slots: Annotated[Array, "const int32*"]  # each query's row in `dots`
    sq_norms: Annotated[Array, "const REAL*"]


class CsrArrays(NamedTuple):
    """The three arrays of a matrix in compressed sparse row form."""

    data: Annotated[Array, "const REAL*"]
    indices: Annotated[Array, "const int32*"]
    indptr: Annotated[Array, "const int64*"]
