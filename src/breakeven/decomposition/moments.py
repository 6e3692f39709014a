"""Column statistics, and the centring and scaling that kernels apply as they read."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from breakeven.data.source import Source
from breakeven.utils.arrays import DType, HostArray


class Moments(NamedTuple):
    """For each column, over its values that are not NaN, in float64."""

    observed: HostArray
    mean: HostArray
    squares: HostArray  # The sum of squared distances from the mean.

    def __add__(self, other: "Moments") -> "Moments":  # type: ignore[override]
        """The moments of both sets of rows (Chan, Golub and LeVeque's update)."""
        count = self.observed + other.observed
        share = other.observed / np.maximum(count, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            step = other.mean - self.mean
            squares = self.squares + other.squares + step * (share * self.observed) * step
            return Moments(count, self.mean + step * share, squares)

    def check(self, source: Source, allow_nan: bool, n_rows: int) -> None:
        for position in np.flatnonzero(~np.isfinite(self.mean) | ~np.isfinite(self.squares))[:1]:
            raise ValueError(
                f"There is infinity, or a value too large to square, in "
                f"{source.describe_column(position)}."
            )
        for position in () if allow_nan else np.flatnonzero(self.observed < n_rows)[:1]:
            raise ValueError(
                f"There is NaN or a missing value in {source.describe_column(position)} "
                f"({n_rows - self.observed[position]:.0f} of {n_rows} rows). "
                "Fill such cells with their column's mean by missing='mean'."
            )

    def spread(self, n_rows: int) -> HostArray:
        """Standard deviations once NaN is filled with the mean, and 1 for a constant column."""
        deviation = np.sqrt(self.squares / n_rows)
        return np.where(deviation > 4 * np.finfo(float).eps * np.abs(self.mean), deviation, 1.0)


@dataclass(frozen=True)
class Centring:
    """Turns a value into (value - mean) / spread, and NaN into `fill`."""

    mean: HostArray
    spread: HostArray
    fill: float = np.nan

    @classmethod
    def identity(cls, n_columns: int) -> Self:
        return cls(np.zeros(n_columns), np.ones(n_columns))

    def select(self, columns: slice) -> "Centring":
        return Centring(self.mean[columns], self.spread[columns], self.fill)

    def constants(self, dtype: DType) -> HostArray:
        """Rows of shift, factor, offset and fill; kernels compute (x - shift) * factor + offset.

        float32 rounds a mean near 1e5 by up to 0.004. The offset puts back what the shift lost.
        """
        shift = self.mean.astype(dtype)
        offset = (shift - self.mean) / self.spread
        return np.array([shift, 1 / self.spread, offset, np.full_like(offset, self.fill)], dtype)
