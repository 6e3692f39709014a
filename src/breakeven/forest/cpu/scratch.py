"""The memory in which one thread grows trees. It is allocated once, and reused for every tree."""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.team import Member
from breakeven.forest import structs
from breakeven.forest.cpu.sparse import SparseColumns
from breakeven.forest.structs import BITSET_BYTES, N_BINS, SMALL_NODE, ForestData, ForestParams
from breakeven.utils.arrays import HostArray

COLUMNS_PER_GATHER = 8
COUNT, WEIGHT = 0, 1
# A sample in the order of the targets. `index` is its place in the node, and `next` is the position
# of another sample in its bin, or -1.
SORTED_SAMPLE = np.dtype(
    [("target", "i8"), ("index", "i4"), ("weight", "u4"), ("bin", "i4"), ("next", "i4")]
)


class TreeBuffers(NamedTuple):
    """The tree that is being built."""

    samples: HostArray
    spare: HostArray  # for the samples that go right, while a node is partitioned
    counts: HostArray  # by row: how often it was drawn
    nodes: HostArray  # Pages that no node reaches take no memory.
    bitsets: HostArray  # by node
    gaps: HostArray  # [node, (below, above)]: the ranks on either side of its cut
    bounds: HostArray  # [node, (lower, upper)], with monotonic constraints
    frontier: HostArray


class Scratch(NamedTuple):
    """The buffers for finding the split of one node."""

    columns: HostArray  # the candidate columns that were gathered last
    ranks: HostArray  # [gathered column, sample]
    # By sample. The last two are for one output, and channels are numbered within the node.
    bins: HostArray
    weights: HostArray
    channels: HostArray
    amounts: HostArray
    scale: HostArray  # one number: the scale of the node's targets
    bounds: HostArray  # the node's
    # These three are all zeros between uses.
    class_weights: HostArray  # by channel
    histogram: HostArray  # [bin, (COUNT, WEIGHT)]
    sums: HostArray  # [channel, bin]
    # The bins that are not empty, and for each, the statistics of the cut after it.
    occupied: HostArray
    left_totals: HostArray  # [(COUNT, WEIGHT), cut]
    left_sums: HostArray
    scores: HostArray
    side_values: HostArray  # [side, cut]: each side's scaled value, with monotonic constraints
    category_means: HostArray
    category_order: HostArray  # by category: its position in the node's order, or -1
    best: HostArray  # one `SplitRecord`
    sorted_samples: HostArray  # [output, position], for absolute error
    # For sparse input.
    positions: HostArray  # by row: its index among the node's samples, if it is one of them
    nonzero: HostArray  # the samples that are not zero in the current column
    totals: HostArray  # the node's sum in each channel, with its weight last


class ForestSplitter(NamedTuple):
    """Everything that a thread needs to split the nodes of one tree."""

    member: Member
    params: ForestParams
    data: ForestData
    sparse: SparseColumns
    spec: Any  # the tree's `TreeSpec`
    scratch: Scratch


def allocate_scratch(params: ForestParams) -> tuple[TreeBuffers, Scratch]:
    max_samples = min(params.n_draws or params.n_rows, params.n_rows)
    max_leaves = min(params.max_leaf_nodes or max_samples, max_samples)
    samples, spare = np.empty((2, max_samples), structs.TreeSample.dtype)
    tree = TreeBuffers(
        samples,
        spare,
        counts=np.empty(params.n_rows, np.int32),
        nodes=np.empty(2 * max_leaves, structs.ForestNode.dtype),
        bitsets=np.empty((2 * max_leaves, BITSET_BYTES), np.uint8),
        gaps=np.empty((2 * max_leaves, 2), np.uint16),
        bounds=np.empty((2 * max_leaves if params.has_bounds else 0, 2)),
        frontier=np.empty(max_leaves + 1, np.int64),
    )
    return tree, Scratch(
        columns=np.empty(COLUMNS_PER_GATHER, np.int64),
        # `bin_by_order` pads these two with a whole vector.
        ranks=np.empty((COLUMNS_PER_GATHER, max_samples + SMALL_NODE), np.uint16),
        bins=np.empty(max_samples + SMALL_NODE, np.uint8),
        weights=np.empty(max_samples, np.int64),
        channels=np.zeros(max_samples, np.uint32),
        amounts=np.empty(max_samples, np.int64),
        scale=np.ones(1),
        bounds=np.empty(2),
        class_weights=np.zeros(params.n_classes, np.int64),
        histogram=np.zeros((N_BINS, 2), np.int64),
        sums=np.zeros((min(max(params.n_classes, 1), max_samples), N_BINS), np.int64),
        occupied=np.empty(N_BINS, np.uint8),
        left_totals=np.empty((2, N_BINS)),
        left_sums=np.empty(N_BINS),
        scores=np.empty(N_BINS),
        side_values=np.empty((2, N_BINS)),
        category_means=np.empty(N_BINS),
        category_order=np.empty(N_BINS, np.int64),
        best=np.zeros(1, structs.SplitRecord.dtype),
        sorted_samples=np.empty(
            (params.n_outputs * params.takes_medians, max_samples), SORTED_SAMPLE
        ),
        positions=np.zeros(params.n_rows, np.uint32),
        nonzero=np.empty(max_samples, np.uint32),
        totals=np.empty(max(params.n_classes, 1) + 1, np.int64),
    )
