"""One worker's engine. It sums its own rows, and the workers add up their sums at every step.

All sums are integers, so each worker then knows exactly what one machine would, and plans the same
tree: no split is ever sent. Plans are made on the host, whatever device has the rows, since a GPU
expands leaves in no fixed order.

The device gets a mirror of the planned nodes, in which `mass` and `start` count only its own rows,
and `slot` is a node's place among the fresh ones. So the kernels of a lone engine serve unchanged.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from breakeven.boosting.cpu.engine import merged
from breakeven.boosting.distributed.cpu import CpuRows
from breakeven.boosting.distributed.gpu import GpuRows
from breakeven.boosting.distributed.planning import Planning
from breakeven.boosting.distributed.quantiles import Residuals, leaf_quantiles
from breakeven.boosting.layout import FINISHED, NODE, PEAK, Data, Room, Rules, State
from breakeven.boosting.losses import Kind, QuantileMethod
from breakeven.boosting.sizing import FORESIGHT, make_room, widest_wave
from breakeven.comm.communicator import Communicator
from breakeven.cpu.jit import compiled
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.execution.worker import row_numbers
from breakeven.trees.draws import mix, uniform
from breakeven.utils.arrays import FLOAT32, Array, HostArray


class OwnRows(Protocol):
    """The work on a worker's rows. A `plan` has the trees' growth, splits and mirrored nodes."""

    state: State

    def draw(self, is_drawn: HostArray) -> None: ...

    def differentiate(self, first_output: int, n_trees: int) -> HostArray:
        """Returns the exponents' tallies, as [tree, gradient or hessian, exponent]."""

    def count_lefts(self, plan: State) -> HostArray:
        """For each tree and each fresh pair of nodes, the parent's rows that go left."""

    def sum_rows(self, plan: State, trees: HostArray, slots: HostArray) -> HostArray:
        """Build the fresh nodes' histograms, and return those."""

    def move(self, plan: State, finished: HostArray) -> None:
        """Add the wave's trees to the raw predictions."""

    def normalize(self) -> None: ...

    def sum_losses(self, least_peaks: HostArray) -> HostArray:
        """As [training or held out, PEAK or WHOLE or FRACTION]."""


class LockstepEngine:
    def __init__(
        self,
        rules: Rules,
        data: Data,
        raw: Array,
        memory: Memory,
        comm: Communicator,
        runs: HostArray,
    ) -> None:
        self._rules, self._memory, self._comm, self._runs = rules, memory, comm, runs
        self._targets, self._weights = data.targets, data.weights
        self._is_training = ~memory.fetch(data.is_held_out)
        spare = min(memory.capacity, HostMemory().capacity)
        wave, spare = np.min(comm.allgather((widest_wave(rules, spare), spare)), axis=0).tolist()
        room = make_room(rules, data.codes.shape[2], wave, FORESIGHT, spare)
        self._planning = Planning(rules, room, wave, data, memory)
        self._plan = self._planning.state._replace(nodes=np.zeros((wave, room.n_nodes), NODE))
        self._rows = _own_rows(rules, room._replace(n_slots=room.n_fresh), wave, data, raw, memory)
        self._draw(self._is_training)
        self._normalize()

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        rules, n_rounds, wave = self._rules, len(tree_columns), len(self._plan.nodes)
        trees = np.zeros((n_rounds, rules.n_outputs, 2 * rules.most_leaves - 1), FINISHED)
        losses = np.zeros((max(n_rounds, 1), 2, 3), np.int64)
        for place, round_ in enumerate(range(first_round, first_round + n_rounds)):
            if rules.row_share < 1:
                key = mix(rules.row_key, round_ // rules.rounds_a_draw)
                chances = _chances(key, self._row_numbers)
                self._draw(self._is_training & (chances < rules.row_share))
            for first in range(0, rules.n_outputs, wave):
                outputs = place, slice(first, first + wave)
                self._grow(round_, first, tree_columns[outputs], trees[outputs])
            self._normalize()
            if rules.measures_losses:
                losses[place] = self._sum_losses()
        return trees, losses if n_rounds else self._sum_losses()[None]

    def raw_predictions(self, rows: HostArray) -> HostArray:
        return self._memory.fetch(self._rows.state.raw[:, self._memory.send(rows)]).T

    @cached_property
    def _row_numbers(self) -> HostArray:
        return row_numbers(self._runs)

    def _draw(self, is_drawn: HostArray) -> None:
        self._is_drawn, self._n_drawn = is_drawn, np.count_nonzero(is_drawn)
        self._rows.draw(is_drawn)

    def _normalize(self) -> None:
        if self._rules.loss == Kind.MULTINOMIAL:
            self._rows.normalize()

    def _grow(self, round_: int, first: int, columns: HostArray, finished: HostArray) -> None:
        planning, plan = self._planning, self._plan
        tallies = self._rows.differentiate(first, len(finished))
        sums = self._comm.allreduce(np.append(tallies, self._n_drawn))
        planning.plant(round_, first, sums[:-1].reshape(tallies.shape), sums[-1], columns, finished)
        while len((fresh := planning.fresh())[0]):
            self._mirror(*fresh)
            trees, nodes = (own[plan.nodes["is_built"][fresh]] for own in fresh)
            if len(trees):
                own_sums = self._rows.sum_rows(plan, trees, plan.nodes["slot"][trees, nodes])
                planning.take_histograms(trees, nodes, self._comm.allreduce(own_sums))
            planning.step()
        for field in ("left", "order"):
            plan.nodes[field] = planning.state.nodes[field]
        if Kind(self._rules.loss).refits_leaves:
            self._refit(finished)
        self._rows.move(plan, finished)

    def _mirror(self, trees: HostArray, nodes: HostArray) -> None:
        own = self._plan.nodes
        places = nodes - self._plan.growth["first_fresh"][trees]
        own[trees, nodes] = self._planning.state.nodes[trees, nodes]
        own["slot"][trees, nodes], own["cursor"][trees, nodes] = places, 0
        if not nodes[0]:
            own["mass"][:, 0] = self._n_drawn
            return
        trees, lefts, pairs = trees[::2], nodes[::2], places[::2] // 2
        parents = own[trees, own["parent"][trees, lefts]]
        n_left = self._rows.count_lefts(self._plan)[trees, pairs]
        own["start"][trees, lefts], own["mass"][trees, lefts] = parents["start"], n_left
        own["start"][trees, lefts + 1] = parents["start"] + n_left
        own["mass"][trees, lefts + 1] = parents["mass"] - n_left

    def _refit(self, finished: HostArray) -> None:
        """A row finds its leaf by moving from 0, in a tree whose values are the leaves' numbers."""
        memory, state, tree = self._memory, self._rows.state, finished[0]
        is_leaf = (tree["left"] == 0) & (np.arange(len(tree)) < self._plan.growth["n_ordered"][0])
        numbered, raw = finished.copy(), state.raw.copy()
        numbered["value"][0], state.raw[...] = np.cumsum(is_leaf) - 1, 0
        self._rows.move(self._plan, numbered)
        leaves = memory.fetch(state.raw[0])[self._is_drawn].astype(np.int64)
        state.raw[...] = raw
        residuals = memory.fetch(self._targets - raw[0])[self._is_drawn].astype(FLOAT32)
        rules, weights = self._rules, np.ones(len(leaves), np.int64)
        if rules.quantile_method != QuantileMethod.LINEAR:
            scaled = memory.fetch(self._weights)[self._is_drawn] * rules.weight_scale
            weights = scaled.astype(np.int64)
        own = Residuals(leaves, residuals, self._row_numbers[self._is_drawn], weights)
        quantiles = leaf_quantiles(rules, is_leaf.sum(), own, self._comm)
        tree["value"][is_leaf] = quantiles * self._rules.learning_rate
        self._planning.restore_monotony(tree)

    def _sum_losses(self) -> HostArray:
        """All must count in the unit of the largest loss of all."""
        everyone = np.array(self._comm.allgather(self._rows.sum_losses(np.zeros(2, np.int64))))
        peaks = everyone[..., PEAK].max(axis=0)
        if not (agrees := (everyone[..., PEAK] == peaks).all(axis=1)).all():
            rank = self._comm.rank
            own = everyone[rank] if agrees[rank] else self._rows.sum_losses(peaks)
            everyone = np.array(self._comm.allgather(own))
        return merged(everyone)


def _own_rows(
    rules: Rules, room: Room, wave: int, data: Data, raw: Array, memory: Memory
) -> OwnRows:
    kind = GpuRows if isinstance(memory, GpuMemory) else CpuRows
    return kind(rules, room, wave, data, raw, memory)


@compiled
def _chances(key: int, rows: HostArray) -> HostArray:
    return np.array([uniform(key, row) for row in rows])
