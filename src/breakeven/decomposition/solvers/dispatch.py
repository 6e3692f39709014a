"""The choice of an eigensolver, from `svd_solver` and from each method's predicted time."""

import numpy as np

from breakeven.decomposition import cost
from breakeven.decomposition.backend import PcaBackend
from breakeven.decomposition.params import LANCZOS_SOLVERS
from breakeven.decomposition.solvers.algebra import Spectrum
from breakeven.decomposition.solvers.eigenproblem import Eigenproblem
from breakeven.decomposition.solvers.gram import solve_by_gram
from breakeven.decomposition.solvers.lanczos import BasisShape, block_lanczos
from breakeven.decomposition.solvers.randomized import solve_randomized
from breakeven.planner.work import DataSummary
from breakeven.utils.arrays import FLOAT32, FLOAT64
from breakeven.utils.units import format_bytes

_LANCZOS_TOLERANCE = {FLOAT32: 1e-5, FLOAT64: 1e-8}
_ARPACK_TOLERANCE = {FLOAT32: 1e-6, FLOAT64: 1e-12}
# Vectors with larger errors may have missed an eigenvalue, so float64 does not start from them.
_WARM_START_ACCURACY = 1e-2


def solve(backend: PcaBackend, problem: Eigenproblem, data: DataSummary) -> Spectrum:
    """Return the eigenvectors of AᵀA to keep, and all the eigenvalues that the solver found.

    `data` describes the matrix that the backend reads.
    """
    n_wanted = problem.n_wanted
    if n_wanted == 0 or problem.trace == 0:
        n_kept = 1 if n_wanted is None else n_wanted
        return Spectrum(np.zeros(n_kept), np.eye(n_kept, data.n_columns))
    if problem.params.svd_solver == "randomized" and n_wanted:
        values, vectors = solve_randomized(backend, problem, n_wanted)
    elif spectrum := _try_lanczos(backend, problem, data):
        values, vectors = spectrum
    else:
        _check_gram_fits(problem, data)
        values, vectors = solve_by_gram(backend, problem)
    return Spectrum(problem.clean(values), vectors[: problem.n_to_keep(values)])


def _try_lanczos(backend: PcaBackend, problem: Eigenproblem, data: DataSummary) -> Spectrum | None:
    """Run Lanczos for as long as it is expected to beat the Gram solver, or else return None."""
    params, n_wanted = problem.params, problem.n_wanted
    if not (n_wanted and params.svd_solver in LANCZOS_SOLVERS):
        return None
    budget = cost.lanczos_budget(data, n_wanted, problem.machine)
    if budget < cost.MIN_LANCZOS_BUDGET:
        return None
    tolerance = _LANCZOS_TOLERANCE[problem.dtype]
    if params.svd_solver == "arpack":
        tolerance = params.tol or _ARPACK_TOLERANCE[problem.dtype]
    shape, start = BasisShape.of(n_wanted, data.is_packed), None
    for dtype in problem.dtypes_to_try(float32_is_faster=not data.is_sparse):
        backend = backend.standardized(problem.standardizer, dtype)
        # A pass over sparse rows on the CPU costs no less for each vector in a wide block.
        is_narrow = data.is_sparse and not problem.machine.is_gpu and problem.machine.n_workers == 1
        spectrum = block_lanczos(
            backend, problem.trace, shape, tolerance, dtype, budget, is_narrow, start
        )
        if spectrum is None or problem.is_resolved(spectrum.values, dtype):
            return spectrum
        if problem.is_resolved(spectrum.values, dtype, _WARM_START_ACCURACY):
            start = spectrum.vectors
    # Some wanted eigenvalues are lost in rounding error, and only the Gram solver can refine them.
    # Accept them if that solver is unaffordable, unless uneven column scales may be the cause.
    is_acceptable = budget == cost.MAX_LANCZOS_BUDGET and not problem.is_badly_scaled
    return spectrum if is_acceptable else None


def _check_gram_fits(problem: Eigenproblem, data: DataSummary) -> None:
    needed, free = cost.gram_bytes(data), cost.free_bytes(data, problem.machine)
    if needed > free:
        advice = "Ask for a small number of components, or for svd_solver='randomized'."
        if problem.is_badly_scaled:
            advice = "Only that resolves columns of such different sizes. Use scale=True."
        raise MemoryError(
            f"n_components={problem.params.n_components!r} on {data.n_rows:,} x {data.n_columns:,} "
            f"needs {format_bytes(needed)} for a Gram matrix, and {format_bytes(free)} is free. "
            + advice
        )
