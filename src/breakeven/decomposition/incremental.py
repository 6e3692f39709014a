"""The state of `partial_fit`: a small summary of all rows so far that gives the exact answer.

Each batch moves the column means, which both centre the data and fill its missing values. So the
summary must not depend on them.

Let H = [1, Z, N]. Here 1 is a column of ones, Z is the data minus a fixed shift with zeros in place
of NaN, and N is 1 where the data is NaN. The summary is any matrix F with FᵀF = HᵀH. At first F is
H itself. Once it grows tall, it is replaced by the R of its QR factorization.

If the mean is shift + δ, the centred and filled data is Z - (1 - N) δ. That is a linear combination
of H's columns, so the same combination of F's columns has the same Gram matrix.

For example, take the column [1, NaN, 5] with a shift of 1. Then Z = [0, 0, 4] and N = [0, 1, 0].
The mean is 3, so δ = 2 and Z - (1 - N) δ = [-2, 0, 2].
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from breakeven.data.memory import Memory
from breakeven.decomposition.moments import Moments
from breakeven.decomposition.solvers.algebra import blas_threads_for
from breakeven.utils.arrays import Array, DType, HostArray


class RowSummary(NamedTuple):
    """The fixed shift, and the matrix F."""

    shift: HostArray
    factor: HostArray  # The columns for N are added when the first NaN is seen.

    @classmethod
    def empty(cls, shift: HostArray) -> Self:
        return cls(shift, np.empty((0, 1 + len(shift))))

    @classmethod
    def from_components(cls, mean: HostArray, weighted_components: HostArray, n_rows: int) -> Self:
        """Summarize the rows of an ordinary fit, of which only the kept components remain."""
        factor = np.pad(weighted_components, ((1, 0), (1, 0)))
        factor[0, 0] = np.sqrt(n_rows)
        return cls(mean, factor)

    def with_rows(self, tiles: Iterable[Array], has_nan: bool, memory: Memory) -> Self:
        """Return a summary that also covers these tiles, which must already be shifted."""
        xp, n_columns = memory.xp, len(self.shift)
        tracks_nan = has_nan or self.factor.shape[1] > 1 + n_columns
        n_new_columns = 1 + n_columns * (1 + tracks_nan) - self.factor.shape[1]
        factor = memory.to_device(np.pad(self.factor, ((0, 0), (0, n_new_columns))))
        for tile in tiles:
            parts = [xp.ones((len(tile), 1)), tile]
            if tracks_nan:
                is_nan = xp.isnan(tile)
                parts[1:] = xp.where(is_nan, 0.0, tile), is_nan.astype(np.float64)
            factor = xp.vstack([factor, xp.hstack(parts)])
            if len(factor) > 2 * factor.shape[1]:
                with blas_threads_for(factor.size * factor.shape[1]):
                    factor = xp.linalg.qr(factor, mode="r")
        return self._replace(factor=memory.to_host(factor))

    def centred(self, mean: HostArray, min_rows: int) -> HostArray:
        """Return a matrix with the same Gram matrix as all rows so far, centred on `mean`.

        Rows of zeros pad it to `min_rows`.
        """
        ones, shifted, missing = np.split(self.factor, [1, 1 + len(mean)], axis=1)
        matrix = shifted - (ones - missing if missing.size else ones) * (mean - self.shift)
        return np.pad(matrix, ((0, max(0, min_rows - len(matrix))), (0, 0)))


class PreviousBatches(NamedTuple):
    """Everything that `partial_fit` knows about the rows before the current batch."""

    n_samples: int
    dtype: DType
    moments: Moments
    summary: RowSummary
