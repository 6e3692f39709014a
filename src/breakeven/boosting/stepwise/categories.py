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
split pays for its freedom: `TreeSettings.group_penalty` is a little more than noise would gain from
it. A category that interacts has gradients that vary more than the others', so those that vary most
get bins to themselves, as do the most frequent.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from breakeven.boosting.stepwise.sums import KeySummer, KeySums
from breakeven.boosting.structs import MISSING_BIN
from breakeven.cpu.jit import compiled, compiled_inline
from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import Array, HostArray

_MIN_ROWS = 2  # A single row cannot tell its category's effect from its own noise.
_STANDARD_ERRORS = 3  # The variance of the effects is taken this far below its estimate.
_MOVING_WEIGHT = 4  # Categories that need a change get this many times their share of the bins.
# A category gets a bin to itself from this z-score and these rows, but leaves some bins for groups.
_MIN_Z, _MIN_ROWS_ALONE, _MAX_ALONE = 0.5, 5, 224
_Z_PER_SHARE = 4  # Each bin's worth of rows adds this to a category's z-score.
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
        self._columns, self._min_rows, self._key = columns, max(min_rows, _MIN_ROWS), key
        # The trees remove the effects from the gradients, so the largest estimate so far is kept.
        self._variances = defaultdict[tuple[int, int], float](float)

    def group(self, summer: KeySummer, is_training: Array, round_: int, output: int) -> Grouping:
        bins, noises = {}, []
        for column, (keys, n_categories) in self._columns.items():
            sums = summer(keys, n_categories + 1, is_training)
            mean, noise, variance, error = _estimate_variances(sums)
            variance = max(variance - _STANDARD_ERRORS * error, self._variances[column, output])
            self._variances[column, output] = variance
            # These are the penalties of a Laplace and of a normal prior with that variance.
            l1 = noise * math.sqrt(2 / variance) if variance else math.inf
            l2 = noise / variance if variance else 0.0
            key = mix(mix(mix(self._key, round_), output), column)
            levels = _order_categories(sums, mean, l1, l2, self._min_rows, key)
            bins[column] = _assign_bins(levels, sums.n_rows, _most_varied(sums, levels, noise))
            noises.append(noise)
        return Grouping(bins, max(noises))


@compiled_inline
def _within_variance(sums: KeySums, key: int) -> float:
    """The variance that a category's gradient sum has by chance, from the spread of its rows."""
    gradient, n = sums.gradients[key], sums.n_rows[key]
    return max(sums.squared_gradients[key] - gradient * gradient / n, 0.0) * n / (n - 1)


@compiled
def _estimate_variances(sums: KeySums) -> tuple[float, float, float, float]:
    """Estimate a one-way random-effects model by moments.

    Returns the mean gradient and the variance of the noise, both per unit of hessian, and then the
    variance of the categories' effects with its standard error.
    """
    gradients, hessians, _, n_rows = sums
    mean = gradients.sum() / max(hessians.sum(), 1e-300)
    noise = excess = squares = hessian = 0.0
    for key in range(1, len(n_rows)):
        g, h, n = gradients[key], hessians[key], n_rows[key]
        if n > 1:
            by_chance = _within_variance(sums, key)
            excess += ((g - mean * h) ** 2 - by_chance) / h
            squares += (by_chance / h) ** 2
            noise, hessian = noise + by_chance, hessian + h
    if not hessian:
        return mean, 0.0, 0.0, 0.0
    return mean, noise / hessian, excess / hessian, np.sqrt(2 * squares) / hessian


@compiled
def _order_categories(
    sums: KeySums, mean: float, l1: float, l2: float, min_rows: int, key: int
) -> HostArray:
    """Round each category's penalised Newton step to a level, or give it -1 if it is too rare.

    Negative steps have the lowest third of the levels, and zeros are spread over the middle third.
    """
    steps, largest = np.zeros(len(sums.n_rows)), 0.0
    for i in range(1, len(steps)):
        if sums.n_rows[i] >= min_rows:
            gradient = sums.gradients[i] - mean * sums.hessians[i]
            steps[i] = np.sign(gradient) * max(abs(gradient) - l1, 0.0) / (sums.hessians[i] + l2)
            largest = max(largest, abs(steps[i]))
    levels = np.full(len(steps), -1)
    for i in range(1, len(steps)):
        if steps[i]:
            distance = int(np.sqrt(abs(steps[i]) / largest) * (_N_LEVELS - 1))
            levels[i] = 2 * _N_LEVELS + distance if steps[i] > 0 else _N_LEVELS - 1 - distance
        elif sums.n_rows[i] >= min_rows:
            levels[i] = _N_LEVELS + int(uniform(key, i) * _N_LEVELS)
    return levels


@compiled
def _most_varied(sums: KeySums, levels: HostArray, noise: float) -> HostArray:
    """Mark the categories that get bins to themselves."""
    ranks, counts = np.zeros(len(levels), np.int64), np.zeros(_N_LEVELS, np.int64)
    even_size = sums.n_rows.sum() / MISSING_BIN
    for i in range(len(levels) if noise else 0):
        if levels[i] >= 0 and sums.n_rows[i] >= _MIN_ROWS_ALONE:
            n = sums.n_rows[i]
            z = (_within_variance(sums, i) / noise / sums.hessians[i] - 1) * np.sqrt((n - 1) / 2)
            z += _Z_PER_SHARE * n / even_size
            ranks[i] = int((_N_LEVELS - 1) * (1 - _MIN_Z / z)) if z > _MIN_Z else 0
            counts[ranks[i]] += 1
    lowest, n_marked = _N_LEVELS, 0
    while lowest > 1 and n_marked + counts[lowest - 1] <= _MAX_ALONE:
        lowest, n_marked = lowest - 1, n_marked + counts[lowest - 1]
    return ranks >= lowest


@compiled
def _assign_bins(levels: HostArray, n_rows: HostArray, is_alone: HostArray) -> HostArray:
    """Give out bins in the order of the levels: one each to those alone, and the rest to groups."""
    sizes, n_alone = np.zeros(3 * _N_LEVELS), np.zeros(3 * _N_LEVELS, np.int64)
    max_size = n_rows.sum() / MISSING_BIN
    for i, level in enumerate(levels):
        if is_alone[i]:
            n_alone[level] += 1
        elif level >= 0:
            sizes[level] += min(n_rows[i], max_size) * (
                1 if level // _N_LEVELS == 1 else _MOVING_WEIGHT
            )

    group_bins, next_bins = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    n_groups, total = MISSING_BIN - 3 - n_alone.sum(), sizes.sum()
    before, group, group_bin, n_used = 0.0, -1, 0, 0
    for level, size in enumerate(sizes):
        # Steps of different signs never share a group.
        number = int((before + size / 2) / max(total, 1.0) * n_groups) + level // _N_LEVELS
        if size and number != group:
            group, group_bin, n_used = number, n_used, n_used + 1
        group_bins[level], next_bins[level] = group_bin, n_used
        before, n_used = before + size, n_used + n_alone[level]

    bins = np.full(len(levels), MISSING_BIN, np.uint8)
    for i, level in enumerate(levels):
        if level >= 0:
            bins[i] = next_bins[level] if is_alone[i] else group_bins[level]
            next_bins[level] += is_alone[i]
    return bins
