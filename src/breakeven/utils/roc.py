"""The ROC curve of weighted rows, on the host."""

from typing import Any

import numpy as np

from breakeven.utils.arrays import HostArray


def curve_steps(y: HostArray, scores: HostArray, weights: HostArray | None) -> tuple[Any, Any]:
    """The weight of the positives and of the negatives at each distinct score, highest first."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    weights = np.ones(len(y)) if weights is None else weights
    return np.bincount(ranks, y * weights), np.bincount(ranks, (1 - y) * weights)


def auc_on_host(y: HostArray, scores: HostArray, weights: HostArray | None) -> float:
    """The weighted fraction of (positive, negative) pairs that are in order. A tie counts half."""
    positives, negatives = curve_steps(y, scores, weights)
    # The last bits of a BLAS product would depend on the processor.
    n_ordered = np.sum(negatives * (positives.cumsum() - positives / 2))
    return n_ordered / (positives.sum() * negatives.sum())
