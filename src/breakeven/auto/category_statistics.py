"""`CategoryStatistics`: features that describe a category, or a pair of them, by its targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from breakeven.trees.categories import MAX_CATEGORIES
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray
from breakeven.utils.validation import check_array, require

KEY_BASE = MAX_CATEGORIES + 1  # Stored keys depend on it.


class CategoryStatistics(NamedTuple):
    """A fitted lookup table. Model files store it as a plain tuple of these fields."""

    features: tuple[int, ...]  # the one or two categorical features that it reads
    keys: HostArray  # ascending, as `combined_keys` gives them
    table: HostArray  # [key, component]. The last row is for any other key.

    @property
    def n_features(self) -> int:
        return self.table.shape[1]

    def transform(self, X: HostArray) -> HostArray:
        keys = combined_keys(X, self.features)
        rows = self.keys.searchsorted(keys)
        return self.table[np.where(self.keys.take(rows, mode="clip") == keys, rows, -1)]

    def check(self, categorical_features: Sequence[int]) -> None:
        """Validate a table that was loaded from a model file."""
        is_known = all(type(i) is int and i in categorical_features for i in self.features)
        require(is_known and len(self.features) in (1, 2), "statistics have the wrong columns")
        n_keys = len(check_array(self.keys, "the statistics' keys", FLOAT64, None))
        require(n_keys > 0 and (np.diff(self.keys) > 0).all(), "keys are out of order")
        check_array(self.table, "statistics", FLOAT32, n_keys + 1, None)
        require(self.table.size > 0, "a column's statistics are empty")


def combined_keys(X: HostArray, features: Sequence[int]) -> HostArray:
    """One whole number for each row's category indices. Missing is a category of its own."""
    keys = np.zeros(len(X))
    for feature in features:
        keys = keys * KEY_BASE + np.nan_to_num(X[:, feature] + 1)
    return keys
