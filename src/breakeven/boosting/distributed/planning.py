"""The part of growth that sees no rows: from summed histograms to the next step's nodes."""

import numpy as np

from breakeven.boosting.cpu.desk import make_desk
from breakeven.boosting.cpu.engine import LEAST_SHARE_CELLS
from breakeven.boosting.cpu.histograms import NO_TASK
from breakeven.boosting.cpu.refit import restore_monotony
from breakeven.boosting.cpu.rounds import choose_fresh_columns, plan_trees, plant_tree
from breakeven.boosting.cpu.sharing import Desk, Wave
from breakeven.boosting.cpu.splits import find_splits
from breakeven.boosting.layout import N_BINS, Data, Room, Rules, State
from breakeven.boosting.sizing import make_state
from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, barrier, run_team, team_size
from breakeven.data.memory import Memory
from breakeven.utils.arrays import HostArray, aligned_empty


class Planning:
    def __init__(self, rules: Rules, room: Room, wave: int, data: Data, memory: Memory) -> None:
        self._rules, self._room = rules._replace(n_rows=0), room
        no_rows = np.empty((1, 0, 1), np.uint8), np.empty(0), np.empty(0), np.empty(0, bool)
        self._data = Data(*no_rows, *map(memory.fetch, data[len(no_rows) :]))
        self._threads = team_size(wave * rules.n_columns * N_BINS, LEAST_SHARE_CELLS)
        self.state = make_state(self._rules, room, wave, np.empty((0, 0)), aligned_empty)
        self._desk = make_desk(self._rules, room, wave, self._threads, no_rows[0], turns=False)
        self._desk.partial_tasks[:, 0] = NO_TASK

    def plant(
        self,
        round_: int,
        first_output: int,
        tallies: HostArray,
        n_drawn: int,
        tree_columns: HostArray,
        finished: HostArray,
    ) -> None:
        self._wave = Wave(round_, first_output, len(finished), int(n_drawn), tree_columns, finished)
        _plant(self._rules, self.state, self._wave, tallies)

    def fresh(self) -> tuple[HostArray, HostArray]:
        """The trees and the indexes of the nodes that await their histograms."""
        growth = self.state.growth[: self._wave.n_trees]
        firsts, counts = growth["first_fresh"], growth["n_nodes"] - growth["first_fresh"]
        trees, places = np.nonzero(np.arange(counts.max()) < counts[:, None])
        return trees, firsts[trees] + places

    def take_histograms(self, trees: HostArray, nodes: HostArray, histograms: HostArray) -> None:
        self.state.histograms[trees, self.state.nodes["slot"][trees, nodes]] = histograms

    def step(self) -> None:
        arguments = self._rules, self._room, self._data, self.state, self._desk, self._wave
        run_team(self._threads, _step, *arguments)

    def restore_monotony(self, finished: HostArray) -> None:
        if self._rules.is_monotonic:
            n_nodes = int(self.state.growth["n_ordered"][0])
            _restore_monotony(self._data.directions, finished, self.state.nodes[0], n_nodes)


@compiled
def _plant(rules: Rules, state: State, wave: Wave, tallies: HostArray) -> None:
    for which in range(wave.n_trees):
        plant_tree(rules, state, wave, which, tallies[which, 0], tallies[which, 1])


@compiled
def _step(
    member: Member, rules: Rules, room: Room, data: Data, state: State, desk: Desk, wave: Wave
) -> None:
    choose_fresh_columns(member, rules, data, state, wave)
    if barrier(member):
        find_splits(member, rules, room, data, state, desk, wave.n_trees)
        plan_trees(member, rules, room, data, state, desk, wave)


@compiled
def _restore_monotony(directions: HostArray, finished: HostArray, spare: HostArray, n: int) -> None:
    restore_monotony(directions, finished, spare, n)
