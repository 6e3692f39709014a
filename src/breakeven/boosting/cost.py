"""The work that boosting takes, for the choice of device."""

import math
from typing import NamedTuple

from breakeven.boosting.cpu.engine import LEAST_SHARE_CELLS, LEAST_TEAM_TO_FORESEE
from breakeven.boosting.cpu.lists import MOST_LISTED_SHARE
from breakeven.boosting.layout import GROUP, N_BINS
from breakeven.boosting.sizing import GPU_ALLOWANCE, MOST_HISTOGRAM_BYTES
from breakeven.planner import traffic
from breakeven.planner.machine import Machine
from breakeven.planner.work import DataProfile, Limit, Operation, Work
from breakeven.trees.cost import Trees, binning
from breakeven.utils.arrays import round_up

_ENGINE = Operation("setting up the booster", serial=3.2e-4, gpu=3.3e-3, limit=Limit.LATENCY)
_TURNED_CELL = Operation("copying the codes by column", shared=7.7e-10, serial=1.5e-10)
_HISTOGRAM_BYTE = Operation("making room for histograms", shared=5.6e-10, serial=9.6e-11)
_SUMMED_CELL = Operation("summing histograms", 1.8e-9, 2e-10, 9.6e-13, Limit.ARITHMETIC)
_SCORED_BIN = Operation("scoring splits", 1.4e-9, 2.2e-10, 3.1e-11, Limit.MIXED)
_PLACED_ROW = Operation("moving rows to their nodes", 1.2e-9, 2.6e-10, 2e-11, Limit.MEMORY)
_GRADIENT = Operation("computing gradients", 2.4e-9, 6.9e-10, 3e-11, Limit.MIXED)
_WATCHED_ROW = Operation("measuring the loss", 3.1e-8, 1.6e-9, 3.6e-11, Limit.MIXED)
_HELD_OUT_ROW = Operation("holding rows out", serial=2.6e-8)
_NODE = Operation("collecting the trees", serial=6.7e-7)
_LEVEL = Operation("growing a level of the trees", serial=3.2e-7, gpu=4.4e-5, limit=Limit.LATENCY)
_MEETING = Operation("waiting for other threads", serial=1.1e-5)
_WATCHED_ROUND = Operation("deciding whether to stop", serial=2.1e-5, gpu=1e-5, limit=Limit.LATENCY)
_SHARED_STEP = Operation("planning a step on each worker", serial=4e-4)
_PLANNED_WORD = Operation("adding the workers' histograms", serial=4e-9)

_BUILT_A_LEAF = 1.2  # histograms, with those of expansions whose turn never comes
_LEVELS_A_HALVING = 1.1  # Trees are not quite balanced.
_SUMMED_SHARE = 0.3  # of a level's rows: those in the smaller children
# The best round is about this, times the root of a leaf's rows, over the learning rate.
_BEST_ROUND = 0.7
_LEAST_BINS, _CELLS_A_VALUE = 4, 2  # A stored value takes as long to sum as so many dense cells.


class Settings(NamedTuple):
    most_rounds: int
    learning_rate: float
    patience: int
    n_outputs: int
    most_leaves: float
    most_depth: float
    least_leaf_rows: int
    row_share: float
    stops_early_from: float  # rows

    def n_rounds(self, n_rows: int) -> float:
        if n_rows <= self.stops_early_from:
            return self.most_rounds
        best = _BEST_ROUND * math.sqrt(n_rows / self.n_leaves(n_rows)) / self.learning_rate
        return min(best + self.patience, self.most_rounds)

    def n_leaves(self, n_rows: float) -> float:
        most = min(self.most_leaves, 2 ** min(self.most_depth, 31))
        return max(min(most, 0.75 * n_rows * self.row_share / self.least_leaf_rows), 1)

    def trees(self, data: DataProfile) -> Trees:
        n_trees, n_leaves = self.n_rounds(data.n_rows) * self.n_outputs, self.n_leaves(data.n_rows)
        n_values = n_trees * n_leaves
        return Trees(n_trees, 2 * n_values, n_values, data.n_columns, self.n_outputs)


def fit(settings: Settings, data: DataProfile, machine: Machine) -> Work:
    n_rows, n_rounds, n_outputs = data.n_rows, settings.n_rounds(data.n_rows), settings.n_outputs
    n_trees, n_leaves = n_rounds * n_outputs, settings.n_leaves(n_rows)
    depth, is_watched = _LEVELS_A_HALVING * math.log2(n_leaves), n_rows > settings.stops_early_from
    n_rows, is_shared = machine.own(data).n_rows, machine.n_workers > 1
    n_drawn = n_trees * n_rows * settings.row_share
    width: float = round_up(data.n_columns, 16 if machine.is_gpu else GROUP)
    n_bins: float = round_up(data.n_columns, GROUP) * N_BINS
    is_sparse = data.is_sparse and data.n_stored <= MOST_LISTED_SHARE * data.n_cells
    if is_listed := is_sparse and not (machine.is_gpu or is_shared):
        # Counts have a few bins a column, and fractions one a value. Sizes do not say which.
        n_bins = math.sqrt(_LEAST_BINS * data.n_columns * min(n_bins, data.n_stored + 1))
        width = _CELLS_A_VALUE * data.n_stored / n_rows
    team = machine.team(n_rows * min(data.n_columns, width) * n_outputs / LEAST_SHARE_CELLS)
    if machine.is_gpu or is_shared:
        n_steps = n_rounds * (1 + depth + math.sqrt(n_leaves) / 2)
    else:
        n_waves = n_rounds * max(n_outputs // team, 1)
        n_steps = n_waves * (n_leaves if team < LEAST_TEAM_TO_FORESEE else 2 * depth)
    most_bytes = MOST_HISTOGRAM_BYTES * (GPU_ALLOWANCE if machine.is_gpu else 1)
    histogram_bytes = min(3 * 16 * n_bins * n_leaves * n_outputs, most_bytes)
    growth = [
        _ENGINE(1),
        _SUMMED_CELL(n_drawn * width * (1 + _SUMMED_SHARE * depth), team),
        _SCORED_BIN(n_trees * 2 * n_leaves * n_bins, team),
        _PLACED_ROW(n_drawn * depth, team),
        _GRADIENT(n_trees * n_rows, team),
        _WATCHED_ROW(n_rounds * n_rows * is_watched, team),
        _WATCHED_ROUND(n_rounds * is_watched),
        _LEVEL(n_steps),
        _NODE(n_trees * 2 * n_leaves),
    ]
    if not machine.is_gpu:
        growth += [
            _TURNED_CELL(n_rows * width, team),
            _HISTOGRAM_BYTE(histogram_bytes * min(team / n_outputs, 1), team),
            _MEETING(n_steps * (team - 1)),
        ]
    if is_shared:
        n_words = n_trees * _BUILT_A_LEAF * n_leaves * n_bins * 2
        growth += [_SHARED_STEP(n_steps), _PLANNED_WORD(n_words)]
        growth += traffic.summing(n_steps + n_rounds * (1 + is_watched), 8 * n_words, machine)
    phases = {
        "plan": traffic.checking(data.n_rows),
        "divide rows": [_HELD_OUT_ROW(data.n_rows * is_watched)],
        **binning(data, machine, N_BINS - 1, is_listed),
        "boost": growth,
    }
    state_bytes = n_rows * (width + 20 + 24 * n_outputs)
    block_bytes = traffic.block_bytes(traffic.copied_bytes(machine.own(data), machine), machine) / 2
    turned_bytes = 0 if machine.is_gpu else n_rows * width
    return Work(phases, state_bytes + block_bytes, histogram_bytes + turned_bytes)
