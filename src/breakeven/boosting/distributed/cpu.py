"""`OwnRows` on the CPU."""

from typing import Any

import numpy as np

from breakeven.boosting.cpu.desk import has_room_to_turn, make_desk
from breakeven.boosting.cpu.engine import LEAST_SHARE_CELLS, merged
from breakeven.boosting.cpu.gradients import normalize, sum_losses
from breakeven.boosting.cpu.histograms import NO_TASK, build_histograms
from breakeven.boosting.cpu.partition import partition
from breakeven.boosting.cpu.rounds import move_all_rows, start_trees
from breakeven.boosting.cpu.sharing import Desk, Wave
from breakeven.boosting.layout import FINISHED, GROUP_WORDS, PEAK, Data, Room, Rules, State
from breakeven.boosting.sizing import make_state
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.data.memory import Memory
from breakeven.utils.arrays import HostArray, aligned_empty

_DIFFERENTIATE, _PARTITION, _BUILD, _MOVE, _NORMALIZE, _SUM_LOSSES = range(6)


class CpuRows:
    def __init__(
        self, rules: Rules, room: Room, wave: int, data: Data, raw: HostArray, memory: Memory
    ) -> None:
        self._threads = team_size(rules.n_rows * rules.n_columns * wave, LEAST_SHARE_CELLS)
        self._constants, turns = (rules, room, data), has_room_to_turn(data.codes, memory)
        self.state = make_state(rules, room, wave, raw, aligned_empty)
        self._desk = make_desk(rules, room, wave, self._threads, data.codes, turns)
        self._wave = Wave(0, 0, 0, 0, np.empty((0, 0), bool), np.empty((0, 0), FINISHED))
        self._losses = np.zeros((self._threads, 2, 3), np.int64)

    def draw(self, is_drawn: HostArray) -> None:
        drawn, others = np.flatnonzero(is_drawn), np.flatnonzero(~is_drawn)
        np.concatenate([drawn, others], out=self._desk.drawn[0], casting="same_kind")
        self._wave = self._wave._replace(n_drawn=len(drawn))

    def differentiate(self, first_output: int, n_trees: int) -> HostArray:
        self._wave = self._wave._replace(first_output=first_output, n_trees=n_trees)
        self._run(_DIFFERENTIATE)
        return self._desk.tallies[:, :n_trees].sum(axis=(0, 2))

    def count_lefts(self, plan: State) -> HostArray:
        """It divides the rows as it counts them."""
        self._run(_PARTITION, plan)
        return self._desk.n_placed.sum(axis=0)

    def sum_rows(self, plan: State, trees: HostArray, slots: HostArray) -> HostArray:
        self._run(_BUILD, plan)
        desk, histograms = self._desk, self.state.histograms
        for partial, (tree, node, group, n_groups) in zip(
            desk.partials, desk.partial_tasks[:, :4].tolist(), strict=True
        ):
            if tree != NO_TASK:
                cells = histograms[tree, plan.nodes["slot"][tree, node], group * GROUP_WORDS :]
                cells[: n_groups * GROUP_WORDS] += partial[: n_groups * GROUP_WORDS]
        return histograms[trees, slots]

    def move(self, plan: State, finished: HostArray) -> None:
        self._wave = self._wave._replace(trees=finished)
        self._run(_MOVE, plan)

    def normalize(self) -> None:
        self._run(_NORMALIZE)

    def sum_losses(self, least_peaks: HostArray) -> HostArray:
        self._losses[..., PEAK] = least_peaks
        self._run(_SUM_LOSSES)
        return merged(self._losses)

    def _run(self, stage: int, plan: Any = None) -> None:
        state = self.state
        if plan is not None:
            state = state._replace(nodes=plan.nodes, splits=plan.splits, growth=plan.growth)
        arguments = *self._constants, state, self._desk, self._wave, self._losses
        run_team(self._threads, _run_stage, stage, *arguments)


@compiled
def _run_stage(
    member: Member,
    stage: int,
    rules: Rules,
    room: Room,
    data: Data,
    state: State,
    desk: Desk,
    wave: Wave,
    losses: HostArray,
) -> None:
    """One entry for all, since unpacking these arguments takes longer to compile than a stage."""
    if stage == _DIFFERENTIATE:
        start_trees(member, rules, data, state, desk, wave)
    elif stage == _PARTITION:
        partition(member, rules, room, state, desk, None, wave.n_trees)
    elif stage == _BUILD:
        build_histograms(member, rules, room, data, state, desk, wave)
    elif stage == _MOVE:
        for which in range(wave.n_trees):
            move_all_rows(member, rules, room, data, state, desk, None, wave, which)
    elif stage == _NORMALIZE:
        start, stop = share(member, rules.n_rows, 1)
        normalize(state, start, stop, desk.floats[member.rank])
    else:
        sum_losses(member, rules, data, state, losses)
