"""Upgrades of an estimator's stored state from each format to the next.

Pickles and model files share them. docs/model-format.md lists what each format changed.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

STATE_FORMAT = 4
FORMAT_KEY = "_state_format"

State: TypeAlias = dict[str, Any]

# A migration matches only the class names that are part of the format, since those never change.
_BOOSTERS = {"HistGradientBoostingClassifier", "HistGradientBoostingRegressor"}
_FORESTS = {"RandomForestClassifier", "RandomForestRegressor"}
_FORESTS |= {"ExtraTreesClassifier", "ExtraTreesRegressor"}


def check_format(number: int) -> None:
    if number > STATE_FORMAT:
        raise ValueError(
            f"This model was saved in format {number} by a newer breakeven, and this one reads "
            f"formats up to {STATE_FORMAT}. Upgrade breakeven."
        )


def migrate(cls: type[Any], state: State) -> State:
    """Return a copy of the state of an instance of `cls`, in the current format."""
    check_format(state[FORMAT_KEY])
    state = dict(state)
    for number in range(state[FORMAT_KEY], STATE_FORMAT):
        _MIGRATIONS[number](class_names(cls), state)
    return state | {FORMAT_KEY: STATE_FORMAT}


def class_names(cls: type[Any]) -> set[str]:
    """The names of our classes among a class and its bases. A user's own name may be anything."""
    return {base.__name__ for base in cls.__mro__ if is_breakeven_class(base)}


def is_breakeven_class(cls: type[Any]) -> bool:
    return cls.__module__.startswith("breakeven.")


def _upgrade_format_1(names: set[str], state: State) -> None:
    if names & _BOOSTERS:
        state["max_delta_step"] = "auto"
        if "_ensemble" in state:
            state["_objective"] = _format_1_objective(state)
    elif "LGBMTrees" in names:
        state["_objective"] = {}
    elif names & _FORESTS and "_ensemble" in state:
        state["_merged_in_float32"] = []
    elif "TableModel" in names and "_columns" in state:
        # A column's sixth field, its decimal mark or date format, was optional. Its time zone and
        # its fractions of missing and unknown values were not recorded.
        padded = ((*fields, None)[:6] for fields in state["_columns"])
        state["_columns"] = [(*fields, None, 0.0, 0.0) for fields in padded]


def _format_1_objective(state: State) -> dict[str, str]:
    """Infer a booster's LightGBM objective from its parameter `loss`.

    The parameter may have been set after the fit, so it counts only if it suits the fitted link.
    """
    match state["loss"], state.get("_raw_is_log"):
        case "gamma", True:
            return {"objective": "gamma"}
        case "absolute_error", False:
            return {"objective": "regression_l1"}
        case "quantile", False if state["quantile"]:
            return {"objective": "quantile", "alpha": str(float(state["quantile"]))}
    return {}


def _upgrade_format_2(names: set[str], state: State) -> None:
    if "TableModel" in names and "_columns" in state:
        state["_columns"] = [(*fields, None) for fields in state["_columns"]]  # no statistics
    if not names & _BOOSTERS:
        return
    is_classifier = "HistGradientBoostingClassifier" in names
    state |= _FORMAT_3_PARAMETERS | (
        {"class_subsample": None} if is_classifier else _FORMAT_3_LOSSES
    )
    if "_ensemble" not in state:
        return
    state |= {"_has_offset": False, "_averages_rounds": False, "_n_initial_trees": 0}
    state["evals_result_"] = []
    if is_classifier:
        state["_link_name"] = "softmax" if len(state["classes_"]) > 2 else "sigmoid"
    else:
        link = "exponential" if state.pop("_raw_is_log") else "identity"
        state |= {"_link_name": link, "_target_kind": "one", "_quantiles": ()}


def _upgrade_format_3(names: set[str], state: State) -> None:
    if "TableModel" in names and "_columns" in state:  # It has no unit and no `na_values`.
        state["_columns"] = [(*fields, None, ()) for fields in state["_columns"]]


_FORMAT_3_PARAMETERS: State = {
    "colsample_bylevel": 1.0,
    "path_smooth": 0.0,
    "grow_policy": "lossguide",
    "extra_trees": False,
    "subsample_for_bin": 200_000,
    "cat_smooth": 10.0,
    "cat_l2": 0.0,
    "max_cat_threshold": None,
    "max_cat_to_onehot": 0,
    "min_data_per_group": 1,
    "min_samples_category": 1,
    "boosting_type": "gbdt",
    "num_parallel_tree": 1,
    "drop_rate": 0.1,
    "max_drop": 50,
    "skip_drop": 0.5,
    "data_sample_strategy": "bagging",
    "top_rate": 0.2,
    "other_rate": 0.1,
    "multi_strategy": "one_output_per_tree",
}
_FORMAT_3_LOSSES: State = {
    "huber_delta": 1.0,
    "tweedie_power": 1.5,
    "aft_distribution": "normal",
    "aft_scale": 1.0,
}

# Each migration is listed under the format that it upgrades. It may add, remove and replace the
# state's values, but must not change one in place, because a copied model shares them.
_MIGRATIONS: dict[int, Callable[[set[str], State], None]] = {
    1: _upgrade_format_1,
    2: _upgrade_format_2,
    3: _upgrade_format_3,
}
