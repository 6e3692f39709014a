"""Categorical splits. The twin of cuda/categories.cuh.

A node sorts a column's categories by their mean target, and the splitter cuts that order as if it
were numeric. For one regression target or two classes, the best subset is such a cut (Fisher's
method). With more outputs or classes, the node sorts by one that it draws.
"""

from typing import Any

from breakeven.cpu.jit import compiled_helper, compiled_inline
from breakeven.forest import structs
from breakeven.forest.cpu.scratch import WEIGHT, Scratch
from breakeven.forest.cpu.targets import amount_of, target_of
from breakeven.forest.structs import MISSING, ForestData, ForestParams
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
) -> int:
    """Replace each sample's category by its position in the order. Return how many there are.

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
            if not params.n_classes:
                sums[category] += amount_of(data, samples[i], output, scratch.scale[0])
            elif target_of(data, samples[i], output) == chosen & 0xFFFFFFFF:
                sums[category] += samples[i]["weight"]
    present, means, n_present = scratch.occupied, scratch.category_means, 0
    for category in range(max_category + 1):
        if weights[category]:
            drawn = uniform(key, structs.CATEGORY_DRAW + category)
            means[n_present] = drawn if params.random_splits else sums[category] / weights[category]
            present[n_present] = category
            weights[category], sums[category], n_present = 0, 0, n_present + 1
    scratch.category_order[:] = -1
    for i in range(n_present):
        position = 0
        for other in range(n_present):
            position += (means[other] < means[i]) | ((means[other] == means[i]) & (other < i))
        scratch.category_order[present[i]] = position
    for i in range(len(categories)):
        if categories[i] != MISSING:
            categories[i] = scratch.category_order[categories[i]]
    return n_present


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
