"""The memory that both devices' stages work on. cuda/layout.cuh mirrors it."""

from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import Array

# A problem's status. It is active up to RUNNING.
SEEDING, RUNNING, CONVERGED, EXHAUSTED, TOO_NOISY = range(5)

# A working set is this many places to a lane, and its places fit in the mask.
LANE_PLACES, PLACE_MASK = 4, 1023
# A round ends once the set's gap has shrunk to this share, or after this many steps a place.
GAP_SHARE, STEPS_A_PLACE = 0.2, 8
LEAST_CURVATURE = 1e-12
NOBODY = -1

PROBLEM = np.dtype(
    [
        ("shape", np.int64),
        ("degree", np.int64),
        ("gamma", np.float64),
        ("coef0", np.float64),
        ("first", np.int64),  # of its variables in the batch
        ("n_variables", np.int64),
        ("n_positive", np.int64),  # They come first. Within each sign, rows ascend.
        ("n_sides", np.int64),  # 2 if each sign keeps its own sum
        ("is_mirrored", np.int64),  # whether both signs have the same rows
        ("C", np.float64),
        ("tolerance", np.float64),
        ("most_steps", np.int64),
        ("most_squares", np.float64),  # of the coefficients, before rounding outweighs tolerance
        ("status", np.int64),
        ("n_steps", np.int64),
        ("n_seeded", np.int64),  # variables whose starting values the pulls account for
        ("n_changed", np.int64),
        ("gap", np.float64),
        ("levels", np.float64, 2),  # by side, the pull that free variables share at the optimum
    ]
)


class Batch(NamedTuple):
    problems: Array
    # By variable.
    rows: Array
    weights: Array  # A coefficient lies between 0 and C times this.
    coefficients: Array
    pulls: Array
    # By problem and place in its working set.
    set_size: int
    members: Array  # counted from the problem's first variable
    member_rows: Array
    member_slots: Array  # where in `Products.values` those rows are
    # By problem, `n_changed` entries: the places that the round moved, and how far.
    changed: Array
    changes: Array


class Products(NamedTuple):
    """Some rows' dot products with all rows."""

    values: Array  # [slot, row]
    norms: Array  # by row, squared
    width: int  # of `values`


class Terms(NamedTuple):
    """A model's support vectors, by class."""

    columns: Array  # in `Queries.products`
    norms: Array
    coefficients: Array  # [other class, support vector], as `dual_coef_`
    class_starts: Array
    n_classes: int


class Queries(NamedTuple):
    """Rows to decide on."""

    products: Array
    slots: Array  # their rows in it
    norms: Array
