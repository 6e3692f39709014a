"""Boosting on a GPU. Trees grow and rounds follow each other there, while the host launches laps.

A lap is one graph: the kernels that plant a wave of trees, some steps of growth, and those that
finish it. A wave takes as many laps as it needs, and the host asks now and then how many are left.
"""

from collections.abc import Callable

import numpy as np

from breakeven.boosting.launches import GROWN, THREADS, UNPLANTED, Launches, Wave
from breakeven.boosting.layout import FINISHED, FIRST_SHIFT, ROW_BITS, Data, Rules
from breakeven.boosting.losses import QuantileMethod
from breakeven.boosting.sizing import FORESIGHT, GPU_ALLOWANCE, make_room, widest_wave
from breakeven.data.memory import Memory
from breakeven.utils.arrays import GpuArray, HostArray, ceil_div
from breakeven.utils.threads import yield_turn

_WARP, _PLAN_THREADS, _MOST_LAPS_A_LOOK = 32, 512, 48


class GpuEngine(Launches):
    def __init__(self, rules: Rules, data: Data, raw: GpuArray, memory: Memory) -> None:
        wave, width = widest_wave(rules, memory.capacity), data.codes.shape[2]
        room = make_room(rules, width, wave, FORESIGHT, memory.capacity, allowance=GPU_ALLOWANCE)
        super().__init__(rules, room, wave, data, raw, memory)
        self._lap: Callable[[], None] | None = None
        self._laps_a_wave = 1.0
        if not self._desk.draws_all and rules.row_share == 1:
            self._set_wave(Wave(UNPLANTED, 0, 0, wave, wave, 0, 0, 0, 0))
            self._by_rows("gradients", "draw_rows", 1)

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        rules, memory, n_rounds = self._rules, self._memory, len(tree_columns)
        shape = n_rounds, rules.n_outputs, 2 * rules.most_leaves - 1
        trees = memory.xp.zeros((*shape, FINISHED.itemsize), np.uint8)
        losses = memory.xp.zeros((max(n_rounds, 1), 2, 3), np.int64)
        width, n_waves = self._wave, n_rounds * ceil_div(rules.n_outputs, self._wave)
        columns = memory.send(tree_columns)
        wave = Wave(UNPLANTED, first_round, 0, width, width, n_waves, columns, trees, losses)
        if self._lap is None or not n_rounds:
            self._set_wave(wave._replace(stage=GROWN, n_trees=rules.n_outputs))
            self._end_round(measures_losses=not n_rounds)
        if n_rounds:
            self._set_wave(wave)
            self._run_laps(n_waves)
        return memory.fetch(trees).view(FINISHED).reshape(shape), memory.fetch(losses)

    def raw_predictions(self, rows: HostArray) -> HostArray:
        return self._memory.fetch(self.state.raw[:, self._memory.send(rows)]).T

    def _run_laps(self, n_waves: int) -> None:
        card = self._memory.gpu.cuda
        self._lap = self._lap or card.capture_graph(self._launch_lap)
        n_left, n_laps = n_waves, 0
        while n_left:
            for _ in range(min(round(self._laps_a_wave * n_left), _MOST_LAPS_A_LOOK)):
                self._lap()
                n_laps += 1
            with yield_turn():
                card.synchronize()
            n_left = int(Wave(*self._memory.fetch(self._desk.wave)).n_waves_left)
            # A little under the truth, since a lap too many costs more than another look.
            self._laps_a_wave = max(0.9 * n_laps / max(n_waves - n_left, 1), 1)

    def _launch_lap(self) -> None:
        rules, n_trees = self._rules, self._wave
        if rules.row_share < 1:
            self._by_rows("gradients", "draw_rows", 1)
        self._by_rows("gradients", "differentiate", n_trees)
        self._launch("growth", "plant", (n_trees,))
        for _ in range(min(int(rules.most_leaves).bit_length() + 1, rules.most_depth + 1)):
            self._step(n_trees)
        self._alone("review_wave")
        if self._refits:
            self._refit_leaves()
        self._by_rows("leaves", "move_rows", n_trees)
        self._end_round(bool(rules.measures_losses))
        self._alone("advance_wave")

    def _step(self, n_trees: int) -> None:
        room = self._room
        self._partition(n_trees)
        if self._rules.limits_columns:
            grid = ceil_div(room.n_fresh * _WARP, THREADS), n_trees
            self._launch("columns", "choose_columns", grid)
        self._build_histograms(n_trees)
        n_at_once = min(room.n_fresh, ceil_div(self._n_blocks(n_trees), room.n_groups))
        self._launch("splits", "find_splits", (room.n_groups, n_at_once, n_trees))
        plan_step = self._memory.gpu.kernel("boosting/growth", "plan_step")
        plan_step((n_trees,), (_PLAN_THREADS,), (self._fit,))

    def _refit_leaves(self) -> None:
        """Finds one order statistic of each leaf, or two to interpolate between, byte by byte."""
        self._by_rows("leaves", "note_residuals", 1)
        method, grid = self._rules.quantile_method, (ceil_div(self._room.n_nodes, THREADS),)
        first = self._rules.last_shift
        last_shifts = [first] if method == QuantileMethod.INVERTED_CDF else [first, ROW_BITS]
        for is_second, last_shift in enumerate(last_shifts):
            for shift in range(FIRST_SHIFT, last_shift - 1, -8):
                self._by_rows("leaves", "tally_digits", 1, shift)
                self._launch("leaves", "choose_digits", grid, shift, last_shift, is_second)
        if self._rules.is_monotonic:
            self._launch("leaves", "restore_monotony", (1,))

    def _alone(self, name: str) -> None:
        self._memory.gpu.kernel("boosting/waves", name)((1,), (1,), (self._fit,))
