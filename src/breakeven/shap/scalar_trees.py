"""`ScalarTrees`: an ensemble as trees of one output each, in the form that the kernels read.

A tree with vector leaves becomes a tree for each output. A subtree whose leaves are all equal
becomes one leaf, which changes no SHAP value, and removes most of a forest's tree for one class.
"""

from typing import NamedTuple

import numpy as np

from breakeven.cpu.team import run_team_interruptibly, team_size
from breakeven.shap.cpu.flattening import Nodes, Summary, flatten_trees, summarize_trees
from breakeven.shap.structs import N_NUMBERS, Split, SplitTable
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.link import Link
from breakeven.utils.arrays import HostArray

MIN_NODES_PER_THREAD = 1 << 15
_MAX_SPLITS = 2**31 - 1  # `Split.parent` is int32.


class ScalarTrees(NamedTuple):
    """Leaf values are centred on their tree's mean, and scaled so that no sum can pass 1."""

    table: SplitTable
    starts: HostArray  # each tree's first split, followed by the number of splits
    n_levels: int  # of splits, in the deepest tree
    max_slots: int  # the most distinct columns on a path
    sources: HostArray  # These two are as in `Destination`.
    scales: HostArray
    expected: HostArray  # each output's raw prediction, averaged over the leaves by their cover
    has_cover: bool

    @property
    def n_splits(self) -> int:
        return len(self.table.splits)

    @property
    def n_outputs(self) -> int:
        """The number of outputs that have trees of their own."""
        return int(self.sources.max()) + 1


def as_scalar_trees(ensemble: Ensemble, link: Link, prefers_counts: bool) -> ScalarTrees:
    """Flatten the trees. A leaf's cover is its count of rows, or else the cover that it stores.

    `prefers_counts` says which of the two to use in a tree that has both.
    """
    # A model that joblib mapped from a file is read-only, which Numba treats as another type.
    fields = (getattr(ensemble, name) for name in Nodes._fields)
    nodes = Nodes._make(np.require(field, requirements=["C", "W"]) for field in fields)
    n_outputs = len(ensemble.baseline)
    # Two probabilities add up to 1, so the first one's SHAP values are minus the second's.
    first_output = int(link.name == "identity_multiclass" and link.widths == (2,))
    if link.has_vector_leaves:
        trees, outputs = np.indices((ensemble.n_trees, n_outputs))[..., first_output:].reshape(
            2, -1
        )
    else:
        trees = np.arange(ensemble.n_trees)
        outputs = nodes.outputs[nodes.links[nodes.roots[1:] - 1]]  # A tree's last node is a leaf.
    tasks = np.column_stack([trees, outputs]).astype(np.int64)
    n_threads = team_size(np.diff(nodes.roots)[trees].sum(), MIN_NODES_PER_THREAD)

    summaries = np.empty(len(tasks), Summary.dtype)
    run_team_interruptibly(n_threads, summarize_trees, nodes, tasks, prefers_counts, summaries)
    starts = np.append(0, summaries["n_splits"].cumsum())
    if (n_splits := starts[-1]) > _MAX_SPLITS:
        raise ValueError(f"The model has {n_splits:,} splits; the limit is {_MAX_SPLITS:,}.")
    bounds = np.bincount(outputs, summaries["range"], n_outputs)
    bounds[bounds == 0] = 1

    sizes = (n_splits, Split.dtype), ((n_splits, N_NUMBERS), float), (n_splits, float)
    splits, numbers, thresholds = (np.empty(*size) for size in sizes)
    table = SplitTable(splits, numbers, thresholds, nodes.set_words)
    column_indices = np.cumsum(np.bincount(ensemble.used_columns)) - 1
    layout = starts, column_indices, bounds, first_output
    extents = run_team_interruptibly(
        n_threads, flatten_trees, nodes, tasks, prefers_counts, layout, table
    )
    n_levels, max_slots = np.max(extents, axis=0).tolist()

    divisor = link.divisor(ensemble.n_trees)
    expected = (ensemble.baseline + np.bincount(outputs, summaries["mean"], n_outputs)) / divisor
    sources, scales = np.maximum(np.arange(n_outputs) - first_output, 0), bounds / divisor
    if first_output:
        expected[0], scales[0] = 1 - expected[1], -scales[1]
    has_cover = bool(summaries["cover"][summaries["n_splits"] > 0].all())
    return ScalarTrees(
        table, np.unique(starts), n_levels, max_slots, sources, scales, expected, has_cover
    )
