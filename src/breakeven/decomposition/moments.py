"""Column statistics, and the standardization that kernels apply as they read the data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breakeven.data.source import Source
from breakeven.utils.arrays import DType, HostArray


class Moments(NamedTuple):
    """The count, mean and sum of squares of each column, in float64. NaN is skipped."""

    n_observed: HostArray
    mean: HostArray
    sum_squares: HostArray  # The sum of squared deviations from the mean.

    def __add__(self, other: "Moments") -> "Moments":  # type: ignore[override]
        """Merge the moments of two sets of rows, by Chan, Golub and LeVeque's pairwise update."""
        count = self.n_observed + other.n_observed
        fraction = other.n_observed / np.maximum(count, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            delta = other.mean - self.mean
            between = delta * (fraction * self.n_observed) * delta
            sum_squares = self.sum_squares + other.sum_squares + between
            return Moments(count, self.mean + delta * fraction, sum_squares)

    def check_finite(self, source: Source, nan_advice: str | None, n_rows: int) -> None:
        """Name the first column with infinity in a ValueError. Given advice, refuse NaN too."""
        if (overflows := ~np.isfinite(self.mean) | ~np.isfinite(self.sum_squares)).any():
            raise ValueError(
                "There is infinity, or a value too large to square, in "
                f"{source.describe_column(int(overflows.argmax()))}."
            )
        if nan_advice and (has_nan := self.n_observed < n_rows).any():
            column = int(has_nan.argmax())
            raise ValueError(
                f"There is NaN or a missing value in {source.describe_column(column)} "
                f"({n_rows - self.n_observed[column]:.0f} of {n_rows} rows). {nan_advice}"
            )

    def scale(self, n_rows: int) -> HostArray:
        """Return the standard deviations after mean imputation, with 1 for a constant column."""
        deviation = np.sqrt(self.sum_squares / n_rows)
        return np.where(deviation > 4 * np.finfo(float).eps * np.abs(self.mean), deviation, 1.0)

    def without_underflow(self, n_rows: int, dtype: DType) -> "Moments":
        """Count a column as constant if `dtype` cannot hold the reciprocal of its deviation."""
        is_normal = np.sqrt(self.sum_squares / n_rows) >= np.finfo(dtype).smallest_normal
        return self._replace(sum_squares=self.sum_squares * is_normal)

    def allele_scale(self) -> HostArray:
        """Return sqrt(2p(1 - p)) for allele frequencies p, with 1 for a monomorphic variant."""
        variance = self.mean * (1 - self.mean / 2)
        return np.sqrt(np.where(variance > 0, variance, 1.0))

    def about_zero(self) -> "Moments":
        """Return the moments that an uncentred decomposition uses, with every mean taken as 0."""
        squares = self.sum_squares + self.n_observed * self.mean**2
        return Moments(self.n_observed, np.zeros_like(self.mean), squares)


@dataclass(frozen=True)
class Standardizer:
    """The map from raw data to A: x becomes (x - mean) / scale, and NaN becomes `fill`."""

    mean: HostArray
    scale: HostArray
    fill: float = np.nan

    @classmethod
    def identity(cls, n_columns: int) -> "Standardizer":
        return cls(np.zeros(n_columns), np.ones(n_columns))

    def select(self, columns: slice) -> "Standardizer":
        return Standardizer(self.mean[columns], self.scale[columns], self.fill)

    def constants(self, dtype: DType) -> HostArray:
        """Return the rows shift, factor, offset and fill, which are all that a kernel needs.

        A kernel computes (x - shift) * factor + offset. The shift is the mean rounded to `dtype`,
        and the offset undoes that rounding. For example, float32 rounds a mean of 100000.003 to a
        shift of 100000, so with a scale of 1 the offset is -0.003.
        """
        shift = self.mean.astype(dtype)
        offset = (shift - self.mean) / self.scale
        return np.array([shift, 1 / self.scale, offset, np.full_like(offset, self.fill)], dtype)
