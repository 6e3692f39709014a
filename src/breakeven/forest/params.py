"""A fit's checked input, and its parameters translated into the numbers that kernels read."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from breakeven.base.fit import Input
from breakeven.data.remote import apply_whole
from breakeven.forest.bootstrap import BootstrapSampler
from breakeven.forest.structs import MAX_SCALE_BITS, ForestParams, TreeSpec
from breakeven.trees.categories import Categories
from breakeven.trees.ensemble import MAX_ROWS
from breakeven.trees.rng import Purpose, key_for, mix
from breakeven.trees.structs import MAX_STRIPE_WIDTH
from breakeven.utils.arrays import HostArray

_SUM_BITS = 62
_EPSILON = float(np.finfo(float).eps)  # scikit-learn's tolerance on `min_impurity_decrease`


@dataclass(frozen=True, kw_only=True)
class ForestProblem:
    """Everything that a fit needs, after validation. It does not depend on the device.

    On a cluster's client, `targets` and `weights` may be `RemoteValue`s.
    """

    parameters: dict[str, Any]  # the estimator's
    inputs: list[Input]  # the training rows; empty on a worker, which is given a shard instead
    n_columns: int
    categorical: list[int]
    directions: HostArray  # as in `ForestData`
    targets: HostArray  # as in `ForestData`, but a classifier's are integers
    n_classes: int  # of all outputs together; 0 for a regressor
    random_splits: bool
    sampler: BootstrapSampler
    weights: HostArray  # as in `ForestData`
    bin_sample: HostArray  # the rows whose values define the ranks
    balances_subsamples: bool  # whether classes are reweighted in each bootstrap sample
    # A warm start keeps these from the earlier fit.
    n_old_trees: int
    old_categories: Categories | None

    @property
    def new_trees(self) -> range:
        return range(self.n_old_trees, self.parameters["n_estimators"])

    @property
    def stripe_bits(self) -> int:
        return (min(self.n_columns, MAX_STRIPE_WIDTH) - 1).bit_length()

    @property
    def row_weights(self) -> HostArray | None:
        """The rows' weights up to a factor, with or without `bootstrap`. None if there are none."""
        if len(cumulative := self.sampler.cumulative_weights):
            return np.diff(cumulative, prepend=0)
        return self.weights if len(self.weights) else None

    @cached_property
    def origins(self) -> HostArray:
        """For each output, the point of its range that is nearest to 0.

        Subtracting it saves bits when all targets are large, and never makes a target larger.
        Poisson deviance is not invariant to a shift, so its origins are 0.
        """
        is_shifted = not self.n_classes and self.parameters["criterion"] != "poisson"
        zeros = np.zeros(len(self.targets))
        return zeros.clip(*self._target_ranges) if is_shifted else zeros

    def make_params(self, max_ranks: int, is_sparse: bool = False) -> ForestParams:
        given, n_outputs, n_rows = self.parameters, len(self.targets), self.sampler.n_rows
        min_leaf = _count_rows(given["min_samples_leaf"], n_rows)
        takes_logs = given["criterion"] in ("entropy", "log_loss", "poisson")
        has_bounds = bool(self.directions.any()) and self.n_classes != 1
        return ForestParams(
            n_rows=n_rows,
            n_columns=self.n_columns,
            stripe_bits=self.stripe_bits,
            max_ranks=max_ranks,
            n_outputs=n_outputs,
            n_classes=self.n_classes,
            first_channel=int(n_outputs == 1 and self.n_classes == 2 and not takes_logs),
            takes_logs=int(takes_logs),
            takes_medians=int(given["criterion"] == "absolute_error"),
            has_bounds=int(has_bounds),
            is_sparse=int(is_sparse),
            random_splits=int(self.random_splits),
            max_features=count_features(given["max_features"], self.n_columns),
            max_depth=int(min(given["max_depth"] or MAX_ROWS, MAX_ROWS)),
            max_leaf_nodes=int(min(given["max_leaf_nodes"] or 0, MAX_ROWS)),
            min_samples_split=max(_count_rows(given["min_samples_split"], n_rows), 2 * min_leaf),
            min_samples_leaf=min_leaf,
            n_shared_values=self.n_classes * (n_outputs == 1 and not has_bounds),
            n_draws=self.sampler.n_draws,
            target_bits=self._target_bits,
            scale=self._scale,
        )

    def make_specs(self, trees: range, params: ForestParams) -> tuple[HostArray, HostArray]:
        """Return a `TreeSpec` for each of these trees, and their class factors as [tree, class].

        The factors multiply the samples' weights. There are none without "balanced_subsample".
        """
        specs, class_factors = np.empty(len(trees), TreeSpec.dtype), np.empty((len(trees), 0))
        weights: Any = self._root_weight
        if self.balances_subsamples:
            class_factors, weights = self.sampler.balance(trees, self.targets, self.n_classes)
        key = key_for(self.sampler.seed, Purpose.NODE_COLUMNS)
        specs["root_key"] = [mix(key, tree) for tree in trees]
        specs["bootstrap_key"] = [self.sampler.key(tree) for tree in trees]
        specs["min_leaf_weight"] = np.ceil(self.parameters["min_weight_fraction_leaf"] * weights)
        specs["gain_unit"] = _impurity_unit(params) / weights
        specs["ccp_alpha"] = self.parameters["ccp_alpha"]
        min_decrease = self.parameters["min_impurity_decrease"] - _EPSILON
        with np.errstate(divide="ignore", over="ignore"):
            specs["min_gain"] = min_decrease / specs["gain_unit"] if min_decrease > 0 else -np.inf
        return specs, class_factors

    @cached_property
    def _root_weight(self) -> int:
        return self.sampler.n_draws or int(apply_whole(np.sum, self.weights)) or self.sampler.n_rows

    @cached_property
    def _target_ranges(self) -> tuple[HostArray, HostArray]:
        return apply_whole(lambda targets: (targets.min(1), targets.max(1)), self.targets)

    @property
    def _target_bits(self) -> int:
        """The bits that a scaled target may take, so that no weighted sum overflows."""
        return _SUM_BITS - self._root_weight.bit_length()

    @cached_property
    def _scale(self) -> float:
        """The largest power of two that keeps every target within `_target_bits`."""
        if self.n_classes:
            return 1.0
        lowest, highest = self._target_ranges
        with np.errstate(over="ignore"):
            span = (highest - lowest).max()
        if not np.isfinite(span):
            raise ValueError("The range of y overflows. Scale it down.")
        max_distance = np.maximum(highest - self.origins, self.origins - lowest).max()
        return math.ldexp(1, min(self._target_bits - math.frexp(max_distance)[1], MAX_SCALE_BITS))


def count_features(max_features: Any, n_columns: int) -> int:
    """The number of columns that the parameter `max_features` stands for."""
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(int((math.sqrt if max_features == "sqrt" else math.log2)(n_columns)), 1)
    count = max_features if isinstance(max_features, Integral) else max_features * n_columns
    return min(max(int(count), 1), n_columns)


def _count_rows(limit: Any, n_rows: int) -> int:
    """The number of rows that an integer or a fraction stands for."""
    return min(int(limit), MAX_ROWS) if isinstance(limit, Integral) else math.ceil(limit * n_rows)


def _impurity_unit(params: ForestParams) -> float:
    """The factor from a gain to scikit-learn's impurity times weight.

    That impurity is unscaled and averaged over the outputs, and its entropy is in bits.
    """
    if params.takes_logs or params.takes_medians:
        unit = 1 / math.log(2) if params.n_classes else 1 / params.scale
    else:
        unit = (1 + params.first_channel) / params.scale / params.scale
    return unit / params.n_outputs
