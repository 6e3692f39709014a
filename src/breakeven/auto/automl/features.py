"""Choosing the categories, and the pairs of them, that get target statistics."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from breakeven.auto.category_statistics import CategoryStatistics, combined_keys
from breakeven.trees.target_statistics import (
    Targets,
    additive_residuals,
    fit_statistics,
    prior_weight,
)
from breakeven.utils.arrays import FLOAT32, HostArray
from breakeven.utils.threads import raise_if_cancelled

# Trees find the effects of fewer categories, or of fewer combinations of two, by themselves.
_MIN_CATEGORIES, _MIN_COMBINATIONS = 5, 100
_MAX_PAIRED_FEATURES, _MAX_PAIRS, _MAX_COMPONENTS = 10, 8, 4
_N_TESTED_CLASSES, _MAX_TESTED_ROWS, _MIN_Z_SCORE = 2, 200_000, 4.0


def learn_statistics(
    X: HostArray, y: HostArray, weights: HostArray | None, n_classes: int, categorical: list[int]
) -> tuple[list[CategoryStatistics], list[HostArray]]:
    """Return the statistics that show a signal, and the values of each for these rows.

    Those values are out of fold, so that no row's own target has a part in them.
    """
    sizes = {i: len(np.unique(X[:, i])) for i in categorical}
    chosen: list[tuple[int, ...]] = [(i,) for i in categorical if sizes[i] >= _MIN_CATEGORIES]
    if not chosen:
        return [], []
    widest = sorted(categorical, key=sizes.__getitem__, reverse=True)[:_MAX_PAIRED_FEATURES]
    pairs = [(a, b) for a, b in combinations(widest, 2) if sizes[a] * sizes[b] >= _MIN_COMBINATIONS]
    if pairs:
        sample = slice(None, None, -(-len(y) // _MAX_TESTED_ROWS))
        sampled = Targets.of(
            y[None, sample], n_classes, None if weights is None else weights[sample]
        )
        chosen += [pair for _, pair in sorted(_interacting(X[sample], pairs, sampled))[:_MAX_PAIRS]]

    targets, statistics, by_row = Targets.of(y[None], n_classes, weights), [], []
    for features in chosen:
        raise_if_cancelled()
        keys, indices = np.unique(combined_keys(X, features), return_inverse=True)
        table, values = (
            own[:, :_MAX_COMPONENTS].astype(FLOAT32)
            for own in fit_statistics(indices, len(keys), targets)
        )
        if table.size:
            statistics.append(CategoryStatistics(features, keys, table))
            by_row.append(values)
    return statistics, by_row


def _interacting(
    X: HostArray, pairs: list[tuple[int, int]], targets: Targets
) -> Iterator[tuple[float, tuple[int, int]]]:
    """Yield the pairs that explain more than their parts, each after the noise over that signal."""
    features = sorted({feature for pair in pairs for feature in pair})
    targets = targets._replace(
        covariates=[combined_keys(X, [i]).astype(np.int64) for i in features]
    )
    commonest = np.argsort(-targets.channels.sum(axis=0), kind="stable")[:_N_TESTED_CLASSES]
    residuals = [additive_residuals(y, targets) for y in targets.channels[:, commonest].toarray().T]
    for pair in pairs:
        raise_if_cancelled()
        keys, indices = np.unique(combined_keys(X, pair), return_inverse=True)
        ratios = (prior_weight(indices, own, targets.weights, _MIN_Z_SCORE) for own in residuals)
        if len(keys) >= _MIN_COMBINATIONS and (ratio := min(filter(None, ratios), default=None)):
            yield ratio, pair
