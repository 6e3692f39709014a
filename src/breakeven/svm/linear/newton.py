"""A semismooth Newton method for all the linear SVMs' objectives, on many problems at once.

With a squared loss and ½‖w‖², the objective is piecewise quadratic. Each iteration solves for the
minimum of the current piece, and searches along the line to it. A row is *active* if its loss is
quadratic at its score. Only active rows add to the Hessian.

|r| and ‖w‖₁ have kinks, which the augmented Lagrangian method smooths:

    |r| ≈ the maximum, over v in [-1, 1], of  v r - width (v - multiplier)² / 2

This is a Huber loss, and the best v is its derivative. The part with the width is the proximal
term. Whenever the smoothed problem is nearly solved, v becomes the new multiplier and the width
shrinks. The multipliers converge to the dual solution, so the width need not go to zero.

On wide data nearly every row can be separated, and a Newton step then changes the active rows so
much that it is cut very short. There even a squared loss is smoothed in this way, from a width at
which the loss is no steeper than the penalty.

The smoothed objective is never above the true one. So the distance to the true minimum is at most
the difference between the two, plus the distance to the smoothed minimum.
"""

from typing import NamedTuple

import numpy as np

from breakeven.svm.linear.backend import LinearBackend
from breakeven.svm.linear.directions import DirectionFinder, NewtonSystem
from breakeven.svm.linear.params import Limits, Objective, Solution, SolverPlan
from breakeven.svm.linear.penalties import L1Penalty, L2Penalty
from breakeven.svm.linear.structs import RowPass
from breakeven.utils.arrays import HostArray

# On huge columns, rounding keeps the gradient too large to prove a small duality gap. The decrease
# that Newton's model predicts serves instead. It is only an estimate, so it must be far smaller.
_DECREASE_FRACTION, _MIN_DECREASE = 1e-5, 1e-20
# The multipliers are updated once the predicted decrease is this small beside the proximal
# term, which is Rockafellar's criterion (1976).
_INNER_TOLERANCE = 0.1
_WIDTH_FACTOR = 0.3
_FORCING, _FINAL_FORCING = 0.1, 0.01
_MAX_LINE_STEPS, _LINE_TOLERANCE, _MIN_BRACKET_RATIO = 100, 0.01, 1e-2
_ROUNDING = 1e-12  # This is the relative error of a sum over the rows.


class RowSums(NamedTuple):
    """Sums over the rows' weighted losses, for each live problem. Neither includes C."""

    slope: HostArray  # The derivative along the direction.
    curvature: HostArray  # The sum over the active rows of their scores' squared changes.
    loss: HostArray
    smoothed: HostArray
    proximal: HostArray


class NewtonSolver:
    """Solves the backend's problems. Each call of `solve` starts from the last solution."""

    def __init__(
        self,
        backend: LinearBackend,
        objective: Objective,
        shape: tuple[int, int],
        target_scale: float,
        plan: SolverPlan,
    ) -> None:
        self._backend, self._objective, self._target_scale = backend, objective, target_scale
        self._all, self._weights = np.arange(shape[0]), np.zeros(shape)
        self._is_wide = plan.is_wide and not objective.has_l1_penalty
        self._row_norms = np.zeros(shape[0])
        if self._is_wide:
            self._row_norms = backend.gram_diagonal(self._all).sum(axis=1) / plan.n_rows
        # On wide rows most of the Hessian's eigenvalues are 1, which scaling would spread out.
        self._directions = DirectionFinder(backend, plan.step_budget, not self._is_wide)

    def solve(self, C: float, limits: Limits) -> Solution:
        live, n_problems = self._all, len(self._all)
        self._C, self._penalty = C, self._make_penalty(C)
        self._widths = C * self._row_norms + (
            0 if self._objective.is_squared else self._target_scale
        )
        n_iter, is_converged = np.zeros(n_problems, int), np.zeros(n_problems, bool)
        forcing = np.full(n_problems, _FORCING)
        max_gap = limits.max_gap
        max_decrease = max(_DECREASE_FRACTION * limits.tol, _MIN_DECREASE)
        lengths = np.zeros(n_problems)
        for _ in range(limits.max_iter):
            sums = self._evaluate(live, RowPass.STEP, lengths[live])
            penalty = self._penalty.evaluate(live, self._weights[live])
            value = C * sums.loss + penalty.value
            smoothing_error = C * (sums.loss - sums.smoothed) + penalty.value - penalty.smoothed
            smoothed = C * sums.smoothed + penalty.smoothed
            gradient = C * self._backend.gradient(live) + penalty.gradient
            n_iter[live] += 1
            lengths[live] = 0
            if not self._objective.has_l1_penalty:  # Strong convexity then bounds the gap.
                gap = smoothing_error + np.einsum("ij,ij->i", gradient, gradient) / 2
                is_converged[live] = gap <= max_gap * value
            goes_on = ~is_converged[live]
            live, value, smoothing_error = live[goes_on], value[goes_on], smoothing_error[goes_on]
            if not len(live):
                break
            proximal = (C * sums.proximal + penalty.proximal)[goes_on]
            scale, gradient = self._loss_curvature(live), gradient[goes_on]
            system = NewtonSystem(live, scale, penalty.curvature[goes_on], gradient)
            directions = self._directions.solve(system, forcing[live])
            slopes = np.einsum("ij,ij->i", gradient, directions)
            found = self._search_line(live, directions, slopes, smoothed[goes_on])
            self._penalty.adapt_damping(live, found)
            decrease = -slopes / 2 * np.maximum(found, 1)
            forcing[live] = np.where(decrease < max_gap * value, _FINAL_FORCING, _FORCING)
            is_close = smoothing_error <= max_gap * value
            if not self._is_wide:  # Without scaling, the predicted decrease is far too small.
                is_converged[live] = is_close & (decrease <= max_decrease * value)
            # A last step could raise the true loss, however little it changes the smoothed one.
            lengths[live] = found * ~is_converged[live]
            self._weights[live] += lengths[live, None] * directions
            needs_update = ~is_close & (decrease <= _INNER_TOLERANCE * proximal)
            if len(updated := live[needs_update]):
                self._update_multipliers(updated, lengths[updated])
            if not len(live := live[~is_converged[live]]):
                break
        self._evaluate(self._all, RowPass.STEP, lengths)
        return Solution(self._penalty.finish(self._weights).copy(), n_iter, is_converged)

    def _make_penalty(self, C: float) -> L1Penalty | L2Penalty:
        if not self._objective.has_l1_penalty:
            return L2Penalty()
        return L1Penalty(2 * C * self._backend.gram_diagonal(self._all))

    def _update_multipliers(self, live: HostArray, lengths: HostArray) -> None:
        factors = np.full(len(live), _WIDTH_FACTOR)
        self._penalty.update_multipliers(live, self._weights[live], factors)
        self._evaluate(live, RowPass.UPDATE_MULTIPLIERS, lengths)
        self._widths[live] *= factors

    def _search_line(
        self, live: HostArray, directions: HostArray, slopes: HostArray, values: HostArray
    ) -> HostArray:
        """Find where the slope along each direction is nearly zero, by safeguarded Newton steps.

        `slopes` and `values` are those of the smoothed objective at the start.
        """
        max_values = values + _ROUNDING * np.abs(values)
        self._backend.set_direction(live, directions)
        lengths, low, high = np.ones(len(live)), np.zeros(len(live)), np.full(len(live), np.inf)
        own = np.flatnonzero(slopes < 0)
        for _ in range(_MAX_LINE_STEPS):
            if not len(own):
                break
            problems, length, direction = live[own], lengths[own], directions[own]
            sums = self._evaluate(problems, RowPass.PROBE, length)
            moved = self._weights[problems] + length[:, None] * direction
            penalty = self._penalty.evaluate(problems, moved)
            slope = self._C * sums.slope + np.einsum("ij,ij->i", penalty.gradient, direction)
            curvature = self._loss_curvature(problems) * sums.curvature
            curvature += np.einsum("ij,ij,ij->i", penalty.curvature, direction, direction)
            low[own] = np.where(slope < 0, length, low[own])
            high[own] = np.where(slope < 0, high[own], length)
            guess = length - slope / curvature
            is_inside = (low[own] < guess) & (guess < high[own])
            is_found = np.abs(slope) <= -_LINE_TOLERANCE * slopes[own]
            # The hinge's slope is bounded, so it can also be small far beyond the minimum.
            value = self._C * sums.smoothed + penalty.smoothed
            is_found &= (slope <= 0) | (value <= max_values[own])
            is_found |= (guess == length) | (high[own] - low[own] < 1e-6 * length)
            # On unscaled columns the length may be 1e-20, so a bisection halves its logarithm.
            middle = np.sqrt(np.maximum(low[own], _MIN_BRACKET_RATIO * high[own]) * high[own])
            guess = np.where(is_inside, guess, middle)
            own = own[~is_found]
            lengths[own] = guess[~is_found]
        lengths[own] = low[own]
        return lengths

    def _loss_curvature(self, live: HostArray) -> HostArray:
        """C times the second derivative of an active row's loss."""
        return self._C / (self._widths[live] + 0.5 * self._objective.is_squared)

    def _evaluate(self, live: HostArray, row_pass: RowPass, lengths: HostArray) -> RowSums:
        return RowSums(*self._backend.evaluate_rows(live, row_pass, lengths, self._widths[live]).T)
