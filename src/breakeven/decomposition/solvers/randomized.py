"""Randomized subspace iteration (Halko, Martinsson and Tropp), for `svd_solver="randomized"`.

The solver makes a fixed number of passes and has no convergence test. It starts from the same
random draw as scikit-learn and computes the same products, so a given `random_state` gives the same
approximation in both libraries.
"""

import numpy as np
from sklearn.utils import check_random_state

from breakeven.data.memory import HostMemory
from breakeven.decomposition.backend import PcaBackend
from breakeven.decomposition.solvers.algebra import Spectrum, eigh, orthonormalize, svd_spectrum
from breakeven.decomposition.solvers.eigenproblem import Eigenproblem
from breakeven.utils.arrays import HostArray


def solve_randomized(backend: PcaBackend, problem: Eigenproblem, n_wanted: int) -> Spectrum:
    params, dim = problem.params, min(backend.shape)
    rng = check_random_state(params.random_state)
    start = rng.normal(size=(dim, n_wanted + params.n_oversamples)).T[:dim]
    for dtype in problem.dtypes_to_try():
        backend = backend.standardized(problem.standardizer, dtype)
        spectrum = _iterate(backend, start, params.n_power_iterations(n_wanted, dim), problem.trace)
        if problem.is_resolved(spectrum.values, dtype):
            break
    return spectrum.leading(n_wanted)


def _iterate(backend: PcaBackend, start: HostArray, n_iterations: int, trace: float) -> Spectrum:
    """Run the power iterations, and return the Ritz pairs of the subspace that they end with."""
    memory, is_wide = backend.memory, backend.shape[0] < backend.shape[1]
    # scikit-learn transposes wide data, so the random vectors then have one entry per row.
    basis = memory.to_device(backend.back_project(start) / trace**0.5 if is_wide else start)
    for _ in range(n_iterations):
        basis = backend.normal_product(orthonormalize(basis, memory)) / trace
    basis = orthonormalize(basis, memory)
    basis, products = memory.to_host(basis), memory.to_host(backend.normal_product(basis))
    values, rotation = eigh(products @ basis.T, HostMemory())
    if is_wide:
        return Spectrum(values, rotation @ basis)
    # The matrix below is Uᵀ A, where the orthonormal columns of U span A basisᵀ.
    norms = np.sqrt(values.clip(values[0] * np.finfo(float).eps))
    return svd_spectrum(rotation @ products / norms[:, None])
