"""The CPU back end: each thread grows one tree at a time, depth first.

A thread takes the next tree of the batch, draws its bootstrap sample, and builds it alone in its
own scratch memory, so threads never wait for each other. The builder (`builder.py`) asks the
splitter (`splitter.py`) for each node's best split, and the partitioner (`partitioner.py`) moves
the node's samples to its two sides. Going depth first keeps a subtree's samples in the cache; with
`max_leaf_nodes` the order is best first instead. The writer (`writer.py`) then computes the leaf
values and lays the tree out as it is stored.
"""

import math

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, is_cancelled, run_team_interruptibly, team_size
from breakeven.data.memory import HostMemory
from breakeven.forest.assembler import ForestAssembler
from breakeven.forest.bootstrap import draw_rows
from breakeven.forest.cpu.builder import build_tree
from breakeven.forest.cpu.scratch import ForestSplitter, Scratch, TreeBuffers, allocate_scratch
from breakeven.forest.cpu.sparse import SparseColumns, index_sparse_columns
from breakeven.forest.cpu.writer import count_subtrees, write_nodes
from breakeven.forest.structs import BITSET_WORDS, ForestData, ForestParams, TreeArrays
from breakeven.utils.arrays import HostArray

# Work is counted in cells of X that are read.
MIN_CELLS_PER_THREAD, _OVERHEAD_CELLS_PER_TREE = 1 << 17, 1 << 15
# This is about a second on each thread. The progress bar moves only at the end of a batch.
_CELLS_PER_BATCH = 1 << 27
_MAX_BYTES_PER_SAMPLE = 300  # of scratch memory and nodes, if every sample gets its own leaf


class CpuForestBackend:
    """The `ForestBackend` that runs on a team of CPU threads."""

    def __init__(
        self, params: ForestParams, data: ForestData, samples_per_tree: int, is_sparse: bool
    ) -> None:
        self._params, self._data = params, data
        self._sparse = index_sparse_columns(params, data, is_sparse)
        depth = min(math.log2(samples_per_tree + 1), params.max_depth)
        self._tree_cells = samples_per_tree * depth * (params.max_features + 1) * params.n_outputs
        bytes_per_thread = _MAX_BYTES_PER_SAMPLE * samples_per_tree + 8 * params.n_rows
        self._max_threads = max(HostMemory().capacity // 2 // bytes_per_thread, 1)
        self._scratch: dict[int, tuple[TreeBuffers, Scratch]] = {}  # by thread
        self._trees: dict[int, TreeArrays] = {}  # by index in the batch

    def batch_size(self, n_remaining: int) -> int:
        per_thread = math.ceil(_CELLS_PER_BATCH / (self._tree_cells + _OVERHEAD_CELLS_PER_TREE))
        return self._team_size(n_remaining) * per_thread

    def grow(self, specs: HostArray, class_factors: HostArray) -> HostArray:
        def grow_trees(member: Member) -> None:
            if member.rank not in self._scratch:
                self._scratch[member.rank] = allocate_scratch(self._params)
            arguments = member, self._params, self._data, self._sparse, *self._scratch[member.rank]
            for index in unclaimed:
                if not is_cancelled(member):
                    self._trees[index] = _grow_tree(*arguments, specs, class_factors, index)

        unclaimed = iter(range(len(specs)))  # All threads draw from this one iterator.
        run_team_interruptibly(self._team_size(len(specs)), grow_trees)
        trees = (self._trees[index] for index in range(len(specs)))
        return np.array([(len(t.columns), len(t.values), len(t.set_words)) for t in trees])

    def write(self, assembler: ForestAssembler, sizes: HostArray) -> None:
        assembler.append(self._trees, sizes, bounds=np.arange(len(sizes) + 1))

    def _team_size(self, n_trees: int) -> int:
        useful_threads = team_size(n_trees * self._tree_cells, MIN_CELLS_PER_THREAD)
        return min(useful_threads, n_trees, self._max_threads)


@compiled
def _grow_tree(
    member: Member,
    params: ForestParams,
    data: ForestData,
    sparse: SparseColumns,
    tree: TreeBuffers,
    scratch: Scratch,
    specs: HostArray,
    class_factors: HostArray,
    index: int,
) -> TreeArrays:
    """Grow tree `index` of the batch, from its bootstrap sample to its stored arrays."""
    spec = specs[index]
    draw_rows(member, spec["bootstrap_key"], params.n_draws, data.cumulative_weights, tree.counts)
    splitter = ForestSplitter(member, params, data, sparse, spec, scratch)
    n_grown = build_tree(splitter, class_factors[index], tree)
    count_subtrees(splitter, tree, n_grown)
    n_nodes = 2 * tree.nodes[0]["n_internal"] + 1
    n_values, n_words = tree.nodes[0]["n_values"], BITSET_WORDS * tree.nodes[0]["n_bitsets"]
    out = TreeArrays(
        columns=np.empty(n_nodes, np.int32),
        links=np.empty(n_nodes, np.int32),
        thresholds=np.empty(n_nodes),
        missing_left=np.empty(n_nodes, np.bool_),
        set_starts=np.empty(n_nodes, np.int32),
        n_samples=np.empty(n_nodes, np.int32),
        gains=np.empty(n_nodes),
        values=np.empty(n_values),
        outputs=np.empty(n_values, np.int32),
        is_last=np.empty(n_values, np.bool_),
        set_words=np.empty(n_words, np.uint32),
    )
    write_nodes(splitter, tree, n_grown, out)
    return out
