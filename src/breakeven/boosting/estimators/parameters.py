"""The constraints on the parameters that the boosting estimators share, alone and together."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from breakeven.boosting.column_bins import DEFAULT_MAX_BINS
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.structs import MAX_BINS
from breakeven.compat.sklearn import Interval, RealNotInt, StrOptions
from breakeven.trees.ensemble import MAX_ROWS
from breakeven.trees.model import COUNT, NON_NEGATIVE, TREE_CONSTRAINTS
from breakeven.utils.arrays import HostArray

POSITIVE = Interval(Real, 0, None, closed="neither")
_FRACTION, _PROBABILITY = Interval(Real, 0, 1, closed="right"), Interval(Real, 0, 1, closed="both")

CONSTRAINTS: dict[str, list[Any]] = {
    **TREE_CONSTRAINTS,
    "learning_rate": [POSITIVE, "array-like", callable],
    "max_iter": [COUNT],
    "min_samples_leaf": [COUNT],
    "l2_regularization": [NON_NEGATIVE],
    "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
    "max_bins": [Interval(Integral, 2, MAX_BINS, closed="left"), "array-like", dict],
    "monotonic_cst": ["array-like", dict, None],
    "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
    "early_stopping": [StrOptions({"auto"}), "boolean"],
    "scoring": [str, callable, None],
    "validation_fraction": [Interval(RealNotInt, 0, 1, closed="neither"), COUNT, None],
    "n_iter_no_change": [COUNT],
    "tol": [NON_NEGATIVE],
    "subsample": [_FRACTION],
    "colsample_bytree": [_FRACTION],
    "colsample_bylevel": [_FRACTION],
    "l1_regularization": [NON_NEGATIVE],
    "min_child_weight": [NON_NEGATIVE, StrOptions({"auto"})],
    "max_delta_step": [NON_NEGATIVE, StrOptions({"auto"})],
    "min_split_gain": [NON_NEGATIVE],
    "path_smooth": [NON_NEGATIVE],
    "grow_policy": [StrOptions({"lossguide", "depthwise"})],
    "extra_trees": ["boolean"],
    "subsample_for_bin": [COUNT],
    "cat_smooth": [NON_NEGATIVE],
    "cat_l2": [NON_NEGATIVE],
    "max_cat_threshold": [COUNT, None],
    "max_cat_to_onehot": [Interval(Integral, 0, None, closed="left")],
    "min_data_per_group": [COUNT],
    "min_samples_category": [COUNT],
    "boosting_type": [StrOptions({"gbdt", "dart", "rf"})],
    "num_parallel_tree": [COUNT],
    "drop_rate": [_PROBABILITY],
    "max_drop": [COUNT],
    "skip_drop": [_PROBABILITY],
    "data_sample_strategy": [StrOptions({"bagging", "goss"})],
    "top_rate": [Interval(Real, 0, 1, closed="neither")],
    "other_rate": [Interval(Real, 0, 1, closed="neither")],
}
MULTI_STRATEGY = {"multi_strategy": [StrOptions({"one_output_per_tree", "multi_output_tree"})]}


def learning_rates(parameters: dict[str, Any]) -> HostArray:
    """The learning rate of each round. A forest's trees all take whole steps."""
    given, n_rounds = parameters["learning_rate"], int(parameters["max_iter"])
    if parameters["boosting_type"] == "rf" or isinstance(given, Real):
        return np.broadcast_to(
            1.0 if parameters["boosting_type"] == "rf" else float(given), n_rounds
        )
    rates = np.array(list(map(given, range(n_rounds))) if callable(given) else given, np.float64)
    if rates.ndim != 1 or len(rates) < n_rounds:
        raise ValueError(f"learning_rate has the shape {rates.shape}, and max_iter is {n_rounds}.")
    if not (is_valid := np.isfinite(rates) & (rates > 0)).all():
        number = is_valid.argmin()
        raise ValueError(
            f"learning_rate must be positive, but is {rates[number]} in round {number}."
        )
    return rates[:n_rounds]


def check_combinations(problem: BoostingProblem) -> None:
    """Refuse, by name, parameters that cannot be used together."""
    given, has_fractions = problem.parameters, problem.class_fractions is not None
    is_goss, bags = given["data_sample_strategy"] == "goss", given["subsample"] < 1 or has_fractions
    if is_goss and bags:
        raise ValueError("GOSS chooses the rows itself, and takes no subsample or class_subsample.")
    if is_goss and given["top_rate"] + given["other_rate"] > 1:
        raise ValueError("top_rate and other_rate are fractions of all rows, and add up to over 1.")
    fractions = given["max_features"], given["colsample_bylevel"], given["colsample_bytree"]
    is_random = is_goss or bags or min(fractions) < 1 or given["extra_trees"]
    if not is_random and (given["boosting_type"] == "rf" or given["num_parallel_tree"] > 1):
        raise ValueError(
            "With boosting_type='rf' or num_parallel_tree, the trees would all be the same. Sample "
            "the rows or the columns, as with subsample=0.63."
        )
    if problem.directions[problem.categorical].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    if problem.leaf_size > 1:
        _check_vector_leaves(problem)


def _check_vector_leaves(problem: BoostingProblem) -> None:
    given, n_rows = problem.parameters, sum(len(dataset.y) for dataset in problem.datasets)
    conflicts = {
        f"loss={given['loss']!r}": problem.objective.refits_leaves,
        "monotonic_cst": problem.directions.any(),
        "path_smooth": given["path_smooth"],
        "extra_trees": given["extra_trees"],
        f"max_bins over {DEFAULT_MAX_BINS}": max(problem.max_bins) > DEFAULT_MAX_BINS,
        f"more than {MAX_ROWS:,} rows times outputs": n_rows * problem.leaf_size > MAX_ROWS,
    }
    if names := [name for name, is_used in conflicts.items() if is_used]:
        raise ValueError(f"multi_strategy='multi_output_tree' cannot take {' or '.join(names)}.")
