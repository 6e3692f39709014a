"""Calling an objective from compiled code, given its id. The losses are in ../objectives.py."""

from collections.abc import Callable

import numpy as np

from breakeven.boosting.objectives import OBJECTIVES, Evaluation
from breakeven.boosting.structs import ObjectiveId
from breakeven.cpu.jit import compiled_inline


@compiled_inline
def _unknown(objective: int, y: float, raw: float, alpha: float) -> Evaluation:
    """End the chain. No fit gets here, since every `ObjectiveId` has its branch."""
    return np.nan, np.nan, np.nan


def _chain(first: ObjectiveId, *others: ObjectiveId) -> Callable[..., Evaluation]:
    """Generate `if objective == first: ... elif ...`, since Numba has no virtual calls."""
    evaluate, otherwise = OBJECTIVES[first].evaluate, _chain(*others) if others else _unknown

    @compiled_inline
    def dispatch(objective: int, y: float, raw: float, alpha: float) -> Evaluation:
        if objective == first:
            return evaluate(y, raw, alpha)
        return otherwise(objective, y, raw, alpha)

    return dispatch


# Called as evaluate_objective(objective, y, raw, alpha). For a constant id, no branch remains.
evaluate_objective = _chain(*ObjectiveId)
