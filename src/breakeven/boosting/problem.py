"""What a fit is asked to do: its examples, and its parameters as the numbers that kernels read."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.constraints import UNLIMITED
from breakeven.boosting.layout import ROW_BITS, Rules
from breakeven.boosting.losses import Kind, Loss, QuantileMethod
from breakeven.data.source import Source
from breakeven.trees.draws import Purpose, key_for
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray

# Rows whose derivatives are too large for a GPU's narrow sums: this share of all, and this many.
_WIDE_SHARE, _WIDE_ROWS = 1 / 512, 2048
AUTO_MIN_HESSIAN = 1e-3
_WEIGHT_SUM_BITS = 52  # Sums of integer weights are then exact as float64 too.


class Examples(NamedTuple):
    X: Any  # as it was given
    source: Source
    y: HostArray  # float64, or for a classifier each row's class as int32
    weights: HostArray | None


@dataclass(frozen=True, kw_only=True)
class Problem:
    parameters: dict[str, Any]  # the estimator's
    loss: Loss
    seed: int
    training: Examples
    validation: list[Examples]
    # A share of the training rows, or a number of them, to validate on instead.
    hold_out: float | int | None
    categorical: list[int]
    directions: HostArray
    most_path_columns: int
    groups: HostArray
    past: Ensemble | None  # for a warm start
    # For LightGBM's conventions.
    rounds_a_draw: int = 1  # that use one sample of the rows
    coded: tuple[int, ...] = ()  # categorical columns in which a negative value is missing
    baseline: HostArray | None = None  # in place of the best constant
    unseen_nan_is_zero: bool = False  # in a column that had none in training

    @property
    def parts(self) -> list[Examples]:
        """Their rows are numbered end to end."""
        return [self.training, *self.validation]

    @property
    def max_step(self) -> float:
        """The bound on a leaf's Newton step, before the learning rate."""
        if (given := self.parameters["max_delta_step"]) == "auto":
            return self.loss.auto_max_step(self.parameters["learning_rate"])
        return float(given) or math.inf

    @property
    def min_hessian(self) -> float:
        """By default it shrinks with the rows' hessians, or small weights would allow no split."""
        if (given := self.parameters["min_child_weight"]) != "auto":
            return float(given)
        _, _, y, weights = self.training
        typical = 1.0 if weights is None else weights.mean()
        if self.loss.kind == Kind.POISSON:
            typical *= np.average(y, weights=weights)
        return AUTO_MIN_HESSIAN * min(float(typical), 1.0)

    def rules(self, n_training_rows: int, measures_losses: bool) -> Rules:
        given = self.parameters
        n_rows = sum(len(part.y) for part in self.parts)
        least_leaf_rows = min(int(given["min_samples_leaf"]), n_rows)
        most_depth = min(int(given["max_depth"] or UNLIMITED), UNLIMITED)
        most_leaves = min(
            int(given["max_leaf_nodes"] or UNLIMITED),
            max(n_training_rows // least_leaf_rows, 2),
            2 ** min(most_depth, 31),
        )
        shares = given["max_features"], given["colsample_bytree"]
        weights = self.training.weights if self.loss.kind.refits_leaves else None
        method = self.loss.quantile_method(weights)
        weight_bits = 0 if weights is None else _WEIGHT_SUM_BITS - math.frexp(weights.sum())[1]
        return Rules(
            n_rows=n_rows,
            n_columns=self.training.source.n_columns,
            n_outputs=self.loss.n_outputs,
            loss=int(self.loss.kind),
            quantile=float(self.loss.quantile),
            quantile_method=int(method),
            last_shift=0 if method == QuantileMethod.LIGHTGBM_WEIGHTED else ROW_BITS,
            weight_scale=math.ldexp(1, min(weight_bits, 1023)),
            is_weighted=int(any(part.weights is not None for part in self.parts)),
            measures_losses=int(measures_losses),
            count_bits=n_training_rows.bit_length(),
            most_wide_rows=int(n_training_rows * _WIDE_SHARE) + _WIDE_ROWS,
            learning_rate=float(given["learning_rate"]),
            l1=float(given["l1_regularization"]),
            l2=float(given["l2_regularization"]),
            max_step=self.max_step,
            balance_bonus=self.loss.balance_bonus,
            least_gain=float(given["min_split_gain"]),
            least_hessian=self.min_hessian,
            least_leaf_rows=least_leaf_rows,
            most_leaves=most_leaves,
            most_depth=most_depth,
            is_monotonic=int(self.directions.any()),
            limits_columns=int(min(shares) < 1 or given["interaction_cst"] is not None),
            most_path_columns=self.most_path_columns,
            n_group_words=self.groups.shape[1],
            node_column_share=float(given["max_features"]),
            row_share=float(given["subsample"]),
            column_key=key_for(self.seed, Purpose.NODE_COLUMNS),
            row_key=key_for(self.seed, Purpose.TREE_ROWS),
            rounds_a_draw=self.rounds_a_draw,
        )
