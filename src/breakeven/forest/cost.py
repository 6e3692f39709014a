"""The work that a forest takes, for the choice of device."""

import math
from numbers import Integral
from typing import Any, NamedTuple

from breakeven.forest.assembly import LEAST_SHARE_NODES
from breakeven.forest.cpu.engine import LEAST_SHARE_CELLS
from breakeven.forest.layout import MISSING
from breakeven.forest.problem import count_features
from breakeven.planner import traffic
from breakeven.planner.machine import Machine
from breakeven.planner.work import DataProfile, Limit, Operation, Work
from breakeven.trees.cost import Trees, binning

PARAMETERS = (
    *("bootstrap", "max_samples", "max_features", "max_depth", "max_leaf_nodes"),
    *("min_samples_leaf", "min_samples_split"),
)

_ENGINE = Operation("setting up the forest", serial=2.4e-3, gpu=1.1e-3, limit=Limit.LATENCY)
_TREE = Operation("starting trees", serial=7.8e-5, gpu=2.7e-6, limit=Limit.LATENCY)
_SCRATCH_ROW = Operation("making room for each thread", serial=1.3e-9)
_BAGGED_ROW = Operation("drawing each tree's rows", 4.4e-9, 5.2e-10, 1.5e-10, Limit.MEMORY)
_SEARCHED_CELL = Operation("searching for splits", 4.6e-9, 4.4e-10, 4.5e-12, Limit.MEMORY)
_TRIED_CELL = Operation("trying random splits", 2.4e-9, 4.1e-11, 4.1e-11, Limit.MEMORY)
_SCORED_COLUMN = Operation("scoring a node's cuts", 2.4e-7, 7.6e-10, 1.1e-9, Limit.MIXED)
_SCORED_CLASS = Operation("scoring each class", 1.1e-9, 1.6e-10, 5.5e-11, Limit.MIXED)
_TRIED_COLUMN = Operation("scoring random cuts", 1.7e-7, 9.2e-10, 2.6e-10, Limit.MIXED)
_PLACED_ROW = Operation("dividing nodes", 2.1e-8, 1.7e-9, 5.3e-11, Limit.MEMORY)
_LEVEL = Operation("growing a level of the forest", gpu=3.4e-4, limit=Limit.LATENCY)
_ROOT_ROW = Operation("splitting the largest nodes", gpu=6.2e-9, limit=Limit.LATENCY)
_RETURN = Operation("assembling the forest", serial=1.1e-3)
_RETURNED_LEVEL = Operation("writing a level of the forest", gpu=3.8e-5, limit=Limit.LATENCY)
_RETURNED_NODE = Operation("copying nodes", shared=2.1e-8, serial=6.5e-9)

# With best and with random splits. The deepest leaf lies about twice as far down as most.
_LEVELS_A_HALVING = 1.25, 1.4
_NODE_BYTES, _GROWING_NODE_BYTES, _ENTRY_BYTES = 40, 120, 32


class Settings(NamedTuple):
    n_trees: int
    n_classes: int  # 0 for regression
    is_random: bool
    parameters: dict[str, Any]

    def bag_rows(self, n_rows: int) -> float:
        """The distinct rows that a tree sees."""
        if not self.parameters["bootstrap"]:
            return n_rows
        n_draws = _rows(self.parameters["max_samples"] or 1.0, n_rows)
        return -n_rows * math.expm1(-n_draws / n_rows)

    def shape(self, n_rows: int) -> tuple[float, float]:
        """A tree's leaves, and a row's depth. Classes are taken to be noisy, as most are."""
        given, n_bagged = self.parameters, self.bag_rows(n_rows)
        least = _rows(given["min_samples_leaf"], n_rows)
        pure = (2.2 + 5 / self.n_classes) * (0.55 if self.is_random else 1) if self.n_classes else 1
        leaf_rows = max(pure, 1.35 * least - 0.35, _rows(given["min_samples_split"], n_rows) / 2)
        n_leaves = max(min(n_bagged / leaf_rows, given["max_leaf_nodes"] or math.inf), 1)
        depth = min(
            _LEVELS_A_HALVING[self.is_random] * math.log2(n_leaves + 1),
            given["max_depth"] or math.inf,
        )
        return 1 / (1 / n_leaves + 2.0**-depth), depth

    def trees(self, data: DataProfile) -> Trees:
        n_leaves = self.n_trees * self.shape(data.n_rows)[0]
        return Trees(
            self.n_trees, 2 * n_leaves, n_leaves, data.n_columns, self.n_classes or 1, True
        )


def fit(settings: Settings, data: DataProfile, machine: Machine) -> Work:
    n_trees, n_rows = round(settings.n_trees * machine.share), data.n_rows
    n_bagged, (n_leaves, depth) = settings.bag_rows(n_rows), settings.shape(n_rows)
    n_tried = count_features(settings.parameters["max_features"], data.n_columns)
    n_placed, n_nodes = n_trees * n_bagged * depth, 2 * n_trees * n_leaves
    threads = min(n_placed * (n_tried + 1) / LEAST_SHARE_CELLS, machine.by_turns(n_trees))
    n_levels = min(2 * depth, settings.parameters["max_depth"] or math.inf)
    cell, column = (
        (_TRIED_CELL, _TRIED_COLUMN) if settings.is_random else (_SEARCHED_CELL, _SCORED_COLUMN)
    )
    n_cuts = n_nodes * n_tried * (1 if settings.is_random else min(n_bagged / n_leaves, 64))
    growth = [
        _ENGINE(1),
        _TREE(n_trees),
        _BAGGED_ROW(n_trees * n_rows, threads),
        cell(n_placed * n_tried, threads),
        column(n_nodes * n_tried, threads),
        _SCORED_CLASS(n_cuts * max(settings.n_classes - 1, 1), threads),
        _PLACED_ROW(n_placed, threads),
        _LEVEL(n_levels),
        _ROOT_ROW(n_bagged * (2 + n_tried / 8)),
        _SCRATCH_ROW(n_rows * machine.team(threads) * (not machine.is_gpu)),
    ]
    handover = [
        _RETURN(1),
        _RETURNED_LEVEL(n_levels),
        _RETURNED_NODE(n_nodes, n_nodes / LEAST_SHARE_NODES),
        *traffic.gathering(1, _NODE_BYTES * n_nodes * machine.n_workers / 2, machine),
    ]
    phases = {
        "plan": traffic.checking(n_rows),
        **binning(data, machine, MISSING),
        "grow": growth,
        "return": handover,
    }
    phases["load and bin"] += traffic.gathering(1, 2 * data.n_cells, machine)
    tree_bytes = _ENTRY_BYTES * n_bagged + 2 * _GROWING_NODE_BYTES * n_leaves
    held = 2.0 * data.n_cells + 16 * min(n_rows, MISSING) * data.n_columns + 8 * n_rows
    if machine.is_gpu:
        held += traffic.block_bytes(traffic.copied_bytes(data, machine), machine) / 2
        return Work(phases, held + tree_bytes, (n_trees - 1) * tree_bytes)
    return Work(phases, held + tree_bytes + _NODE_BYTES * n_nodes, (threads - 1) * tree_bytes)


def _rows(limit: Any, n_rows: int) -> float:
    return float(limit if isinstance(limit, Integral) else max(limit * n_rows, 1))
