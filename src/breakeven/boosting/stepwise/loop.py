"""The loop over the rounds of a stepwise fit."""

from typing import NamedTuple

import numpy as np

from breakeven.boosting.backend import BoostingBackend
from breakeven.boosting.cpu.sums import add_by_key
from breakeven.boosting.objectives.base import Objective
from breakeven.boosting.objectives.external import ExternalObjective, ObjectiveRows
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.row_kernels import run_over_rows
from breakeven.boosting.stepwise.categories import CategoryGrouper, Grouping
from breakeven.boosting.stepwise.options import StepOptions
from breakeven.boosting.stepwise.sampling import RowSampler
from breakeven.boosting.stepwise.sums import KeySummer
from breakeven.boosting.stepwise.vector_leaves import newton_steps
from breakeven.boosting.structs import LOSS_WORDS, TrainParams, TreeSettings
from breakeven.utils.arrays import Array, HostArray


class _Round(NamedTuple):
    """The trees of one round, with all that is needed to apply them again."""

    trees: HostArray  # [parallel tree, output or the one tree with vector leaves, node]
    vectors: HostArray | None  # [parallel tree, node, output]
    groupings: list[Grouping]  # for each output or vector tree, if any column is grouped
    rate: float


class StepwiseBooster:
    """Answers the driver's requests one round at a time. All processes must make the same calls."""

    def __init__(
        self,
        backend: BoostingBackend,
        params: TrainParams,
        options: StepOptions,
        objective: Objective,
        prepared: PreparedRows,
        rows: ObjectiveRows,
    ) -> None:
        self._backend, self._params, self._options = backend, params, options
        self._memory, self._comm, self._state = rows.memory, rows.comm, backend.state
        self._raw, self._row_losses = self._state.raw, prepared.data.targets[0]
        self._is_training = self._memory.xp.equal(prepared.data.is_held_out, 0)
        self._memory.xp.copyto(self._state.is_sampled, self._is_training)
        self._state.gradients.fill(0)
        self._evaluator = objective.bind(rows) if isinstance(objective, ExternalObjective) else None
        self._is_evaluated = False  # whether the evaluator has seen the current predictions
        self._columns = prepared.grouped
        self._grouper = CategoryGrouper(
            self._columns, options.min_category_rows, options.category_key
        )
        self._sampler = None
        if params.samples_rows:
            by_class = options.class_fractions
            fractions = None if by_class is None else by_class[prepared.split.y]
            arrays = self._is_training, rows.held, fractions
            self._sampler = RowSampler(params, self._state, *arrays, rows.memory)
        self._weights = np.empty(0)  # of this fit's rounds, which DART and forests change
        self._earlier: list[_Round] = []  # Only DART keeps them.
        if options.averages_rounds:
            self._start, self._sum = self._raw.copy(), self._memory.xp.zeros_like(self._raw)

    def boost(self, request: BoostRequest) -> BoostResult:
        rounds, losses = [], np.zeros((len(request.tree_columns), 2, LOSS_WORDS), np.int64)
        if not len(losses):
            return self._measure_losses(request)
        for index, columns in enumerate(request.tree_columns):
            number, rate = request.first_round + index, request.settings.learning_rate
            rounds.append(self._run_round(number, columns, rate))
            if self._params.measures_losses:
                losses[index] = self._measure_losses(request).losses[0]

        trees = np.array([round_.trees.reshape(-1, round_.trees.shape[-1]) for round_ in rounds])
        vectors = np.array([r.vectors for r in rounds]) if self._params.leaf_size > 1 else None
        bins = {
            column: np.array([[tree.bins[column][1:] for tree in r.groupings] for r in rounds])
            for column in self._columns
        }
        return BoostResult(trees, losses, vectors, bins, self._weights.copy())

    def _measure_losses(self, request: BoostRequest) -> BoostResult:
        if self._evaluator:
            self._evaluator(self._raw, self._state.gradients, self._row_losses)
            self._is_evaluated = True
        no_columns = np.empty((0, self._params.n_trees, self._params.n_columns), bool)
        return self._backend.boost(BoostRequest(request.first_round, no_columns))

    def _run_round(self, number: int, columns: HostArray, rate: float) -> _Round:
        raw, dart, n_rounds = self._raw, self._options.dart, len(self._weights) + 1
        self._weights = np.append(self._weights, 1.0)
        if self._options.averages_rounds:
            raw[...], self._is_evaluated = self._start, False
            grown = self._grow_round(number, columns, rate)
            raw -= self._start
            self._sum += raw
            self._weights[:] = 1 / n_rounds
            np.multiply(self._sum, 1 / n_rounds, out=raw)
            raw += self._start
            return grown
        if not dart:
            return self._grow_round(number, columns, rate)

        sizes = self._weights[:-1] * [earlier.rate for earlier in self._earlier]
        if dropped := dart.choose_dropped(number, sizes):
            removed = self._memory.xp.zeros_like(raw)
            for index in dropped:
                self._add_round(self._earlier[index], self._weights[index], removed)
            raw -= removed
            self._is_evaluated = False
        rate, kept = dart.reweight(len(dropped), rate)
        self._earlier.append(self._grow_round(number, columns, rate))
        if dropped:
            self._weights[dropped] *= kept
            removed *= kept
            raw += removed
        return self._earlier[-1]

    def _grow_round(self, number: int, columns: HostArray, rate: float) -> _Round:
        """Grow a round's trees from the gradients at the current predictions, and add them."""
        params, options, raw = self._params, self._options, self._raw
        if self._evaluator and not self._is_evaluated:
            self._evaluator(raw, self._state.gradients, None)
        self._backend.evaluate_gradients()
        self._is_evaluated = False
        groupings = self._group_categories(number)
        if self._sampler and options.goss and number >= options.goss.first_round:
            self._sampler.favour_large_gradients(options.goss, self._comm)

        # A refitted leaf reads the predictions, so parallel trees must all find them unchanged.
        holds_back = options.n_parallel > 1 and params.refits_leaves
        start, added = (raw.copy(), self._memory.xp.zeros_like(raw)) if holds_back else (None, None)
        trees, vectors = [], []
        for index, tree_columns in enumerate(
            columns.reshape(options.n_parallel, params.n_trees, -1)
        ):
            settings = TreeSettings(rate / options.n_parallel)
            request = BoostRequest(
                number * options.n_parallel + index, tree_columns[None], settings
            )
            if self._sampler:
                self._sampler.draw(request.first_round)
            if params.leaf_size > 1:
                tree, values = self._grow_vector_tree(request, groupings)
                trees.append(tree)
                vectors.append(values)
            else:
                trees.append(self._grow_trees(request, groupings))
            if holds_back:
                added += raw - start
                raw[...] = start
        if holds_back:
            raw += added
        return _Round(np.array(trees), np.array(vectors) if vectors else None, groupings, rate)

    def _group_categories(self, number: int) -> list[Grouping]:
        """Group for each tree of a round. For vector leaves, the outputs take turns."""
        params = self._params
        outputs = [number % params.n_outputs] if params.leaf_size > 1 else range(params.n_outputs)
        return [
            self._grouper.group(self._summer(output), self._is_training, number, output)
            for output in (outputs if self._columns else ())
        ]

    def _grow_trees(self, request: BoostRequest, groupings: list[Grouping]) -> HostArray:
        """Grow one tree for each output. Those with their own groups must grow one by one."""
        if not groupings:
            return self._backend.boost(request).trees[0]
        trees = []
        for output, grouping in enumerate(groupings):
            self._use_groups(grouping)
            settings = request.settings._replace(group_penalty=grouping.penalty)
            columns = request.tree_columns[:, output : output + 1]
            alone = BoostRequest(request.first_round, columns, settings, output)
            trees.append(self._backend.boost(alone).trees[0, 0])
        return np.array(trees)

    def _grow_vector_tree(
        self, request: BoostRequest, groupings: list[Grouping]
    ) -> tuple[HostArray, HostArray]:
        """Grow a tree, whose leaves hold their own numbers, and then find and add their values."""
        first_output, self._raw[0] = self._raw[0].copy(), 0
        tree = self._grow_trees(request, groupings)
        leaves, self._raw[0] = self._raw[0].astype(np.int32), first_output
        sums = (
            self._summer(output)(leaves, tree.shape[1], self._state.is_sampled)
            for output in range(self._params.n_outputs)
        )
        steps = np.array([newton_steps(self._params, of_output) for of_output in sums])
        values = steps.T * request.settings.learning_rate
        self._add_vectors(values, leaves, self._raw)
        return tree, values

    def _add_round(self, grown: _Round, weight: float, out: Array) -> None:
        """Add an earlier round's trees to `out`, with their leaves multiplied by `weight`."""
        for output in range(self._params.n_trees):
            if grown.groupings:
                self._use_groups(grown.groupings[output])
            trees = grown.trees[:, output].copy()
            if grown.vectors is None:
                trees["value"] *= weight
                self._backend.add_trees(trees, out[output])
                continue
            for tree, values in zip(trees, grown.vectors, strict=True):
                self._backend.add_trees(tree[None], leaves := self._memory.xp.zeros(out.shape[1]))
                self._add_vectors(values * weight, leaves.astype(np.int32), out)

    def _add_vectors(self, values: HostArray, leaves: Array, out: Array) -> None:
        by_output = self._memory.to_device(np.ascontiguousarray(values.T))
        run_over_rows(
            self._memory, add_by_key, len(leaves), leaves, by_output, *by_output.shape, out
        )

    def _use_groups(self, grouping: Grouping) -> None:
        for column, bins in grouping.bins.items():
            self._backend.set_bins(column, self._columns[column].keys, bins)

    def _summer(self, output: int) -> KeySummer:
        gradients = self._state.gradients[output]
        return KeySummer(gradients, self._params.count_bits, self._memory, self._comm)
