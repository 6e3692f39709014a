"""The problem that a linear SVM solves, and the checked arguments of a fit.

A row's score is z = w · x, where x ends with a constant feature for the intercept. A row has no
loss while its score is in an interval, and its *residual* r is the distance to that interval:

    positive class    [1, ∞)
    negative class    (-∞, -1]
    regression        [y - ε, y + ε]

The objective is a penalty, ½‖w‖² or ‖w‖₁, plus C times the sum of each row's weight times r² (the
squared losses) or |r| (the hinge and the ε-insensitive loss).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breakeven.base.fit import Input
from breakeven.utils.arrays import HostArray


class Objective(NamedTuple):
    """All that defines the objective but C and the rows."""

    is_regression: bool
    is_squared: bool
    has_l1_penalty: bool
    epsilon: float
    bias: float  # The constant feature, which is 0 for a model without an intercept.


class SolverPlan(NamedTuple):
    """How a fit solves its problems."""

    batch_size: int
    step_budget: float  # The steps of conjugate gradients that cost as much as a Hessian.
    n_rows: int
    is_wide: bool  # Whether there are many columns, and at least as many as rows.


class Limits(NamedTuple):
    """When the solver stops."""

    tol: float
    max_iter: int

    @property
    def max_gap(self) -> float:
        """The duality gap may be this fraction of the objective."""
        return max(0.1 * self.tol, 1e-12)


@dataclass(frozen=True, eq=False)
class Targets:
    """What one model learns from. A row outside its fold has a weight of zero."""

    y: HostArray  # A regressor's targets, or each row's index in `classes`.
    weights: HostArray
    classes: HostArray | None = None
    class_weights: HostArray | None = None
    scale: float = 1.0  # This is a typical residual at the start.

    def problems(self) -> list["BinaryProblem"]:
        """One for each class against the rest, but a single one for two classes or a regressor."""
        if self.classes is None or len(self.classes) == 2:
            return [BinaryProblem(self, 1)]
        return [BinaryProblem(self, positive) for positive in range(len(self.classes))]


class BinaryProblem(NamedTuple):
    """One weight vector to find."""

    targets: Targets
    positive: int  # The class that it is for. A regressor ignores this.

    def signed_class_weights(self) -> HostArray:
        """The factor on the weights of each class's rows, which is negative for all but one."""
        by_class = self.targets.class_weights
        assert by_class is not None
        # As in LIBLINEAR, the rest of several classes is not weighted.
        signed = np.full(len(by_class), -by_class[0] if len(by_class) == 2 else -1.0)
        signed[self.positive] = by_class[self.positive]
        return signed


class LinearProblem(NamedTuple):
    """The checked arguments of one call to `fit`."""

    inputs: Sequence[Input]
    targets: Targets
    objective: Objective
    C: float
    limits: Limits


class Solution(NamedTuple):
    """The weights of some binary problems. The last column multiplies the constant feature."""

    weights: HostArray
    n_iter: HostArray
    is_converged: HostArray

    def select(self, problems: slice) -> "Solution":
        return Solution(*(field[problems] for field in self))
