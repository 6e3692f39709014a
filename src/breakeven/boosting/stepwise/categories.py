"""Columns with more categories than bins: each tree gets its own grouping of them.

Before a tree, the gradients are summed by category. The categories are ordered by their Newton
step, and neighbours share a bin. A threshold on those bins is Fisher's best split of the root, and
moves thousands of categories at once. The tree itself sees one more column of bytes, so the other
columns cost no more than before.

Ordering categories by their own gradients would also fit their noise. So their effects get a
Laplace prior, whose variance is estimated from the data as in a random-effects model. That prior is
an L1 penalty: a category whose gradient sum is within the penalty needs no more change. Such
categories take the middle bins, in random order. If the categories differ no more than chance
allows, all do, and the column is no more tempting than any other noise.

A tree may also sort the bins afresh at a node, which finds interactions with other columns. That
split pays for its freedom: `TreeSettings.group_penalty` is about what noise would gain from it.
"""

import math
from typing import NamedTuple

import numpy as np

from breakeven.boosting.stepwise.sums import KeySummer, KeySums
from breakeven.boosting.structs import MISSING_BIN
from breakeven.cpu.jit import compiled
from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import Array, HostArray

K = dict(z=3.0, l1=1.414, pen=1.0, minrows=2, boost=4.0, smooth=1.0, decay=1.0)
_N_LEVELS = 1024  # of each sign, in the counting sort of the categories


class GroupedColumn(NamedTuple):
    """A column whose categories are grouped anew for each tree."""

    keys: Array  # [row]: 1 more than its category's index, or 0 if it is missing
    n_categories: int


class Grouping(NamedTuple):
    """The groups for one output in one round."""

    bins: dict[int, HostArray]  # for each column, the bin of each key
    penalty: float  # as in `TreeSettings`


class CategoryGrouper:
    """Groups the categories of some columns, and remembers how much each column's effects vary."""

    def __init__(self, columns: dict[int, GroupedColumn], min_rows: int, key: int) -> None:
        self._columns, self._min_rows, self._key = columns, max(min_rows, K["minrows"]), key
        # The trees remove the effects from the gradients, so the largest estimate so far is kept.
        self._variances: dict[tuple[int, int], float] = {}

    def group(self, summer: KeySummer, is_training: Array, round_: int, output: int) -> Grouping:
        bins, noises = {}, []
        for column, (keys, n_categories) in self._columns.items():
            sums = summer(keys, n_categories + 1, is_training)
            mean, noise, variance, error = _estimate_variances(sums)
            variance = max(
                variance - K["z"] * error, K["decay"] * self._variances.get((column, output), 0.0)
            )
            self._variances[column, output] = variance
            key = mix(mix(mix(self._key, round_), output), column)
            l1 = K["l1"] * noise / math.sqrt(variance) if variance else math.inf
            l2 = K["smooth"] * noise / variance if variance else 0.0
            bins[column] = _assign_bins(sums, mean, l1, l2, self._min_rows, key, K["boost"])
            noises.append(noise)
        return Grouping(bins, K["pen"] * max(noises))


@compiled
def _estimate_variances(sums: KeySums) -> tuple[float, float, float, float]:
    """Estimate a one-way random-effects model by moments.

    Returns the mean gradient and the variance of the noise, both per unit of hessian, and then the
    variance of the categories' effects with its standard error.
    """
    gradient = hessian = 0.0
    for key in range(len(sums.n_rows)):
        gradient, hessian = gradient + sums.gradients[key], hessian + sums.hessians[key]
    mean = gradient / hessian if hessian else 0.0
    noise = excess = squares = hessian = 0.0
    for key in range(1, len(sums.n_rows)):
        if (n := sums.n_rows[key]) > 1:
            g, h = sums.gradients[key], sums.hessians[key]
            by_chance = max(sums.squared_gradients[key] - g * g / n, 0.0) * n / (n - 1)
            excess += ((g - mean * h) ** 2 - by_chance) / h
            noise, squares, hessian = noise + by_chance, squares + (by_chance / h) ** 2, hessian + h
    if not hessian:
        return mean, 0.0, 0.0, 0.0
    return mean, noise / hessian, excess / hessian, np.sqrt(2 * squares) / hessian


@compiled
def _assign_bins(
    sums: KeySums, mean: float, l1: float, l2: float, min_rows: int, key: int, boost: float
) -> HostArray:
    """Give each key a bin, in the order of its penalised Newton step. A rare one is missing."""
    steps, largest, n_rows = np.zeros(len(sums.n_rows)), 0.0, 0.0
    for i in range(1, len(steps)):
        if sums.n_rows[i] >= min_rows:
            gradient = sums.gradients[i] - mean * sums.hessians[i]
            steps[i] = np.sign(gradient) * max(abs(gradient) - l1, 0.0) / (sums.hessians[i] + l2)
            largest, n_rows = max(largest, abs(steps[i])), n_rows + sums.n_rows[i]

    # A counting sort by level: negative steps, then zeros at random, then positive steps.
    levels, sizes = np.full(len(steps), -1), np.zeros(3 * _N_LEVELS)
    for i in range(1, len(steps)):
        if sums.n_rows[i] >= min_rows:
            level = int(np.sqrt(abs(steps[i]) / largest) * (_N_LEVELS - 1)) if steps[i] else 0
            levels[i] = 2 * _N_LEVELS + level if steps[i] > 0 else _N_LEVELS - 1 - level
            if not steps[i]:
                levels[i] = _N_LEVELS + int(uniform(key, i) * _N_LEVELS)
            sizes[levels[i]] += min(sums.n_rows[i], n_rows / MISSING_BIN) * (
                boost if steps[i] else 1
            )

    bin_of_level, total, before = np.empty(len(sizes), np.uint8), 0.0, 0.0
    for size in sizes:
        total += size
    for level, size in enumerate(sizes):
        position = (before + size / 2) / total if total else 0.0
        bin_of_level[level] = int(position * (MISSING_BIN - 3)) + level // _N_LEVELS
        before += size
    bins = np.empty(len(steps), np.uint8)
    for i, level in enumerate(levels):
        bins[i] = bin_of_level[level] if level >= 0 else MISSING_BIN
    return bins
