"""Finding the columns whose effect on the target differs from one category to the next.

Suppose that a discount raises the sales of some products and lowers those of others. The products'
mean sales may then be equal, but not their means of sales times discount. Such a product of the
target and a contrast of another column is one more thing to take target statistics of.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.utils.arrays import HostArray

_PRIOR = 10.0  # Categories with many more rows than this count equally.


def strongest_products(
    indices: HostArray,
    residuals: Sequence[HostArray],
    covariates: Sequence[HostArray],
    weights: HostArray,
    count: int,
    min_z_score: float,
) -> Iterator[HostArray]:
    """Yield up to `count` products whose means seem to differ by category, the clearest first."""
    sizes, found = np.bincount(indices, weights), []
    for bins in (covariate.astype(np.uint8, copy=False) for covariate in covariates):
        for contrast in _contrasts(np.bincount(bins, weights)):
            for values in residuals:
                z_score = _z_score(indices, bins, contrast, values, weights, len(sizes))
                if z_score > min_z_score:
                    found.append((z_score, bins, contrast, values))
    for _, bins, contrast, values in sorted(found, key=lambda item: -item[0])[:count]:
        # Centring within each category takes the category's own effect out of the product's mean.
        means = np.bincount(indices, weights * contrast[bins]) / np.where(sizes, sizes, 1)
        products = values * (contrast[bins] - means[indices])
        yield products - (weights * products).sum() / weights.sum()


def _contrasts(sizes: HostArray) -> Iterator[HostArray]:
    """Yield standardized values for a column's bins: low against high, and middle against ends."""
    shares = sizes / sizes.sum()
    offsets = np.cumsum(shares) - shares / 2 - 0.5
    for values in (offsets, abs(offsets))[: np.count_nonzero(sizes) - 1]:
        values = values - (shares * values).sum()
        if variance := (shares * np.square(values)).sum():
            yield values / np.sqrt(variance)


@compiled
def _z_score(
    indices: HostArray,
    bins: HostArray,
    contrast: HostArray,
    residuals: HostArray,
    weights: HostArray,
    n_categories: int,
) -> float:
    """Estimate in one pass what `target_statistics` would find for these products."""
    # With weight w, contrast c and t = w * residual, sum w, wc, t, tc, t², t²c and t²c².
    sums = np.zeros((n_categories, 7))
    for row in range(len(indices)):
        totals, value, weight = sums[indices[row]], contrast[bins[row]], weights[row]
        term = weight * residuals[row]
        totals[0] += weight
        totals[1] += weight * value
        totals[2] += term
        totals[3] += term * value
        totals[4] += term * term
        totals[5] += term * term * value
        totals[6] += term * term * value * value
    statistic = variance = 0.0
    for totals in sums:
        if totals[0] > 1:
            mean = totals[1] / totals[0]
            precision = 1 / ((totals[0] + _PRIOR) * (totals[0] + _PRIOR))
            product = totals[3] - mean * totals[2]
            squares = totals[6] - mean * (2 * totals[5] - mean * totals[4])
            statistic += precision * (product * product - squares)
            variance += 2 * (1 - 1 / totals[0]) * (precision * squares) * (precision * squares)
    return statistic / np.sqrt(variance) if variance > 0 else 0.0
