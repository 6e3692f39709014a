"""Rules that choose the number of components from the eigenvalues."""

import numpy as np
from scipy.special import gammaln

from breakeven.utils.arrays import HostArray

_MIN_VARIANCE = 1e-15  # scikit-learn uses the same cutoff.


def rank_by_variance(ratios: HostArray, fraction: float) -> int:
    """Return the fewest components that explain more than `fraction` of the variance."""
    return min(int(np.searchsorted(np.cumsum(ratios), fraction, side="right")) + 1, len(ratios))


def rank_by_mle(variances: HostArray, n_samples: int) -> int:
    """Return the most likely rank under probabilistic PCA, by Minka's Laplace approximation.

    The formula sums over pairs of eigenvalues. Each rank extends the sums of the rank before, so
    trying all d ranks takes O(d²) time.
    """
    dim, log_n = len(variances), np.log(n_samples)
    log_evidence = np.full(dim, -np.inf)
    log_prior = log_kept = log_pairs = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for rank in range(1, dim):
            kept, last, rest = variances[:rank], variances[rank - 1], variances[rank:]
            if last < _MIN_VARIANCE:
                break
            noise = max(_MIN_VARIANCE, rest.mean())
            half_dof = (dim - rank + 1) / 2
            log_prior += gammaln(half_dof) - half_dof * np.log(np.pi) - np.log(2)
            log_kept += np.log(last)
            log_pairs += np.log(last - rest).sum() + np.log(1 / last - 1 / kept[:-1]).sum()
            n_pairs = dim * rank - rank * (rank + 1) / 2
            log_noise_pairs = len(rest) * np.log(1 / noise - 1 / kept).sum()
            log_hessian = log_pairs + log_noise_pairs + n_pairs * log_n
            log_evidence[rank] = (
                log_prior
                - n_samples * (log_kept + len(rest) * np.log(noise)) / 2
                + np.log(2 * np.pi) * (n_pairs + rank) / 2
                - (log_hessian + rank * log_n) / 2
            )
    return int(np.argmax(np.where(np.isfinite(log_evidence), log_evidence, -np.inf)))
