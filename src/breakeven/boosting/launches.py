"""A fit's memory on a GPU, and the launches that work on its rows."""

from typing import NamedTuple, cast

import numpy as np

from breakeven.boosting.layout import (
    N_BINS,
    N_EXPONENTS,
    Data,
    Room,
    Rules,
)
from breakeven.boosting.losses import Kind
from breakeven.boosting.sizing import make_state
from breakeven.cuda.structs import struct_argument
from breakeven.data.memory import GpuMemory, Memory
from breakeven.trees.binning import MOST_WIDTH
from breakeven.utils.arrays import Array, DType, GpuArray, ceil_div
from breakeven.utils.threads import n_concurrent_fits

THREADS, _HISTOGRAM_THREADS = 256, 512
_BLOCKS_A_MULTIPROCESSOR = 8
_TABLE_BYTES_A_COLUMN = 3 * 4 * N_BINS
_STATIC_SHARED_BYTES = 2048
# The time of a last stripe of up to 1, 2, 4, 8, 16 and 32 columns, beside a whole one's.
_LAST_STRIPE_COSTS = 0.6, 0.6, 0.6, 0.7, 0.8, 1
_MOST_PARTS = 4  # of the GPU, where fits run side by side
_SELECTION_WORDS = 6 + 256  # as `Selection` in cuda/layout.cuh
UNPLANTED, GROWING, GROWN, ENDED = range(4)
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


class Wave(NamedTuple):
    """As `Wave` in cuda/layout.cuh."""

    stage: int
    round: int
    first_output: int
    n_trees: int
    most_trees: int
    n_waves_left: int
    tree_columns: GpuArray
    trees: GpuArray
    losses: GpuArray


class _Desk(NamedTuple):
    """What only a GPU needs. As `Desk` in cuda/layout.cuh."""

    drawn: GpuArray  # the round's training rows, in any order
    n_drawn: GpuArray
    draws_all: int
    wave: GpuArray
    tallies: GpuArray  # [tree, gradient or hessian, exponent]
    selections: GpuArray  # [node of the finished tree]: the search for its quantile


class Launches:
    @staticmethod
    def stripe_width(n_columns: int, memory: Memory) -> int:
        widest = _table_width(cast(GpuMemory, memory))
        return widest if n_columns > MOST_WIDTH // 2 else MOST_WIDTH // 2

    def __init__(
        self, rules: Rules, room: Room, wave: int, data: Data, raw: GpuArray, memory: Memory
    ) -> None:
        self._rules, self._memory = rules, cast(GpuMemory, memory)
        self._refits = Kind(rules.loss).refits_leaves
        self._room, self._wave = room, wave
        self.state = make_state(rules, self._room, wave, raw, self._empty)
        self.state.histograms.fill(0)  # No kernel touches the bins that a column does not have.
        draws_all = rules.row_share == 1 and not data.is_held_out.any()
        n_selections = 2 * rules.most_leaves * self._refits
        self._desk = _Desk(
            drawn=self._empty((0 if draws_all else rules.n_rows,), _INT32),
            n_drawn=memory.xp.zeros(1, _INT32),
            draws_all=int(draws_all),
            wave=self._empty((len(Wave._fields),), _INT64),
            tallies=memory.xp.zeros((wave, 2, N_EXPONENTS), _INT32),
            selections=memory.xp.zeros((n_selections, _SELECTION_WORDS), _INT64),
        )
        self._data = data  # The struct holds only addresses.
        self._fit = struct_argument(rules, self._room, data, self.state, self._desk)
        card = self._memory.gpu.cuda
        self._multiprocessors = ceil_div(
            card.multiprocessors, min(n_concurrent_fits(), _MOST_PARTS)
        )

    def _set_wave(self, wave: Wave) -> None:
        self._memory.place(struct_argument(wave).view(_INT64), self._desk.wave)

    def _n_blocks(self, n_trees: int) -> int:
        """That fill the GPU."""
        return ceil_div(self._multiprocessors * _BLOCKS_A_MULTIPROCESSOR, n_trees)

    def _partition(self, n_trees: int) -> None:
        self._launch("partition", "partition", (self._n_blocks(n_trees), n_trees))

    def _build_histograms(self, n_trees: int) -> None:
        gpu, width = self._memory.gpu, _table_width(self._memory)
        table_bytes = width * _TABLE_BYTES_A_COLUMN
        n_resident = self._multiprocessors * min(gpu.cuda.shared_bytes // table_bytes, 2)
        n_whole, rest = divmod(self._rules.n_columns - 1, self._room.stripe_width)
        last_share = _LAST_STRIPE_COSTS[rest.bit_length()] if n_whole else 1
        n_parts = max(int(n_resident / n_trees / (n_whole + last_share)), 1)
        grid = n_whole * n_parts + max(int(n_parts * last_share), 1), n_trees
        gpu.kernel("boosting/histograms", "build_histograms", TABLE_WIDTH=width)(
            grid, (_HISTOGRAM_THREADS,), (self._fit, n_parts), table_bytes
        )

    def _end_round(self, measures_losses: bool) -> None:
        if self._rules.loss == Kind.MULTINOMIAL:
            self._by_rows("gradients", "normalize", 1)
        if measures_losses:
            self._sum_losses()

    def _sum_losses(self) -> None:
        self._by_rows("gradients", "find_peak_losses", 1)
        self._by_rows("gradients", "sum_losses", 1)

    def _by_rows(self, file: str, name: str, n_trees: int, *arguments: Array) -> None:
        n_blocks = min(ceil_div(self._rules.n_rows, THREADS), self._n_blocks(n_trees))
        self._launch(file, name, (n_blocks, n_trees), *arguments)

    def _launch(self, file: str, name: str, grid: tuple[int, ...], *arguments: Array) -> None:
        self._memory.gpu.kernel(f"boosting/{file}", name)(grid, (THREADS,), (self._fit, *arguments))

    def _empty(self, shape: tuple[int, ...], dtype: DType) -> GpuArray:
        """Records are kept as bytes."""
        xp = self._memory.xp
        return (
            xp.empty((*shape, dtype.itemsize), np.uint8) if dtype.names else xp.empty(shape, dtype)
        )


def _table_width(memory: GpuMemory) -> int:
    """The columns of the histogram that a block keeps in shared memory."""
    needed = MOST_WIDTH * _TABLE_BYTES_A_COLUMN + _STATIC_SHARED_BYTES
    return MOST_WIDTH if needed <= memory.gpu.cuda.shared_bytes else MOST_WIDTH // 2
