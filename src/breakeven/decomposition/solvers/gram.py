"""The solver that decomposes the smaller Gram matrix: AᵀA for tall data, and AAᵀ for wide data.

Forming a Gram matrix squares the condition number. So the solver tries float32 where that is
faster, then float64, and then a refinement that costs one more pass over the data. It stops at the
first attempt whose estimated rounding error is small beside every wanted eigenvalue.
"""

import numpy as np

from breakeven.data.memory import HostMemory, Memory
from breakeven.decomposition import cost
from breakeven.decomposition.backend import PcaBackend
from breakeven.decomposition.solvers import algebra
from breakeven.decomposition.solvers.algebra import Spectrum, blas_threads_for, eigh
from breakeven.decomposition.solvers.chebyshev import filtered_iteration, subspace_size
from breakeven.decomposition.solvers.eigenproblem import Eigenproblem
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, HostArray

_CHEBYSHEV_TOLERANCE = {FLOAT32: 1e-6, FLOAT64: 1e-9}


def solve_by_gram(backend: PcaBackend, problem: Eigenproblem) -> Spectrum:
    """Return the leading eigenpairs of AᵀA."""
    n_rows, n_columns = backend.shape
    return _solve_tall(backend, problem) if n_rows >= n_columns else _solve_wide(backend, problem)


def _solve_tall(backend: PcaBackend, problem: Eigenproblem) -> Spectrum:
    memory = backend.memory
    for dtype in problem.dtypes_to_try(backend.prefers_float32_gram):
        backend = backend.standardized(problem.standardizer, dtype)
        gram = backend.gram()
        spectrum = _leading_eigenpairs(gram, memory, problem)
        if _is_accurate(spectrum, memory.to_host(gram.diagonal()), problem, dtype):
            return spectrum
    if problem.is_badly_scaled:
        spectrum = algebra.graded_eigh(memory.to_host(gram), problem.needs_jacobi)
    if problem.params.svd_solver == "covariance_eigh":
        return spectrum
    # In the basis of these eigenvectors, A's columns are nearly orthogonal and differ only in norm.
    rotation = _all_eigenvectors(spectrum, gram, memory)
    refined = algebra.graded_eigh(memory.to_host(backend.gram(rotation)), problem.needs_jacobi)
    n_kept = problem.n_to_keep(refined.values)
    with blas_threads_for(len(rotation) ** 3):
        return Spectrum(refined.values, refined.vectors[:n_kept] @ rotation)


def _solve_wide(backend: PcaBackend, problem: Eigenproblem) -> Spectrum:
    for dtype in problem.dtypes_to_try(backend.prefers_float32_gram):
        backend = backend.standardized(problem.standardizer, dtype)
        gram = backend.row_gram()
        spectrum = _leading_eigenpairs(gram, backend.memory, problem)
        if problem.is_resolved(spectrum.values, dtype, problem.accuracy):
            return _left_to_right(spectrum, backend, problem)
    # Rotating the rows by all the eigenvectors loses nothing, however wrong the small ones are.
    rotated = backend.back_project(_all_eigenvectors(spectrum, gram, backend.memory))
    return algebra.svd_spectrum(rotated, problem.needs_jacobi)


def _left_to_right(left: Spectrum, backend: PcaBackend, problem: Eigenproblem) -> Spectrum:
    """Turn eigenvectors u of AAᵀ into eigenvectors u A / |u A| of AᵀA."""
    n_kept = problem.n_to_keep(left.values)
    rank = min(n_kept, problem.max_rank)
    vectors = backend.back_project(left.vectors[:rank])
    values = left.values.copy()
    # The Gram matrix's rounding error enters these squared norms only to second order.
    values[:rank] = np.einsum("ij,ij->i", vectors, vectors)
    vectors /= np.sqrt(values[:rank, None])
    if n_kept > rank:  # The remaining eigenvalues are zero, so any orthogonal directions will do.
        extra = algebra.random_vectors(n_kept - rank, vectors.shape[1])
        vectors = np.vstack([vectors, algebra.orthonormalize(extra, HostMemory(), vectors)])
    order = np.argsort(-values[:n_kept], kind="stable")
    values[:n_kept] = values[order]
    return Spectrum(values, vectors[order])


def _leading_eigenpairs(gram: Array, memory: Memory, problem: Eigenproblem) -> Spectrum:
    """Return the wanted eigenpairs of a Gram matrix, or all if their number is not fixed."""
    dim, n_wanted = len(gram), problem.n_wanted
    if n_wanted and problem.params.svd_solver != "full":
        budget = cost.chebyshev_budget(dim, n_wanted, problem.machine)
        if budget >= cost.MIN_CHEBYSHEV_BUDGET:
            tolerance = _CHEBYSHEV_TOLERANCE[problem.dtype]
            with blas_threads_for(2 * dim * dim * subspace_size(n_wanted)):
                found = filtered_iteration(
                    gram / problem.trace, memory, n_wanted, tolerance=tolerance, budget=budget
                )
            if found:
                return Spectrum(found.values * problem.trace, found.vectors)
    return eigh(gram, memory, n_wanted)


def _all_eigenvectors(spectrum: Spectrum, gram: Array, memory: Memory) -> HostArray:
    return (spectrum if len(spectrum.vectors) == len(gram) else eigh(gram, memory)).vectors.copy()


def _is_accurate(
    spectrum: Spectrum, diagonal: HostArray, problem: Eigenproblem, dtype: DType
) -> bool:
    """Whether the rounding errors in AᵀA leave the wanted eigenvalues accurate enough.

    The true diagonal is known from the column statistics, so the computed `diagonal` reveals the
    relative error of this BLAS on this data. Entry (i, j) is off by about that fraction of the two
    columns' norms multiplied together, with mixed signs. This moves an eigenvalue by that fraction
    of the diagonal, weighted by the squares of its eigenvector.
    """
    varies = problem.diagonal > 0
    observed_error = np.abs(diagonal[varies] / problem.diagonal[varies] - 1).max()
    rounding = 2 * max(observed_error, float(np.finfo(dtype).eps))
    values, vectors = spectrum.leading(problem.n_to_resolve(spectrum.values))
    errors = rounding * (vectors**2 @ problem.diagonal)
    return (
        bool((errors <= problem.accuracy * values).all())
        and problem.is_noise_resolved(spectrum.values, dtype, errors.sum())
        and problem.is_resolved(spectrum.values, FLOAT64, problem.accuracy)
    )
