"""Boosting on a GPU. Trees grow there, and the host asks once a round whether they are done.

The host launches as many steps as the last trees took, without waiting. A step of a tree that is
done returns at once.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from breakeven.boosting.layout import (
    FINISHED,
    GROUP,
    GROUP_WORDS,
    GROWTH,
    N_BINS,
    N_EXPONENTS,
    Data,
    Rules,
)
from breakeven.boosting.losses import Kind, Loss
from breakeven.boosting.sizing import FORESIGHT, MOST_HISTOGRAM_BYTES, make_room, make_state
from breakeven.data.memory import GpuMemory, Memory
from breakeven.runtime.arrays import Array, DType, GpuArray, HostArray, ceil_div
from breakeven.runtime.kernel import struct_argument
from breakeven.trees.binning import MOST_WIDTH

_KERNELS = Path(__file__).parent / "kernels"
_WARP, _THREADS, _HISTOGRAM_THREADS, _PLAN_THREADS = 32, 256, 512, 512
_BLOCKS_A_MULTIPROCESSOR = 8
_TABLE_BYTES_A_COLUMN = 3 * 4 * N_BINS
_STATIC_SHARED_BYTES = 2048
# The time of a last stripe of up to 1, 2, 4, 8, 16 and 32 columns, beside a whole one's.
_LAST_STRIPE_COSTS = 0.6, 0.6, 0.6, 0.7, 0.8, 1
_MOST_WAVE, _STEPS_A_GRAPH = 256, 2
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


class _Desk(NamedTuple):
    """What only a GPU needs. As `Desk` in kernels/layout.cuh."""

    drawn: GpuArray  # the round's training rows, in any order
    n_drawn: GpuArray
    draws_all: int
    wave: GpuArray  # a copy, so that every step's launches are the same
    tallies: GpuArray  # [tree, gradient or hessian, exponent]
    selections: GpuArray  # [node of the finished tree]: the search for its quantile


class GpuEngine:
    @staticmethod
    def stripe_width(n_columns: int, memory: Memory) -> int:
        widest = _table_width(cast(GpuMemory, memory))
        return widest if n_columns > MOST_WIDTH // 2 else MOST_WIDTH // 2

    def __init__(self, rules: Rules, data: Data, raw: GpuArray, memory: Memory) -> None:
        self._rules, self._memory = rules, cast(GpuMemory, memory)
        self._refits = Loss(Kind(rules.loss)).refits_leaves
        self._wave = wave = self._choose_wave()
        self._room = make_room(rules, data.codes.shape[2], wave, FORESIGHT, memory.capacity)
        self._state = make_state(rules, self._room, wave, raw, self._empty)
        draws_all = rules.row_share == 1 and not data.is_held_out.any()
        n_selections = 2 * rules.most_leaves * self._refits
        self._desk = _Desk(
            drawn=self._empty((0 if draws_all else rules.n_rows,), _INT32),
            n_drawn=self._empty((1,), _INT32),
            draws_all=int(draws_all),
            wave=self._empty((4,), _INT64),
            tallies=memory.xp.zeros((wave, 2, N_EXPONENTS), _INT32),
            selections=memory.xp.zeros((n_selections, 3 + 256), _INT64),
        )
        self._data = data  # The struct holds only addresses.
        self._fit = struct_argument([*rules, *self._room, *data, *self._state, *self._desk])
        self._n_steps = int(rules.most_leaves).bit_length()
        self._graphs: dict[int, Callable[[], None]] = {}

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        rules, memory, n_rounds = self._rules, self._memory, len(tree_columns)
        shape = n_rounds, rules.n_outputs, 2 * rules.most_leaves - 1
        trees = memory.xp.zeros((*shape, FINISHED.itemsize), np.uint8)
        losses = memory.xp.zeros((max(n_rounds, 1), 2, 3), _INT64)
        columns = memory.send(tree_columns)
        self._normalize()
        if not n_rounds:
            self._measure(losses[0])
        for place in range(n_rounds):
            if not self._desk.draws_all and (place == 0 or rules.row_share < 1):
                self._desk.n_drawn.fill(0)
                self._by_rows("gradients", "draw_rows", 1, first_round + place)
            for first in range(0, rules.n_outputs, self._wave):
                wave = first_round + place, first, columns[place, first:], trees[place, first:]
                self._boost_wave(struct_argument(wave), min(self._wave, rules.n_outputs - first))
            self._normalize()
            if rules.measures_losses:
                self._measure(losses[place])
        return memory.fetch(trees).view(FINISHED).reshape(shape), memory.fetch(losses)

    def raw_predictions(self, rows: HostArray) -> HostArray:
        return self._memory.fetch(self._state.raw[:, self._memory.send(rows)]).T

    def _boost_wave(self, wave: HostArray, n_trees: int) -> None:
        self._by_rows("gradients", "differentiate", n_trees, wave)
        self._launch("growth", "plant", (n_trees,), wave)
        if n_trees not in self._graphs:
            self._graphs[n_trees] = self._memory.gpu.card.record(partial(self._steps, n_trees))
        n_steps = self._n_steps + 1
        while True:
            for _ in range(0, n_steps, _STEPS_A_GRAPH):
                self._graphs[n_trees]()
            growth = self._memory.fetch(self._state.growth).view(GROWTH)[:n_trees]
            if (growth["first_fresh"] == growth["n_nodes"]).all():
                break
            n_steps = 1 + self._n_steps // 4
        self._n_steps = int(growth["n_steps"].max())
        if self._refits:
            self._refit_leaves(wave)
        self._by_rows("leaves", "move_rows", n_trees, wave)

    def _steps(self, n_trees: int) -> None:
        for _ in range(_STEPS_A_GRAPH):
            self._step(n_trees)

    def _step(self, n_trees: int) -> None:
        room, card = self._room, self._memory.gpu.card
        n_blocks = ceil_div(card.multiprocessors * _BLOCKS_A_MULTIPROCESSOR, n_trees)
        self._launch("partition", "partition", (n_blocks, n_trees))
        if self._rules.limits_columns:
            grid = ceil_div(room.n_fresh * _WARP, _THREADS), n_trees
            self._launch("columns", "choose_columns", grid)
        self._build_histograms(n_trees)
        n_at_once = min(room.n_fresh, ceil_div(n_blocks, room.n_groups))
        self._launch("splits", "find_splits", (room.n_groups, n_at_once, n_trees))
        plan_step = self._memory.gpu.kernel(_path("growth"), "plan_step")
        plan_step((n_trees,), (_PLAN_THREADS,), (self._fit,))

    def _build_histograms(self, n_trees: int) -> None:
        gpu, width = self._memory.gpu, _table_width(self._memory)
        table_bytes = width * _TABLE_BYTES_A_COLUMN
        n_resident = gpu.card.multiprocessors * min(gpu.card.shared_bytes // table_bytes, 2)
        n_whole, rest = divmod(self._rules.n_columns - 1, self._room.stripe_width)
        last_share = _LAST_STRIPE_COSTS[rest.bit_length()] if n_whole else 1
        n_parts = max(int(n_resident / n_trees / (n_whole + last_share)), 1)
        grid = n_whole * n_parts + max(int(n_parts * last_share), 1), n_trees
        gpu.kernel(_path("histograms"), "build_histograms", TABLE_WIDTH=width)(
            grid, (_HISTOGRAM_THREADS,), (self._fit, n_parts), table_bytes
        )

    def _refit_leaves(self, wave: HostArray) -> None:
        """Finds one order statistic of each leaf, or two to interpolate between, byte by byte."""
        self._by_rows("leaves", "note_residuals", 1, wave)
        for is_second in range(1 if self._rules.is_weighted else 2):
            for shift in (24, 16, 8, 0):
                self._by_rows("leaves", "tally_digits", 1, shift)
                grid = (ceil_div(self._room.n_nodes, _THREADS),)
                self._launch("leaves", "choose_digits", grid, wave, shift, is_second)
        if self._rules.is_monotonic:
            self._launch("leaves", "restore_monotony", (1,), wave)

    def _normalize(self) -> None:
        if self._rules.loss == Kind.MULTINOMIAL:
            self._by_rows("gradients", "normalize", 1)

    def _measure(self, losses: GpuArray) -> None:
        self._by_rows("gradients", "find_peak_losses", 1, losses)
        self._by_rows("gradients", "sum_losses", 1, losses)

    def _by_rows(self, file: str, name: str, n_trees: int, *arguments: Array) -> None:
        most = self._memory.gpu.card.multiprocessors * _BLOCKS_A_MULTIPROCESSOR
        n_blocks = min(ceil_div(self._rules.n_rows, _THREADS), ceil_div(most, n_trees))
        self._launch(file, name, (n_blocks, n_trees), *arguments)

    def _launch(self, file: str, name: str, grid: tuple[int, ...], *arguments: Array) -> None:
        self._memory.gpu.kernel(_path(file), name)(grid, (_THREADS,), (self._fit, *arguments))

    def _choose_wave(self) -> int:
        """As many trees at once as can keep their histograms, and their lists of rows."""
        rules = self._rules
        histograms = 2 * rules.most_leaves * ceil_div(rules.n_columns, GROUP) * GROUP_WORDS * 8
        affordable = min(MOST_HISTOGRAM_BYTES, self._memory.capacity // 8) // (
            histograms + 8 * rules.n_rows
        )
        return ceil_div(
            rules.n_outputs, ceil_div(rules.n_outputs, min(max(affordable, 1), _MOST_WAVE))
        )

    def _empty(self, shape: tuple[int, ...], dtype: DType) -> GpuArray:
        """Records are kept as bytes."""
        xp = self._memory.xp
        return (
            xp.empty((*shape, dtype.itemsize), np.uint8) if dtype.names else xp.empty(shape, dtype)
        )


def _table_width(memory: GpuMemory) -> int:
    """The columns of the histogram that a block keeps in shared memory."""
    needed = MOST_WIDTH * _TABLE_BYTES_A_COLUMN + _STATIC_SHARED_BYTES
    return MOST_WIDTH if needed <= memory.gpu.card.shared_bytes else MOST_WIDTH // 2


@cache
def _path(file: str) -> Path:
    return _KERNELS / f"{file}.cu"
