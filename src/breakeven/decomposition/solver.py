"""From data to spectrum, by the route that should end first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from breakeven.decomposition import cost
from breakeven.decomposition.algebra import Spectrum
from breakeven.decomposition.direct import solve_directly
from breakeven.decomposition.lanczos import lanczos
from breakeven.decomposition.problem import UNEVEN_RATIO, Problem
from breakeven.decomposition.randomized import power_iterations, solve_randomized
from breakeven.decomposition.stages import Stages
from breakeven.planner.machine import Machine
from breakeven.planner.work import DataProfile, Work
from breakeven.utils.arrays import FLOAT32, FLOAT64
from breakeven.utils.units import format_bytes

_LANCZOS_TOLERANCE = {FLOAT32: 1e-5, FLOAT64: 1e-8}
_ARPACK_TOLERANCE = {FLOAT32: 1e-6, FLOAT64: 1e-12}


@dataclass(frozen=True)
class Solver:
    """The estimator's parameters that say what to solve for, and how."""

    n_components: int | float | str | None
    svd_solver: str
    tol: float
    iterated_power: int | str
    n_oversamples: int
    random_state: Any

    def wanted(self, data: DataProfile) -> int | float | str:
        """`n_components`, checked against the data and with None resolved, as in scikit-learn."""
        wanted, most = self.n_components, min(data.n_rows, data.n_columns)
        is_truncated = self.svd_solver in ("arpack", "randomized")
        if wanted is None:
            like_arpack = self.svd_solver == "arpack" or (
                self.svd_solver == "auto" and data.is_sparse
            )
            return max(1, most - like_arpack)
        if isinstance(wanted, str):
            if is_truncated:
                raise ValueError(
                    f"n_components={wanted!r} cannot be a string with "
                    f"svd_solver={self.svd_solver!r}"
                )
            if data.n_rows < data.n_columns:
                raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
        elif not int(is_truncated) <= wanted <= most:
            raise ValueError(
                f"n_components={wanted} must be between {int(is_truncated)} and "
                f"min(n_samples, n_features)={most} with svd_solver={self.svd_solver!r}"
            )
        return wanted

    def work(self, count: int | None, data: DataProfile, machine: Machine) -> Work:
        if self.svd_solver == "randomized" and count:
            return cost.fit_randomized(data, *self._sketch(count, data), machine)
        return cost.fit(data, count, self._may_iterate, machine)

    def solve(self, stages: Stages, problem: Problem, data: DataProfile) -> Spectrum:
        """The wanted eigenvectors of AᵀA, with their eigenvalues and any others that were found."""
        count = problem.known_count
        if count == 0 or problem.trace == 0:
            count = 1 if count is None else count
            return Spectrum(np.zeros(count), np.eye(count, data.n_columns))
        if self.svd_solver == "randomized" and count:
            rng = check_random_state(self.random_state)
            spectrum = solve_randomized(stages, problem, *self._sketch(count, data), rng)
        else:
            spectrum = self._iterate(stages, problem, data) or self._direct(stages, problem, data)
        vectors = spectrum.vectors[: problem.count(spectrum.values)]
        return Spectrum(problem.cleaned(spectrum.values)[: problem.max_count], vectors)

    @property
    def _may_iterate(self) -> bool:
        return self.svd_solver in ("auto", "arpack")

    def _sketch(self, count: int, data: DataProfile) -> tuple[int, int]:
        most = min(data.n_rows, data.n_columns)
        return count + self.n_oversamples, power_iterations(self.iterated_power, count, most)

    def _iterate(self, stages: Stages, problem: Problem, data: DataProfile) -> Spectrum | None:
        """Lanczos on the data itself, for as long as it promises to beat the direct route."""
        count = problem.known_count
        if not (count and self._may_iterate):
            return None
        budget = cost.steps_worth_a_gram(data, count, problem.machine)
        if budget < cost.LEAST_STEPS_ON_DATA:
            return None
        tolerance = _LANCZOS_TOLERANCE[problem.dtype]
        if self.svd_solver == "arpack":
            tolerance = self.tol or _ARPACK_TOLERANCE[problem.dtype]
        for dtype in problem.precisions(float32_pays=not data.is_sparse):
            centred = stages.centred(problem.centring, dtype)
            found = lanczos(
                lambda block, centred=centred: centred.normal(block) / problem.trace,  # type: ignore[misc]
                stages.memory,
                data.n_columns,
                count,
                tolerance=tolerance,
                dtype=dtype,
                budget=budget,
            )
            if found is None:
                return None
            spectrum = Spectrum(found.values * problem.trace, found.vectors)
            if problem.is_resolved(spectrum.values, dtype):
                return spectrum
        # Some wanted eigenvalues are zero to rounding. Only the direct route can tell more.
        is_enough = budget == cost.MOST_STEPS and problem.variance_ratio < UNEVEN_RATIO
        return spectrum if is_enough else None

    def _direct(self, stages: Stages, problem: Problem, data: DataProfile) -> Spectrum:
        needed, spare = cost.gram_bytes(data), cost.spare_bytes(data, problem.machine)
        if needed > spare:
            advice = "Ask for a small number of components, or for svd_solver='randomized'."
            if problem.variance_ratio > UNEVEN_RATIO:
                advice = "Only that resolves columns of such different sizes. Use scale=True."
            raise MemoryError(
                f"n_components={self.n_components!r} on {data.n_rows:,} x {data.n_columns:,} needs "
                f"{format_bytes(needed)} for a Gram matrix, and {format_bytes(spare)} is free. "
                + advice
            )
        return solve_directly(stages, problem)
