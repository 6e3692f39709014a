"""Chebyshev-filtered subspace iteration, for the leading eigenpairs of a stored matrix.

The subspace has about twice as many vectors as are wanted. Each iteration multiplies it by a
filter: a Chebyshev polynomial of the matrix. The filter stays within ±1 up to a cutoff, the
subspace's smallest Ritz value, and above that it grows faster than any other such polynomial.

Applying a filter is a run of plain matrix products with no wait for the host in between, whereas
Lanczos solves a small eigenproblem at every step. The vectors are orthonormalized and tested for
convergence only between filters, in a Rayleigh-Ritz step.
"""

import math

import numpy as np

from breakeven.data.memory import Memory
from breakeven.decomposition.solvers.algebra import Spectrum, eigh, orthonormalize, random_vectors
from breakeven.utils.arrays import Array, round_up

# The budget charges each Rayleigh-Ritz step as this many products.
PRODUCTS_PER_TEST = 8
_MIN_EXTRA_VECTORS = 20
_MAX_DEGREE = 40
# If a filter amplified one direction more than this over another, the other would lose its digits.
_MAX_LOG_GROWTH = math.log(1e6)
_ROUNDING = 8 * np.finfo(np.float64).eps


def subspace_size(n_wanted: int) -> int:
    return round_up(n_wanted + max(n_wanted, _MIN_EXTRA_VECTORS), 8)


def is_applicable(dim: int, n_wanted: int) -> bool:
    """Whether the subspace would take up at most half of the whole space."""
    return dim >= 2 * subspace_size(n_wanted)


def filtered_iteration(
    matrix: Array, memory: Memory, n_wanted: int, *, tolerance: float, budget: float
) -> Spectrum | None:
    """Return the leading eigenpairs of a positive semidefinite matrix.

    The residuals are at most `tolerance` times the smallest wanted eigenvalue. Returns None as
    soon as reaching that is expected to take more than `budget` matrix products.
    """
    vectors = memory.to_device(random_vectors(subspace_size(n_wanted), len(matrix))) @ matrix
    n_products = 1
    while n_products < budget:
        vectors, values, residuals = _rayleigh_ritz(orthonormalize(vectors, memory), matrix, memory)
        rounding, smallest = _ROUNDING * values[0], values[n_wanted - 1]
        excess = residuals[:n_wanted] / (tolerance * max(smallest, 0) + rounding)
        if excess.max() <= 1:
            return Spectrum(values[:n_wanted], memory.to_host(vectors[:n_wanted]))

        # Leading vectors that have converged are locked, so their growth does not limit the degree.
        n_locked, cutoff = int((excess > 1).argmax()), max(abs(values[-1]), rounding)
        needed_degree = math.log(2 * excess.max()) / _log_growth(smallest, cutoff)
        if n_products > budget / 4 and needed_degree > budget:
            break
        safe_degree = _MAX_LOG_GROWTH / _log_growth(values[n_locked] + residuals[n_locked], cutoff)
        degree = math.ceil(min(needed_degree, safe_degree, _MAX_DEGREE))
        vectors[n_locked:] = _filter(vectors[n_locked:], vectors[:n_locked], matrix, cutoff, degree)
        n_products += degree + PRODUCTS_PER_TEST
    return None


def _rayleigh_ritz(basis: Array, matrix: Array, memory: Memory) -> tuple[Array, Array, Array]:
    """Return the Ritz vectors in `memory`, and their values and residual norms on the host."""
    products = basis @ matrix
    values, rotation = eigh(products @ basis.T, memory)
    rotation = memory.to_device(rotation.copy())
    vectors = rotation @ basis
    residuals = rotation @ products - memory.to_device(values.copy())[:, None] * vectors
    return vectors, values, np.sqrt(memory.to_host((residuals * residuals).sum(axis=1)))


def _log_growth(value: float, cutoff: float) -> float:
    """Return the log of the factor by which each degree of the filter amplifies an eigenvalue."""
    return math.acosh(max(2 * value / cutoff - 1, 1 + 1e-12))


def _filter(vectors: Array, locked: Array, matrix: Array, cutoff: float, degree: int) -> Array:
    """Multiply by the Chebyshev polynomial of 2 matrix / cutoff - I, and normalize the rows.

    The `locked` vectors are projected out after every product.
    """

    def multiply(rows: Array) -> Array:
        products = rows @ matrix
        if len(locked):
            products -= (products @ locked.T) @ locked
        products *= 2 / cutoff
        products -= rows
        return products

    previous, current = vectors, multiply(vectors)
    for _ in range(degree - 1):
        previous, current = current, 2 * multiply(current) - previous
    return current / (current * current).sum(axis=1, keepdims=True) ** 0.5
