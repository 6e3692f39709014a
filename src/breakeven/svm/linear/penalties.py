"""The penalties on the weights, as the Newton solver sees them. All arrays are on the host."""

from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import HostArray

# A fraction of the loss's curvature keeps the Hessian definite, since ‖w‖₁ adds none.
_MIN_DAMPING, _MAX_DAMPING = 1e-30, 1e-3
_FULL_STEP, _FULL_STEP_FACTOR = 0.9, 0.1
_SHORT_STEP, _SHORT_STEP_FACTOR = 0.01, 2


class PenaltyTerms(NamedTuple):
    """A penalty at some weights. The last two are those of the smoothed penalty."""

    value: HostArray
    smoothed: HostArray
    proximal: HostArray
    gradient: HostArray
    curvature: HostArray  # The diagonal of the Hessian.


class L2Penalty:
    """½‖w‖², which is smooth as it is."""

    def evaluate(self, live: HostArray, weights: HostArray) -> PenaltyTerms:
        value = np.einsum("ij,ij->i", weights, weights) / 2
        return PenaltyTerms(
            value, value, np.zeros_like(value), weights, np.broadcast_to(1.0, weights.shape)
        )

    def update_multipliers(self, live: HostArray, weights: HostArray, factors: HostArray) -> None:
        """It has none."""

    def adapt_damping(self, live: HostArray, lengths: HostArray) -> None:
        """It needs none."""

    def finish(self, weights: HostArray) -> HostArray:
        return weights


class L1Penalty:
    """‖w‖₁, smoothed as the hinge is, with a multiplier and a width for each weight."""

    def __init__(self, loss_curvature: HostArray) -> None:
        self._multipliers = np.zeros_like(loss_curvature)
        self._loss_curvature = np.where(loss_curvature > 0, loss_curvature, 1)
        self._widths = 1 / self._loss_curvature
        self._damping = np.full(len(loss_curvature), _MAX_DAMPING)

    def evaluate(self, live: HostArray, weights: HostArray) -> PenaltyTerms:
        multipliers, widths = self._multipliers[live], self._widths[live]
        gradient = (multipliers + weights / widths).clip(-1, 1)
        proximal = (widths / 2 * (gradient - multipliers) ** 2).sum(axis=1)
        smoothed = (gradient * weights).sum(axis=1) - proximal
        damping = self._damping[live, None] * self._loss_curvature[live]
        curvature = np.where(np.abs(gradient) < 1, 1 / widths, damping)
        return PenaltyTerms(np.abs(weights).sum(axis=1), smoothed, proximal, gradient, curvature)

    def update_multipliers(self, live: HostArray, weights: HostArray, factors: HostArray) -> None:
        """Take the gradient as the multipliers, and multiply the widths by `factors`."""
        self._multipliers[live] = self.evaluate(live, weights).gradient
        self._widths[live] *= factors[:, None]
        self._scale_damping(live, factors**2)

    def adapt_damping(self, live: HostArray, lengths: HostArray) -> None:
        """Follow the steps' lengths, as in the Levenberg-Marquardt method.

        A fixed damping would slow Newton's method to gradient descent along the directions in
        which nearly dependent columns have little curvature.
        """
        cases = [lengths > _FULL_STEP, lengths < _SHORT_STEP]
        self._scale_damping(live, np.select(cases, [_FULL_STEP_FACTOR, _SHORT_STEP_FACTOR], 1))

    def finish(self, weights: HostArray) -> HostArray:
        """Zero the weights that only the smoothing keeps from zero."""
        is_zero = np.abs(self.evaluate(np.arange(len(weights)), weights).gradient) < 1
        return np.where(is_zero, 0.0, weights)

    def _scale_damping(self, live: HostArray, factors: HostArray) -> None:
        self._damping[live] = (self._damping[live] * factors).clip(_MIN_DAMPING, _MAX_DAMPING)
