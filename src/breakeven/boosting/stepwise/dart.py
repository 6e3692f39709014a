"""DART: each round is fitted without some earlier ones, and then shares their weight.

With k rounds dropped, the new one gets 1 / (k + 1) of the learning rate, and each of the dropped
keeps k / (k + 1) of its weight. These are LightGBM's default rules. XGBoost's put the learning rate
in the place of the 1 that is added to k.
"""

from typing import NamedTuple

import numpy as np

from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import HostArray


class Dart(NamedTuple):
    """The parameters of DART."""

    drop_rate: float
    max_drop: int
    skip_drop: float
    key: int = 0
    is_uniform: bool = False  # If not, a round is dropped in proportion to its current weight.
    drops_at_least_one: bool = False
    adds_learning_rate: bool = False  # XGBoost's rule for the weights
    counts_as_one: bool = False  # With this, k is 1 however many are dropped.

    def choose_dropped(self, round_: int, sizes: HostArray) -> list[int]:
        """Choose among the earlier rounds, whose `sizes` are their current learning rates."""
        key = mix(self.key, round_)
        if not len(sizes) or uniform(key, -1) < self.skip_drop:
            return []
        sizes = np.ones(len(sizes)) if self.is_uniform else sizes
        chances = min(self.drop_rate, self.max_drop / len(sizes)) * sizes / sizes.mean()
        draws = np.array([uniform(key, earlier) for earlier in range(len(sizes))])
        dropped = np.flatnonzero(draws < chances)[: self.max_drop].tolist()
        return dropped or [int(np.argmin(draws / sizes))] * self.drops_at_least_one

    def reweight(self, n_dropped: int, learning_rate: float) -> tuple[float, float]:
        """Return the new round's learning rate, and the factor on each dropped round."""
        if not n_dropped:
            return learning_rate, 1.0
        k = 1 if self.counts_as_one else n_dropped
        total = k + (learning_rate if self.adds_learning_rate else 1)
        return learning_rate / total, k / total
