"""The CUDA back end: all trees of a batch grow together, one level at a time.

One tree cannot keep a GPU busy, so a batch has as many trees as fit in memory. Each level takes a
few launches for all of them, and the host waits for the GPU once per level. The level's nodes are
queued by size, and each size has its own variant of the kernels:

    samples in the node   group of threads                  groups for the node's columns
    up to 32              a warp, one sample in each lane   one, for all columns
    up to 2,048           a warp, which loops               up to 8, one column at a time each
    more                  a block                           up to 8, one column at a time each

With `max_leaf_nodes`, levels still grow whole, and the host prunes the splits that best-first
growth would not have made. This file sizes the batches, and `builder.py` grows one.
"""

import numpy as np

from breakeven.data.memory import GpuMemory
from breakeven.forest.assembler import ForestAssembler, count_bytes
from breakeven.forest.cuda.builder import BatchBuilder
from breakeven.forest.structs import BITSET_BYTES, ForestData, ForestNode, ForestParams, TreeSample
from breakeven.utils.arrays import HostArray, ceil_div
from breakeven.utils.config import settings

# A tree is a row of the launch grid, and a sample's index is an int32.
_MAX_TREES, _MAX_SAMPLES = 65535, 2**31 - 2**24
_MEMORY_FRACTION, _SIZE_MARGIN = 0.85, 1.1


class CudaForestBackend:
    """The `ForestBackend` that runs on one GPU."""

    def __init__(
        self, params: ForestParams, data: ForestData, samples_per_tree: int, memory: GpuMemory
    ) -> None:
        self._params, self._n_samples, self._memory = params, samples_per_tree, memory
        self._free_bytes = _MEMORY_FRACTION * memory.capacity - sum(array.nbytes for array in data)
        self._builder = BatchBuilder(params, data, memory, self._free_bytes)
        self._has_reserved = False
        # Until a batch has been measured, assume that trees are as large as they can be.
        n_leaves = ceil_div(samples_per_tree, params.min_samples_leaf)
        n_leaves = min(n_leaves, 2 ** min(params.max_depth, 31))
        n_values = min(samples_per_tree, n_leaves * (params.n_classes or 1)) * params.n_outputs
        self._tree_bytes = self._peak_bytes(3 * n_leaves, np.array([2 * n_leaves, n_values, 0]))

    def batch_size(self, n_remaining: int) -> int:
        n_fitting = self._free_bytes / self._tree_bytes
        is_limited = settings().gpu_memory_limit or settings().gpu_memory_share
        if n_fitting < n_remaining and is_limited and not self._has_reserved:
            # Give CuPy's pool one block to divide, or it would keep every batch's odd sizes.
            self._memory.xp.empty(int(max(self._free_bytes, 0)), np.uint8)
            self._has_reserved = True
        max_trees = max(int(min(n_fitting, _MAX_TREES, _MAX_SAMPLES / self._n_samples)), 1)
        return ceil_div(n_remaining, ceil_div(n_remaining, max_trees))  # Make the batches even.

    def grow(self, specs: HostArray, class_factors: HostArray) -> HostArray:
        return self._builder.build(specs, class_factors)

    def write(self, assembler: ForestAssembler, sizes: HostArray) -> None:
        # Size the next batch from the average tree of this one.
        n_nodes, per_tree = self._builder.n_allocated_nodes, _SIZE_MARGIN / len(sizes)
        self._tree_bytes = self._peak_bytes(per_tree * n_nodes, per_tree * sizes.sum(axis=0))
        self._builder.write(*assembler.reserve(sizes))

    def _peak_bytes(self, n_allocated_nodes: float, sizes: HostArray) -> float:
        """Estimate one tree's memory. Its freed row counts may leave a gap that nothing fits."""
        samples = self._n_samples * TreeSample.dtype.itemsize
        node_bytes = ForestNode.dtype.itemsize + 2 * BITSET_BYTES * self._builder.has_bitsets
        node_bytes += 16 * self._params.has_bounds
        orders = 4 * self._n_samples * self._params.n_outputs * self._params.takes_medians
        growing = n_allocated_nodes * node_bytes + samples + orders + count_bytes(sizes)
        return samples + 4 * self._params.n_rows + growing
