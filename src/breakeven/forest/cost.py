"""The cost model of a forest's fit, from which the planner chooses a device."""

import math
from numbers import Integral
from typing import Any, NamedTuple

from breakeven.forest.assembler import MIN_NODES_PER_THREAD
from breakeven.forest.cpu.backend import MIN_CELLS_PER_THREAD
from breakeven.forest.params import count_features
from breakeven.forest.rank_matrix import MAX_SPARSE_DENSITY
from breakeven.forest.ranks import ranks_per_column
from breakeven.forest.structs import MISSING
from breakeven.planner import overheads
from breakeven.planner.machine import Machine
from breakeven.planner.work import Bound, DataSummary, Operation, Work
from breakeven.trees.cost import EnsembleSize, binning_phases

# The estimator's parameters that `ForestCostParams.parameters` holds.
PARAMETERS = (
    *("bootstrap", "max_samples", "max_features", "max_depth", "max_leaf_nodes"),
    *("min_samples_leaf", "min_samples_split", "criterion"),
)

_SETUP = Operation("setting up the forest", serial=2.4e-3, gpu=1.1e-3, bound=Bound.LATENCY)
_TREE = Operation("starting trees", serial=7.8e-5, gpu=2.7e-6, bound=Bound.LATENCY)
_SCRATCH_ROW = Operation("making room for each thread", serial=1.3e-9)
_DRAWN_ROW = Operation("drawing each tree's rows", 4.4e-9, 5.2e-10, 1.5e-10, Bound.MEMORY)
_BEST_CELL = Operation("searching for splits", 4.6e-9, 4.4e-10, 4.5e-12, Bound.MEMORY)
_RANDOM_CELL = Operation("trying random splits", 2.4e-9, 4.1e-11, 4.1e-11, Bound.MEMORY)
_BEST_COLUMN = Operation("scoring a node's cuts", 2.4e-7, 7.6e-10, 1.1e-9, Bound.MIXED)
_SCORED_CLASS = Operation("scoring each class", 1.1e-9, 1.6e-10, 5.5e-11, Bound.MIXED)
_RANDOM_COLUMN = Operation("scoring random cuts", 1.7e-7, 9.2e-10, 2.6e-10, Bound.MIXED)
_MEDIAN_CELL = Operation("finding the medians of cuts", 2e-8, 0.0, 3e-10, Bound.MIXED)
_PARTITIONED_ROW = Operation("dividing nodes", 2.1e-8, 1.7e-9, 5.3e-11, Bound.MEMORY)
_LEVEL = Operation("growing a level of the forest", gpu=3.4e-4, bound=Bound.LATENCY)
_ROOT_ROW = Operation("splitting the largest nodes", gpu=6.2e-9, bound=Bound.LATENCY)
_RANKED_COLUMN = Operation("ordering a column's many categories", serial=3.5e-2)
_STATISTIC = Operation("taking target statistics", serial=8e-7)
_ASSEMBLY = Operation("assembling the forest", serial=1.1e-3)
_WRITTEN_LEVEL = Operation("writing a level of the forest", gpu=3.8e-5, bound=Bound.LATENCY)
_COPIED_NODE = Operation("copying nodes", parallel=2.1e-8, serial=6.5e-9)

# The levels that it takes to halve a node, with best splits and with random ones.
_LEVELS_PER_HALVING = 1.25, 1.4
_STORED_NODE_BYTES, _GROWING_NODE_BYTES, _SAMPLE_BYTES = 40, 120, 32


class ForestCostParams(NamedTuple):
    """The parameters that affect a fit's cost, and estimates of the trees that they give."""

    n_trees: int
    n_classes: int  # 0 for regression
    random_splits: bool
    parameters: dict[str, Any]

    def samples_per_tree(self, n_rows: int) -> float:
        """The expected number of distinct rows that a tree is trained on."""
        if not self.parameters["bootstrap"]:
            return n_rows
        n_draws = _rows(self.parameters["max_samples"] or 1.0, n_rows)
        return -n_rows * math.expm1(-n_draws / n_rows)

    def tree_shape(self, data: DataSummary) -> tuple[float, float]:
        """Estimate a tree's leaves, and a row's mean depth. Labels are assumed to be noisy."""
        n_rows = data.n_rows
        given, n_samples = self.parameters, self.samples_per_tree(n_rows)
        random_factor = 0.55 if self.random_splits else 1
        pure_rows = (2.2 + 5 / self.n_classes) * random_factor if self.n_classes else 1
        # A rare class takes few leaves to isolate, and so does the tail of mostly equal targets.
        pure_rows = max(pure_rows, random_factor / data.values.impurity)
        min_leaf = _rows(given["min_samples_leaf"], n_rows)
        min_split = _rows(given["min_samples_split"], n_rows)
        leaf_rows = max(pure_rows, 1.35 * min_leaf - 0.35, min_split / 2)
        n_leaves = max(min(n_samples / leaf_rows, given["max_leaf_nodes"] or math.inf), 1)
        depth = _LEVELS_PER_HALVING[self.random_splits] * math.log2(n_leaves + 1)
        depth = min(depth, given["max_depth"] or math.inf)
        return 1 / (1 / n_leaves + 2.0**-depth), depth

    def trees(self, data: DataSummary) -> EnsembleSize:
        """Estimate the size of the fitted forest, for the cost of predicting with it."""
        n_leaves, width = self.n_trees * self.tree_shape(data)[0], self.n_classes or 1
        return EnsembleSize(self.n_trees, 2 * n_leaves, n_leaves, data.n_columns, width, True)


def fit(params: ForestCostParams, data: DataSummary, machine: Machine) -> Work:
    """Estimate the operations and the memory of a fit on this machine."""
    n_trees, n_rows = round(params.n_trees * machine.fraction), data.n_rows
    n_samples, (n_leaves, depth) = params.samples_per_tree(n_rows), params.tree_shape(data)
    n_features = count_features(params.parameters["max_features"], data.n_columns)
    n_partitioned, n_nodes = n_trees * n_samples * depth, 2 * n_trees * n_leaves
    useful_threads = n_partitioned * (n_features + 1) / MIN_CELLS_PER_THREAD
    threads = min(useful_threads, machine.mean_busy_threads(n_trees))
    # The deepest leaf lies about twice as far down as the average one.
    n_levels = min(2 * depth, params.parameters["max_depth"] or math.inf)
    if params.random_splits:
        cell, column, cuts_per_column = _RANDOM_CELL, _RANDOM_COLUMN, 1.0
    else:
        cell, column, cuts_per_column = _BEST_CELL, _BEST_COLUMN, min(n_samples / n_leaves, 64)
    # A node soon finds a column of few values constant, and then has no cuts of it to score.
    n_scored = n_nodes * n_features * (1 + data.values.bin_fraction) / 2
    n_cuts = n_scored * cuts_per_column
    takes_medians = params.parameters["criterion"] == "absolute_error"
    stays_sparse = data.n_stored < MAX_SPARSE_DENSITY * data.n_cells
    rank_bytes = 12.0 * data.n_stored if stays_sparse else 2.0 * data.n_cells
    growth = [
        _SETUP(1),
        _TREE(n_trees),
        _DRAWN_ROW(n_trees * n_rows, threads),
        cell(n_partitioned * n_features, threads),
        _MEDIAN_CELL(n_partitioned * n_features * takes_medians, threads),
        column(n_scored, threads),
        _SCORED_CLASS(n_cuts * max(params.n_classes - 1, 1), threads),
        _PARTITIONED_ROW(n_partitioned, threads),
        _LEVEL(n_levels),
        _ROOT_ROW(n_samples * (2 + n_features / 8)),
        _SCRATCH_ROW(n_rows * machine.team_size(threads) * (not machine.is_gpu)),
    ]
    assembly = [
        _ASSEMBLY(1),
        _WRITTEN_LEVEL(n_levels),
        _COPIED_NODE(n_nodes, n_nodes / MIN_NODES_PER_THREAD),
        *overheads.allgather(1, _STORED_NODE_BYTES * n_nodes * machine.n_workers / 2, machine),
    ]
    phases = {
        "plan": overheads.validation(n_rows),
        **binning_phases(data, machine, MISSING, stays_sparse),
    }
    phases |= {"grow": growth, "return": assembly}
    phases["load and bin"] += overheads.allgather(1, rank_bytes, machine)
    n_wide = data.values.n_wide
    phases["load and bin"] += [_RANKED_COLUMN(n_wide), _STATISTIC(n_wide * n_rows)]
    tree_bytes = _SAMPLE_BYTES * n_samples + 2 * _GROWING_NODE_BYTES * n_leaves
    data_bytes = rank_bytes + 16 * ranks_per_column(n_rows, data.n_columns) * data.n_columns
    data_bytes += 8 * n_rows
    if machine.is_gpu:
        data_bytes += overheads.block_bytes(overheads.copied_bytes(data, machine), machine) / 2
        return Work(phases, data_bytes + tree_bytes, (n_trees - 1) * tree_bytes)
    model_bytes = _STORED_NODE_BYTES * n_nodes
    return Work(phases, data_bytes + tree_bytes + model_bytes, (threads - 1) * tree_bytes)


def _rows(limit: Any, n_rows: int) -> float:
    """The number of rows that an integer or a fraction stands for."""
    return float(limit if isinstance(limit, Integral) else max(limit * n_rows, 1))
