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
        own, value, weight = sums[indices[row]], contrast[bins[row]], weights[row]
        term = weight * residuals[row]
        own[0] += weight
        own[1] += weight * value
        own[2] += term
        own[3] += term * value
        own[4] += term * term
        own[5] += term * term * value
        own[6] += term * term * value * value
    total = variance = 0.0
    for own in sums:
        if own[0] > 1:
            mean, precision = own[1] / own[0], 1 / ((own[0] + _PRIOR) * (own[0] + _PRIOR))
            product, squares = own[3] - mean * own[2], own[6] - mean * (2 * own[5] - mean * own[4])
            total += precision * (product * product - squares)
            variance += 2 * (1 - 1 / own[0]) * (precision * squares) * (precision * squares)
    return total / np.sqrt(variance) if variance > 0 else 0.0
