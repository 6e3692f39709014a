"""A fitted PCA as a normal distribution: the components' variances over even noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from breakeven.data.memory import Memory
from breakeven.utils.arrays import Array, HostArray


@dataclass(frozen=True)
class Gaussian:
    components: HostArray
    variances: HostArray  # along the components
    noise: float  # along every other direction

    @classmethod
    def of(
        cls, components: HostArray, explained: HostArray, noise: float, whiten: bool
    ) -> "Gaussian":
        explained = explained.astype(np.float64)
        excess = (explained - noise).clip(0) * (explained if whiten else 1)  # As in scikit-learn.
        return cls(components.astype(np.float64), excess + noise, noise)

    def covariance(self) -> HostArray:
        return self._matrix(self.variances, self.noise)

    def precision(self) -> HostArray:
        variances, noise = self._invertible()
        return self._matrix(1 / variances, 1 / noise if self._n_other_directions else 0.0)

    def log_density(self, memory: Memory) -> Callable[[Array], Array]:
        """A function from centred rows to a column of their log densities; no d x d is made."""
        variances, noise = self._invertible()
        log_determinant = np.log(variances).sum() + self._n_other_directions * np.log(noise)
        constant = float(self.components.shape[1] * np.log(2 * np.pi) + log_determinant)
        components, precisions = memory.send(self.components), memory.send(1 / variances)

        def log_density(rows: Array) -> Array:
            scores = rows @ components.T
            distances = (scores * scores * precisions).sum(axis=1)
            if self._n_other_directions:
                rest = rows - scores @ components
                distances += (rest * rest).sum(axis=1) / noise
            return -0.5 * (distances + constant)[:, None]

        return log_density

    @property
    def _n_other_directions(self) -> int:
        return self.components.shape[1] - len(self.components)

    def _invertible(self) -> tuple[HostArray, float]:
        """A direction without variance gets as little as rounding could have hidden."""
        least = max(np.finfo(float).eps ** 2 * self.variances.max(initial=self.noise), 1e-150)
        return self.variances.clip(least), max(self.noise, least)

    def _matrix(self, along_components: HostArray, elsewhere: float) -> HostArray:
        matrix = self.components.T * (along_components - elsewhere) @ self.components
        matrix[np.diag_indices_from(matrix)] += elsewhere
        return matrix
