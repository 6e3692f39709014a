"""`OwnRows` on a GPU."""

import numpy as np

from breakeven.boosting.launches import GROWN, UNPLANTED, Launches, Wave
from breakeven.boosting.layout import PEAK, State
from breakeven.utils.arrays import Array, HostArray


class GpuRows(Launches):
    def draw(self, is_drawn: HostArray) -> None:
        if not self._desk.draws_all:
            drawn = np.flatnonzero(is_drawn).astype(np.int32)
            self._memory.place(drawn, self._desk.drawn[: len(drawn)])
            self._desk.n_drawn[...] = len(drawn)

    def differentiate(self, first_output: int, n_trees: int) -> HostArray:
        self._now = Wave(UNPLANTED, 0, first_output, n_trees, n_trees, 0, 0, 0, 0)
        self._set_wave(self._now)
        self._desk.tallies[...] = 0
        self._by_rows("gradients", "differentiate", n_trees)
        return self._memory.fetch(self._desk.tallies[:n_trees]).astype(np.int64)

    def count_lefts(self, plan: State) -> HostArray:
        self._send(plan.splits, self.state.splits)
        self._send_nodes(plan)
        n_trees, n_pairs = self._now.n_trees, self._room.n_fresh // 2
        counts = self._memory.xp.zeros((n_trees, n_pairs), np.int32)
        self._by_rows("partition", "count_lefts", n_trees, counts)
        return self._memory.fetch(counts)

    def sum_rows(self, plan: State, trees: HostArray, slots: HostArray) -> HostArray:
        memory, n_trees = self._memory, self._now.n_trees
        self._send_nodes(plan)
        self._partition(n_trees)
        self._build_histograms(n_trees)
        return memory.fetch(self.state.histograms[memory.send(trees), memory.send(slots)])

    def move(self, plan: State, finished: HostArray) -> None:
        trees = self._memory.send(finished.view(np.uint8))
        self._set_wave(self._now._replace(stage=GROWN, trees=trees))
        self._by_rows("leaves", "move_rows", len(finished))

    def normalize(self) -> None:
        self._end_wave(0)
        self._end_round(measures_losses=False)

    def sum_losses(self, least_peaks: HostArray) -> HostArray:
        start = np.zeros((2, 3), np.int64)
        start[:, PEAK] = least_peaks
        self._end_wave(losses := self._memory.send(start))
        self._sum_losses()
        return self._memory.fetch(losses)

    def _end_wave(self, losses: Array) -> None:
        n_outputs = self._rules.n_outputs
        self._set_wave(Wave(GROWN, 0, 0, n_outputs, n_outputs, 0, 0, 0, losses))

    def _send_nodes(self, plan: State) -> None:
        self._send(plan.growth, self.state.growth)
        self._send(plan.nodes, self.state.nodes)

    def _send(self, records: HostArray, out: Array) -> None:
        self._memory.place(records.view(np.uint8).reshape(out.shape), out)
