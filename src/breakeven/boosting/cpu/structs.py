"""The tuples that the CPU's kernels take, besides those that all devices share."""

from typing import NamedTuple

from breakeven.boosting.structs import BinnedData, Capacity, TrainParams, TrainState, TreeSettings
from breakeven.utils.arrays import HostArray


class CpuWorkspace(NamedTuple):
    """The arrays that only the CPU needs."""

    # The bin indices, flat. If memory allows, this is a copy with each column contiguous.
    by_column: HostArray
    stripe_step: int  # The steps count items, not bytes.
    column_step: int
    row_step: int
    group_bins: HostArray  # [group]: the highest `n_bins` among its columns
    sampled: HostArray  # [0] lists the round's sampled rows and then the others. [1] is scratch.
    n_sampled: HostArray  # [0] is the size of that sample, or -1 before the first
    exponent_counts: HostArray  # [thread, tree, even or odd rows]: as `init_root` takes them
    n_left: HostArray  # [thread, tree, pair of nodes]: the rows that it sent left, or sampled
    # A thread whose range starts inside a node sums that part into a histogram of its own.
    partials: HostArray  # [thread, word]
    partial_tasks: HostArray  # [thread]: that part's tree, node, first page and number of pages
    packed: HostArray  # [thread]: as in `ColumnBlock`
    floats: HostArray  # [thread]: scratch
    integers: HostArray  # [thread]: scratch
    selections: HostArray  # [thread]: a `RadixSelection`


class CpuFit(NamedTuple):
    """All the parameters and arrays of a fit, as the one argument that most kernels need."""

    params: TrainParams
    capacity: Capacity
    data: BinnedData
    state: TrainState
    workspace: CpuWorkspace


class RoundBatch(NamedTuple):
    """The rounds that one call of `BoostingBackend.boost` runs."""

    first_round: int
    first_output: int
    settings: TreeSettings
    tree_columns: HostArray  # [round, tree, column]: whether the tree may use the column
    trees: HostArray  # [round, tree, node]
    losses: HostArray  # [round, thread, training or held out, word]
    # If each thread grows trees alone, this is the address of a counter for each round, by which
    # they claim its trees. Otherwise it is 0.
    claims: int


class TreeBatch(NamedTuple):
    """The trees that grow together: some consecutive outputs of one round."""

    round: int
    first_output: int
    n_trees: int
    n_sampled: int  # rows
    settings: TreeSettings
    tree_columns: HostArray  # [tree, column]
    trees: HostArray  # [tree, node]
