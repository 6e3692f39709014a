"""Boosting on the CPU: the team's size, its arrays, and one dispatch a batch."""

import numpy as np

from breakeven.boosting.cpu.desk import has_room_to_turn, make_desk
from breakeven.boosting.cpu.lists import SparseCodes, make_lists
from breakeven.boosting.cpu.rounds import run_rounds
from breakeven.boosting.cpu.sharing import Batch
from breakeven.boosting.layout import (
    FINISHED,
    GROUP,
    GROUP_WORDS,
    PEAK,
    Data,
    Rules,
)
from breakeven.boosting.sizing import FORESIGHT, make_room, make_state
from breakeven.cpu.team import run_team_interruptibly, team_size
from breakeven.data.memory import Memory
from breakeven.trees.binning import MOST_WIDTH
from breakeven.utils.arrays import HostArray, aligned_empty, ceil_div, round_up

# A round's work, in cells, that keeps one more thread busy between its barriers.
LEAST_SHARE_CELLS = 1 << 15
# Expanding ahead wastes some work, which only a larger team wins back in barriers.
LEAST_TEAM_TO_FORESEE = 3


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
        foresight = FORESIGHT * (size >= LEAST_TEAM_TO_FORESEE)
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
        run_team_interruptibly(self.threads, run_rounds, *arguments)
        return trees, merged(losses)

    def raw_predictions(self, rows: HostArray) -> HostArray:
        return self._state.raw[:, rows].T


def merged(losses: HostArray) -> HostArray:
    """Over the members."""
    totals = losses.sum(axis=-3)
    totals[..., PEAK] = losses[..., PEAK].max(axis=-2)
    return totals
