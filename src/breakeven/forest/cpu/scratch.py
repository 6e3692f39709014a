"""One thread's scratch memory, and the rows of the node that it is working on."""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.forest.layout import (
    CANDIDATE,
    ENTRY,
    FEW_ROWS,
    MAX_SCALE_BITS,
    N_BINS,
    NODE,
    SET_BYTES,
    Data,
    Rules,
)
from breakeven.trees.arithmetic import power_of_two
from breakeven.utils.arrays import HostArray

GATHERED_COLUMNS = 8
COUNT, WEIGHT = 0, 1


class Tree(NamedTuple):
    entries: HostArray
    spare: HostArray
    counts: HostArray  # by row
    nodes: HostArray  # Only those in use take memory.
    sets: HostArray  # by node
    heap: HostArray


class Scratch(NamedTuple):
    columns: HostArray
    codes: HostArray  # of those columns, by entry of the node
    bins: HostArray  # by entry, as is the next
    weights: HostArray
    # By entry, for one output: its channel's place among those in the node, and its amount.
    places: HostArray
    amounts: HostArray
    scale: HostArray  # one number, for the node's targets
    by_class: HostArray
    # Histograms, which are all zeros between uses.
    cells: HostArray  # [bin, (COUNT, WEIGHT)]
    sums: HostArray  # [place, bin]
    # By occupied bin, for the cut after it.
    occupied: HostArray
    left_cells: HostArray
    left_sums: HostArray
    scores: HostArray
    # By category.
    means: HostArray
    ranks: HostArray
    best: HostArray
    # For `Lists`: each row's position among the entries, the listed ones, and the node's totals.
    positions: HostArray
    listed: HostArray
    totals: HostArray  # by place, and last the weight


def new_scratch(rules: Rules) -> tuple[Tree, Scratch]:
    n_entries = min(rules.n_draws or rules.n_rows, rules.n_rows)
    n_leaves = min(rules.most_leaves or n_entries, n_entries)
    entries, spare = np.empty((2, n_entries), ENTRY)
    tree = Tree(
        entries,
        spare,
        counts=np.empty(rules.n_rows, np.int32),
        nodes=np.empty(2 * n_leaves, NODE),
        sets=np.empty((2 * n_leaves, SET_BYTES), np.uint8),
        heap=np.empty(n_leaves + 1, np.int64),
    )
    return tree, Scratch(
        columns=np.empty(GATHERED_COLUMNS, np.int64),
        codes=np.empty((GATHERED_COLUMNS, n_entries + FEW_ROWS), np.uint16),
        bins=np.empty(n_entries + FEW_ROWS, np.uint8),
        weights=np.empty(n_entries, np.int64),
        places=np.zeros(n_entries, np.uint32),
        amounts=np.empty(n_entries, np.int64),
        scale=np.ones(1),
        by_class=np.zeros(rules.n_classes, np.int64),
        cells=np.zeros((N_BINS, 2), np.int64),
        sums=np.zeros((min(max(rules.n_classes, 1), n_entries), N_BINS), np.int64),
        occupied=np.empty(N_BINS, np.uint8),
        left_cells=np.empty((2, N_BINS)),
        left_sums=np.empty(N_BINS),
        scores=np.empty(N_BINS),
        means=np.empty(N_BINS),
        ranks=np.empty(N_BINS, np.int64),
        best=np.zeros(1, CANDIDATE),
        positions=np.zeros(rules.n_rows, np.uint32),
        listed=np.empty(n_entries, np.uint32),
        totals=np.empty(max(rules.n_classes, 1) + 1, np.int64),
    )


@compiled_inline
def target_of(data: Data, entry: Any, output: int) -> float:
    return data.targets[output, np.uint32(entry["row"])] if output else entry["target"]


@compiled_helper
def scale_of(rules: Rules, data: Data, entries: HostArray, output: int) -> float:
    """The largest power of two at which those targets keep within `target_bits`."""
    exponent: Integer = 0
    for i in range(len(entries)):
        distance = abs(target_of(data, entries[i], output) - data.origins[output])
        exponent = max(exponent, np.float64(distance).view(np.int64) >> 52)
    return power_of_two(min(rules.target_bits + 1022 - exponent, MAX_SCALE_BITS))


@compiled_inline
def amount_of(data: Data, entry: Any, output: int, scale: float) -> int:
    scaled = (target_of(data, entry, output) - data.origins[output]) * scale
    return int(np.rint(entry["weight"] * scaled))


@compiled_inline
def offset_of(rules: Rules, column: int) -> int:
    """In the flat codes, of the column's first."""
    bits = rules.stripe_bits
    return ((column >> bits) * rules.n_rows << bits) + (column & (1 << bits) - 1)


@compiled_helper
def is_constant(data: Data, entries: HostArray, output: int) -> bool:
    first = target_of(data, entries[0], output)
    for i in range(1, len(entries)):  # noqa: SIM110 (Numba has no generators)
        if target_of(data, entries[i], output) != first:
            return False
    return True


@compiled_helper
def weigh_classes(
    data: Data, entries: HostArray, output: int, by_class: HostArray
) -> tuple[int, int]:
    """Returns the range of `by_class` that the caller must clear."""
    lowest, highest = len(by_class), 0
    for i in range(len(entries)):
        channel = int(target_of(data, entries[i], output))
        by_class[np.uint64(channel)] += entries[i]["weight"]
        lowest, highest = min(lowest, channel), max(highest, channel)
    return lowest, highest + 1


@compiled_helper
def load_output(rules: Rules, data: Data, entries: HostArray, output: int, scratch: Scratch) -> int:
    """Fill `places` and `amounts`. Returns the number of channels in the node."""
    if not rules.n_classes:
        for i in range(len(entries)):
            scratch.amounts[i] = amount_of(data, entries[i], output, scratch.scale[0])
        return 1
    by_class, n_present = scratch.by_class, 0
    start, stop = weigh_classes(data, entries, output, by_class)
    for channel in range(start, stop):
        by_class[channel], n_present = n_present, n_present + (by_class[channel] > 0)
    for i in range(len(entries)):
        scratch.places[i] = by_class[np.uint32(target_of(data, entries[i], output))]
        scratch.amounts[i] = entries[i]["weight"]
    by_class[start:stop] = 0
    return n_present
