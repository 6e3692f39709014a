"""Boosting on the CPU: the team's size, its arrays, and one dispatch a batch."""

import numpy as np

from breakeven.boosting.cpu.cells import PACKED_BINS
from breakeven.boosting.cpu.gradients import TILE_ROWS
from breakeven.boosting.cpu.lists import SparseCodes, make_lists
from breakeven.boosting.cpu.rounds import run_rounds
from breakeven.boosting.cpu.sharing import Desk
from breakeven.boosting.layout import (
    FINISHED,
    GROUP,
    GROUP_WORDS,
    N_EXPONENTS,
    PEAK,
    Batch,
    Data,
    Room,
    Rules,
)
from breakeven.boosting.sizing import FORESIGHT, make_room, make_state
from breakeven.data.memory import Memory
from breakeven.runtime.arrays import HostArray, aligned_empty, ceil_div, round_up
from breakeven.runtime.jit import compiled
from breakeven.runtime.team import Member, run_team, run_team_aside, share, team_size
from breakeven.trees.binning import MOST_WIDTH

# A round's work, in cells, that keeps one more thread busy between its barriers.
LEAST_SHARE_CELLS = 1 << 15
# Expanding ahead wastes some work, which only a larger team wins back in barriers.
_LEAST_TEAM_TO_FORESEE = 3
_TURNED_ROWS = 256


class CpuEngine:
    @staticmethod
    def stripe_width(n_columns: int, memory: Memory) -> int:
        return min(round_up(n_columns, GROUP), MOST_WIDTH)

    def __init__(self, rules: Rules, data: Data, raw: HostArray, memory: Memory) -> None:
        sparse = data.codes if isinstance(data.codes, SparseCodes) else None
        n_cells = sparse.by_row.nnz if sparse else rules.n_rows * rules.n_columns
        self.threads = size = team_size(n_cells * rules.n_outputs, LEAST_SHARE_CELLS)
        # Few trees at once keep their histograms in the cache.
        wave = 1 if sparse else ceil_div(rules.n_outputs, max(rules.n_outputs // size, 1))
        foresight = FORESIGHT * (size >= _LEAST_TEAM_TO_FORESEE)
        self._lists, n_groups, n_candidates = None, None, None
        if sparse:
            self._lists = make_lists(sparse, data.n_bins, size, 2 * rules.most_leaves)
            n_groups, n_candidates = ceil_div(2 * self._lists.first_cells[-1], GROUP_WORDS), size
            data = data._replace(codes=np.empty((0, 0, GROUP), np.uint8))
        room = make_room(rules, data.codes.shape[2], wave, foresight, memory.capacity, n_groups)
        self._rules, self._room, self._data = rules, room, data
        self._state = make_state(rules, room, wave, raw, aligned_empty, n_candidates)
        turns = has_room_to_turn(data.codes, memory)
        self._desk = make_desk(rules, room, wave, size, data.codes, turns)

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        rules, n_rounds = self._rules, len(tree_columns)
        trees = np.zeros((n_rounds, rules.n_outputs, 2 * rules.most_leaves - 1), FINISHED)
        losses = np.zeros((max(n_rounds, 1), self.threads, 2, 3), np.int64)
        batch = Batch(first_round, n_rounds, tree_columns, trees, losses)
        arguments = rules, self._room, self._data, self._state, self._desk, self._lists, batch
        run_team_aside(self.threads, run_rounds, *arguments)
        return trees, merged(losses)

    def raw_predictions(self, rows: HostArray) -> HostArray:
        return self._state.raw[:, rows].T


def merged(losses: HostArray) -> HostArray:
    """Over the members."""
    totals = losses.sum(axis=-3)
    totals[..., PEAK] = losses[..., PEAK].max(axis=-2)
    return totals


def has_room_to_turn(codes: HostArray, memory: Memory) -> bool:
    return 4 * codes.nbytes < memory.capacity


def make_desk(
    rules: Rules, room: Room, wave: int, size: int, codes: HostArray, turns: bool
) -> Desk:
    """For a team of `size`. If it `turns` the codes, it keeps a copy by column."""
    integer = np.dtype(np.int64)
    by_column = codes.transpose(0, 2, 1)
    if turns:
        by_column = np.empty(by_column.shape, codes.dtype)
        run_team(size, _turn, codes, by_column)
    stripe_step, column_step, row_step = by_column.strides
    packed = aligned_empty((size, room.stripe_width // GROUP, GROUP, PACKED_BINS), integer)
    packed.fill(0)
    return Desk(
        (by_column if turns else codes).reshape(-1),
        stripe_step,
        column_step,
        row_step,
        drawn=np.empty((2, rules.n_rows), np.int32),
        tallies=aligned_empty((size, wave, 2, 2, N_EXPONENTS), integer),
        n_placed=aligned_empty((size, wave, round_up(room.n_fresh // 2, 8)), integer),
        partials=aligned_empty((size, room.stripe_width // GROUP * GROUP_WORDS), integer),
        partial_tasks=aligned_empty((size, 8), integer),
        packed=packed,
        floats=np.empty((size, TILE_ROWS)),
        integers=aligned_empty((size, 2 * N_EXPONENTS), integer),
    )


@compiled
def _turn(member: Member, codes: HostArray, out: HostArray) -> None:
    start, stop = share(member, codes.shape[1], _TURNED_ROWS)
    for stripe in range(len(codes)):
        for first in range(start, stop, _TURNED_ROWS):
            tile = codes[stripe][first : min(first + _TURNED_ROWS, stop)]
            for column in range(tile.shape[1]):
                turned = out[stripe, column][first:]
                for row in range(len(tile)):
                    turned[row] = tile[row, column]
