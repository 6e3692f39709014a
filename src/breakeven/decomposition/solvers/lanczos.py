"""Block Lanczos with thick restarts, for the leading eigenpairs of M = AᵀA without forming M.

The basis Q grows by one block of vectors per step: M times the last block, minus its projection on
Q. The eigenpairs (θ, y) of Q M Qᵀ give the Ritz pairs (θ, y Q), and the remainder of the last
product gives their residuals at no further cost. An eigenvalue of M lies within the residual of
each θ, however flat the spectrum is. A full basis restarts from its leading Ritz vectors.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from breakeven.cpu.blas import blas_threads
from breakeven.data.memory import HostMemory
from breakeven.decomposition.backend import PcaBackend
from breakeven.decomposition.solvers.algebra import (
    Spectrum,
    blas_threads_for,
    eigh,
    orthonormalize,
    random_vectors,
)
from breakeven.decomposition.structs import GENOTYPE_GROUP_WIDTH
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, round_up

# If nearly all eigenvalues are equal, any vector has a small residual. Finding one that is slightly
# larger than the rest takes this many steps.
_MIN_STEPS = 4
_MIN_BASIS_SIZE, _MIN_GENOTYPE_BASIS_SIZE = 48, 160
_BLOCKS_PER_BASIS = 6
_NARROW_WIDTH = 8
_MEMORY_BOUND_WIDTH = 16  # A product with a narrower block takes as long, since it reads the basis.
# Eigenvalues that differ by less than this many times their errors may be copies of one.
_MIN_SEPARATION = 100
# A larger basis is tested for convergence only when it is full.
_MAX_BASIS_TESTED_EVERY_STEP = 160
# The basis stays on the host if a product with it takes at most this many multiplications. The host
# finishes those in less time than a GPU needs to launch them.
MAX_HOST_BASIS_WORK = 3e6


class BasisShape(NamedTuple):
    """The numbers of vectors in a run of the iteration."""

    n_wanted: int
    width: int  # of a block. With fewer than `n_wanted`, repeated eigenvalues are missed.
    capacity: int
    restart_size: int

    @classmethod
    def of(cls, n_wanted: int, is_packed: bool) -> Self:
        """Genotypes are multiplied in whole groups, and their spectra end in flat noise."""
        width = round_up(n_wanted + 2, GENOTYPE_GROUP_WIDTH if is_packed else 4)
        min_capacity = _MIN_GENOTYPE_BASIS_SIZE if is_packed else _MIN_BASIS_SIZE
        capacity = round_up(max(min_capacity, _BLOCKS_PER_BASIS * width), width)
        return cls(n_wanted, width, capacity, max(2, capacity // width // 3) * width)

    def narrow(self) -> Self:
        size = round_up(self.n_wanted * 3 // 2, _NARROW_WIDTH)
        return self._replace(width=_NARROW_WIDTH, capacity=2 * size, restart_size=size)

    def fits_in(self, dim: int) -> bool:
        """Whether the space has enough dimensions for a full basis and one more block."""
        return dim >= self.capacity + self.width


def block_lanczos(
    backend: PcaBackend,
    trace: float,
    shape: BasisShape,
    tolerance: float,
    dtype: DType,
    budget: float,
    tries_narrow_blocks: bool = False,
    start: HostArray | None = None,
) -> Spectrum | None:
    """Return the leading eigenpairs of AᵀA. The iteration works on AᵀA / trace, to stay in range.

    Each residual is at most `tolerance` times its eigenvalue, plus the rounding error of `dtype`.
    Returns None as soon as reaching that is expected to take more than `budget` further steps.

    Narrow blocks need far fewer vectors in all, but more passes over A. They find at most a block
    of copies of a repeated eigenvalue, so if they find that many, wide blocks start again.

    `start` holds estimates of the eigenvectors, from which wide blocks then start.
    """
    solve = partial(_iterate, backend, trace, tolerance, dtype)
    if tries_narrow_blocks and shape.width >= 2 * _NARROW_WIDTH:
        found = solve(budget * shape.width / _NARROW_WIDTH, shape.narrow())
        if found is None:
            return None
        values, last = found.values, _NARROW_WIDTH - 1
        errors = tolerance * values[:-last] + np.finfo(dtype).eps * values[0]
        if (values[:-last] - values[last:] > _MIN_SEPARATION * errors).all():
            return found
    return solve(budget, shape, start)


def _iterate(
    backend: PcaBackend,
    trace: float,
    tolerance: float,
    dtype: DType,
    budget: float,
    shape: BasisShape,
    start: HostArray | None = None,
) -> Spectrum | None:
    dim, (n_wanted, width, capacity, restart_size) = backend.shape[1], shape
    block = random_vectors(width, dim)
    if start is not None:
        block[:n_wanted] = start
    is_on_host = dim * capacity * width <= MAX_HOST_BASIS_WORK
    memory = HostMemory() if is_on_host else backend.memory

    def multiply(block: Array) -> Array:
        on_device = backend.memory.to_device(block) if is_on_host else block
        with blas_threads(1):  # The product has threads of its own.
            product = backend.normal_product(on_device) / trace
        return backend.memory.to_host(product) if is_on_host else product

    basis = memory.xp.empty((capacity, dim), np.float64)
    projected = np.zeros((capacity, capacity))  # The lower triangle of Q M Qᵀ.
    history: list[tuple[int, float]] = []
    size = 0
    step_flops = 2 * dim * capacity * max(width, _MEMORY_BOUND_WIDTH)
    with blas_threads_for(step_flops * (memory.gpu_index is None)):
        block = orthonormalize(memory.to_device(block), memory)
        for step in itertools.count(1):
            basis[size : size + width] = block
            size += width
            remainder = multiply(block)
            # Except after a restart, only rounding links the product to older blocks than two.
            is_local = dtype == FLOAT64 and size != restart_size + width
            linked = slice(max(size - 2 * width, 0) * is_local, size)
            coefficients = remainder @ basis[linked].T
            remainder -= coefficients @ basis[linked]
            projected[size - width : size, linked] = memory.to_host(coefficients)

            if size == capacity or n_wanted <= size <= _MAX_BASIS_TESTED_EVERY_STEP:
                values, rotation = eigh(projected[:size, :size], memory, min(size, restart_size))
                # A Ritz vector's residual is its last block of coefficients times the remainder.
                tails = rotation[:n_wanted, -width:]
                squares = ((tails @ memory.to_host(remainder @ remainder.T)) * tails).sum(axis=1)
                allowed = tolerance * values[:n_wanted].clip(0) + np.finfo(dtype).eps * values[0]
                excess = (np.sqrt(squares.clip(0)) / allowed).max()
                if excess <= 1 and step >= _MIN_STEPS:
                    vectors = memory.to_device(rotation[:n_wanted].copy()) @ basis[:size]
                    return Spectrum(values[:n_wanted] * trace, memory.to_host(vectors))
                if excess > 1:
                    history.append((step, math.log(excess)))
                    if _is_too_slow(history, budget):
                        break

            block = orthonormalize(remainder, memory, basis[:size])
            if size == capacity:
                size = restart_size
                basis[:size] = memory.to_device(rotation.copy()) @ basis
                projected[:] = 0
                projected[:size, :size] = np.diag(values)
    return None


def _is_too_slow(history: list[tuple[int, float]], budget: float) -> bool:
    """Whether convergence needs over `budget` more steps, at the rate of the latter half so far.

    `history` holds a step number and log(residual / allowed residual) for each failed test. For
    example, a fall from 9 at step 10 to 6 at step 20 is 0.3 per step, so 20 steps remain.
    """
    step, log_excess = history[-1]
    if step < max(4, budget / 3):  # The first steps say little about the rate.
        return False
    earlier_step, earlier_log_excess = history[(len(history) - 1) // 2]
    fall = earlier_log_excess - log_excess
    return log_excess * (step - earlier_step) > fall * budget or step > 2 * budget
