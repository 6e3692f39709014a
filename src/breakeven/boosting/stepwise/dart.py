"""DART: each round is fitted without some earlier ones, and then shares their weight.

With k rounds dropped, the new one gets 1 / (k + 1) of the learning rate, and each of the dropped
keeps k / (k + 1) of its weight. These are LightGBM's default rules.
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
    key: int

    def choose_dropped(self, round_: int, sizes: HostArray) -> list[int]:
        """Choose among the earlier rounds, each in proportion to its current learning rate."""
        key = mix(self.key, round_)
        if not len(sizes) or uniform(key, -1) < self.skip_drop:
            return []
        chances = min(self.drop_rate, self.max_drop / len(sizes)) * sizes / sizes.mean()
        draws = np.array([uniform(key, earlier) for earlier in range(len(sizes))])
        return np.flatnonzero(draws < chances)[: self.max_drop].tolist()
