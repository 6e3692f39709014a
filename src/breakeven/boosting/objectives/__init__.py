"""The losses that boosting minimises, one class each.

Most losses are pointwise: a row's gradient follows from its own target and prediction, and the
back ends compute it. To add such a loss:

1. Give it a member of `ObjectiveId` in ../structs.py.
2. Write its class, with `evaluate`, `initial_score` and `lightgbm_name`, and list it in
   `REGRESSION_LOSSES` below. Check the defaults of `link`, `check_targets`, `auto_max_step`,
   `typical_hessian` and `has_exact_hessian`. `LogLink` suits a log link.
3. Copy its `evaluate` to ../cuda/objectives.cuh, with the same operations in the same order.

Both back ends generate their dispatch from `ObjectiveId`. A member without a class fails at import,
and one without a CUDA function fails to compile. Any other loss is an `ExternalObjective`.

A loss with a parameter reads it into `alpha` in `from_parameters`, and exports it in
`lightgbm_parameters`. The parameter also needs a place in ../estimators/regressor.py. It is then
part of the stored state, so it needs a new format: see docs/model-format.md.

`breakeven.lightgbm` offers a loss once lightgbm/objectives.py and lightgbm/metrics.py list it.

As in scikit-learn, a loss may leave out terms that do not depend on the prediction.
"""

from typing import Any

from breakeven.boosting.objectives import classification, regression, survival
from breakeven.boosting.objectives.base import OBJECTIVES, Objective
from breakeven.boosting.structs import ObjectiveId

__all__ = ["OBJECTIVES", "REGRESSION_LOSSES", "Objective", "make_objective"]

REGRESSION_LOSSES: dict[str, type[Objective]] = {
    "squared_error": regression.SquaredError,
    "absolute_error": regression.AbsoluteError,
    "quantile": regression.Quantile,
    "huber": regression.Huber,
    "pseudo_huber": regression.PseudoHuber,
    "absolute_percentage_error": regression.AbsolutePercentageError,
    "squared_log_error": regression.SquaredLogError,
    "poisson": regression.Poisson,
    "gamma": regression.Gamma,
    "tweedie": regression.Tweedie,
    "cross_entropy": classification.CrossEntropy,
    "cox": survival.Cox,
    "aft": survival.AcceleratedFailureTime,
}


def make_objective(objective_id: int, *fields: Any) -> Objective:
    """Build the objective that has this id. An unknown id raises a ValueError."""
    return OBJECTIVES[ObjectiveId(objective_id)](*fields)
