"""The task that a solver is given: how many eigenpairs of AᵀA to find, and how accurately."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from breakeven.decomposition.moments import Moments, Standardizer
from breakeven.decomposition.params import PcaParams, fixed_count
from breakeven.decomposition.solvers.rank import rank_by_mle, rank_by_variance
from breakeven.planner.machine import Machine
from breakeven.planner.work import DataSummary
from breakeven.utils.arrays import FLOAT32, FLOAT64, DType, HostArray

# PCA promises a relative error of 1e-4. The margin allows for wrong estimates of rounding error.
_ACCURACY = 5e-5
# Where scikit-learn would compute a float64 SVD, programs may rely on its extra digits.
_SVD_ACCURACY = 1e-9
# Outside this range of the trace, float32 products could underflow or overflow.
_FLOAT32_SAFE_RANGE = 1e-20, 1e30
# Limits on the ratio of column variances. Above the first, float64 may lose the small columns from
# the trace. Above the second, an ordinary SVD loses them too.
_BADLY_SCALED_RATIO, _JACOBI_RATIO = 1e10, 1e20


@dataclass(frozen=True)
class Eigenproblem:
    """The eigenproblem of AᵀA, with the tests that decide whether a solution is good enough.

    In the methods, `values` are leading eigenvalues in descending order.
    """

    params: PcaParams
    n_components: int | float | str  # A count, a fraction of the variance, or "mle".
    n_samples: int
    standardizer: Standardizer
    diagonal: HostArray  # The exact diagonal of AᵀA, from the column statistics.
    dtype: DType  # The type of the fitted attributes.
    machine: Machine

    @classmethod
    def of(cls, params: PcaParams, data: DataSummary, moments: Moments, machine: Machine) -> Self:
        n_components = params.resolve_n_components(data)
        moments = moments if params.centres else moments.about_zero()
        if params.scale == "allele":
            scale = moments.allele_scale()
        elif params.scale:
            moments = moments.without_underflow(data.n_rows, data.dtype)
            scale = moments.scale(data.n_rows)
        else:
            scale = np.ones(data.n_columns)
        standardizer = Standardizer(moments.mean, scale, fill=0.0)
        diagonal = moments.sum_squares / scale / scale
        return cls(params, n_components, data.n_rows, standardizer, diagonal, data.dtype, machine)

    @cached_property
    def trace(self) -> float:
        return float(self.diagonal.sum())

    @cached_property
    def variance_ratio(self) -> float:
        """The largest column variance divided by the smallest that is not zero."""
        positive = self.diagonal[self.diagonal > 0]
        return float(positive.max()) / float(positive.min()) if len(positive) else 1.0

    @property
    def is_badly_scaled(self) -> bool:
        return self.variance_ratio > _BADLY_SCALED_RATIO

    @property
    def needs_jacobi(self) -> bool:
        return self.variance_ratio > _JACOBI_RATIO

    @property
    def max_components(self) -> int:
        return min(self.n_samples, len(self.diagonal))

    @cached_property
    def max_rank(self) -> int:
        """An upper bound on the rank of A. Any further eigenvalues are exactly zero."""
        return min(self.n_samples - self.params.centres, int(np.count_nonzero(self.diagonal)))

    @property
    def n_wanted(self) -> int | None:
        """The number of components, or None if it depends on the eigenvalues."""
        return fixed_count(self.n_components)

    @property
    def accuracy(self) -> float:
        """The relative error allowed in an eigenvalue from the Gram solver."""
        solver, is_tall = self.params.svd_solver, self.n_samples >= 10 * len(self.diagonal)
        replaces_svd = solver == "full" or (solver == "auto" and not is_tall)
        return _SVD_ACCURACY if replaces_svd and self.dtype == FLOAT64 else _ACCURACY

    def n_to_keep(self, values: HostArray) -> int:
        """Return the number of components that the model will have."""
        if self.n_wanted is not None:
            return self.n_wanted
        dof = self.n_samples - 1
        variances = self.clean(values) / dof
        if isinstance(self.n_components, str):
            return rank_by_mle(variances, self.n_samples)
        # Dividing in this order makes the ratios round as `explained_variance_ratio_` does.
        return rank_by_variance(variances / (self.trace / dof), self.n_components)

    def n_to_resolve(self, values: HostArray) -> int:
        """Return the number of leading eigenvalues that must be accurate."""
        needed = len(values) if self.n_components == "mle" else self.n_to_keep(values)
        return min(self.max_rank, needed)

    def clean(self, values: HostArray) -> HostArray:
        """Zero the eigenvalues that can only be rounding error, and keep `max_components`."""
        values = values[: self.max_components]
        return np.where(np.arange(len(values)) < self.max_rank, values.clip(0), 0.0)

    def dtypes_to_try(self, float32_is_faster: bool = True) -> tuple[DType, ...]:
        """Return the types to multiply in, one after another, until the result is resolved."""
        low, high = _FLOAT32_SAFE_RANGE
        tries_float32 = float32_is_faster and self.dtype == FLOAT32 and low < self.trace < high
        return (FLOAT32, FLOAT64) if tries_float32 else (FLOAT64,)

    def is_resolved(self, values: HostArray, dtype: DType, accuracy: float = _ACCURACY) -> bool:
        """Whether products in `dtype` are accurate enough for the smallest wanted eigenvalue.

        Their rounding error is a few units in the last place of the largest eigenvalue.
        """
        smallest = values[self.n_to_resolve(values) - 1]
        error = float(2 * np.finfo(dtype).eps * values[0])
        return error <= accuracy * smallest and self.is_noise_resolved(values, dtype, error)

    def is_noise_resolved(self, values: HostArray, dtype: DType, error: float) -> bool:
        """Whether `noise_variance_` stays accurate, given this error in the kept eigenvalues.

        The noise is the trace minus those eigenvalues, so it inherits their absolute error.
        """
        n_kept = self.n_to_keep(values)
        has_noise = self.params.centres and n_kept < self.max_rank
        if (dtype == FLOAT64 and not self.is_badly_scaled) or not has_noise:
            return True
        return bool(error <= _ACCURACY * (self.trace - values[:n_kept].sum()))
