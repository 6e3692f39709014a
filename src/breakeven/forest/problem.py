"""A fit's checked input and parameters, and the integer rules that follow from them."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from breakeven.forest.bagging import Bags
from breakeven.forest.layout import MAX_SCALE_BITS, TREE, Rules
from breakeven.trees.binning import MOST_WIDTH
from breakeven.trees.categories import Categories
from breakeven.trees.draws import Purpose, key_for, mix
from breakeven.trees.ensemble import MOST_ROWS, Ensemble
from breakeven.utils.arrays import HostArray

_SUM_BITS = 62
_SLACK = float(np.finfo(float).eps)  # scikit-learn's, on `min_impurity_decrease`


@dataclass(frozen=True, kw_only=True)
class Problem:
    parameters: dict[str, Any]
    X: Any
    n_columns: int
    categorical: list[int]
    targets: HostArray  # as in `Data`, but channels are integers
    n_classes: int
    is_random: bool
    bags: Bags
    weights: HostArray  # as in `Data`
    bin_sample: HostArray  # the rows from which ranks are cut
    balances_bags: bool
    past: Ensemble | None

    @property
    def new_trees(self) -> range:
        return range(self.past.n_trees if self.past else 0, self.parameters["n_estimators"])

    @property
    def materialized(self) -> Categories | None:
        """The categories of a warm start."""
        return self.past.categories if self.past else None

    @property
    def stripe_bits(self) -> int:
        return (min(self.n_columns, MOST_WIDTH) - 1).bit_length()

    @cached_property
    def origins(self) -> HostArray:
        """The point of each output's range that is nearest 0. No target is moved away from 0."""
        is_shifted = not self.n_classes and self.parameters["criterion"] != "poisson"
        zeros = np.zeros(len(self.targets))
        return zeros.clip(self.targets.min(1), self.targets.max(1)) if is_shifted else zeros

    def rules(self, most_codes: int) -> Rules:
        given, (n_outputs, n_rows) = self.parameters, self.targets.shape
        least_leaf_rows = _as_rows(given["min_samples_leaf"], n_rows)
        takes_logs = given["criterion"] in ("entropy", "log_loss", "poisson")
        return Rules(
            n_rows=n_rows,
            n_columns=self.n_columns,
            stripe_bits=self.stripe_bits,
            most_codes=most_codes,
            n_outputs=n_outputs,
            n_classes=self.n_classes,
            first_channel=int(n_outputs == 1 and self.n_classes == 2 and not takes_logs),
            takes_logs=int(takes_logs),
            is_random=int(self.is_random),
            max_features=count_features(given["max_features"], self.n_columns),
            most_depth=int(min(given["max_depth"] or MOST_ROWS, MOST_ROWS)),
            most_leaves=int(min(given["max_leaf_nodes"] or 0, MOST_ROWS)),
            least_split_rows=max(_as_rows(given["min_samples_split"], n_rows), 2 * least_leaf_rows),
            least_leaf_rows=least_leaf_rows,
            n_shared_values=self.n_classes * (n_outputs == 1),
            n_draws=self.bags.n_draws,
            target_bits=self._target_bits,
            scale=self._scale,
        )

    def describe(self, numbers: range, rules: Rules) -> tuple[HostArray, HostArray]:
        """Those trees as `TREE`, and their factors on the classes' weights, if there are any."""
        trees, factors = np.empty(len(numbers), TREE), np.empty((len(numbers), 0))
        weights: Any = self._bag_weight
        if self.balances_bags:
            factors, weights = self.bags.balance(numbers, self.targets, self.n_classes)
        key = key_for(self.bags.seed, Purpose.NODE_COLUMNS)
        trees["key"] = [mix(key, number) for number in numbers]
        trees["bag_key"] = list(map(self.bags.key, numbers))
        trees["least_weight"] = np.ceil(self.parameters["min_weight_fraction_leaf"] * weights)
        trees["gain_unit"] = _impurity_unit(rules) / weights
        least = self.parameters["min_impurity_decrease"] - _SLACK
        with np.errstate(divide="ignore", over="ignore"):
            trees["least_gain"] = least / trees["gain_unit"] if least > 0 else -np.inf
        return trees, factors

    @cached_property
    def _bag_weight(self) -> int:
        return self.bags.n_draws or int(self.weights.sum()) or self.bags.n_rows

    @property
    def _target_bits(self) -> int:
        """A scaled target may have so many, and no sum then overflows."""
        return _SUM_BITS - self._bag_weight.bit_length()

    @cached_property
    def _scale(self) -> float:
        """That of a node with every row."""
        if self.n_classes:
            return 1.0
        with np.errstate(over="ignore"):
            span = np.ptp(self.targets, axis=1).max()
        if not np.isfinite(span):
            raise ValueError("The range of y overflows. Scale it down.")
        reach = abs(self.targets - self.origins[:, None]).max()
        return math.ldexp(1, min(self._target_bits - math.frexp(reach)[1], MAX_SCALE_BITS))


def count_features(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(int((math.sqrt if max_features == "sqrt" else math.log2)(n_columns)), 1)
    count = max_features if isinstance(max_features, Integral) else max_features * n_columns
    return min(max(int(count), 1), n_columns)


def _as_rows(limit: Any, n_rows: int) -> int:
    return min(int(limit), MOST_ROWS) if isinstance(limit, Integral) else math.ceil(limit * n_rows)


def _impurity_unit(rules: Rules) -> float:
    if rules.takes_logs:
        unit = 1 / math.log(2) if rules.n_classes else 1 / rules.scale
    else:
        unit = (1 + rules.first_channel) / rules.scale / rules.scale
    return unit / rules.n_outputs
