"""A fit's checked data and parameters, and their translation for the kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from breakeven.base.fit import Input
from breakeven.boosting.column_bins import BinOptions, Convention
from breakeven.boosting.constraints import UNLIMITED
from breakeven.boosting.monitor import Round
from breakeven.boosting.objectives import Objective
from breakeven.boosting.objectives.external import ExternalObjective
from breakeven.boosting.rows import RowSplit
from breakeven.boosting.stepwise.dart import Dart
from breakeven.boosting.stepwise.options import StepOptions
from breakeven.boosting.stepwise.sampling import Goss
from breakeven.boosting.structs import N_BINS, ROW_BITS, QuantileMethod, TrainParams
from breakeven.data.source import Source
from breakeven.data.sums import mean, total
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
    # float64 as [row] or [row, target]. A classifier has class indices or labels, as int32.
    y: HostArray
    weights: HostArray | None
    offset: HostArray | None = None  # [row, output]
    query_starts: HostArray | None = None  # each query's first row, and then the number of rows


@dataclass(frozen=True, kw_only=True)
class BoostingProblem:
    """All that one call of `fit` was asked to do."""

    parameters: dict[str, Any]  # the estimator's
    objective: Objective
    seed: int
    training: LabeledData
    validation: list[LabeledData]  # The first decides when to stop.
    hold_out: float | int | None  # the fraction or number of training rows to validate on instead
    callback: Callable[[Round], object] | None
    metrics: list[str]  # to record for each validation set
    learning_rates: HostArray  # [round]
    class_fractions: HostArray | None
    max_bins: tuple[int, ...]
    categorical: list[int]
    directions: HostArray  # of monotonic constraints
    max_path_columns: int
    interaction_sets: HostArray
    init_model: Ensemble | None  # the trees that this fit continues
    first_round: int  # In a warm start, the rounds so far.

    # The remaining fields reproduce other libraries' conventions.
    subsample_freq: int = 1  # rounds that use one sample of the rows
    code_columns: tuple[int, ...] = ()  # categorical columns in which a negative value is missing
    baseline: HostArray | None = None  # replaces the objective's
    hessian_scale: float = 1.0  # their hessians, which they add `cat_smooth` to, over ours
    convention: Convention = Convention.BREAKEVEN
    dart: Dart | None = None  # replaces the rules that the parameters give, but for the key
    lightgbm_column_seed: int | None = None  # draws each tree's columns as LightGBM does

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
            return self.objective.auto_max_step(float(self.learning_rates.max()))
        return float(given) or math.inf

    @property
    def min_hessian(self) -> float:
        """The minimum sum of hessians in a leaf.

        The default shrinks with the rows' hessians, or else small weights would allow no split.
        """
        if (given := self.parameters["min_child_weight"]) != "auto":
            return float(given)
        y, weights = self.training.y, self.training.weights
        typical = (1.0 if weights is None else mean(weights)) * self.objective.typical_hessian(
            y, weights
        )
        return AUTO_MIN_HESSIAN * min(float(typical), 1.0)

    @property
    def leaf_size(self) -> int:
        is_vector = self.parameters["multi_strategy"] == "multi_output_tree"
        return self.objective.n_outputs if is_vector else 1

    @property
    def bin_options(self) -> BinOptions:
        return BinOptions(
            max_bins=self.max_bins,
            categorical=tuple(self.categorical),
            min_category_rows=int(self.parameters["min_samples_category"]),
            max_one_hot=int(self.parameters["max_cat_to_onehot"]),
            groups_all=self.leaf_size > 1,
            code_columns=self.code_columns,
        )

    @property
    def step_options(self) -> StepOptions:
        given, dart, goss = self.parameters, None, None
        if given["boosting_type"] == "dart":
            rates = float(given["drop_rate"]), int(given["max_drop"]), float(given["skip_drop"])
            dart = (self.dart or Dart(*rates))._replace(
                key=key_for(self.seed, Purpose.DROPPED_TREES)
            )
        if given["data_sample_strategy"] == "goss":
            first_round = int(1 / self.learning_rates[0]) * (given["boosting_type"] != "rf")
            goss = Goss(float(given["top_rate"]), float(given["other_rate"]), first_round)
        return StepOptions(
            n_parallel=int(given["num_parallel_tree"]),
            averages_rounds=given["boosting_type"] == "rf",
            dart=dart,
            goss=goss,
            class_fractions=self.class_fractions,
            min_category_rows=int(given["min_samples_category"]),
            category_key=key_for(self.seed, Purpose.CATEGORY_GROUPS),
        )

    @property
    def _min_category_support(self) -> float:
        """The rows' worth of hessian that a category needs. LightGBM rounds it."""
        if self.convention is Convention.XGBOOST:
            return 0.0
        return float(self.parameters["cat_smooth"]) - 0.5 * (self.convention is Convention.LIGHTGBM)

    def train_params(self, split: RowSplit, measures_losses: bool) -> TrainParams:
        given, objective = self.parameters, self.objective
        n_rows, n_training_rows = len(split.y), len(split.y) - split.n_held_out
        min_leaf_rows = min(int(given["min_samples_leaf"]), n_rows)
        max_depth = min(int(given["max_depth"] or UNLIMITED), UNLIMITED)
        possible_leaves = min(max(n_training_rows // min_leaf_rows, 2), 2 ** min(max_depth, 31))
        max_leaves = min(int(given["max_leaf_nodes"] or UNLIMITED), possible_leaves)
        fractions = given["max_features"], given["colsample_bylevel"], given["colsample_bytree"]
        steps, y, weights = self.step_options, self.training.y, self.training.weights
        weights = objective.refit_weights(y, weights) if objective.refits_leaves else None
        is_external = isinstance(objective, ExternalObjective)
        has_chances = steps.goss is not None or steps.class_fractions is not None
        n_summed = n_training_rows * self.leaf_size  # The outputs of a vector leaf share a scale.
        method = objective.quantile_method(weights)
        weight_bits = 0 if weights is None else _WEIGHT_SUM_BITS - math.frexp(total(weights))[1]
        return TrainParams(
            n_rows=n_rows,
            n_columns=self.training.source.n_columns,
            n_outputs=objective.n_outputs,
            n_targets=len(objective.kernel_targets(y[:1])),
            leaf_size=self.leaf_size,
            n_trees=objective.n_outputs // self.leaf_size,
            grows_alone=int(objective.refits_leaves),
            objective=int(objective.id),
            is_stepwise=int(steps.needs_steps or is_external or self.leaf_size > 1),
            refits_leaves=int(objective.refits_leaves),
            quantile_method=int(method),
            last_shift=0 if method == QuantileMethod.LIGHTGBM_WEIGHTED else ROW_BITS,
            weight_scale=math.ldexp(1, min(weight_bits, 1023)),
            is_weighted=int(split.weights is not None),
            measures_losses=int(measures_losses),
            count_bits=n_training_rows.bit_length(),
            max_outliers=int(n_summed * _OUTLIER_FRACTION) + _EXTRA_OUTLIERS,
            l1=float(given["l1_regularization"]),
            l2=float(given["l2_regularization"]),
            path_smooth=float(given["path_smooth"]),
            max_step=self.max_step,
            balance_bonus=objective.balance_bonus,
            min_gain=float(given["min_split_gain"]),
            min_hessian=self.min_hessian,
            min_leaf_rows=min_leaf_rows,
            max_leaves=max_leaves,
            max_depth=max_depth,
            is_depthwise=int(given["grow_policy"] == "depthwise"),
            is_monotonic=int(self.directions.any()),
            random_thresholds=int(given["extra_trees"]),
            cat_l2=float(given["cat_l2"]),
            cat_smooth=float(given["cat_smooth"]) / self.hessian_scale,
            cat_support=self._min_category_support,
            max_cat_threshold=min(int(given["max_cat_threshold"] or N_BINS), N_BINS),
            min_cat_step=min(int(given["min_data_per_group"]), n_rows),
            lightgbm_categories=int(self.convention is Convention.LIGHTGBM),
            limits_columns=int(min(fractions) < 1 or given["interaction_cst"] is not None),
            max_path_columns=self.max_path_columns,
            n_interaction_words=self.interaction_sets.shape[1],
            level_column_fraction=float(given["colsample_bylevel"]),
            node_column_fraction=float(given["max_features"]),
            samples_rows=int(given["subsample"] < 1 or has_chances),
            row_fraction=float(given["subsample"]),
            column_key=key_for(self.seed, Purpose.NODE_COLUMNS),
            row_key=key_for(self.seed, Purpose.TREE_ROWS),
            subsample_freq=self.subsample_freq,
        )
