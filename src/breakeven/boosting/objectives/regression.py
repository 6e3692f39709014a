"""The pointwise losses of regression."""

from functools import reduce
from typing import Any, Self

import numpy as np

from breakeven.boosting.objectives.base import (
    MAX_UPDATE,
    TIGHT_MAX_STEP,
    Evaluation,
    Objective,
)
from breakeven.boosting.structs import ObjectiveId, QuantileMethod
from breakeven.cpu.jit import compiled_inline
from breakeven.data.distributed_array import map_rows
from breakeven.data.remote import apply_whole
from breakeven.data.sums import mean
from breakeven.data.targets import columns_of
from breakeven.trees.arithmetic import exp, log, portable_exp, portable_log
from breakeven.utils.arrays import HostArray

_BALANCE_BONUS = 2.0**-32  # This is far above rounding error, and far below any real gain.
_MIN_MEAN = 1e-300
_MIN_PERCENTAGE_TARGET = 1e-20


class SquaredError(Objective, objective_id=ObjectiveId.SQUARED_ERROR):
    """Half the squared error, which predicts the mean."""

    lightgbm_name = "regression"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        return 0.5 * ((raw - y) * (raw - y)), raw - y, 1.0

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        return mean(y, weights) - mean(offset, weights)


class _PiecewiseLinear(Objective):
    """A loss with no curvature, and so no Newton step. Its leaves are refitted instead.

    A row that is predicted exactly gets the subgradient 0. If it had the gradient of either side,
    no split could separate such ties from that side.
    """

    refits_leaves, has_exact_hessian = True, False

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        weights = self.refit_weights(y, weights)
        if weights is not None and self.weighted_method == QuantileMethod.LIGHTGBM_WEIGHTED:
            return apply_whole(_lightgbm_quantile, y - offset, weights, alpha)
        method: Any = self.quantile_method(weights).name.lower()
        return float(apply_whole(np.quantile, y - offset, alpha, method=method, weights=weights))


class AbsoluteError(_PiecewiseLinear, objective_id=ObjectiveId.ABSOLUTE_ERROR):
    """The absolute error, which predicts the median."""

    lightgbm_name = "regression_l1"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        return abs(raw - y), 1.0 if raw > y else -1.0 if raw < y else 0.0, 1.0

    @property
    def alphas(self) -> HostArray:
        return np.full(self.n_outputs, 0.5)


class AbsolutePercentageError(AbsoluteError, objective_id=ObjectiveId.ABSOLUTE_PERCENTAGE_ERROR):
    """The absolute error as a fraction of y. It predicts the median under the weights 1 / |y|."""

    lightgbm_name = "mape"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        weight = 1 / abs(y)
        return abs(raw - y) * weight, weight if raw > y else -weight if raw < y else 0.0, weight

    def check_targets(self, y: HostArray, name: str) -> None:
        if (smallest := abs(y).min()) < _MIN_PERCENTAGE_TARGET:
            raise ValueError(
                f"loss='absolute_percentage_error' divides by y, but {name} has {smallest}."
            )

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return 1 / abs(y).max()

    def refit_weights(self, y: HostArray, weights: HostArray | None) -> HostArray:
        return (1 if weights is None else weights) / reduce(np.minimum, columns_of(abs(y)))


class Quantile(_PiecewiseLinear, objective_id=ObjectiveId.QUANTILE):
    """The pinball loss, which predicts the `alpha` quantile."""

    lightgbm_name = "quantile"

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any], n_targets: int) -> Self:
        if (given := parameters["quantile"]) is None:
            raise ValueError("loss='quantile' needs quantile, a number between 0 and 1.")
        if not np.ndim(given):
            return cls(n_targets, given)
        levels = np.asarray(given)
        is_list = levels.ndim == 1 and levels.dtype.kind == "f" and len(levels)
        if not (is_list and (np.diff(levels, prepend=0, append=1) > 0).all()):
            raise ValueError(f"quantile must list rising numbers between 0 and 1; got {given!r}.")
        if n_targets > 1:
            raise ValueError(f"A list of quantiles needs one target, and y has {n_targets}.")
        return cls(len(levels), tuple(levels.tolist()))

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        loss = (1 - alpha) * (raw - y) if raw > y else alpha * (y - raw)
        return loss, 1 - alpha if raw > y else -alpha if raw < y else 0.0, 1.0

    @property
    def balance_bonus(self) -> float:
        # A median needs none, since each round moves a leaf past half of its rows.
        return 0.0 if (self.alphas == 0.5).all() else _BALANCE_BONUS

    @property
    def lightgbm_parameters(self) -> dict[str, str]:
        return super().lightgbm_parameters | {"alpha": str(float(self.alphas[0]))}


class Huber(Objective, objective_id=ObjectiveId.HUBER):
    """Half the squared error up to an error of `alpha`, and linear beyond it.

    The hessian is the gradient over the error, as in iteratively reweighted least squares. Steps
    then follow the size of the errors, however small `alpha` is, and never raise the loss.
    """

    lightgbm_name, has_exact_hessian = "huber", False

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any], n_targets: int) -> Self:
        return cls(n_targets, parameters["huber_delta"])

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        error = raw - y
        clipped = min(max(error, -alpha), alpha)
        return clipped * (error - 0.5 * clipped), clipped, alpha / max(abs(error), alpha)

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        median = apply_whole(np.quantile, y - offset, 0.5, method="inverted_cdf", weights=weights)
        return float(median)

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return self.alpha / max(y.max() - y.min(), self.alpha)

    @property
    def lightgbm_parameters(self) -> dict[str, str]:
        return super().lightgbm_parameters | {"alpha": str(float(self.alpha))}


class PseudoHuber(Huber, objective_id=ObjectiveId.PSEUDO_HUBER):
    """A smooth form of Huber's loss: alpha**2 * (sqrt(1 + (error / alpha)**2) - 1).

    The hessian is exact up to an error of `alpha`. Beyond that it would vanish, so it is half the
    gradient over the error: the least with which a step never raises the loss.
    """

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        error = raw - y
        root = np.sqrt(1 + error / alpha * (error / alpha))
        return error * error / (root + 1), error / root, max(1 / (root * root), 0.5) / root


class LogLink(Objective):
    """A loss whose raw prediction is the logarithm of the prediction."""

    link, lightgbm_name = "exponential", "poisson"

    def auto_max_step(self, learning_rate: float) -> float:
        return min(TIGHT_MAX_STEP, MAX_UPDATE / learning_rate)

    def _check_not_negative(self, y: HostArray, name: str, loss: str) -> None:
        # Validation targets may all be 0, since no baseline is taken from them.
        for number, column in enumerate(columns_of(y) if name == "y" and y.ndim > 1 else ()):
            if not column.any():
                raise ValueError(f"loss={loss!r} needs sum(y) > 0, but column {number} is 0.")
        if y.min() < 0 or (name == "y" and not y.any()):
            raise ValueError(
                f"loss={loss!r} requires non-negative y and sum(y) > 0, but {name} runs from "
                f"{y.min()} to {y.max()}."
            )


def _lowest_mean(y: HostArray, weights: HostArray | None) -> float:
    return min(mean(column, weights) for column in columns_of(y))


def _tweedie_score(y: HostArray, weights: Any, offset: Any, power: float) -> float:
    """The constant with the lowest Tweedie deviance. Poisson's power is 1, and the gamma's is 2."""
    if not np.ndim(offset):
        return portable_log(max(mean(y, weights), _MIN_MEAN))
    above = mean(y * map_rows(portable_exp, (1 - power) * offset), weights)
    below = mean(map_rows(portable_exp, (2 - power) * offset), weights)
    return portable_log(max(above / below, _MIN_MEAN))


class Poisson(LogLink, objective_id=ObjectiveId.POISSON):
    """Half the Poisson deviance."""

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        expected = exp(raw)
        return expected - y * raw, expected - y, expected

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        return _tweedie_score(y, weights, offset, 1)

    def check_targets(self, y: HostArray, name: str) -> None:
        self._check_not_negative(y, name, "poisson")

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return _lowest_mean(y, weights)


class Gamma(LogLink, objective_id=ObjectiveId.GAMMA):
    """Half the gamma deviance."""

    lightgbm_name = "gamma"
    min_target_spread = 0.0  # Its gradients do not depend on the unit of y.

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        ratio = y * exp(-raw)
        return raw + ratio, 1 - ratio, ratio

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        return _tweedie_score(y, weights, offset, 2)

    def check_targets(self, y: HostArray, name: str) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"loss='gamma' requires strictly positive y, but {name} has {y.min()}."
            )


class Tweedie(LogLink, objective_id=ObjectiveId.TWEEDIE):
    """Half the Tweedie deviance, for a variance that grows as the mean to the power `alpha`."""

    lightgbm_name = "tweedie"

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any], n_targets: int) -> Self:
        return cls(n_targets, parameters["tweedie_power"])

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        low, high = y * exp((1 - alpha) * raw), exp((2 - alpha) * raw)
        loss = high / (2 - alpha) - low / (1 - alpha)
        return loss, high - low, (2 - alpha) * high - (1 - alpha) * low

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        return _tweedie_score(y, weights, offset, alpha)

    def check_targets(self, y: HostArray, name: str) -> None:
        self._check_not_negative(y, name, "tweedie")

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return _lowest_mean(y, weights) ** (2 - self.alpha)

    @property
    def lightgbm_parameters(self) -> dict[str, str]:
        return super().lightgbm_parameters | {"tweedie_variance_power": str(float(self.alpha))}


class SquaredLogError(LogLink, objective_id=ObjectiveId.SQUARED_LOG_ERROR):
    """Half the square of log(1 + prediction) - log(1 + y).

    The hessian is that of Gauss-Newton, raised where a small prediction would make it vanish.
    """

    has_exact_hessian = False

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        expected = exp(raw)
        slope, error = expected / (1 + expected), log((1 + expected) / (1 + y))
        return 0.5 * (error * error), error * slope, slope * max(slope, abs(error) * (1 - slope))

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        typical = portable_exp(mean(map_rows(portable_log, 1 + y), weights)) - 1
        return portable_log(max(typical, _MIN_MEAN)) - mean(offset, weights)

    def check_targets(self, y: HostArray, name: str) -> None:
        self._check_not_negative(y, name, "squared_log_error")

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return _lowest_mean(y / (1 + y), weights) ** 2


def _lightgbm_quantile(y: HostArray, weights: HostArray, quantile: float) -> float:
    """The weighted quantile by `QuantileMethod.LIGHTGBM_WEIGHTED`."""
    order = np.argsort(y, kind="stable")
    values, cumulative = y[order], np.cumsum(weights[order])
    target = quantile * cumulative[-1]
    index = min(int(np.searchsorted(cumulative, target, side="right")), len(y) - 1)
    if index in (0, len(y) - 1):
        return values[index]
    if weights[order[index]] < 1:
        return values[index - 1]
    # `np.interp` has other bits on ARM.
    slope = (values[index] - values[index - 1]) / (cumulative[index] - cumulative[index - 1])
    return slope * (target - cumulative[index - 1]) + values[index - 1]
