"""Subspace iteration with Chebyshev filters, for the leading eigenpairs of a stored matrix.

A block of about twice the wanted vectors is multiplied by a polynomial in the matrix that stays
within ±1 up to the block's smallest estimate, and grows as fast as any can above it. That is a
run of plain products with nothing to wait for in between, where Lanczos would stop to solve an
eigenproblem at each step. Only between filters is the block straightened out and tested.
"""

import math

import numpy as np

from breakeven.data.memory import Memory
from breakeven.decomposition.algebra import Spectrum, eigh, orthonormalize, random_block
from breakeven.utils.arrays import Array, HostArray, round_up

# Straightening and testing the block is charged as this many products.
PRODUCTS_A_TEST = 8
_LEAST_SPARE_VECTORS = 20
_MOST_DEGREE = 40
# A filter may grow one direction this much more than another before the other loses its digits.
_MOST_LOG_GROWTH = math.log(1e6)
_ROUNDING = 8 * np.finfo(np.float64).eps


def block_width(count: int) -> int:
    return round_up(count + max(count, _LEAST_SPARE_VECTORS), 8)


def has_room(order: int, count: int) -> bool:
    return order >= 2 * block_width(count)


def filtered_iteration(
    matrix: Array, memory: Memory, count: int, *, tolerance: float, budget: float
) -> Spectrum | None:
    """Eigenpairs of a positive semidefinite matrix, to residuals under `tolerance` times the least.

    Returns None once that looks like taking more than `budget` products.
    """
    block, spent = memory.send(random_block(block_width(count), len(matrix))) @ matrix, 1
    while spent < budget:
        block, values, residuals = _estimates(orthonormalize(block, memory), matrix, memory)
        rounding = _ROUNDING * values[0]
        excess = residuals[:count] / (tolerance * max(values[count - 1], 0) + rounding)
        if excess.max() <= 1:
            return Spectrum(values[:count], memory.fetch(block[:count]))

        # Leading vectors that are done are left out, so their size no longer limits the degree.
        done, cut = int((excess > 1).argmax()), max(abs(values[-1]), rounding)
        needed = math.log(2 * excess.max()) / _log_growth(values[count - 1], cut)
        if spent > budget / 4 and needed > budget:
            break
        safe = _MOST_LOG_GROWTH / _log_growth(values[done] + residuals[done], cut)
        degree = math.ceil(min(needed, safe, _MOST_DEGREE))
        block[done:] = _filtered(block[done:], block[:done], matrix, cut, degree)
        spent += degree + PRODUCTS_A_TEST
    return None


def _estimates(basis: Array, matrix: Array, memory: Memory) -> tuple[Array, HostArray, HostArray]:
    """The best eigenvectors within an orthonormal basis, their values, and their residuals."""
    images = basis @ matrix
    values, rotation = eigh(images @ basis.T, memory)
    rotation = memory.send(rotation.copy())
    vectors = rotation @ basis
    misses = rotation @ images - memory.send(values.copy())[:, None] * vectors
    return vectors, values, np.sqrt(memory.fetch((misses * misses).sum(axis=1)))


def _log_growth(value: float, cut: float) -> float:
    """How fast the filter grows at an eigenvalue, for each degree."""
    return math.acosh(max(2 * value / cut - 1, 1 + 1e-12))


def _filtered(block: Array, done: Array, matrix: Array, cut: float, degree: int) -> Array:
    """`block` times the Chebyshev polynomial of 2 matrix / cut - 1, with rows of unit length."""

    def mapped(rows: Array) -> Array:
        images = rows @ matrix
        if len(done):
            images -= (images @ done.T) @ done
        images *= 2 / cut
        images -= rows
        return images

    previous, current = block, mapped(block)
    for _ in range(degree - 1):
        previous, current = current, 2 * mapped(current) - previous
    return current / (current * current).sum(axis=1, keepdims=True) ** 0.5
