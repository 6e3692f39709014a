"""Probabilistic PCA (Tipping and Bishop), which reads a fitted model as a normal distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven.data.memory import Memory
from breakeven.utils.arrays import Array, HostArray


@dataclass(frozen=True)
class ProbabilisticPca:
    """A Gaussian with one variance along each component, and `noise` in every other direction."""

    components: HostArray
    variances: HostArray
    noise: float

    @classmethod
    def of(cls, components: HostArray, explained: HostArray, noise: float, whiten: bool) -> Self:
        explained = explained.astype(np.float64)
        # The extra factor under whitening matches scikit-learn's `get_covariance`.
        signal = (explained - noise).clip(0) * (explained if whiten else 1)
        return cls(components.astype(np.float64), signal + noise, noise)

    def covariance(self) -> HostArray:
        return self._matrix(self.variances, self.noise)

    def precision(self) -> HostArray:
        variances, noise = self._positive_variances()
        return self._matrix(1 / variances, 1 / noise if self._n_noise_directions else 0.0)

    def log_density_function(self, memory: Memory) -> Callable[[Array], Array]:
        """Return a function from centred rows in `memory` to a column of their log densities.

        The function works from the components, and never forms the precision matrix.
        """
        variances, noise = self._positive_variances()
        log_determinant = np.log(variances).sum() + self._n_noise_directions * np.log(noise)
        constant = float(self.components.shape[1] * np.log(2 * np.pi) + log_determinant)
        components, precisions = memory.to_device(self.components), memory.to_device(1 / variances)

        def log_density(rows: Array) -> Array:
            scores = rows @ components.T
            distances = (scores * scores * precisions).sum(axis=1)  # Mahalanobis, squared.
            if self._n_noise_directions:
                residuals = rows - scores @ components
                distances += (residuals * residuals).sum(axis=1) / noise
            return -0.5 * (distances + constant)[:, None]

        return log_density

    @property
    def _n_noise_directions(self) -> int:
        return self.components.shape[1] - len(self.components)

    def _positive_variances(self) -> tuple[HostArray, float]:
        """Return the variances and the noise, with zeros raised to the level of rounding error."""
        floor = max(np.finfo(float).eps ** 2 * self.variances.max(initial=self.noise), 1e-150)
        return self.variances.clip(floor), max(self.noise, floor)

    def _matrix(self, along_components: HostArray, elsewhere: float) -> HostArray:
        """Build the symmetric matrix that has these eigenvalues."""
        matrix = self.components.T * (along_components - elsewhere) @ self.components
        matrix[np.diag_indices_from(matrix)] += elsewhere
        return matrix
