"""The CPU's `Backend`."""

from typing import Any

import numpy as np

from breakeven.cpu.team import run_team, run_team_interruptibly, team_size
from breakeven.shap.cost import MIN_WORK_PER_THREAD
from breakeven.shap.cpu.interventional import add_interventional
from breakeven.shap.cpu.path_dependent import add_path_dependent
from breakeven.shap.cpu.tiles import read_tiles, write_values
from breakeven.shap.quadrature import gauss_legendre, n_points_for
from breakeven.shap.scalar_trees import ScalarTrees
from breakeven.shap.structs import LANES, Destination, Patterns
from breakeven.trees.bin_thresholds import MIN_CELLS_PER_THREAD
from breakeven.trees.cpu.tiles import StridedMatrix
from breakeven.trees.structs import CategoryLookup
from breakeven.utils.arrays import HostArray, ceil_div, round_up
from breakeven.utils.config import n_threads

_BATCH_WORK_PER_THREAD = 5e8
_MIN_TILES_PER_THREAD = 4  # With fewer, the threads divide the model instead.
_MAX_COPIED_CELLS = 1 << 23


class CpuBackend:
    def __init__(self, trees: ScalarTrees, lookup: CategoryLookup, to: Destination) -> None:
        self._trees, self._lookup, self._to = trees, lookup, to
        self._n_cells = trees.n_outputs * to.cells_per_output

    def batch_rows(self, row_work: float) -> int:
        return round_up(int(n_threads() * _BATCH_WORK_PER_THREAD / row_work) + 1, LANES)

    def load(self, values: HostArray, columns: HostArray) -> None:
        self._tiles = as_tiles(values, columns, self._lookup)
        self._sums = np.zeros((1, len(self._tiles), self._n_cells, LANES))

    def add_path_dependent(self) -> None:
        trees, n_points = self._trees, n_points_for(self._trees.max_slots)
        model = trees.table, trees.starts, trees.n_levels, gauss_legendre(n_points)
        self._add(trees.n_splits * n_points, add_path_dependent, *model, bool(self._to.has_pairs))

    def add_interventional(self, patterns: Patterns, weights: HostArray) -> None:
        self._add(len(patterns.counts), add_interventional, self._trees.table, patterns, weights)

    def store(self, out: HostArray) -> None:
        size = team_size(self._sums.size, MIN_CELLS_PER_THREAD)
        run_team(size, write_values, self._sums[0], self._to, out.reshape(-1, *self._to.row_shape))

    def _add(self, row_work: float, kernel: Any, *arguments: Any) -> None:
        tiles, sums = self._tiles, self._sums
        work = len(tiles) * LANES * row_work
        size, is_quick = team_size(work, MIN_WORK_PER_THREAD), work < 2 * MIN_WORK_PER_THREAD
        if len(tiles) < _MIN_TILES_PER_THREAD * size and size * sums.size < _MAX_COPIED_CELLS:
            sums = np.zeros((size, *sums.shape[1:]))
        (run_team if is_quick else run_team_interruptibly)(size, kernel, *arguments, tiles, sums)
        if sums is not self._sums:
            self._sums += sums.sum(axis=0)


def as_tiles(values: HostArray, columns: HostArray, lookup: CategoryLookup) -> HostArray:
    tiles = np.empty((ceil_div(len(values), LANES), len(columns), LANES))
    matrix, example = StridedMatrix.of(values), np.empty(0, values.dtype)
    size = team_size(tiles.size, MIN_CELLS_PER_THREAD)
    run_team(size, read_tiles, matrix, example, columns, lookup, tiles)
    return tiles
