"""`RowSplit`: what a fit knows of each row besides its features."""

from functools import partial
from typing import NamedTuple

import numpy as np

from breakeven.data.distributed_array import count_nonzero, map_rows
from breakeven.data.remote import apply_whole
from breakeven.data.sums import total
from breakeven.utils.arrays import HostArray


class RowSplit(NamedTuple):
    """The targets, weights and roles of all rows: those of X, and then each validation set's.

    Only the first validation set decides when to stop, so the rows of any others have no weight.
    A worker has only its own rows, but the starts still count all.
    """

    y: HostArray
    weights: HostArray | None
    offset: HostArray | None  # [row, output]
    is_held_out: HostArray
    set_starts: list[int]  # each set's first row, and then the end of the last
    query_starts: HostArray | None = None  # the same for a ranker's queries

    @property
    def n_held_out(self) -> int:
        return count_nonzero(self.is_held_out)

    def select_training(self, values: HostArray) -> HostArray:
        if not self.is_held_out.any():
            return values
        return map_rows(partial(np.compress, axis=0), ~self.is_held_out, values)

    @property
    def is_used(self) -> HostArray | None:
        """A mask of the rows that the trees learn from, or None if they learn from all."""
        if self.weights is None:
            return ~self.is_held_out if self.is_held_out.any() else None
        return ~self.is_held_out & (self.weights > 0)

    @property
    def total_weights(self) -> tuple[float, float]:
        """The weight of the training rows, and that of the held-out rows. A query counts once."""
        if self.query_starts is None:
            return _total_weights(self.weights, self.is_held_out)
        return apply_whole(_query_weights, self.weights, self.is_held_out, self.query_starts)


def _total_weights(weights: HostArray | None, is_held_out: HostArray) -> tuple[float, float]:
    if weights is None:
        n_held_out = count_nonzero(is_held_out)
        return len(is_held_out) - n_held_out, n_held_out
    return total(weights[~is_held_out]), total(weights[is_held_out])


def _query_weights(
    weights: HostArray | None, is_held_out: HostArray, starts: HostArray
) -> tuple[float, float]:
    firsts = starts[:-1]
    return _total_weights(None if weights is None else weights[firsts], is_held_out[firsts])
