"""Upgrades of stored state, from each format to the next. Pickles and model files share them."""

from collections.abc import Callable
from typing import Any, TypeAlias

STATE_FORMAT = 2
FORMAT_KEY = "_state_format"

State: TypeAlias = dict[str, Any]


def check_format(found: int) -> None:
    if found > STATE_FORMAT:
        raise ValueError(
            f"This model was saved in format {found} by a newer breakeven, and this one reads "
            f"formats up to {STATE_FORMAT}. Upgrade breakeven."
        )


def migrated(kind: type[Any], state: State) -> State:
    """A copy of an estimator's state in today's format."""
    check_format(found := state[FORMAT_KEY])
    state, class_names = dict(state), {base.__name__ for base in kind.__mro__}
    for number in range(found, STATE_FORMAT):
        _MIGRATIONS[number](class_names, state)
    return state | {FORMAT_KEY: STATE_FORMAT}


def _from_1(class_names: set[str], state: State) -> None:
    if "max_iter" in state and "TreeModel" in class_names:
        state["max_delta_step"] = "auto"
        if "_ensemble" in state:
            state["_objective"] = _objective_in_1(state)
    elif "LGBMTrees" in class_names:
        state["_objective"] = {}
    elif "Forest" in class_names and "_ensemble" in state:
        state["_merged_in_float32"] = []
    elif "TableModel" in class_names and "_columns" in state:
        # The habit was optional. Time zones and the shares of gaps were not recorded.
        with_habits = ((*fields, None)[:6] for fields in state["_columns"])
        state["_columns"] = [(*fields, None, 0.0, 0.0) for fields in with_habits]


def _objective_in_1(booster: State) -> dict[str, str]:
    """The parameter `loss` may have been set after the fit, so it must suit the link."""
    match booster["loss"], booster.get("_raw_is_log"):
        case "gamma", True:
            return {"objective": "gamma"}
        case "absolute_error", False:
            return {"objective": "regression_l1"}
        case "quantile", False if booster["quantile"]:
            return {"objective": "quantile", "alpha": str(float(booster["quantile"]))}
    return {}


# By the format that it upgrades. Each gets the names of the class and its bases, and a state to
# change. It must replace values, and not change them in place, since a copied model shares them.
_MIGRATIONS: dict[int, Callable[[set[str], State], None]] = {1: _from_1}
