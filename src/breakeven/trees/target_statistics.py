"""Target statistics, which describe each of a column's many categories by its rows' mean target.

Three things keep rare categories from overfitting:

- A training row's statistic comes from the other folds, so it does not hold the row's own target.
- Each mean is shrunk towards the overall mean, by as much as the data call for (empirical Bayes).
- A column has no statistics if its categories differ no more than by chance, both in their means
  and in their interactions with other columns.

No step calls BLAS, LAPACK or SciPy's sparse products, whose bits depend on the processor.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from breakeven.cpu.jit import compiled
from breakeven.trees.interactions import strongest_products
from breakeven.trees.rng import uniform
from breakeven.utils.arrays import HostArray

_N_FOLDS, _FOLD_KEY = 10, 0  # The key is fixed, so that fits with any seed can share statistics.
_CLIPPED_FRACTION = 0.001  # at each end
_MAX_CHANNELS = 64  # More classes or outputs than this are summed into this many.
_MAX_COMPONENTS, _MIN_Z_SCORE = 16, 4.0
_N_INTERACTING, _MAX_INTERACTIONS = 3, 4  # the components that are tried, and the products kept
# The test is tried with these prior weights. Small ones detect differences among rare categories,
# and large ones among frequent categories.
_TESTED_PRIORS = 1.0, 30.0, 1000.0
_MIN_PRIOR, _N_PRIOR_STEPS, _N_SQUARINGS = 1e-3, 5, 16
_N_COVARIATE_BINS, _N_BACKFITS = 32, 3
# A covariate must explain this fraction of the variance, and this multiple of what chance would.
_MIN_EXPLAINED, _MIN_F_RATIO = 0.005, 4.0


class Statistics(NamedTuple):
    """A column's statistics, which have a component for each direction in which targets differ."""

    by_category: HostArray  # [category, component]; the last is for missing and unknown values
    by_row: HostArray  # [row, component]; out of fold


class Targets(NamedTuple):
    """The training rows' targets, with a channel for each class or output."""

    channels: Any  # a sparse matrix of [row, channel]
    weights: HostArray  # They sum to the effective number of rows.
    folds: HostArray
    covariates: Sequence[HostArray]  # other columns, as small bin indices

    @classmethod
    def of(
        cls,
        y: HostArray,
        n_classes: int,
        weights: HostArray | None = None,
        covariates: Sequence[HostArray] = (),
    ) -> Self:
        """`y` is [output, row]. It holds numbers, or classes numbered across all the outputs."""
        n_outputs, n_rows = y.shape
        weights = np.ones(n_rows) if weights is None else weights / weights.max()
        weights = weights * (weights.sum() / np.square(weights).sum())
        if n_classes == 2 and n_outputs == 1:  # One class says as much as both.
            y, n_classes = y.astype(np.float64), 0
        if n_classes:
            values, channels = np.ones(y.shape), y
        else:
            values, channels = _clip_and_scale(y, weights > 0), np.indices(y.shape)[0]
        cells = np.tile(np.arange(n_rows), n_outputs), channels.ravel() % _MAX_CHANNELS
        shape = n_rows, min(n_classes or n_outputs, _MAX_CHANNELS)
        matrix = scipy.sparse.csr_array((values.ravel(), cells), shape)
        return cls(matrix, weights, _draw_folds(n_rows), covariates)


def covariate_bins(ranks: HostArray) -> HostArray:
    """Group a numeric column's ranks into a few bins, with about equally many rows in each."""
    counts = np.bincount(ranks)
    middles = np.cumsum(counts) - counts / 2
    return (middles * (_N_COVARIATE_BINS / len(ranks))).astype(np.uint8)[ranks]


def fit_statistics(indices: HostArray, n_categories: int, targets: Targets) -> Statistics:
    """Compute a column's statistics from each row's category index, which is -1 if it is missing.

    A row whose category occurs in no other fold counts as missing, as an unknown category does in
    a prediction. So the statistic of missing values is learnt from both kinds of row.
    """
    weights, unknown = targets.weights, n_categories
    indices = np.where((indices < 0) | (weights == 0), unknown, indices).astype(np.int64)
    cells, shape = indices * _N_FOLDS + targets.folds, (n_categories + 1, _N_FOLDS)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    n_rows = counts.sum(axis=1)
    is_alone = (counts.max(axis=1) == n_rows)[indices] & (indices != unknown)
    # Categories of one row say nothing on their own, but together they may differ from the rest.
    pooled = np.where(n_rows[indices] == 1, unknown, indices)

    def sum_by_fold(values: HostArray) -> HostArray:
        sums = np.bincount(cells, values, np.prod(shape)).reshape(shape)
        sums[unknown] += np.bincount(targets.folds[is_alone], values[is_alone], _N_FOLDS)
        return sums

    fold_weights = sum_by_fold(weights)
    sizes = fold_weights.sum(axis=1, keepdims=True)
    by_category, by_row = [np.empty((shape[0], 0))], [np.empty((len(indices), 0))]
    for residuals, prior in _signals(pooled, targets):
        fold_sums = sum_by_fold(weights * residuals)
        sums = fold_sums.sum(axis=1, keepdims=True)
        means = sums / (sizes + prior)
        by_category.append(np.where(n_rows[:, None] > 0, means, means[unknown]))
        means = (sums - fold_sums) / (sizes - fold_weights + prior)
        by_row.append(means[np.where(is_alone, unknown, indices), targets.folds, None])
    return Statistics(np.hstack(by_category), np.hstack(by_row))


def _signals(indices: HostArray, targets: Targets) -> Iterator[tuple[HostArray, float]]:
    """Yield values for the rows whose means differ by category, each with its prior weight.

    The first are components of the targets, and the rest are their interactions with covariates.
    """
    weights, leading, has_ended = targets.weights, list[HostArray](), False
    # The best of many directions differs more by chance: this is the edge of a random spectrum.
    min_z_score = _MIN_Z_SCORE + np.sqrt(2 * (targets.channels.shape[1] - 1))
    for projected in _principal_components(indices, targets):
        residuals = additive_residuals(projected, targets)
        leading += [residuals][: _N_INTERACTING - len(leading)]
        if not has_ended and (prior := prior_weight(indices, residuals, weights, min_z_score)):
            yield residuals, prior
        else:
            has_ended = True
        if has_ended and len(leading) == _N_INTERACTING:
            break
    min_z_score = _MIN_Z_SCORE + np.sqrt((len(leading) * len(targets.covariates)).bit_length()) / 2
    arguments = leading, targets.covariates, weights, _MAX_INTERACTIONS, min_z_score
    for products in strongest_products(indices, *arguments):
        if prior := prior_weight(indices, products, weights, min_z_score):
            yield products, prior


def _clip_and_scale(y: HostArray, is_used: HostArray) -> HostArray:
    """Bring the targets between 0 and 1. They are clipped, or one outlier would hide all else."""
    levels = 0, _CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION, 1
    least, low, high, most = np.quantile(y[:, is_used], levels, 1, method="nearest", keepdims=True)
    low, high = np.where(low < high, (low, high), (least, most))
    return (y.clip(low, high) - low) / ((high - low).max() or 1)


@compiled
def _draw_folds(n_rows: int) -> HostArray:
    folds = np.empty(n_rows, np.uint8)
    for row in range(n_rows):
        folds[row] = int(uniform(_FOLD_KEY, row) * _N_FOLDS)
    return folds


def _principal_components(indices: HostArray, targets: Targets) -> Iterator[HostArray]:
    """Yield the targets projected on each direction in which categories differ, largest first."""
    channels, weights, n_channels = targets.channels, targets.weights, targets.channels.shape[1]
    if n_channels == 1:
        yield channels.toarray()[:, 0]
        return
    covariance = _between_covariance(indices, channels, weights)
    # The shift makes every eigenvalue positive, so that the power method finds the largest.
    remaining = covariance + 2 * abs(covariance).sum(axis=1).max() * np.eye(n_channels)
    for _ in range(min(n_channels, _MAX_COMPONENTS) if covariance.any() else 0):
        power = remaining
        for _ in range(_N_SQUARINGS):
            power = power / abs(power).max()
            power = (power[:, :, None] * power).sum(axis=1)
        direction = power[power.diagonal().argmax()]
        direction = direction / np.sqrt(np.square(direction).sum())
        yield _times_vector(channels, direction)
        image = (remaining * direction).sum(axis=1)
        remaining = remaining - np.outer(image, image) / (image * direction).sum()


def _between_covariance(indices: HostArray, channels: Any, weights: HostArray) -> HostArray:
    """The covariance of the targets of two different rows of one category, up to a factor."""
    mean = _times_vector(channels.T, weights) / weights.sum()
    sizes = np.bincount(indices, weights)
    members = scipy.sparse.csr_array((weights, (indices, np.arange(len(indices)))))
    means = (_product(members, channels) - np.outer(sizes, mean)) / (sizes[:, None] + 1)
    # The product of these means also pairs each row with itself, which is then subtracted.
    squares = np.square(weights / (sizes[indices] + 1))
    own = _product(channels.T, channels.multiply(squares[:, None]))
    cross = np.outer(_times_vector(channels.T, squares) - squares.sum() / 2 * mean, mean)
    return _product(means.T, means) - (own - cross - cross.T)


def _times_vector(matrix: Any, vector: HostArray) -> HostArray:
    return _product(matrix, vector[:, None])[:, 0]


def _product(left: Any, right: Any) -> HostArray:
    """Multiply sparse or dense matrices. On ARM, SciPy fuses each multiplication and addition."""
    out = np.zeros((left.shape[0], right.shape[1]))
    matrices = map(scipy.sparse.csr_array, (left, right))
    parts = [(m.indptr.astype(np.int64), m.indices.astype(np.int64), m.data) for m in matrices]
    _add_product(*parts[0], *parts[1], out)
    return out


@compiled
def _add_product(
    left_starts: HostArray,
    left_columns: HostArray,
    left_values: HostArray,
    right_starts: HostArray,
    right_columns: HostArray,
    right_values: HostArray,
    out: HostArray,
) -> None:
    for row in range(len(out)):
        for i in range(left_starts[row], left_starts[row + 1]):
            inner = left_columns[i]
            for j in range(right_starts[inner], right_starts[inner + 1]):
                out[row, right_columns[j]] += left_values[i] * right_values[j]


def additive_residuals(values: HostArray, targets: Targets) -> HostArray:
    """Subtract the mean, and an additive model of the covariates that matter, by backfitting.

    The model that uses the statistics sees those columns too, and their effects would make the
    means of rare categories noisy.
    """
    weights, total = targets.weights, targets.weights.sum()
    residuals = values - (weights * values).sum() / total
    if np.ptp(values) < np.sqrt(np.finfo(float).eps):  # Only rounding errors are left.
        return np.zeros(len(values))

    def bin_means(bins: HostArray) -> tuple[HostArray, HostArray]:
        sizes = np.bincount(bins, weights)
        return np.bincount(bins, weights * residuals) / (sizes + 1), sizes

    variance, gains = (weights * np.square(residuals)).sum() / total, {}
    for i, bins in enumerate(targets.covariates):
        means, sizes = bin_means(bins)
        gain, by_chance = (sizes * np.square(means)).sum(), np.count_nonzero(sizes)
        if gain > variance * max(_MIN_EXPLAINED * total, _MIN_F_RATIO * by_chance):
            gains[i] = gain
    for i in sorted(gains, key=gains.__getitem__, reverse=True) * _N_BACKFITS:
        residuals -= bin_means(targets.covariates[i])[0][targets.covariates[i]]
    return residuals - (weights * residuals).sum() / total


def prior_weight(
    indices: HostArray, residuals: HostArray, weights: HostArray, min_z_score: float
) -> float | None:
    """The variance within categories over that between them, or None if chance may explain it.

    The product of two residuals of one category has the variance between categories as its mean.
    The test divides the sum of such products by the root of the sum of their squares, so neither
    outliers nor rare classes mislead it.
    """

    def sum_over_pairs(values: HostArray) -> HostArray:
        return np.square(np.bincount(indices, values)) - np.bincount(indices, np.square(values))

    sizes, n_pairs = np.bincount(indices, weights), sum_over_pairs(weights)
    products = sum_over_pairs(weights * residuals)
    null_variances = 2 * sum_over_pairs(np.square(weights * residuals)).clip(0)

    def z_score(prior: float) -> float:
        precisions = 1 / np.square(sizes + prior)
        variance = (np.square(precisions) * null_variances).sum()
        return (precisions * products).sum() / np.sqrt(variance) if variance else 0.0

    if z_score(prior := max(_TESTED_PRIORS, key=z_score)) < min_z_score:
        return None
    variance = (weights * np.square(residuals)).sum() / weights.sum()
    for _ in range(_N_PRIOR_STEPS):
        precisions = 1 / np.square(sizes + prior)
        if (between := (precisions * products).sum() / (precisions * n_pairs).sum()) <= 0:
            break
        prior = max(float(variance / between) - 1, _MIN_PRIOR)
    return prior
