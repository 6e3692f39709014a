"""The host side of growing a batch of trees on a GPU. It launches every kernel in this folder."""

from typing import Any

import numpy as np

from breakeven.cpu.team import run_team, team_size
from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.forest import structs
from breakeven.forest.assembler import SIZE_ADVICE, empty_arrays
from breakeven.forest.cuda.structs import BatchArrays, LevelQueues, NodeQueue, NodeTier, TreeLevel
from breakeven.forest.frontier import mark_best_first
from breakeven.forest.structs import BITSET_WORDS, ForestData, ForestParams, TreeArrays
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import FLOAT64, DType, GpuArray, HostArray, ceil_div
from breakeven.utils.threads import raise_if_cancelled, yield_turn
from breakeven.utils.units import format_bytes

MAX_WARP_SAMPLES = 2048
# By tier. A spare sample has space for one 16-bit rank of each of 8 groups.
_MAX_GROUPS_PER_NODE = 1, 8, 8
_MAX_CHANNELS = 8, 2, 16  # by tier: how many channels a group's histogram holds at once
_WARP, _THREADS, _MEDIUM_BLOCK, _MAX_BLOCK = 32, 128, 256, 1024
_WARPS_PER_MULTIPROCESSOR, _DRAWS_PER_THREAD, _MIN_NODES_PER_THREAD = 64, 16, 1 << 14
_NODE = structs.ForestNode.dtype


class BatchBuilder:
    """Builds batches of trees level by level. It holds a batch from `build` until `write`."""

    def __init__(
        self, params: ForestParams, data: ForestData, memory: GpuMemory, free_bytes: float
    ) -> None:
        self._params, self._data, self._memory, self._free_bytes = params, data, memory, free_bytes
        self.has_bitsets, self._levels = memory.xp.any(data.is_categorical), list[TreeLevel]()

    @property
    def n_allocated_nodes(self) -> int:
        return sum(len(level.nodes) for level in self._levels) // _NODE.itemsize

    def build(self, specs: HostArray, class_factors: HostArray) -> HostArray:
        """Grow a tree for each spec. Return sizes as [tree, (nodes, values, set words)]."""
        self._allocated_bytes, self._n_trees = 0, len(specs)
        n_trees, max_leaves, n_unpruned = len(specs), self._params.max_leaf_nodes, 0
        starts = self._init_samples(specs, class_factors)
        queues, lengths = self._add_level(n_trees, "init_roots", n_trees, starts)
        self._levels[0] = self._levels[0]._replace(n_nodes=n_trees)
        while n_queued := sum(lengths):
            level = self._levels[-1]
            for tier in reversed(NodeTier):
                if lengths[tier]:
                    self._split_nodes(level, tier, queues[tier.value], lengths[tier])
            # Pruning copies all nodes to the host, so it waits until enough new ones exist.
            n_unpruned += level.n_nodes
            if 0 < max_leaves * n_trees <= n_unpruned:
                n_unpruned = 0
                self._prune()
            parents = struct_argument(level)
            queues, lengths = self._add_level(2 * n_queued, "add_children", level.n_nodes, parents)
            if self._params.has_bounds:
                self._launch_bounds("bound_children", level, struct_argument(self._levels[-1]))
        if max_leaves:
            self._prune()
        self._set_arrays(self._arrays._replace(spare=0, orders=0))
        return self._count_subtrees()

    def write(self, out: TreeArrays, offsets: HostArray) -> None:
        """Write the batch to the space that `ForestAssembler.reserve` returned, and free it."""
        memory = self._memory
        arrays = empty_arrays(memory.xp, offsets[-1] - offsets[0])
        offsets = memory.to_device(offsets)
        output = struct_argument(arrays, [offsets])
        for depth, level in enumerate(self._levels):
            self._launch_writer("write_nodes", depth, output)
            if self._params.has_bounds:
                self._launch_bounds("clip_leaves", level, output)
        for array, destination in zip(arrays, out, strict=True):
            memory.transfers.download(array, destination)
        del self._levels[:], self._arrays

    def _init_samples(self, specs: HostArray, class_factors: HostArray) -> GpuArray:
        """Draw the bootstrap samples, and return the index of each tree's first sample."""
        memory, params, data, xp = self._memory, self._params, self._data, self._memory.xp
        n_trees, n_rows = len(specs), params.n_rows
        self._set_arrays(BatchArrays(memory.to_device(specs.view(np.uint8))))
        if params.n_draws:
            weights, sizes = xp.zeros((n_trees, n_rows), "u4"), xp.zeros(n_trees, "i4")
            grid = ceil_div(params.n_draws, _THREADS * _DRAWS_PER_THREAD), n_trees
            is_weighted = len(data.cumulative_weights)
            self._launch("bootstrap.cu", "draw_rows", grid, _THREADS, is_weighted, weights, sizes)
            sizes = memory.to_host(sizes)
        else:
            weights = (data.weights if len(data.weights) else xp.full(n_rows, 1, "u4"))[None]
            sizes = np.full(n_trees, int(xp.astype(xp.greater(weights, 0), np.int64).sum()))
        starts, dtype = np.cumsum([0, *sizes]).astype(np.int32), structs.TreeSample.dtype
        self._set_arrays(self._arrays._replace(samples=self._allocate(starts[-1], dtype)))
        tables = weights, memory.to_device(class_factors)
        grid, ends = (ceil_div(n_rows, _MAX_BLOCK), n_trees), memory.to_device(starts)
        matrices = map(matrix_argument, tables)
        self._launch("bootstrap.cu", "init_samples", grid, _MAX_BLOCK, *matrices, ends)
        del weights, tables, matrices  # The spare samples can then reuse this memory.
        self._set_arrays(self._arrays._replace(spare=self._allocate(starts[-1], dtype)))
        if params.takes_medians:
            orders = self._allocate(int(starts[-1]) * params.n_outputs, np.dtype(np.int32))
            self._set_arrays(self._arrays._replace(orders=orders))
        return memory.to_device(starts)

    def _add_level(
        self, capacity: int, kernel: str, n_threads: int, source: Any
    ) -> tuple[GpuArray, list[int]]:
        """Create up to `capacity` nodes from `source`. Return their queues, and each length."""
        xp, n_tiers = self._memory.xp, len(NodeTier)
        bitsets = self._allocate(capacity * self.has_bitsets * BITSET_WORDS, np.dtype(np.uint32))
        bounds = self._allocate(2 * capacity, FLOAT64) if self._params.has_bounds else 0
        level = TreeLevel(self._allocate(capacity, _NODE), bitsets, bounds, capacity)
        nodes, counts = xp.empty((n_tiers, capacity), "i4"), xp.zeros(n_tiers + 1, "i4")
        queues = struct_argument(LevelQueues(nodes, capacity, MAX_WARP_SAMPLES, counts))
        grid = (ceil_div(n_threads, _THREADS),)
        self._launch("builder.cu", kernel, grid, _THREADS, source, struct_argument(level), queues)
        with yield_turn():
            self._memory.gpu.cuda.synchronize()
        raise_if_cancelled()
        *lengths, n_parents = self._memory.to_host(counts).tolist()
        self._levels.append(level._replace(n_nodes=2 * n_parents))
        return nodes, lengths

    def _split_nodes(self, level: TreeLevel, tier: NodeTier, nodes: GpuArray, n_nodes: int) -> None:
        """Find the best split of each queued node of one tier, and partition its samples."""
        params = self._params
        # One general variant serves all the rarer options, which keeps the variants few.
        has_options = params.has_bounds | params.is_sparse | params.takes_medians
        has_bitsets = bool(self.has_bitsets or has_options)
        columns_per_group = ceil_div(params.max_features, _MAX_GROUPS_PER_NODE[tier])
        n_groups = ceil_div(params.max_features, columns_per_group)
        splits = self._memory.xp.empty(n_nodes * n_groups * structs.SplitRecord.dtype.itemsize, "B")
        queue = struct_argument(level), struct_argument(NodeQueue(nodes, n_nodes, n_groups, splits))

        # This is the size of `Histogram` in criterion.cuh. Categories need all N_BINS cells.
        layout = NodeTier.MEDIUM if tier == NodeTier.SMALL and has_bitsets else tier
        n_channels = min(max(params.n_classes - params.first_channel, 1), _MAX_CHANNELS[layout])
        n_cells = structs.SMALL_NODE if layout == NodeTier.SMALL else structs.N_BINS
        group_bytes = n_cells * 4 * (2 * n_channels + 3 + has_bitsets)
        shared_bytes = group_bytes * (1 if tier == NodeTier.LARGE else _THREADS // _WARP)

        per_node, per_group = self._shape(tier, n_nodes), self._shape(tier, n_nodes * n_groups)
        variant = {"TIER": tier.value, "HAS_SETS": int(has_bitsets), "HAS_OPTIONS": has_options}
        splitter = variant | {
            "TAKES_LOGS": params.takes_logs,
            "TAKES_MEDIANS": params.takes_medians,
        }
        if not params.n_classes:
            self._launch("splitter.cu", "scale_targets", *per_node, *queue, **splitter)
        splitter["smem"] = shared_bytes
        self._launch("splitter.cu", "find_split", *per_group, *queue, n_channels, **splitter)
        if tier != NodeTier.SMALL and not params.random_splits:
            self._launch("splitter.cu", "refine_split", *per_node, *queue, n_channels, **splitter)
        self._launch("partitioner.cu", "partition", *per_node, *queue, **variant)

    def _shape(self, tier: NodeTier, n_groups: int) -> tuple[tuple[int], int]:
        """The grid and the block size that give so many groups. Few blocks are made larger."""
        if tier != NodeTier.LARGE:
            return (ceil_div(n_groups * _WARP, _THREADS),), _THREADS
        fills_gpu = n_groups > 16 * self._memory.gpu.cuda.multiprocessors
        return (n_groups,), _MEDIUM_BLOCK if fills_gpu else _MAX_BLOCK

    def _prune(self) -> None:
        """Turn into leaves the internal nodes that best-first growth would not have split."""
        memory, n_trees = self._memory, self._n_trees
        used = [level.nodes[: level.n_nodes * _NODE.itemsize] for level in self._levels]
        nodes = memory.to_host(memory.xp.concatenate(used)).view(_NODE)
        ends = np.cumsum([level.n_nodes for level in self._levels])
        nodes["left_child"] += ends[nodes["depth"]] * (nodes["left_child"] >= 0)
        is_kept = np.zeros(len(nodes), bool)
        size = min(team_size(len(nodes), _MIN_NODES_PER_THREAD), n_trees)
        run_team(size, mark_best_first, nodes, n_trees, self._params.max_leaf_nodes - 1, is_kept)
        columns = memory.to_device(np.where(is_kept, nodes["column"], LEAF).astype(np.int32))
        for level, end in zip(self._levels, ends.tolist(), strict=True):
            _node_field(level, "column")[...] = columns[end - level.n_nodes : end]

    def _count_subtrees(self) -> HostArray:
        for depth in reversed(range(len(self._levels))):
            self._launch_writer("count_subtrees", depth)
        n_internal, n_values, n_bitsets = (
            self._memory.to_host(_node_field(self._levels[0], name)).astype(np.int64)
            for name in ("n_internal", "n_values", "n_bitsets")
        )
        return np.column_stack([2 * n_internal + 1, n_values, BITSET_WORDS * n_bitsets])

    def _launch_writer(self, kernel: str, depth: int, *arguments: Any) -> None:
        level, below = self._levels[depth], self._levels[min(depth + 1, len(self._levels) - 1)]
        n_warps = _WARPS_PER_MULTIPROCESSOR * self._memory.gpu.cuda.multiprocessors
        if nodes_per_warp := min(ceil_div(level.n_nodes, n_warps), _WARP):
            grid = (ceil_div(ceil_div(level.n_nodes, nodes_per_warp) * _WARP, _THREADS),)
            levels = struct_argument(level), struct_argument(below)
            self._launch("writer.cu", kernel, grid, _THREADS, *levels, nodes_per_warp, *arguments)

    def _launch_bounds(self, kernel: str, level: TreeLevel, argument: Any) -> None:
        if level.n_nodes:
            grid = (ceil_div(level.n_nodes * _WARP, _THREADS),)
            self._launch("bounds.cu", kernel, grid, _THREADS, struct_argument(level), argument)

    def _allocate(self, count: int, dtype: DType) -> GpuArray:
        """Allocate records as bytes. Raise if even a batch of one tree is too large."""
        self._allocated_bytes += (n_bytes := int(count) * dtype.itemsize)
        if self._n_trees == 1 and self._allocated_bytes > self._free_bytes:
            raise MemoryError(
                f"One tree needs over {format_bytes(self._allocated_bytes)}, and X leaves "
                f"{format_bytes(max(self._free_bytes, 0))}. {SIZE_ADVICE}."
            )
        return self._memory.xp.empty(n_bytes, np.uint8)

    def _set_arrays(self, arrays: BatchArrays) -> None:
        """Keep the arrays alive, and pack the `Batch` that is every kernel's first argument."""
        self._arrays, self._batch = arrays, struct_argument(self._params, self._data, arrays)

    def _launch(
        self, file: str, name: str, grid: Any, block: int, *args: Any, smem: int = 0, **macros: int
    ) -> None:
        """Launch a kernel of `file`.cu, with `smem` bytes of shared memory for each block."""
        kernel = self._memory.gpu.kernel(f"forest/cuda/{file}", name, **macros)
        kernel(grid, (block,), (self._batch, *args), smem)


def _node_field(level: TreeLevel, name: str) -> GpuArray:
    """A view of one int32 field of a level's nodes. CuPy has no structured arrays."""
    words = level.nodes.view(np.int32).reshape(-1, _NODE.itemsize // 4)
    return words[: level.n_nodes, _NODE.fields[name][1] // 4]  # type: ignore[index]
