"""A fit's checked data and parameters, and their translation for the kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from breakeven.base.fit import Input
from breakeven.boosting.constraints import UNLIMITED
from breakeven.boosting.monitor import Round
from breakeven.boosting.objectives import Objective
from breakeven.boosting.structs import ROW_BITS, QuantileMethod, TrainParams
from breakeven.data.source import Source
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.rng import Purpose, key_for
from breakeven.utils.arrays import HostArray

AUTO_MIN_HESSIAN = 1e-3
# Quantization may leave this fraction of the rows as outliers, and this many more.
_OUTLIER_FRACTION, _EXTRA_OUTLIERS = 1 / 512, 2048
_WEIGHT_SUM_BITS = 52  # Sums of integer weights are then exact as float64 too.


class LabeledData(NamedTuple):
    """A training or validation set."""

    X: Any  # as the user gave it
    source: Source
    y: HostArray  # float64, or for a classifier each row's class index as int32
    weights: HostArray | None


@dataclass(frozen=True, kw_only=True)
class BoostingProblem:
    """All that one call of `fit` was asked to do."""

    parameters: dict[str, Any]  # the estimator's
    objective: Objective
    seed: int
    training: LabeledData
    validation: list[LabeledData]
    hold_out: float | int | None  # the fraction or number of training rows to validate on instead
    callback: Callable[[Round], object] | None
    categorical: list[int]
    directions: HostArray  # of monotonic constraints
    max_path_columns: int
    interaction_sets: HostArray
    init_model: Ensemble | None  # the trees that a warm start continues

    # The remaining fields reproduce LightGBM's conventions.
    subsample_freq: int = 1  # rounds that use one sample of the rows
    code_columns: tuple[int, ...] = ()  # categorical columns in which a negative value is missing
    baseline: HostArray | None = None  # replaces the objective's
    unseen_nan_is_zero: bool = False  # in a column that had no NaN in training

    @property
    def datasets(self) -> list[LabeledData]:
        """The training set and then the validation sets. A fit numbers their rows end to end."""
        return [self.training, *self.validation]

    @property
    def inputs(self) -> list[Input]:
        return [Input(dataset.X, dataset.source) for dataset in self.datasets]

    @property
    def max_step(self) -> float:
        """The bound on a leaf's Newton step, before the learning rate."""
        if (given := self.parameters["max_delta_step"]) == "auto":
            return self.objective.auto_max_step(self.parameters["learning_rate"])
        return float(given) or math.inf

    @property
    def min_hessian(self) -> float:
        """The minimum sum of hessians in a leaf.

        The default shrinks with the rows' hessians, or else small weights would allow no split.
        """
        if (given := self.parameters["min_child_weight"]) != "auto":
            return float(given)
        typical = self.objective.typical_hessian(self.training.y, self.training.weights)
        return AUTO_MIN_HESSIAN * min(float(typical), 1.0)

    def train_params(self, n_training_rows: int, measures_losses: bool) -> TrainParams:
        given, objective = self.parameters, self.objective
        n_rows = sum(len(dataset.y) for dataset in self.datasets)
        min_leaf_rows = min(int(given["min_samples_leaf"]), n_rows)
        max_depth = min(int(given["max_depth"] or UNLIMITED), UNLIMITED)
        possible_leaves = min(max(n_training_rows // min_leaf_rows, 2), 2 ** min(max_depth, 31))
        max_leaves = min(int(given["max_leaf_nodes"] or UNLIMITED), possible_leaves)
        samples_columns = min(given["max_features"], given["colsample_bytree"]) < 1
        weights = self.training.weights if objective.refits_leaves else None
        method = objective.quantile_method(weights)
        weight_bits = 0 if weights is None else _WEIGHT_SUM_BITS - math.frexp(weights.sum())[1]
        return TrainParams(
            n_rows=n_rows,
            n_columns=self.training.source.n_columns,
            n_outputs=objective.n_outputs,
            objective=int(objective.id),
            alpha=float(objective.alpha),
            leaf_quantile=float(objective.leaf_quantile),
            refits_leaves=int(objective.refits_leaves),
            quantile_method=int(method),
            last_shift=0 if method == QuantileMethod.LIGHTGBM_WEIGHTED else ROW_BITS,
            weight_scale=math.ldexp(1, min(weight_bits, 1023)),
            is_weighted=int(any(dataset.weights is not None for dataset in self.datasets)),
            measures_losses=int(measures_losses),
            count_bits=n_training_rows.bit_length(),
            max_outliers=int(n_training_rows * _OUTLIER_FRACTION) + _EXTRA_OUTLIERS,
            learning_rate=float(given["learning_rate"]),
            l1=float(given["l1_regularization"]),
            l2=float(given["l2_regularization"]),
            max_step=self.max_step,
            balance_bonus=objective.balance_bonus,
            min_gain=float(given["min_split_gain"]),
            min_hessian=self.min_hessian,
            min_leaf_rows=min_leaf_rows,
            max_leaves=max_leaves,
            max_depth=max_depth,
            is_monotonic=int(self.directions.any()),
            limits_columns=int(samples_columns or given["interaction_cst"] is not None),
            max_path_columns=self.max_path_columns,
            n_interaction_words=self.interaction_sets.shape[1],
            node_column_fraction=float(given["max_features"]),
            row_fraction=float(given["subsample"]),
            column_key=key_for(self.seed, Purpose.NODE_COLUMNS),
            row_key=key_for(self.seed, Purpose.TREE_ROWS),
            subsample_freq=self.subsample_freq,
        )
