"""The losses: their valid targets, starting predictions and links. Kernels have their derivatives.

They are scikit-learn's, which leaves out terms that do not depend on the prediction.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from breakeven.data.targets import class_sizes
from breakeven.trees.arithmetic import portable_log
from breakeven.utils.arrays import HostArray

_LARGEST_GRADIENT, _LEAST_SPREAD = 1e30, 1e-20
_LOOSE_MAX_STEP, _TIGHT_MAX_STEP = 30.0, 10.0
_MAX_MOVE = 3.0  # of a raw prediction by one tree, so after the learning rate
_BALANCE_BONUS = 2.0**-32  # Far above rounding error, and far below any real gain.
_LEAST_MEAN = 10 * np.finfo(np.float64).eps


class Kind(IntEnum):
    SQUARED_ERROR = 0
    ABSOLUTE_ERROR = 1
    QUANTILE = 2
    POISSON = 3
    GAMMA = 4
    BINOMIAL = 5
    MULTINOMIAL = 6

    @property
    def is_for_classes(self) -> bool:
        return self in (Kind.BINOMIAL, Kind.MULTINOMIAL)

    @property
    def refits_leaves(self) -> bool:
        """With no curvature there is no Newton step: a leaf takes a quantile of its residuals."""
        return self in (Kind.ABSOLUTE_ERROR, Kind.QUANTILE)


class QuantileMethod(IntEnum):
    """How a quantile is read from sorted rows. The first two are NumPy's methods of those names.

    In the third, the quantile of the total weight falls within one row. The result runs from the
    previous row's value to that row's as it crosses the row, or is the previous value if the row
    weighs under 1. The first and the last row give their own values.
    """

    LINEAR = 0
    INVERTED_CDF = 1
    LIGHTGBM_WEIGHTED = 2


@dataclass(frozen=True)
class Loss:
    kind: Kind
    n_outputs: int = 1
    quantile: float = 0.5
    weighted_method: QuantileMethod = QuantileMethod.INVERTED_CDF

    def quantile_method(self, weights: HostArray | None) -> QuantileMethod:
        return QuantileMethod.LINEAR if weights is None else self.weighted_method

    @property
    def balance_bonus(self) -> float:
        """See cpu/scoring.py. A median needs none, since half of a leaf's rows pull it along."""
        return 0.0 if self.quantile == 0.5 else _BALANCE_BONUS

    def auto_max_step(self, learning_rate: float) -> float:
        """A bound on the Newton step, for losses whose hessian can vanish beside the gradient.

        With K classes, a pure leaf's first step is about K. Up to 30 classes the loose bound leaves
        such sound steps alone. With more they overshoot from the start, as for a log link.
        """
        if not (self.kind.is_for_classes or self.kind in (Kind.POISSON, Kind.GAMMA)):
            return math.inf
        is_loose = self.kind.is_for_classes and self.n_outputs <= _LOOSE_MAX_STEP
        return min(_LOOSE_MAX_STEP if is_loose else _TIGHT_MAX_STEP, _MAX_MOVE / learning_rate)

    def check_range(self, y: HostArray, name: str) -> None:
        if self.kind == Kind.GAMMA and y.min() <= 0:
            raise ValueError(
                f"loss='gamma' requires strictly positive y, but {name} has {y.min()}."
            )
        if self.kind == Kind.POISSON and (y.min() < 0 or (name == "y" and not y.any())):
            raise ValueError(
                f"loss='poisson' requires non-negative y and sum(y) > 0, but {name} runs from "
                f"{y.min()} to {y.max()}."
            )

    def baseline(self, y: HostArray, weights: HostArray | None) -> HostArray:
        """The best constant raw prediction."""
        if self.kind.refits_leaves:
            if weights is not None and self.weighted_method == QuantileMethod.LIGHTGBM_WEIGHTED:
                return np.array([_lightgbm_quantile(y, weights, self.quantile)])
            method: Any = self.quantile_method(weights).name.lower()
            return np.quantile(y, [self.quantile], method=method, weights=weights)
        if not self.kind.is_for_classes:
            mean = float(np.average(y, weights=weights))
            is_logged = self.kind != Kind.SQUARED_ERROR
            return np.array([portable_log(max(mean, 1e-300)) if is_logged else mean])
        n_classes = max(self.n_outputs, 2)
        sizes = class_sizes(y, n_classes, weights)
        logs = np.array([portable_log(max(share, _LEAST_MEAN)) for share in sizes / sizes.sum()])
        return np.diff(logs) if self.kind == Kind.BINOMIAL else logs - logs.mean()

    def check_size(self, y: HostArray, weights: HostArray | None) -> None:
        heaviest = 1.0 if weights is None else float(weights.max())
        low, high = (0, 1) if self.kind.is_for_classes else (float(y.min()), float(y.max()))
        if heaviest * max(high, -low, 1) > _LARGEST_GRADIENT:
            raise ValueError(
                f"y reaches {max(high, -low):.3g} and the weights {heaviest:.3g}, which is too "
                f"large for float32 gradients. Rescale them to a product below {_LARGEST_GRADIENT}."
            )
        if 0 < high - low < _LEAST_SPREAD and self.kind != Kind.GAMMA:
            raise ValueError(
                f"y varies by only {high - low:.3g}, which is too little for float32 gradients. "
                f"Rescale it to vary by more than {_LEAST_SPREAD}."
            )


def _lightgbm_quantile(y: HostArray, weights: HostArray, quantile: float) -> float:
    order = np.argsort(y, kind="stable")
    values, running = y[order], np.cumsum(weights[order])
    target = quantile * running[-1]
    at = min(int(np.searchsorted(running, target, side="right")), len(y) - 1)
    if at in (0, len(y) - 1):
        return values[at]
    is_light = weights[order[at]] < 1
    return values[at - 1] if is_light else np.interp(target, running[at - 1 :], values[at - 1 :])
