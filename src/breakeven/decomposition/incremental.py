"""`partial_fit`'s summary of the rows seen so far: small, yet enough for the exact answer.

Let H = [1, Z, N], where Z is the data less a fixed shift, with zeros at NaN, and N marks the NaNs.
The summary is any F with FᵀF = HᵀH: H itself at first, and the R of its QR once that is smaller.
For a mean that lies δ from the shift, the centred data with NaN filled in is Z - (1 - N) δ. That
is linear in H's columns, so the same combination of F's columns has the same Gram matrix.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from breakeven.data.memory import Memory
from breakeven.decomposition.algebra import threads_for
from breakeven.utils.arrays import Array, HostArray


class Summary(NamedTuple):
    shift: HostArray
    factor: HostArray  # Has N's columns only once a NaN has been seen.

    @classmethod
    def empty(cls, shift: HostArray) -> "Summary":
        return cls(shift, np.empty((0, 1 + len(shift))))

    @classmethod
    def of_model(cls, mean: HostArray, weighted_components: HostArray, n_rows: int) -> "Summary":
        """What is left of the rows that `fit` saw: their part along the components it kept."""
        factor = np.pad(weighted_components, ((1, 0), (1, 0)))
        factor[0, 0] = np.sqrt(n_rows)
        return cls(mean, factor)

    def with_rows(self, shifted_tiles: Iterable[Array], has_nan: bool, memory: Memory) -> "Summary":
        xp, n_columns = memory.xp, len(self.shift)
        marks_nan = has_nan or self.factor.shape[1] > 1 + n_columns
        new_columns = 1 + n_columns * (1 + marks_nan) - self.factor.shape[1]
        factor = memory.send(np.pad(self.factor, ((0, 0), (0, new_columns))))
        for tile in shifted_tiles:
            parts = [xp.ones((len(tile), 1)), tile]
            if marks_nan:
                gaps = xp.isnan(tile)
                parts[1:] = xp.where(gaps, 0.0, tile), gaps.astype(np.float64)
            factor = xp.vstack([factor, xp.hstack(parts)])
            if len(factor) > 2 * factor.shape[1]:
                with threads_for(factor.size * factor.shape[1]):
                    factor = xp.linalg.qr(factor, mode="r")
        return Summary(self.shift, memory.fetch(factor))

    def centred(self, mean: HostArray, least_rows: int) -> HostArray:
        """A matrix with the Gram matrix of all rows seen, centred on `mean`."""
        ones, shifted, gaps = np.split(self.factor, [1, 1 + len(mean)], axis=1)
        matrix = shifted - (ones - gaps if gaps.size else ones) * (mean - self.shift)
        return np.pad(matrix, ((0, max(0, least_rows - len(matrix))), (0, 0)))
