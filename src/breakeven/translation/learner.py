"""Checking a `FitSpec` against its rows, and building the booster's problem from them.

For some objectives a library's hessians are k times the booster's (`Loss.hessian_scale`). A leaf
with the gradient sum G and the hessian sum H then has the value

    -G / (k H + l2)  =  (1 / k) * -G / (H + l2 / k),

and a split's gain is likewise divided by k. So the booster grows the library's tree if the learning
rate, the L2 penalties and the minimum hessian are divided by k, and the minimum gain and the
maximum step are multiplied by k.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from breakeven.boosting.column_bins import Convention, max_bins_by_column
from breakeven.boosting.constraints import interaction_bitsets
from breakeven.boosting.estimators.parameters import check_combinations
from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
from breakeven.boosting.gbdt import n_sampled_columns
from breakeven.boosting.objectives import Objective
from breakeven.boosting.objectives.external import CustomObjective
from breakeven.boosting.objectives.ranking import LambdaRank
from breakeven.boosting.params import BoostingProblem, LabeledData
from breakeven.boosting.structs import MAX_QUERY_ROWS
from breakeven.compat.sklearn import InvalidParameterError, validate_parameters
from breakeven.data.source import Source
from breakeven.planner.job import Job
from breakeven.translation.spec import FitSpec, Outlook, Rows
from breakeven.trees.ensemble import MAX_ROWS, Ensemble
from breakeven.trees.monotonic import monotonic_directions

_NO_SMOOTHING = 1e-30


class Learner(HistGradientBoostingRegressor):
    """An estimator that is never fitted. It checks parameters, reads columns and prices a fit."""

    @classmethod
    def from_spec(cls, spec: FitSpec) -> Self:
        """Check the parameters. An error calls one by the library's name."""
        learner = cls(**spec.parameters, early_stopping=False)
        try:
            validate_parameters(learner)
        except InvalidParameterError as error:
            name = str(error).split("'")[1]
            cause = str(error).partition(f"{cls.__name__} ")[2]
            raise ValueError(f"{spec.their_names.get(name, name)} {cause}") from None
        return learner

    def make_problem(
        self, spec: FitSpec, objective: Objective, sets: list[Rows], init: Ensemble | None
    ) -> BoostingProblem:
        """Build the problem of adding trees to `init`. The first set is the one to train on."""
        source = self._training_source(sets[0].X)
        categorical = self._record_columns(sets[0].X, source, is_warm=False)
        sources = [source, *(self._matching_source(rows.X, False) for rows in sets[1:])]
        n_columns, has_offset = source.n_columns, any(rows.offset is not None for rows in sets)
        if widths := {other.n_columns for other in sources} - {n_columns}:
            raise ValueError(f"A validation set has {widths.pop()} columns, and X has {n_columns}.")
        if (n_rows := sum(other.n_rows for other in sources)) > MAX_ROWS:
            raise ValueError(
                f"The sets have {n_rows:,} rows, and at most {MAX_ROWS:,} can be used."
            )
        training, *validation = (
            _labeled_data(spec, objective, rows, own, has_offset)
            for rows, own in zip(sets, sources, strict=True)
        )
        objective.check_targets(training.y, "y")
        max_path_columns, bitsets = interaction_bitsets(self.interaction_cst, n_columns)
        if self.interaction_cst and spec.convention is Convention.LIGHTGBM:
            bitsets[list(set(range(n_columns)).difference(*self.interaction_cst))] = 0
        problem = BoostingProblem(
            parameters=self._parameters,
            objective=objective,
            seed=self._seed,
            training=training._replace(weights=_gradient_weights(spec, sets[0])),
            validation=validation,
            hold_out=None,
            callback=None,
            metrics=[],
            learning_rates=np.array([self.learning_rate / spec.loss.hessian_scale]),
            class_fractions=spec.class_fractions,
            max_bins=max_bins_by_column(self.max_bins, n_columns, None),
            categorical=categorical,
            directions=monotonic_directions(self.monotonic_cst, n_columns, None, "The model"),
            max_path_columns=max_path_columns,
            interaction_sets=bitsets,
            init_model=init,
            first_round=0,
            subsample_freq=spec.subsample_freq,
            code_columns=tuple(sorted(set(categorical) - set(self._frame_kinds))),
            baseline=spec.baseline,
            hessian_scale=spec.loss.hessian_scale,
            convention=spec.convention,
            dart=spec.dart,
            lightgbm_column_seed=spec.lightgbm_column_seed,
        )
        # XGBoost allows parallel trees that are all the same.
        check_combinations(replace(problem, parameters=self._parameters | {"num_parallel_tree": 1}))
        translated = _in_booster_units(problem) | _column_fractions(problem)
        return replace(problem, parameters=problem.parameters | translated)

    def make_job(self, problem: BoostingProblem, outlook: Outlook) -> Job:
        """Price all the rounds that the script is expected to ask for."""
        priced, objective = self._shallow_copy(), problem.objective
        priced.max_iter = outlook.n_rounds * outlook.n_fits
        if outlook.patience:
            priced.early_stopping, priced.n_iter_no_change = True, outlook.patience * outlook.n_fits
        if isinstance(objective, CustomObjective):
            priced.loss, priced.device = objective.function, "cpu"  # It takes host arrays.
        elif isinstance(objective, LambdaRank):
            priced.loss = objective.metric.name.lower()
        elif objective.refits_leaves:
            priced.loss = "absolute_error"
        return priced._fit_job(self._summarize(problem.training.source), objective.n_outputs)


def _labeled_data(
    spec: FitSpec, objective: Objective, rows: Rows, source: Source, has_offset: bool
) -> LabeledData:
    offset, starts = rows.offset, None
    if has_offset and offset is None:
        offset = np.zeros((source.n_rows, objective.n_outputs))
    if isinstance(objective, LambdaRank):
        if (starts := rows.query_starts) is None:
            raise ValueError("Ranking tasks require query information: give each set its groups.")
        if (size := np.diff(starts).max()) > MAX_QUERY_ROWS:
            raise ValueError(f"A query has {size:,} rows, and the limit is {MAX_QUERY_ROWS:,}.")
    return LabeledData(rows.X, source, spec.loss.encode(rows.y), rows.weights, offset, starts)


def _gradient_weights(spec: FitSpec, rows: Rows) -> Any:
    if spec.loss.objective is None:  # A script weights the gradients that it computes.
        return None
    weights = rows.weights
    if spec.loss.row_factors:
        weights = spec.loss.row_factors(rows.y) * (1 if weights is None else weights)
    # With weights that are all 1, LightGBM uses its unweighted formula for quantiles.
    return None if weights is None or (weights == 1).all() else weights


def _in_booster_units(problem: BoostingProblem) -> dict[str, float]:
    given, scale = problem.parameters, problem.hessian_scale
    return {
        "l2_regularization": given["l2_regularization"] / scale,
        "cat_l2": given["cat_l2"] / scale,
        "min_child_weight": problem.min_hessian / scale,
        "min_split_gain": given["min_split_gain"] * scale,
        "max_delta_step": problem.max_step * scale,
        # Both libraries score a split by its values after monotonic constraints have bounded them.
        # The booster does so only where it smooths them, and this little changes no value.
        "path_smooth": given["path_smooth"] or _NO_SMOOTHING * bool(problem.directions.any()),
    }


def _column_fractions(problem: BoostingProblem) -> dict[str, float]:
    """Find fractions with which the booster samples as many columns as the library does.

    LightGBM rounds to the nearest and XGBoost rounds down. The booster rounds to the nearest for a
    tree, and up for a level or a node.
    """
    fractions, n_columns = {}, problem.training.source.n_columns
    for name in ("colsample_bytree", "colsample_bylevel", "max_features"):
        if (fraction := problem.parameters[name]) < 1:
            count = n_sampled_columns(fraction, n_columns)
            if problem.convention is Convention.XGBOOST:
                count = max(int(np.float32(fraction) * np.float32(n_columns)), 1)
            fractions[name], n_columns = (count - 0.25) / n_columns, count
    return fractions
