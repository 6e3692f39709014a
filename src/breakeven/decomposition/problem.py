"""What is asked of a solver: how many eigenpairs of AᵀA, and how accurately."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from breakeven.decomposition.moments import Centring
from breakeven.decomposition.selection import count_by_evidence, count_by_fraction
from breakeven.planner.machine import Machine
from breakeven.utils.arrays import FLOAT32, FLOAT64, DType, HostArray

# The promise is 1e-4; this leaves room for the estimates of rounding to be off.
_ACCURACY = 5e-5
# Where scikit-learn takes a float64 SVD, programs may rely on its digits.
_SVD_ACCURACY = 1e-9
_FLOAT32_SAFE_RANGE = 1e-20, 1e30
# Ratios of the columns' variances. Past the first, float64 may lose the small ones from the trace.
# Past the second, an ordinary SVD loses them too.
UNEVEN_RATIO, _JACOBI_RATIO = 1e10, 1e20


def known_count(wanted: int | float | str) -> int | None:
    """None where the count depends on the whole spectrum."""
    return int(wanted) if isinstance(wanted, Integral) else None


@dataclass(frozen=True)
class Problem:
    n_samples: int
    centring: Centring
    diagonal: HostArray  # of AᵀA, exactly
    dtype: DType
    wanted: int | float | str  # a count, a fraction of the variance, or "mle"
    svd_solver: str
    machine: Machine

    @cached_property
    def trace(self) -> float:
        return float(self.diagonal.sum())

    @cached_property
    def variance_ratio(self) -> float:
        """The largest column's variance over that of the smallest that varies."""
        varying = self.diagonal[self.diagonal > 0]
        return float(varying.max()) / float(varying.min()) if len(varying) else 1.0

    @property
    def needs_jacobi(self) -> bool:
        return self.variance_ratio > _JACOBI_RATIO

    @property
    def max_count(self) -> int:
        return min(self.n_samples, len(self.diagonal))

    @cached_property
    def max_rank(self) -> int:
        """Eigenvalues past this many are zero, whatever rounding makes of them."""
        return min(self.n_samples - 1, int(np.count_nonzero(self.diagonal)))

    @property
    def known_count(self) -> int | None:
        return known_count(self.wanted)

    def count(self, values: HostArray) -> int:
        if self.known_count is not None:
            return self.known_count
        values = self.cleaned(values)[: self.max_count]
        if isinstance(self.wanted, str):
            return count_by_evidence(values / (self.n_samples - 1), self.n_samples)
        freedom = self.n_samples - 1  # The ratios then round as `explained_variance_ratio_` does.
        return count_by_fraction(values / freedom / (self.trace / freedom), self.wanted)

    def count_to_resolve(self, values: HostArray) -> int:
        """How many of the leading eigenvalues must be accurate."""
        return min(self.max_rank, len(values) if self.wanted == "mle" else self.count(values))

    def cleaned(self, values: HostArray) -> HostArray:
        return np.where(np.arange(len(values)) < self.max_rank, values.clip(0), 0.0)

    @property
    def accuracy(self) -> float:
        """The relative error allowed in an eigenvalue that a direct solver finds."""
        is_tall = self.n_samples >= 10 * len(self.diagonal)
        like_an_svd = self.svd_solver == "full" or (self.svd_solver == "auto" and not is_tall)
        return _SVD_ACCURACY if like_an_svd and self.dtype == FLOAT64 else _ACCURACY

    def precisions(self, float32_pays: bool = True) -> tuple[DType, ...]:
        """The types to take products in, until one resolves the wanted eigenvalues."""
        low, high = _FLOAT32_SAFE_RANGE
        tries_float32 = float32_pays and self.dtype == FLOAT32 and low < self.trace < high
        return (FLOAT32, FLOAT64) if tries_float32 else (FLOAT64,)

    def is_resolved(self, values: HostArray, dtype: DType, accuracy: float = _ACCURACY) -> bool:
        """Products of A with itself round by a few units in the largest eigenvalue's last place."""
        smallest = values[self.count_to_resolve(values) - 1]
        rounding = float(2 * np.finfo(dtype).eps * values[0])
        return rounding <= accuracy * smallest and self.keeps_noise(values, dtype, rounding)

    def keeps_noise(self, values: HostArray, dtype: DType, error: float) -> bool:
        """The noise variance is what the wanted eigenvalues leave of the trace, errors and all."""
        count = self.count(values)
        if (dtype == FLOAT64 and self.variance_ratio < UNEVEN_RATIO) or count >= self.max_rank:
            return True
        return bool(error <= _ACCURACY * (self.trace - values[:count].sum()))
