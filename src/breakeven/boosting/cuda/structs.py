"""The constants and structs that only the CUDA kernels and their launchers share."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from breakeven.boosting import structs
from breakeven.utils.arrays import GpuArray

THREADS, HISTOGRAM_THREADS, PLAN_THREADS = 256, 512, 512  # per block
# Between spills, rows add at most FULL to an entry of a block's table, which then cannot overflow.
FULL = 1 << 30
ROWS_BETWEEN_SPILLS = FULL >> structs.QUANTIZED_BITS
EMPTYING_ROWS = 1024  # Emptying a table takes as long as adding this many rows.
SORTED_TILE = 2048  # A block sorts this many keys in shared memory.


class BatchStage(IntEnum):
    """How far the current batch of trees has got."""

    NOT_STARTED = 0
    GROWING = 1
    GROWN = 2
    ALL_DONE = 3


class Schedule(NamedTuple):
    """The state of the loop over rounds, which lives on the GPU and is advanced there.

    It describes the batch of trees that grow together: some consecutive outputs of one round. The
    graph always launches every kernel, and a kernel whose stage has not come returns at once.
    """

    stage: int  # a `BatchStage`
    n_trees: int
    first_output: int = 0
    round: int = 0
    n_batches_left: int = 0
    learning_rate: float = 1.0  # This and the next are the `TreeSettings`.
    group_penalty: float = 0.0
    # These point at the current batch's part of the arrays of `BoostingBackend.boost`.
    tree_columns: Annotated[GpuArray, "const bool*"] = 0
    trees: Annotated[GpuArray, "FinishedNode*"] = 0
    losses: Annotated[GpuArray, "uint64*"] = 0
    history: Annotated[GpuArray, "float64*"] = 0  # It may be null.
    # Where a round's losses have their unit but not yet their sums, or else null.
    unsummed_losses: Annotated[GpuArray, "uint64*"] = 0
    max_pending: int = 0  # in any tree, at the last `check_growth`


class CudaWorkspace(NamedTuple):
    """The arrays that only a GPU needs."""

    sampled: Annotated[GpuArray, "int32*"]  # the round's training rows, in any order
    n_sampled: Annotated[GpuArray, "int32*"]
    uses_all_rows: int  # If so, `sampled` is not filled.
    # Without this, all of a tree's nodes have its columns, and `is_allowed` is unused.
    limits_nodes: int
    columns_per_candidate: int  # 1, or GROUP_WIDTH for numeric_splits.cu
    # One block sums a node of up to so many rows, and stores a histogram that nobody has cleared.
    max_whole_rows: int
    # The stripes from this column on are in host memory. See paging.py.
    first_paged_column: int
    paged: Annotated[GpuArray, "const uint8*"]
    # Some last columns' bin indices as [column, row], so that a split reads no other column's.
    first_copied_column: int
    by_column: Annotated[GpuArray, "uint8*"]
    is_shard: int  # Whether other GPUs have other rows of the fit.
    row_numbers: Annotated[GpuArray, "const int32*"]  # among all GPUs' rows, or null
    schedule: Annotated[GpuArray, "Schedule*"]
    exponent_counts: Annotated[GpuArray, "int32*"]  # [tree]: as `init_root` takes them
    selections: Annotated[GpuArray, "RadixSelection*"]  # [node of the finished tree]
