"""The kernel arguments that only the CUDA back end needs. Kernels include this file."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from breakeven.utils.arrays import GpuArray


class NodeTier(IntEnum):
    """A node's size class, which decides the group of threads that works on it."""

    SMALL = 0  # a warp, with one sample in each lane
    MEDIUM = 1  # a warp, which loops over the samples
    LARGE = 2  # a block


N_TIERS = len(NodeTier)


class BatchArrays(NamedTuple):
    """The arrays of a batch of trees. One that is not allocated is a null pointer."""

    specs: Annotated[GpuArray, "const TreeSpec*"]
    samples: Annotated[GpuArray, "TreeSample*"] = 0  # of all trees, end to end
    # As large as `samples`. It holds a column's ranks in a search, and samples in a partition.
    spare: Annotated[GpuArray, "TreeSample*"] = 0
    # For absolute error, each node has its samples' indices in the order of each output's targets.
    orders: Annotated[GpuArray, "int32*"] = 0


class TreeLevel(NamedTuple):
    """The nodes at one depth of all trees in a batch. Only the roots are in a fixed order."""

    nodes: Annotated[GpuArray, "ForestNode*"]
    bitsets: Annotated[GpuArray, "uint32*"]  # [node, word]
    bounds: Annotated[GpuArray, "float64*"]  # [node, (lower, upper)], with monotonic constraints
    n_nodes: int


class LevelQueues(NamedTuple):
    """The nodes of a new level that may be split, by tier, while they are being listed."""

    nodes: Annotated[GpuArray, "int32*"]  # [tier, position]
    capacity: int  # of each tier
    max_warp_samples: int  # A node with more is LARGE.
    counts: Annotated[GpuArray, "int32*"]  # each queue's length, then the number of parents


class NodeQueue(NamedTuple):
    """The nodes of one tier that are to be split."""

    nodes: Annotated[GpuArray, "const int32*"]
    n_nodes: int
    n_groups: int  # for each node. They divide its candidate columns.
    splits: Annotated[GpuArray, "SplitRecord*"]  # [position in the queue, group]
