"""A fit's arrays on a GPU, and the launches of the kernels that work on its rows."""

from typing import cast

import numpy as np

from breakeven.boosting import structs
from breakeven.boosting.capacity import allocate_state, bytes_for_bins
from breakeven.boosting.cuda.paging import PagedBins
from breakeven.boosting.cuda.structs import (
    EMPTYING_ROWS,
    HISTOGRAM_THREADS,
    ROWS_BETWEEN_SPILLS,
    THREADS,
    BatchStage,
    CudaWorkspace,
    Schedule,
)
from breakeven.boosting.structs import (
    N_BINS,
    N_EXPONENTS,
    BinnedData,
    Capacity,
    ColumnKind,
    TrainParams,
)
from breakeven.cuda.structs import struct_argument
from breakeven.data.memory import GpuMemory, Memory
from breakeven.execution.worker import row_numbers
from breakeven.trees.structs import MAX_STRIPE_WIDTH
from breakeven.utils.arrays import Array, DType, GpuArray, HostArray, ceil_div
from breakeven.utils.threads import n_concurrent_fits

_BLOCKS_PER_MULTIPROCESSOR, _MAX_GRID_HEIGHT = 8, 65535
_TABLE_BYTES_PER_COLUMN = 3 * 4 * N_BINS
_STATIC_SHARED_BYTES = 2048
# The time of a last stripe of up to 1, 2, 4, 8, 16 and 32 columns, relative to a full one's.
_LAST_STRIPE_COSTS = 0.6, 0.6, 0.6, 0.7, 0.8, 1
_MIN_SHARED_PARTS = 4
_MAX_GPU_PARTS = 4  # Concurrent fits size their grids for a part of the GPU each.


class BoostingLauncher:
    """`RowSteps` on a GPU. It is the base of the back end, and of a cluster worker's rows."""

    @staticmethod
    def stripe_width(n_columns: int, memory: Memory) -> int:
        widest = _table_width(cast(GpuMemory, memory))
        return widest if n_columns > MAX_STRIPE_WIDTH // 2 else MAX_STRIPE_WIDTH // 2

    def __init__(
        self,
        params: TrainParams,
        capacity: Capacity,
        data: BinnedData,
        raw: Array,
        memory: Memory,
        row_ranges: HostArray | None = None,
    ) -> None:
        """If several GPUs share the fit, `row_ranges` says which of its rows this one has."""
        self._params, self._capacity = params, capacity
        self._memory, xp = cast(GpuMemory, memory), memory.xp
        self._data = data  # The struct below holds only addresses, so this keeps the arrays alive.
        self.state = allocate_state(params, capacity, raw, self._empty)
        self.state.histograms.fill(0)  # No kernel touches the bins that a column does not have.
        uses_all_rows = not (params.samples_rows or xp.any(data.is_held_out))
        n_selections = 2 * params.max_leaves * params.refits_leaves
        n_parts = min(n_concurrent_fits(), _MAX_GPU_PARTS)
        self._multiprocessors = ceil_div(self._memory.gpu.cuda.multiprocessors, n_parts)
        kinds = memory.to_host(data.kinds)
        is_plain = _has_plain_splits(params) and capacity.bin_bytes == 1 and not kinds.any()
        resident, paged = data.binned, 0
        if isinstance(data.binned, PagedBins):
            resident, paged = data.binned.resident, data.binned.paged
        first_paged = len(resident) * capacity.stripe_width
        by_column = self._allocate_by_column(kinds, first_paged)
        self._workspace = CudaWorkspace(
            sampled=xp.empty(0 if uses_all_rows else params.n_rows, np.int32),
            n_sampled=xp.zeros(1, np.int32),
            uses_all_rows=int(uses_all_rows),
            limits_nodes=int(_limits_nodes(params)),
            columns_per_candidate=structs.GROUP_WIDTH if is_plain else 1,
            # A shard learns a node's size too late to skip clearing its histogram.
            max_whole_rows=self._max_whole_rows() if row_ranges is None else 0,
            first_paged_column=first_paged,
            paged=paged,
            first_copied_column=params.n_columns - len(by_column),
            by_column=by_column,
            is_shard=int(row_ranges is not None),
            row_numbers=self._upload_row_numbers(row_ranges),
            schedule=xp.empty(len(Schedule._fields), np.int64),
            exponent_counts=xp.zeros((capacity.max_trees, 2 * N_EXPONENTS), np.int32),
            selections=xp.zeros((n_selections, structs.RadixSelection.dtype.itemsize), np.uint8),
        )
        on_gpu = data._replace(binned=resident)
        self._fit = struct_argument(params, capacity, on_gpu, self.state, self._workspace)
        if n_stripes := ceil_div(len(by_column), capacity.stripe_width):
            self._launch_over_rows(
                "partition.cu", "transpose_bins", min(n_stripes, _MAX_GRID_HEIGHT)
            )

    def _allocate_by_column(self, kinds: HostArray, first_paged: int) -> GpuArray:
        """Copy the paged columns, or else all of them if there is memory to spare."""
        memory, binned = self._memory, self._data.binned
        n_rows, n_columns, n_outputs = self._params[:3]
        # Grouped categories get other bins for each tree.
        if self._capacity.bin_bytes > 1 or ColumnKind.GROUPED in kinds:
            return memory.xp.empty((0, n_rows), np.uint8)
        if isinstance(binned, PagedBins):
            return memory.gpu.cuda.mapped_empty(
                (n_columns - first_paged, n_rows), np.dtype(np.uint8)
            )
        free_bytes = bytes_for_bins(n_rows, n_outputs, memory.capacity)
        is_copied = 2 * binned.nbytes * n_concurrent_fits() < free_bytes
        return memory.xp.empty((n_columns * is_copied, n_rows), np.uint8)

    def _upload_row_numbers(self, row_ranges: HostArray | None) -> GpuArray:
        if row_ranges is None or not self._params.samples_rows:
            return 0
        return self._memory.to_device(row_numbers(row_ranges).astype(np.int32))

    def _max_whole_rows(self) -> int:
        """A whole node must be small beside a block's share of the rows, or others would wait."""
        n_rows = self._params.n_rows // (8 * self._divide_histograms(self._capacity.max_trees)[0])
        return min(max(n_rows, EMPTYING_ROWS), ROWS_BETWEEN_SPILLS) * (
            self._capacity.bin_bytes == 1
        )

    def evaluate_gradients(self) -> None:
        self.compute_log_sum_exp()
        n_at_once = min(self._params.n_outputs, self._multiprocessors)
        self._launch_over_rows("gradients.cu", "evaluate_gradients", n_at_once)

    def add_trees(self, trees: HostArray, out: GpuArray) -> None:
        nodes = self._memory.to_device(trees.view(np.uint8))
        self._launch_over_rows("predictions.cu", "add_trees", 1, nodes, len(trees), out)

    def set_bins(self, column: int, keys: GpuArray, bin_of_key: HostArray) -> None:
        stripe, offset = divmod(column, self._capacity.stripe_width)
        bins = self._memory.xp.take(self._memory.to_device(bin_of_key), keys)
        self._memory.xp.copyto(self._data.binned[stripe][:, offset], bins)

    def compute_log_sum_exp(self) -> None:
        if len(self.state.log_sum_exp):
            self._set_schedule(Schedule(BatchStage.GROWN, self._params.n_trees))
            self._compute_log_sum_exp()

    def _set_schedule(self, schedule: Schedule) -> None:
        self._memory.copy_into(struct_argument(schedule).view(np.int64), self._workspace.schedule)

    def _n_blocks(self, n_trees: int) -> int:
        """The number of blocks per tree that fills the GPU."""
        return ceil_div(self._multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, n_trees)

    def _partition(self, n_trees: int) -> None:
        self._launch("partition.cu", "partition", (self._n_blocks(n_trees), n_trees))

    def _divide_histograms(self, n_trees: int) -> tuple[int, int]:
        """Return the blocks of each full stripe, and of a whole tree.

        As many blocks as can be resident are divided among the stripes by their cost.
        """
        table_bytes = _table_width(self._memory) * _TABLE_BYTES_PER_COLUMN
        per_multiprocessor = min(self._memory.gpu.cuda.shared_bytes // table_bytes, 2)
        n_blocks = self._multiprocessors * per_multiprocessor / (n_trees * self._params.leaf_size)
        n_full, rest = divmod(self._params.n_columns - 1, self._capacity.stripe_width)
        is_even = not n_full or self._capacity.bin_bytes > 1
        last_cost = 1 if is_even else _LAST_STRIPE_COSTS[rest.bit_length()]
        # Trees differ in their work, so several need enough blocks to even that out.
        n_parts = max(
            int(n_blocks / (n_full + last_cost)), 1 if n_trees == 1 else _MIN_SHARED_PARTS
        )
        return n_parts, n_full * n_parts + max(int(n_parts * last_cost), 1)

    def _build_histograms(self, n_trees: int) -> None:
        gpu, width = self._memory.gpu, _table_width(self._memory)
        table_bytes, is_wide = width * _TABLE_BYTES_PER_COLUMN, self._capacity.bin_bytes > 1
        n_parts, n_blocks = self._divide_histograms(n_trees)
        grid = n_blocks, n_trees * self._params.leaf_size
        name = "wide_histograms" if is_wide else "histograms"
        has_spare = table_bytes + _STATIC_SHARED_BYTES <= gpu.cuda.shared_bytes
        macros = {"TABLE_WIDTH": width, "HAS_SPARE_SHARED": int(has_spare)}
        kernel = gpu.kernel(f"boosting/cuda/{name}.cu", f"build_{name}", **macros)
        kernel(grid, (HISTOGRAM_THREADS,), (self._fit, n_parts), table_bytes)

    def _compute_log_sum_exp(self) -> None:
        if len(self.state.log_sum_exp):
            self._launch_over_rows("gradients.cu", "compute_log_sum_exp")

    def _sum_losses(self) -> None:
        self._launch_over_rows("losses.cu", "find_max_exponents")
        self._launch_over_rows("losses.cu", "sum_losses")

    def _launch_over_rows(self, file: str, name: str, n_trees: int = 1, *arguments: Array) -> None:
        n_blocks = min(ceil_div(self._params.n_rows, THREADS), self._n_blocks(n_trees))
        self._launch(file, name, (n_blocks, n_trees), *arguments)

    def _launch(
        self, file: str, name: str, grid: tuple[int, ...], *arguments: Array, threads: int = THREADS
    ) -> None:
        self._memory.gpu.kernel(f"boosting/cuda/{file}", name)(
            grid, (threads,), (self._fit, *arguments)
        )

    def _empty(self, shape: tuple[int, ...], dtype: DType) -> GpuArray:
        if dtype.names:  # CuPy has no records, so they are allocated as bytes.
            return self._memory.xp.empty((*shape, dtype.itemsize), np.uint8)
        return self._memory.xp.empty(shape, dtype)


def _has_plain_splits(params: TrainParams) -> bool:
    """Whether the parameters allow numeric_splits.cu."""
    changes_score = params.l1 or params.path_smooth or params.balance_bonus or params.is_monotonic
    return params.leaf_size == 1 and not (changes_score or params.random_thresholds)


def _limits_nodes(params: TrainParams) -> bool:
    """Whether a node may have fewer columns than its tree."""
    is_sampled = min(params.level_column_fraction, params.node_column_fraction) < 1
    has_sets = params.n_interaction_words > 0 or params.max_path_columns < params.n_columns
    return bool(params.limits_columns) and (is_sampled or has_sets)


def _table_width(memory: GpuMemory) -> int:
    """The number of columns whose histogram fits in a block's shared memory."""
    needed = MAX_STRIPE_WIDTH * _TABLE_BYTES_PER_COLUMN + _STATIC_SHARED_BYTES
    return MAX_STRIPE_WIDTH if needed <= memory.gpu.cuda.shared_bytes else MAX_STRIPE_WIDTH // 2
