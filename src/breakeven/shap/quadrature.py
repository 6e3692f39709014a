"""The Gauss-Legendre rule with which the path-dependent kernels integrate over [0, 1]."""

import math
from functools import cache

import numpy as np

from breakeven.utils.arrays import HostArray


def n_points_for(n_slots: int) -> int:
    """Choose the number of points for paths of up to `n_slots` distinct columns.

    An integrand is a polynomial of a lower degree than that, so half as many points are exact.
    From 37 slots on, fewer points keep the error under 1e-7 of the range of a tree's leaves.
    """
    return math.ceil(min(n_slots / 2, 3 * math.sqrt(n_slots)))


@cache
def gauss_legendre(n_points: int) -> HostArray:
    """Return the points and the weights, as two rows."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.stack([points + 1, weights]) / 2
