"""From the decision values of all pairs of classes to one answer. Pairs run (0, 1), (0, 2), ..."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from breakeven.utils.arrays import FLOAT64, Array, HostArray


def pair_table(n_classes: int) -> HostArray:
    """[class, row of `dual_coef_`]: the pair that those coefficients belong to."""
    if n_classes == 1:
        return np.zeros((1, 1), np.int64)
    numbers = np.zeros((n_classes, n_classes), np.int64)
    numbers[np.triu_indices(n_classes, 1)] = np.arange(n_classes * (n_classes - 1) // 2)
    return (numbers + numbers.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


def against_later(n_classes: int) -> Iterator[tuple[int, slice]]:
    """Each class, and its pairs with the classes after it."""
    start = 0
    for first in range(n_classes - 1):
        yield first, slice(start, start := start + n_classes - 1 - first)


def most_voted(xp: Any, values: Array, n_classes: int) -> Array:
    """The first of the classes that win most pairs."""
    wins = (values > 0).T.astype(np.int32, order="C")
    return _totals(xp, wins, 1 - wins, n_classes).argmax(axis=0)[:, None]


def one_against_rest(xp: Any, values: Array, n_classes: int) -> Array:
    """scikit-learn's: votes, plus confidences squeezed so that they only break ties."""
    margins = values.T.astype(FLOAT64, order="C")
    wins = (margins >= 0).astype(np.int32)
    confidences = _totals(xp, margins, -margins, n_classes)
    return (_totals(xp, wins, 1 - wins, n_classes) + confidences / (3 * (abs(confidences) + 1))).T


def _totals(xp: Any, for_first: Array, for_second: Array, n_classes: int) -> Array:
    totals = xp.zeros((n_classes, for_first.shape[1]), for_first.dtype)
    for first, pairs in against_later(n_classes):
        totals[first] += for_first[pairs].sum(axis=0, dtype=totals.dtype)
        totals[first + 1 :] += for_second[pairs]
    return totals
