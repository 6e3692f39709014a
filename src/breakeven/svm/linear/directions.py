"""Newton directions, by conjugate gradients or by Cholesky factors, whichever is the less work.

Each solves (scale XᵀAX + diag(curvature)) p = -gradient for every live problem. Conjugate gradients
need a pass over the active rows for each step, and many steps if the columns are nearly dependent.
Forming the matrix costs a fixed number of such passes. So conjugate gradients get that many steps,
and once they need more, the matrix is formed from then on.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from breakeven.cpu.blas import blas_threads
from breakeven.cpu.team import team_size
from breakeven.svm.linear.backend import LinearBackend
from breakeven.utils.arrays import HostArray

# With a smaller budget, conjugate gradients are not even tried.
MIN_STEP_BUDGET = 12
_MAX_STEPS = 500
_MIN_JITTER, _JITTER_GROWTH = 1e-14, 100
_MIN_FLOPS_PER_THREAD = 1e8


class NewtonSystem(NamedTuple):
    """The equations of the live problems, with a row for each."""

    live: HostArray
    scale: HostArray
    curvature: HostArray
    gradient: HostArray


class DirectionFinder:
    """Solves one fit's systems. `step_budget` is infinite if the matrices would not fit."""

    def __init__(self, backend: LinearBackend, step_budget: float, scales_columns: bool) -> None:
        self._scales_columns = scales_columns
        self._backend, self._step_budget = backend, step_budget
        self._forms_matrices = step_budget < MIN_STEP_BUDGET

    def solve(self, system: NewtonSystem, forcing: HostArray) -> HostArray:
        """Return the directions. A residual may remain, of `forcing` times the gradient's norm."""
        if not self._forms_matrices:
            max_steps = int(min(self._step_budget, _MAX_STEPS))
            directions, is_solved = _conjugate_gradients(
                self._backend, system, forcing, max_steps, self._scales_columns
            )
            if is_solved or self._step_budget == np.inf:
                return directions
            self._forms_matrices = True
        hessians = self._backend.gram(system.live) * system.scale[:, None, None]
        with blas_threads(team_size(hessians.shape[1] ** 3, _MIN_FLOPS_PER_THREAD)):
            return np.array(list(map(_cholesky_solve, hessians, system.curvature, system.gradient)))


def _cholesky_solve(hessian: HostArray, curvature: HostArray, gradient: HostArray) -> HostArray:
    """Beside huge columns, rounding can outweigh the penalty. The diagonal is then raised."""
    diagonal, jitter = np.abs(hessian.diagonal()) + curvature, _MIN_JITTER
    while True:
        np.fill_diagonal(hessian, diagonal * (1 + jitter))
        try:
            return cho_solve(cho_factor(hessian), -gradient, check_finite=False)
        except LinAlgError:
            jitter *= _JITTER_GROWTH


def _conjugate_gradients(
    backend: LinearBackend,
    system: NewtonSystem,
    forcing: HostArray,
    max_steps: int,
    scales_columns: bool,
) -> tuple[HostArray, bool]:
    """Run the method, and say whether every problem met its tolerance."""
    live, scale, curvature, gradient = system
    diagonal = scale[:, None] * backend.gram_diagonal(live) if scales_columns else 0
    inverse = 1 / (curvature + diagonal)  # This is the Jacobi preconditioner.
    directions, residuals = np.zeros_like(gradient), -gradient
    searches = inverse * residuals
    norms = np.einsum("ij,ij->i", residuals, searches)
    allowed = forcing**2 * norms
    for _ in range(max_steps):
        if not len(unsolved := np.flatnonzero(norms > allowed)):
            break
        products = backend.gram_product(live[unsolved], searches[unsolved])
        # One problem's vectors at a time stay in the cache.
        for own, product in zip(unsolved, products, strict=True):
            search, residual = searches[own], residuals[own]
            product *= scale[own]
            product += curvature[own] * search
            length = norms[own] / (search @ product)
            directions[own] += length * search
            residual -= length * product
            preconditioned = inverse[own] * residual
            previous, norms[own] = norms[own], residual @ preconditioned
            search *= norms[own] / previous
            search += preconditioned
    return directions, not (norms > allowed).any()
