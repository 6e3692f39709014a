"""Boosting: batches of rounds on an engine, until enough have run or the monitor stops them."""

import time
from typing import Protocol

import numpy as np

from breakeven.boosting.conversion import Harvest
from breakeven.boosting.cpu.engine import CpuEngine
from breakeven.boosting.gpu import GpuEngine
from breakeven.boosting.holdout import Rows, divide_rows
from breakeven.boosting.layout import FINISHED, FRACTION, LIMB_BITS, PEAK, UNIT_PEAK, WHOLE, Rules
from breakeven.boosting.monitor import Monitor, Pair
from breakeven.boosting.preparation import Recipe, prepare
from breakeven.boosting.problem import Problem
from breakeven.boosting.scorer import Score, Scorer
from breakeven.data.memory import Memory
from breakeven.execution.local import Context
from breakeven.trees.draws import Purpose, choose_each, key_for
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray
from breakeven.utils.progress import progress

_SECONDS_A_BATCH = 0.25
_MOST_BATCH_BYTES = 32 << 20


class Engine(Protocol):
    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        """Run a round for each entry of `tree_columns`, and return its trees and losses.

        They are [round, output, node], and [round, training or held out, PEAK or WHOLE or
        FRACTION]. With no entries, the losses are those of the present predictions.
        """

    def raw_predictions(self, rows: HostArray) -> HostArray: ...


def boost(context: Context, problem: Problem, monitor: Monitor, score: Score | None) -> Ensemble:
    with context.phase("divide rows"):
        rows, rules, recipe = set_out(problem, monitor)
    engine_type, others = engine_for(context.memory), [part.source for part in problem.parts[1:]]
    width = engine_type.stripe_width(rules.n_columns, context.memory)
    X, may_list = problem.training.X, engine_type is CpuEngine
    bins, data, raw = prepare(context, recipe, rows, others, width, X, may_list)
    harvest = Harvest(bins, recipe.baseline, problem.past)
    with context.phase("boost"):
        engine = engine_type(rules, data, raw, context.memory)
        return Rounds(problem, rules, rows, engine, harvest, score).run(monitor)


def set_out(problem: Problem, monitor: Monitor) -> tuple[Rows, Rules, Recipe]:
    rows = divide_rows(problem)
    problem.loss.check_size(rows.y, rows.weights)
    rules = problem.rules(len(rows.y) - rows.n_held_out, monitor.is_watching)
    return rows, rules, Recipe.of(problem, rows)


def count_columns(share: float, n_columns: int) -> int:
    """A half is rounded up, as in LightGBM."""
    return max(int(share * n_columns + 0.5), 1)


def engine_for(memory: Memory) -> type[CpuEngine | GpuEngine]:
    return CpuEngine if memory.gpu_index is None else GpuEngine


class Rounds:
    def __init__(
        self,
        problem: Problem,
        rules: Rules,
        rows: Rows,
        engine: Engine,
        harvest: Harvest,
        score: Score | None,
    ) -> None:
        self._problem, self._rules, self._engine = problem, rules, engine
        self._harvest, self._scorer = harvest, Scorer(score, problem, rows) if score else None
        self._total_weights = rows.total_weights
        self._n_done = problem.past.n_trees // rules.n_outputs if problem.past else 0
        tree_bytes = 2 * rules.most_leaves * FINISHED.itemsize + rules.n_columns
        self._most_rounds = 1 if score else _MOST_BATCH_BYTES // (rules.n_outputs * tree_bytes)

    def run(self, monitor: Monitor) -> Ensemble:
        if monitor.patience:
            monitor.begin(self._scores(*self._run_batch(0)))
        n_wanted, pace = int(self._problem.parameters["max_iter"]), 1.0
        with progress("Boosting", n_wanted - self._n_done) as advance:
            while self._n_done < n_wanted:
                limits = n_wanted - self._n_done, pace, self._most_rounds, monitor.sure_rounds()
                first, count, started = self._n_done, max(int(min(limits)), 1), time.perf_counter()
                batch = self._run_batch(count)
                pace = _SECONDS_A_BATCH * count / (time.perf_counter() - started)
                advance(count)
                for n_iter, losses in enumerate(batch, first + 1):
                    scores = self._scores(losses)
                    if monitor.should_stop(n_iter, losses, scores, self._engine.raw_predictions):
                        return self._harvest.ensemble()
        return self._harvest.ensemble()

    def _run_batch(self, count: int) -> list[Pair]:
        """Returns each round's mean losses, if anyone looks at them."""
        rules = self._rules
        trees, sums = self._engine.boost(self._n_done, self._tree_columns(count))
        self._harvest.add(trees)
        self._n_done += count
        if not rules.measures_losses:
            return []
        units = sums[..., WHOLE] + sums[..., FRACTION] * 2.0**-LIMB_BITS
        totals = np.ldexp(units, sums[..., PEAK] - UNIT_PEAK)
        training, held_out = self._total_weights
        return [(a / training, b / held_out if held_out else None) for a, b in totals.tolist()]

    def _tree_columns(self, count: int) -> HostArray:
        n_outputs, n_columns = self._rules.n_outputs, self._rules.n_columns
        chosen = np.ones((count * n_outputs, n_columns), bool)
        if (share := self._problem.parameters["colsample_bytree"]) < 1:
            key = key_for(self._problem.seed, Purpose.TREE_COLUMNS)
            choose_each(count_columns(share, n_columns), key, self._n_done * n_outputs, chosen)
        return chosen.reshape(count, n_outputs, n_columns)

    def _scores(self, losses: Pair) -> Pair:
        if self._scorer:
            return self._scorer(self._harvest.ensemble(), self._engine.raw_predictions)
        return -losses[0], None if losses[1] is None else -losses[1]
