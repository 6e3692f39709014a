"""Categorical splits. The twin of cuda/categories.cuh.

A node sorts a column's categories by their mean target, and the splitter cuts that order as if it
were numeric. For one regression target or two classes, the best subset is such a cut (Fisher's
method). With more outputs or classes, the node sorts by one that it draws.

The best of so many subsets gains much even from noise, and would beat every other column in a small
node. So in that contest the gain of a split of many categories is multiplied by

    1 - (categories - 1) * variance of the samples / sum of squares between the categories

which is the share of their differences that chance does not explain, as in James-Stein shrinkage.
"""

from typing import Any

import numpy as np

from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.forest import structs
from breakeven.forest.cpu.scratch import WEIGHT, Scratch
from breakeven.forest.cpu.targets import amount_of, target_of
from breakeven.forest.structs import (
    MAX_UNSHRUNK_CATEGORIES,
    MISSING,
    SHRINKAGE_UNITS,
    ForestData,
    ForestParams,
)
from breakeven.trees.rng import mix, uniform
from breakeven.utils.arrays import HostArray


@compiled_helper
def order_categories(
    params: ForestParams,
    data: ForestData,
    key: int,
    samples: HostArray,
    categories: HostArray,
    max_category: int,
    scratch: Scratch,
) -> tuple[int, float]:
    """Replace each sample's category by its position in the order.

    Return the number of categories, and the factor that shrinks the gain.
    A classifier sorts by the frequency of a random sample's class. Extra trees sort at random.
    """
    output = int(uniform(key, structs.OUTPUT_DRAW) * params.n_outputs)
    # The random sample is the one with the lowest hash, which does not depend on their order.
    # Its class is kept in the low 32 bits.
    chosen, class_key = 2**63 - 1, mix(key, structs.CLASS_DRAW)
    for i in range(len(samples) if params.n_classes else 0):
        row_hash = mix(class_key, samples[i]["row"]) & 0x7FFFFFFF00000000
        chosen = min(chosen, row_hash | int(target_of(data, samples[i], output)))
    weights, sums = scratch.histogram[:, WEIGHT], scratch.sums[0]
    for i in range(len(samples)):
        category = categories[i]
        if category != MISSING:
            weights[category] += samples[i]["weight"]
            sums[category] += _sorted_amount(params, data, samples[i], output, chosen, scratch)
    present, means, n_present = scratch.occupied, scratch.category_means, 0
    for category in range(max_category + 1):
        if weights[category]:
            drawn = uniform(key, structs.CATEGORY_DRAW + category)
            means[n_present] = drawn if params.random_splits else sums[category] / weights[category]
            present[n_present], n_present = category, n_present + 1

    by_chance: Integer = 0
    if n_present > MAX_UNSHRUNK_CATEGORIES and not params.random_splits:
        mean, factor = _chance_factor(weights, present[:n_present], means)
        for i in range(len(samples)):
            if categories[i] != MISSING:
                amount = _sorted_amount(params, data, samples[i], output, chosen, scratch)
                excess = amount - mean * samples[i]["weight"]
                by_chance += np.int64(min(excess * excess * factor, 1.0) * SHRINKAGE_UNITS)

    scratch.category_order[:] = -1
    for i in range(n_present):
        position = weights[present[i]] = sums[present[i]] = 0
        for other in range(n_present):
            position += (means[other] < means[i]) | ((means[other] == means[i]) & (other < i))
        scratch.category_order[present[i]] = position
    for i in range(len(categories)):
        if categories[i] != MISSING:
            categories[i] = scratch.category_order[categories[i]]
    shrinkage = max(SHRINKAGE_UNITS - by_chance, structs.MIN_SHRINKAGE_UNITS) / SHRINKAGE_UNITS
    return n_present, shrinkage


@compiled_inline
def _sorted_amount(
    params: ForestParams, data: ForestData, sample: Any, output: int, chosen: int, scratch: Scratch
) -> int:
    """The sample's amount in the channel that the node sorts by."""
    if not params.n_classes:
        return amount_of(data, sample, output, scratch.scale[0])
    return int(sample["weight"]) * (target_of(data, sample, output) == chosen & 0xFFFFFFFF)


@compiled_inline
def _chance_factor(weights: HostArray, present: HostArray, means: HostArray) -> tuple[float, float]:
    """Return the node's mean, and what turns a sample's squared excess into a share of chance."""
    weight = total = between = 0.0
    for i in range(len(present)):
        weight, total = weight + weights[present[i]], total + weights[present[i]] * means[i]
    mean = total / weight
    for i in range(len(present)):
        between += weights[present[i]] * ((means[i] - mean) * (means[i] - mean))
    # Amounts are integers, so adding 1 only keeps the factor finite.
    return mean, (len(present) - 1) / (weight * between + 1)


@compiled_inline
def write_bitset(split: Any, category_order: HostArray) -> None:
    """Mark the categories that go left. Those absent from the node go with the missing values."""
    for byte in range(structs.BITSET_BYTES):
        bits = 0
        for bit in range(8):
            position = category_order[8 * byte + bit]
            goes_left = split["missing_left"] != 0 if position < 0 else position <= split["cut"]
            bits |= goes_left << bit
        split["bitset"][byte] = bits
