"""Block Lanczos with thick restarts, for the leading eigenpairs of a positive semidefinite M.

The basis Q grows by a block a step: M times the last block, less its part along Q. The
eigenpairs (θ, y) of Q M Qᵀ give the estimates (θ, y Q), and what was left over of the last product
gives their residuals at no further cost. An eigenvalue lies within the residual of each θ, however
flat the spectrum is. A full basis shrinks to its best estimates, and goes on.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import count as count_from

import numpy as np

from breakeven.data.memory import HostMemory, Memory
from breakeven.decomposition.algebra import Spectrum, eigh, orthonormalize, random_block
from breakeven.utils.arrays import Array, DType, round_up

# On a level floor any vector has a small residual. A slight peak above it needs this many steps.
_LEAST_STEPS = 4
_LEAST_BASIS = 48
_BLOCKS_IN_BASIS = 6
_LARGEST_BASIS_TESTED_EVERY_STEP = 160
# Up to this many multiplications a product, the host tends the basis faster than a GPU launches.
MOST_UPKEEP_ON_THE_HOST = 3e6


def block_width(count: int) -> int:
    """At least `count`, so that a repeated eigenvalue is found as often as it occurs."""
    return round_up(count + 2, 4)


def basis_size(count: int) -> int:
    width = block_width(count)
    return round_up(max(_LEAST_BASIS, _BLOCKS_IN_BASIS * width), width)


def has_room(order: int, count: int) -> bool:
    return order >= basis_size(count) + block_width(count)


def lanczos(
    multiply: Callable[[Array], Array],
    device: Memory,
    order: int,
    count: int,
    *,
    tolerance: float,
    dtype: DType,
    budget: float,
) -> Spectrum | None:
    """Eigenpairs with residuals under `tolerance` times their value, or at the rounding of `dtype`.

    Returns None once that looks like taking more than `budget` further steps.
    """
    width, capacity = block_width(count), basis_size(count)
    memory = device
    if order * capacity * width <= MOST_UPKEEP_ON_THE_HOST:
        memory, multiply = HostMemory(), partial(_from_the_host, multiply, device)
    kept_at_restart = max(2, capacity // width // 3) * width
    basis = memory.xp.empty((capacity, order), np.float64)
    projected = np.zeros((capacity, capacity))
    block = orthonormalize(memory.send(random_block(width, order)), memory)
    patience, size = _Patience(budget), 0
    for step in count_from(1):
        basis[size : size + width] = block
        size += width
        leftover = multiply(block)
        overlaps = leftover @ basis[:size].T
        leftover -= overlaps @ basis[:size]
        projected[size - width : size, :size] = memory.fetch(overlaps)

        if size == capacity or size <= _LARGEST_BASIS_TESTED_EVERY_STEP:
            values, rotation = eigh(projected[:size, :size], memory, min(size, kept_at_restart))
            tails = rotation[:count, -width:]
            squares = ((tails @ memory.fetch(leftover @ leftover.T)) * tails).sum(axis=1)
            allowed = tolerance * values[:count].clip(0) + np.finfo(dtype).eps * values[0]
            excess = (np.sqrt(squares.clip(0)) / allowed).max()
            if excess <= 1 and step >= _LEAST_STEPS:
                vectors = memory.send(rotation[:count].copy()) @ basis[:size]
                return Spectrum(values[:count], memory.fetch(vectors))
            if excess > 1 and patience.is_spent(step, excess):
                break

        block = orthonormalize(leftover, memory, basis[:size])
        if size == capacity:
            size = kept_at_restart
            basis[:size] = memory.send(rotation.copy()) @ basis
            projected[:size, :size] = np.diag(values)
    return None


def _from_the_host(multiply: Callable[[Array], Array], device: Memory, block: Array) -> Array:
    return device.fetch(multiply(device.send(block)))


class _Patience:
    """Extrapolates the fall of the residuals. Early steps say little, so those are always taken."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._history: list[tuple[int, float]] = []

    def is_spent(self, step: int, excess: float) -> bool:
        self._history.append((step, math.log(excess)))
        if step < max(4, self._budget / 3):
            return False
        then, excess_then = self._history[(len(self._history) - 1) // 2]
        fall = excess_then - math.log(excess)
        too_slow = math.log(excess) * (step - then) > fall * self._budget
        return too_slow or step > 2 * self._budget
