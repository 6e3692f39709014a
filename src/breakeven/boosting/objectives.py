"""The losses that boosting minimises, one class each.

To add a loss:

1. Give it a member of `ObjectiveId` in structs.py.
2. Write its class here, with `evaluate`, `baseline` and `lightgbm_name`. A regression loss becomes
   `loss="<the member's name in lower case>"`. Check the defaults of `link`, `check_targets`,
   `auto_max_step`, `typical_hessian` and `has_exact_hessian`. `_LogLink` suits a log link.
3. Copy its `evaluate` to cuda/objectives.cuh, with the same operations in the same order.

A loss with a parameter, such as Huber's delta, reads it into `alpha` in `from_parameters`, and
exports it in `lightgbm_parameters`. The parameter also needs a place in estimators/regressor.py. It
is then part of the stored state, so it needs a new format: see docs/model-format.md.
`breakeven.lightgbm` offers a loss once lightgbm/objectives.py and lightgbm/metrics.py list it. It
passes LightGBM's `alpha` to every loss, and checks it as a quantile. A parameter with another name
or range also needs parameters.py, learner.py and training.py there.

Both back ends generate their dispatch from `ObjectiveId`. A member without a class fails at import,
and one without a CUDA function fails to compile.

The losses are scikit-learn's, which leaves out terms that do not depend on the prediction.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from breakeven.boosting.export import OBJECTIVE_BY_LINK
from breakeven.boosting.structs import ObjectiveId, QuantileMethod
from breakeven.cpu.jit import compiled_inline
from breakeven.data.targets import count_classes
from breakeven.trees.arithmetic import exp, log, portable_log
from breakeven.utils.arrays import HostArray

# One row's loss, gradient and hessian. The compiler drops those that a caller does not use.
Evaluation: TypeAlias = tuple[float, float, float]

_MAX_WEIGHTED_TARGET = 1e30
_LOOSE_MAX_STEP, _TIGHT_MAX_STEP = 30.0, 10.0
_MAX_UPDATE = 3.0  # of a raw prediction by one tree, and so after the learning rate
_BALANCE_BONUS = 2.0**-32  # This is far above rounding error, and far below any real gain.
_MIN_PROBABILITY = 10 * np.finfo(np.float64).eps

OBJECTIVES: dict[ObjectiveId, type["Objective"]] = {}  # Each class adds itself.


@dataclass(frozen=True)
class Objective(ABC):
    """A loss, with all that a fit needs to know about it."""

    n_outputs: int = 1
    alpha: float = 0.5  # the loss's parameter, if it has one
    weighted_method: QuantileMethod = QuantileMethod.INVERTED_CDF

    id: ClassVar[ObjectiveId]  # from the class's `objective_id` argument
    lightgbm_name: ClassVar[str]
    link: ClassVar[str] = "identity"  # the name of the `Link` from raw predictions to predictions
    is_classification: ClassVar[bool] = False
    # If true, each leaf's Newton step is replaced by the `leaf_quantile` of its residuals.
    refits_leaves: ClassVar[bool] = False
    # A hessian of 0 forbids splits, so a loss with a straight part returns 1 in its place.
    has_exact_hessian: ClassVar[bool] = True
    min_target_spread: ClassVar[float] = 1e-20  # A y that varies, but by less, is refused.

    def __init_subclass__(cls, objective_id: ObjectiveId | None = None) -> None:
        if objective_id is not None:
            cls.id, OBJECTIVES[objective_id] = objective_id, cls

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> Self:
        """Build the objective from a regressor's parameters."""
        return cls()

    @staticmethod
    @abstractmethod
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        """Return one row's loss, gradient and hessian.

        Numba compiles this. Use `exp` and `log` from `trees.arithmetic`, whose bits a GPU matches.
        """

    @abstractmethod
    def baseline(self, y: HostArray, weights: HostArray | None) -> HostArray:
        """The initial score of each output: the constant raw prediction with the lowest loss."""

    def check_targets(self, y: HostArray, name: str) -> None:  # noqa: B027
        """Raise if a target is outside the loss's domain. `name` is y's name in the message."""

    def check_magnitude(self, y: HostArray, weights: HostArray | None) -> None:
        """Raise if the gradients would overflow or underflow float32."""
        max_weight = 1.0 if weights is None else float(weights.max())
        low, high = (0, 1) if self.is_classification else (float(y.min()), float(y.max()))
        if max_weight * max(high, -low, 1) > _MAX_WEIGHTED_TARGET:
            raise ValueError(
                f"y reaches {max(high, -low):.3g} and the weights {max_weight:.3g}, which is too "
                "large for float32 gradients. Rescale them to a product below "
                f"{_MAX_WEIGHTED_TARGET}."
            )
        if 0 < high - low < self.min_target_spread:
            raise ValueError(
                f"y varies by only {high - low:.3g}, which is too little for float32 gradients. "
                f"Rescale it to vary by more than {self.min_target_spread}."
            )

    def auto_max_step(self, learning_rate: float) -> float:
        """The default bound on a Newton step. A loss needs one if its hessian can vanish."""
        return math.inf

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        """The scale of a row's hessian, which the default `min_child_weight` follows."""
        return 1.0 if weights is None else weights.mean()

    def quantile_method(self, weights: HostArray | None) -> QuantileMethod:
        return QuantileMethod.LINEAR if weights is None else self.weighted_method

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    @property
    def balance_bonus(self) -> float:
        """The reward for an even split, which cpu/gain.py explains."""
        return 0.0

    @property
    def lightgbm_parameters(self) -> dict[str, str]:
        """The parameters that name this loss in an exported model. Empty if its link implies it."""
        is_implied = OBJECTIVE_BY_LINK[self.link].split()[0] == self.lightgbm_name
        return {} if is_implied else {"objective": self.lightgbm_name}


def make_objective(objective_id: int, *fields: Any) -> Objective:
    """Build the objective that has this id. An unknown id raises a ValueError."""
    return OBJECTIVES[ObjectiveId(objective_id)](*fields)


class SquaredError(Objective, objective_id=ObjectiveId.SQUARED_ERROR):
    """Half the squared error, which predicts the mean."""

    lightgbm_name = "regression"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        return 0.5 * ((raw - y) * (raw - y)), raw - y, 1.0

    def baseline(self, y: HostArray, weights: HostArray | None) -> HostArray:
        return np.array([float(np.average(y, weights=weights))])


class _PiecewiseLinear(Objective):
    """A loss with no curvature, and so no Newton step. Its leaves are refitted instead.

    A row that is predicted exactly gets the subgradient 0. If it had the gradient of either side,
    no split could separate such ties from that side.
    """

    refits_leaves, has_exact_hessian = True, False

    def baseline(self, y: HostArray, weights: HostArray | None) -> HostArray:
        if weights is not None and self.weighted_method == QuantileMethod.LIGHTGBM_WEIGHTED:
            return np.array([_lightgbm_quantile(y, weights, self.leaf_quantile)])
        method: Any = self.quantile_method(weights).name.lower()
        return np.quantile(y, [self.leaf_quantile], method=method, weights=weights)


class AbsoluteError(_PiecewiseLinear, objective_id=ObjectiveId.ABSOLUTE_ERROR):
    """The absolute error, which predicts the median."""

    lightgbm_name = "regression_l1"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        return abs(raw - y), 1.0 if raw > y else -1.0 if raw < y else 0.0, 1.0


class Quantile(_PiecewiseLinear, objective_id=ObjectiveId.QUANTILE):
    """The pinball loss, which predicts the `alpha` quantile."""

    lightgbm_name = "quantile"

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> Self:
        if parameters["quantile"] is None:
            raise ValueError("loss='quantile' needs quantile, a number between 0 and 1.")
        return cls(alpha=parameters["quantile"])

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        loss = (1 - alpha) * (raw - y) if raw > y else alpha * (y - raw)
        return loss, 1 - alpha if raw > y else -alpha if raw < y else 0.0, 1.0

    @property
    def leaf_quantile(self) -> float:
        return self.alpha

    @property
    def balance_bonus(self) -> float:
        # A median needs none, since each round moves a leaf past half of its rows.
        return 0.0 if self.alpha == 0.5 else _BALANCE_BONUS

    @property
    def lightgbm_parameters(self) -> dict[str, str]:
        return super().lightgbm_parameters | {"alpha": str(float(self.alpha))}


class _LogLink(Objective):
    """A loss whose raw prediction is the logarithm of the mean."""

    link = "exponential"

    def baseline(self, y: HostArray, weights: HostArray | None) -> HostArray:
        return np.array([portable_log(max(float(np.average(y, weights=weights)), 1e-300))])

    def auto_max_step(self, learning_rate: float) -> float:
        return min(_TIGHT_MAX_STEP, _MAX_UPDATE / learning_rate)


class Poisson(_LogLink, objective_id=ObjectiveId.POISSON):
    """Half the Poisson deviance."""

    lightgbm_name = "poisson"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        mean = exp(raw)
        return mean - y * raw, mean - y, mean

    def check_targets(self, y: HostArray, name: str) -> None:
        # Validation targets may all be 0, since no baseline is taken from them.
        if y.min() < 0 or (name == "y" and not y.any()):
            raise ValueError(
                f"loss='poisson' requires non-negative y and sum(y) > 0, but {name} runs from "
                f"{y.min()} to {y.max()}."
            )

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        return super().typical_hessian(y, weights) * np.average(y, weights=weights)


class Gamma(_LogLink, objective_id=ObjectiveId.GAMMA):
    """Half the gamma deviance."""

    lightgbm_name = "gamma"
    min_target_spread = 0.0  # Its gradients do not depend on the unit of y.

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        ratio = y * exp(-raw)
        return raw + ratio, 1 - ratio, ratio

    def check_targets(self, y: HostArray, name: str) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"loss='gamma' requires strictly positive y, but {name} has {y.min()}."
            )


class _LogLoss(Objective):
    """The cross-entropy of class labels, which are given as indices."""

    is_classification = True

    def auto_max_step(self, learning_rate: float) -> float:
        # With K classes, a pure leaf's first step is about K. The loose bound leaves that alone up
        # to 30 classes. With more, such steps overshoot from the start, as with a log link.
        bound = _LOOSE_MAX_STEP if self.n_outputs <= _LOOSE_MAX_STEP else _TIGHT_MAX_STEP
        return min(bound, _MAX_UPDATE / learning_rate)

    def _log_priors(self, y: HostArray, weights: HostArray | None) -> HostArray:
        sizes = count_classes(y, max(self.n_outputs, 2), weights)
        priors = sizes / sizes.sum()
        return np.array([portable_log(max(prior, _MIN_PROBABILITY)) for prior in priors])


class Binomial(_LogLoss, objective_id=ObjectiveId.BINOMIAL):
    """The log loss of two classes. The raw prediction is the log-odds of the second."""

    lightgbm_name, link = "binary", "sigmoid"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        loss = log(1 + exp(-abs(raw))) + (max(raw, 0.0) - y * raw)
        probability = 1 / (1 + exp(-raw))
        return loss, probability - y, probability * max(1 - probability, 0.0)

    def baseline(self, y: HostArray, weights: HostArray | None) -> HostArray:
        return np.diff(self._log_priors(y, weights))


class Multinomial(_LogLoss, objective_id=ObjectiveId.MULTINOMIAL):
    """The log loss of a softmax, with one output for each class.

    The kernels evaluate one class at a time. They pass `y` as 1 for the row's class and 0 for any
    other, and `raw` as the class's log-probability. They take the loss from the row's class only.
    """

    lightgbm_name, link = "multiclass", "softmax"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        probability = exp(raw)
        return -raw, probability - y, probability * max(1 - probability, 0.0)

    def baseline(self, y: HostArray, weights: HostArray | None) -> HostArray:
        log_priors = self._log_priors(y, weights)
        return log_priors - log_priors.mean()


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
    return np.interp(target, cumulative[index - 1 :], values[index - 1 :])
