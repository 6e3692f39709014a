"""`Objective`, the base class of the losses."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from breakeven.boosting.export import OBJECTIVE_BY_LINK
from breakeven.boosting.structs import ObjectiveId, QuantileMethod
from breakeven.data.targets import columns_of
from breakeven.utils.arrays import HostArray

# One row's loss, gradient and hessian. The compiler drops those that a caller does not use.
Evaluation: TypeAlias = tuple[float, float, float]

LOOSE_MAX_STEP, TIGHT_MAX_STEP = 30.0, 10.0
MAX_UPDATE = 3.0  # of a raw prediction by one tree, and so after the learning rate
_MAX_WEIGHTED_TARGET = 1e30

OBJECTIVES: dict[ObjectiveId, type["Objective"]] = {}  # Each class adds itself.


@dataclass(frozen=True)
class Objective(ABC):
    """A loss, with all that a fit needs to know about it.

    Its methods take `y` as [row], or as [row, target] if the outputs have targets of their own.
    """

    n_outputs: int = 1
    alpha: Any = 0.5  # the loss's parameter, if it has one, or a tuple with one for each output
    weighted_method: QuantileMethod = QuantileMethod.INVERTED_CDF

    id: ClassVar[ObjectiveId]  # from the class's `objective_id` argument
    lightgbm_name: ClassVar[str]
    link: ClassVar[str] = "identity"  # the name of the `Link` from raw predictions to predictions
    is_classification: ClassVar[bool] = False
    # If true, each leaf's Newton step is replaced by the quantile of its residuals in `alphas`.
    refits_leaves: ClassVar[bool] = False
    # A hessian near 0 forbids splits or inflates steps, so some losses return a larger one.
    has_exact_hessian: ClassVar[bool] = True
    min_target_spread: ClassVar[float] = 1e-20  # A y that varies, but by less, is refused.

    def __init_subclass__(cls, objective_id: ObjectiveId | None = None) -> None:
        if objective_id is not None:
            cls.id, OBJECTIVES[objective_id] = objective_id, cls

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any], n_targets: int) -> Self:
        """Build the objective from a regressor's parameters, for a y of `n_targets` columns."""
        return cls(n_targets)

    @staticmethod
    @abstractmethod
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        """Return one row's loss, gradient and hessian.

        Numba compiles this. Use `exp` and `log` from `trees.arithmetic`, whose bits a GPU matches.
        """

    def baseline(
        self, y: HostArray, weights: HostArray | None, offset: HostArray | None = None
    ) -> HostArray:
        """The constant raw prediction of each output. `offset` is [row, output], and adds to it."""
        targets = (self.targets_of(output, y) for output in range(self.n_outputs))
        offsets = (0.0 if offset is None else offset[:, output] for output in range(self.n_outputs))
        outputs = zip(targets, offsets, self.alphas.tolist(), strict=True)
        return np.array([self.initial_score(t, weights, at, alpha) for t, at, alpha in outputs])

    def initial_score(
        self, y: HostArray, weights: HostArray | None, offset: HostArray | float, alpha: float
    ) -> float:
        """One output's constant with the lowest loss, or one that is close to it."""
        return 0.0

    def targets_of(self, output: int, y: HostArray) -> HostArray:
        return y if y.ndim == 1 else y[:, output]

    def kernel_targets(self, y: HostArray) -> HostArray:
        """The targets as `BinnedData` holds them."""
        return np.atleast_2d(y.T)

    def check_targets(self, y: HostArray, name: str) -> None:  # noqa: B027
        """Raise if a target is outside the loss's domain. `name` is y's name in the message."""

    def check_magnitude(self, y: HostArray, weights: HostArray | None) -> None:
        """Raise if the gradients would overflow or underflow float32."""
        max_weight = 1.0 if weights is None else float(weights.max())
        for column in [np.arange(2)] if self.is_classification else columns_of(y):
            low, high = float(column.min()), float(column.max())
            if max_weight * max(high, -low, 1) > _MAX_WEIGHTED_TARGET:
                raise ValueError(
                    f"y reaches {max(high, -low):.3g} and the weights {max_weight:.3g}, which is "
                    "too large for float32 gradients. Rescale them to a product below "
                    f"{_MAX_WEIGHTED_TARGET}."
                )
            if 0 < high - low < self.min_target_spread:
                raise ValueError(
                    f"y varies by only {high - low:.3g}, which is too little for float32 "
                    f"gradients. Rescale it to vary by more than {self.min_target_spread}."
                )

    def auto_max_step(self, learning_rate: float) -> float:
        """The default bound on a Newton step. A loss needs one if its hessian can vanish."""
        return math.inf

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        """An unweighted row's usual hessian, which the default `min_child_weight` follows."""
        return 1.0

    def quantile_method(self, weights: HostArray | None) -> QuantileMethod:
        return QuantileMethod.LINEAR if weights is None else self.weighted_method

    def refit_weights(self, y: HostArray, weights: HostArray | None) -> HostArray | None:
        """The rows' weights in a leaf's quantile, or bounds on them if the outputs differ."""
        return weights

    @property
    def alphas(self) -> HostArray:
        return np.full(self.n_outputs, self.alpha, np.float64)

    @property
    def balance_bonus(self) -> float:
        """The reward for an even split, which cpu/gain.py explains."""
        return 0.0

    @property
    def lightgbm_parameters(self) -> dict[str, str]:
        """The parameters that name this loss in an exported model. Empty if its link implies it."""
        is_implied = OBJECTIVE_BY_LINK[self.link].split()[0] == self.lightgbm_name
        return {} if is_implied else {"objective": self.lightgbm_name}
