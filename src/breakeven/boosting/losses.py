"""The losses: their valid targets, starting predictions and links. Kernels have their derivatives.

They are scikit-learn's, which leaves out terms that do not depend on the prediction.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from breakeven.data.targets import class_sizes
from breakeven.runtime.arrays import HostArray
from breakeven.trees.arithmetic import portable_log

_LARGEST_GRADIENT, _LEAST_SPREAD = 1e30, 1e-20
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


@dataclass(frozen=True)
class Loss:
    kind: Kind
    n_outputs: int = 1
    quantile: float = 0.5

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
            method: Any = "linear" if weights is None else "inverted_cdf"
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
