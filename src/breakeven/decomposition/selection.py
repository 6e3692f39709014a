"""The number of components, chosen from the spectrum."""

import numpy as np
from scipy.special import gammaln

from breakeven.utils.arrays import HostArray

_LEAST_VARIANCE = 1e-15  # scikit-learn's cut-off


def count_by_fraction(ratios: HostArray, fraction: float) -> int:
    """The fewest components that explain more than `fraction` of the variance."""
    return min(int(np.searchsorted(np.cumsum(ratios), fraction, side="right")) + 1, len(ratios))


def count_by_evidence(variances: HostArray, n_samples: int) -> int:
    """The rank with the most evidence under probabilistic PCA, by Minka's Laplace approximation.

    Its sums over pairs of eigenvalues grow by one eigenvalue a rank, so all ranks cost d² in all.
    """
    order, log_n = len(variances), np.log(n_samples)
    evidence = np.full(order, -np.inf)
    prior = log_kept = log_pairs = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for rank in range(1, order):
            kept, newest, rest = variances[:rank], variances[rank - 1], variances[rank:]
            if newest < _LEAST_VARIANCE:
                break
            noise = max(_LEAST_VARIANCE, rest.mean())
            half_freedom = (order - rank + 1) / 2
            prior += gammaln(half_freedom) - half_freedom * np.log(np.pi) - np.log(2)
            log_kept += np.log(newest)
            log_pairs += np.log(newest - rest).sum() + np.log(1 / newest - 1 / kept[:-1]).sum()
            n_pairs = order * rank - rank * (rank + 1) / 2
            log_hessian = (
                log_pairs + len(rest) * np.log(1 / noise - 1 / kept).sum() + n_pairs * log_n
            )
            evidence[rank] = (
                prior
                - n_samples * (log_kept + len(rest) * np.log(noise)) / 2
                + np.log(2 * np.pi) * (n_pairs + rank) / 2
                - (log_hessian + rank * log_n) / 2
            )
    return int(np.argmax(np.where(np.isfinite(evidence), evidence, -np.inf)))
