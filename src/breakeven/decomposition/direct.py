"""The spectrum from the smaller Gram matrix: AᵀA for tall data, and AAᵀ for wide.

Squaring the data squares its condition number. So each attempt is checked against an estimate of
its own rounding, and the next one is made only if a wanted eigenvalue is lost in it.
"""

import numpy as np

from breakeven.data.memory import HostMemory, Memory
from breakeven.decomposition import cost
from breakeven.decomposition.algebra import (
    Spectrum,
    eigh,
    graded_eigh,
    orthonormalize,
    random_block,
    right_singular,
    threads_for,
)
from breakeven.decomposition.chebyshev import block_width, filtered_iteration
from breakeven.decomposition.problem import UNEVEN_RATIO, Problem
from breakeven.decomposition.stages import Stages
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, HostArray

_TOLERANCE = {FLOAT32: 1e-6, FLOAT64: 1e-9}


def solve_directly(stages: Stages, problem: Problem) -> Spectrum:
    n_rows, n_columns = stages.shape
    return (_by_columns if n_rows >= n_columns else _by_rows)(stages, problem)


def _by_columns(stages: Stages, problem: Problem) -> Spectrum:
    memory = stages.memory
    for dtype in problem.precisions(stages.prefers_float32_gram):
        stages = stages.centred(problem.centring, dtype)
        gram = stages.gram()
        spectrum = _leading_eigenpairs(gram, memory, problem)
        if _outweighs_rounding(spectrum, memory.fetch(gram.diagonal()), problem, dtype):
            return spectrum
    if problem.variance_ratio > UNEVEN_RATIO:
        spectrum = graded_eigh(memory.fetch(gram), problem.needs_jacobi)
    if problem.svd_solver == "covariance_eigh":
        return spectrum
    # In the basis of these eigenvectors, A's columns are nearly orthogonal and differ only in size.
    rotation = _completed(spectrum, gram, memory)
    refined = graded_eigh(memory.fetch(stages.gram(rotation)), problem.needs_jacobi)
    with threads_for(len(rotation) ** 3):
        return Spectrum(refined.values, refined.vectors[: problem.count(refined.values)] @ rotation)


def _by_rows(stages: Stages, problem: Problem) -> Spectrum:
    for dtype in problem.precisions(stages.prefers_float32_gram):
        stages = stages.centred(problem.centring, dtype)
        gram = stages.row_gram()
        spectrum = _leading_eigenpairs(gram, stages.memory, problem)
        if problem.is_resolved(spectrum.values, dtype, problem.accuracy):
            return _from_left_vectors(spectrum, stages, problem)
    # Rotating the rows by all the eigenvectors loses nothing, however wrong the small ones are.
    rotated = stages.back_project(_completed(spectrum, gram, stages.memory))
    return right_singular(rotated, problem.needs_jacobi)


def _from_left_vectors(left: Spectrum, stages: Stages, problem: Problem) -> Spectrum:
    count = problem.count(left.values)
    rank = min(count, problem.max_rank)
    vectors = stages.back_project(left.vectors[:rank])
    values = left.values.copy()
    values[:rank] = np.einsum("ij,ij->i", vectors, vectors)  # Second-order in the Gram's rounding.
    vectors /= np.sqrt(values[:rank, None])
    if count > rank:
        any_others = random_block(count - rank, vectors.shape[1])
        vectors = np.vstack([vectors, orthonormalize(any_others, HostMemory(), vectors)])
    order = np.argsort(-values[:count], kind="stable")
    values[:count] = values[order]
    return Spectrum(values, vectors[order])


def _leading_eigenpairs(gram: Array, memory: Memory, problem: Problem) -> Spectrum:
    """The wanted ones if their number is known, and else all."""
    order, count = len(gram), problem.known_count
    if count and problem.svd_solver != "full":
        budget = cost.products_worth_an_eigh(order, count, problem.machine)
        if budget >= cost.LEAST_PRODUCTS_ON_A_GRAM:
            tolerance = _TOLERANCE[problem.dtype]
            with threads_for(2 * order * order * block_width(count)):
                found = filtered_iteration(
                    gram / problem.trace, memory, count, tolerance=tolerance, budget=budget
                )
            if found:
                return Spectrum(found.values * problem.trace, found.vectors)
    return eigh(gram, memory, count)


def _completed(spectrum: Spectrum, gram: Array, memory: Memory) -> HostArray:
    """All the eigenvectors."""
    return (spectrum if len(spectrum.vectors) == len(gram) else eigh(gram, memory)).vectors.copy()


def _outweighs_rounding(
    spectrum: Spectrum, diagonal: HostArray, problem: Problem, dtype: DType
) -> bool:
    """The diagonal is known exactly, so it shows how much this BLAS rounded on this data.

    Entry (i, j) is then off by that fraction of the two columns' sizes, with mixed signs, which
    moves an eigenvalue by that fraction of the diagonal weighted by its vector's squares.
    """
    varying = problem.diagonal > 0
    observed = np.abs(diagonal[varying] / problem.diagonal[varying] - 1).max()
    rounding = 2 * max(observed, float(np.finfo(dtype).eps))
    values, vectors = spectrum.leading(problem.count_to_resolve(spectrum.values))
    errors = rounding * (vectors**2 @ problem.diagonal)
    return (
        bool((errors <= problem.accuracy * values).all())
        and problem.keeps_noise(spectrum.values, dtype, errors.sum())
        and problem.is_resolved(spectrum.values, FLOAT64, problem.accuracy)
    )
