"""One-vs-one classification: the order of the pairs of classes, and their votes.

Pairs are numbered as in LIBSVM: (0, 1), (0, 2), ..., (1, 2), ... Decision values have a column for
each pair, and a positive value is a vote for the pair's first class. `xp` is `Memory.xp`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from breakeven.utils.arrays import FLOAT64, Array, HostArray


def pair_table(n_classes: int) -> HostArray:
    """For each class, its pairs with the other classes in turn. The rows of `dual_coef_` match.

    Three classes give [[0, 1], [0, 2], [1, 2]].
    """
    if n_classes == 1:
        return np.zeros((1, 1), np.int64)
    numbers = np.zeros((n_classes, n_classes), np.int64)
    numbers[np.triu_indices(n_classes, 1)] = np.arange(n_classes * (n_classes - 1) // 2)
    return (numbers + numbers.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


def pairs_by_first_class(n_classes: int) -> Iterator[tuple[int, slice]]:
    """Yield each class but the last, and the range of the pairs in which it is the first."""
    start = 0
    for first in range(n_classes - 1):
        yield first, slice(start, start := start + n_classes - 1 - first)


def majority_vote(xp: Any, values: Array, n_classes: int) -> Array:
    """The class that wins most pairs, for each row. A tie goes to the earlier class."""
    wins = xp.ascontiguousarray(xp.greater(values, 0).T, np.int32)
    return xp.argmax(_sum_by_class(xp, wins, xp.subtract(1, wins), n_classes), axis=0)


def to_one_vs_rest(xp: Any, values: Array, n_classes: int) -> Array:
    """scikit-learn's "ovr" scores: votes, plus confidences so small that they only break ties."""
    margins = values.T.astype(FLOAT64, order="C")
    wins = (margins >= 0).astype(np.int32)
    votes = _sum_by_class(xp, wins, 1 - wins, n_classes)
    confidences = _sum_by_class(xp, margins, -margins, n_classes)
    return (votes + confidences / (3 * (abs(confidences) + 1))).T


def _sum_by_class(xp: Any, for_first: Array, for_second: Array, n_classes: int) -> Array:
    """Credit the two classes of each pair. The inputs are [pair, row], and the sum [class, row]."""
    totals = xp.zeros((n_classes, for_first.shape[1]), for_first.dtype)
    for first, pairs in pairs_by_first_class(n_classes):
        xp.add(totals[first], xp.sum(for_first[pairs], axis=0), out=totals[first])
        xp.add(totals[first + 1 :], for_second[pairs], out=totals[first + 1 :])
    return totals
