"""`RowSplit`: what a fit knows of each row besides its features."""

from typing import NamedTuple

import numpy as np

from breakeven.utils.arrays import HostArray


class RowSplit(NamedTuple):
    """The targets, weights and roles of all rows: those of X, and then each validation set's.

    Only the first validation set decides when to stop, so the rows of any others have no weight.
    """

    y: HostArray
    weights: HostArray | None
    offset: HostArray | None  # [row, output]
    is_held_out: HostArray
    set_starts: list[int]  # each set's first row, and then the end of the last
    query_starts: HostArray | None = None  # the same for a ranker's queries

    @property
    def n_held_out(self) -> int:
        return int(np.count_nonzero(self.is_held_out))

    def select_training(self, values: HostArray) -> HostArray:
        return values.compress(~self.is_held_out, axis=0) if self.is_held_out.any() else values

    @property
    def is_used(self) -> HostArray | None:
        """A mask of the rows that the trees learn from, or None if they learn from all."""
        if self.weights is None:
            return ~self.is_held_out if self.is_held_out.any() else None
        return ~self.is_held_out & (self.weights > 0)

    @property
    def total_weights(self) -> tuple[float, float]:
        """The weight of the training rows, and that of the held-out rows. A query counts once."""
        weights, is_held_out = self.weights, self.is_held_out
        if self.query_starts is not None:
            firsts = self.query_starts[:-1]
            weights, is_held_out = None if weights is None else weights[firsts], is_held_out[firsts]
        if weights is None:
            n_held_out = int(np.count_nonzero(is_held_out))
            return len(is_held_out) - n_held_out, n_held_out
        return float(weights[~is_held_out].sum()), float(weights[is_held_out].sum())
