"""The driver of gradient boosting: it runs batches of rounds until the fit is done."""

import time

import numpy as np

from breakeven.boosting.cpu.losses import loss_sums_as_floats
from breakeven.boosting.ensemble_builder import EnsembleBuilder
from breakeven.boosting.monitor import MetricPair, Monitor, RoundResult
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.request import BoostRequest
from breakeven.boosting.rows import RowSplit
from breakeven.boosting.runner import LocalRunner, RoundRunner
from breakeven.boosting.scorer import RoundScorer
from breakeven.boosting.structs import FinishedNode, TreeSettings
from breakeven.execution.local import Context
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.rng import Purpose, fill_random_masks, key_for
from breakeven.utils.arrays import HostArray
from breakeven.utils.progress import progress

_SECONDS_PER_BATCH = 0.25
_MAX_BATCH_BYTES = 32 << 20
_UNMEASURED = np.nan, None  # A scorer decides without the losses, unless they are reported.


def boost(
    context: Context, problem: BoostingProblem, prepared: PreparedRows, monitor: Monitor
) -> Ensemble:
    """Fit the trees on this process's device."""
    with context.phase("boost"):
        split, steps = prepared.split, problem.step_options
        trainer, all_rows = GbdtTrainer(problem, split, monitor), np.array([[0, len(split.y)]])
        runner = LocalRunner(
            context, trainer.params, steps, problem.objective, prepared, split, all_rows
        )
        start = prepared.baseline, problem.init_model, problem.first_round
        return trainer.train(runner, EnsembleBuilder(prepared.bins, *start))


def n_sampled_columns(fraction: float, n_columns: int) -> int:
    """The number of columns in a tree's sample. A half rounds up, as in LightGBM."""
    return max(int(fraction * n_columns + 0.5), 1)


class GbdtTrainer:
    """Asks a runner for batches of rounds, and shows each round to the monitor.

    A batch is as long as it can be, since each one costs a dispatch. It lasts about a quarter of a
    second at most, and never passes a change of the learning rate, or the first round at which
    the monitor could stop the fit.
    """

    def __init__(self, problem: BoostingProblem, split: RowSplit, monitor: Monitor) -> None:
        self.params = params = problem.train_params(split, monitor.needs_losses)
        self._problem, self._split, self._monitor = problem, split, monitor
        self._total_weights = split.total_weights
        self._n_trees = params.n_trees * problem.step_options.n_parallel  # in a round
        tree_bytes = 2 * params.max_leaves * (FinishedNode.dtype.itemsize + 8 * params.leaf_size)
        round_bytes = self._n_trees * (tree_bytes + params.n_columns)
        self._max_batch_rounds = 1 if monitor.scorer else max(_MAX_BATCH_BYTES // round_bytes, 1)

    def train(self, runner: RoundRunner, builder: EnsembleBuilder) -> Ensemble:
        self._runner, self._builder, monitor = runner, builder, self._monitor
        rates, timely_rounds = self._problem.learning_rates, 1.0
        score = RoundScorer(monitor, self._problem, self._split, runner)
        if monitor.patience:
            monitor.start(score(self._run_batch(0, 1.0)[0], builder.build)[0])
        with progress("Boosting", len(rates) - builder.n_rounds) as advance:
            while (n_done := builder.n_rounds) < len(rates):
                limit = min(timely_rounds, self._max_batch_rounds, monitor.min_rounds_left())
                next_rates = rates[n_done : n_done + max(int(limit), 1)]
                n_rounds = int(np.cumprod(next_rates == rates[n_done]).sum())
                started = time.perf_counter()
                batch_losses = self._run_batch(n_rounds, float(rates[n_done]))
                timely_rounds = _SECONDS_PER_BATCH * n_rounds / (time.perf_counter() - started)
                advance(n_rounds)
                for n_iter, losses in enumerate(batch_losses, n_done + 1):
                    figures = losses, *score(losses, builder.build)
                    if monitor.should_stop(RoundResult(n_iter, *figures, self._raw, builder.build)):
                        return builder.build()
        return builder.build()

    def _run_batch(self, n_rounds: int, learning_rate: float) -> list[MetricPair]:
        """Grow the next trees. Return each round's mean losses, or nothing if none is scored."""
        columns, settings = self._tree_columns(n_rounds), TreeSettings(learning_rate)
        result = self._runner.boost(BoostRequest(self._builder.n_rounds, columns, settings))
        self._builder.add(result)
        if not self.params.measures_losses:
            return [_UNMEASURED] * max(n_rounds, 1) if self._monitor.scorer else []
        training_weight, held_out_weight = self._total_weights
        return [
            (training / training_weight, held_out / held_out_weight if held_out_weight else None)
            for training, held_out in loss_sums_as_floats(result.losses).tolist()
        ]

    def _tree_columns(self, n_rounds: int) -> HostArray:
        """Sample the columns of each tree in the next rounds."""
        n_trees, n_columns = self._n_trees, self.params.n_columns
        chosen = np.ones((n_rounds * n_trees, n_columns), bool)
        if (fraction := self._problem.parameters["colsample_bytree"]) < 1:
            key = key_for(self._problem.seed, Purpose.TREE_COLUMNS)
            first_tree = self._builder.n_rounds * n_trees
            fill_random_masks(n_sampled_columns(fraction, n_columns), key, first_tree, chosen)
        return chosen.reshape(n_rounds, n_trees, n_columns)

    def _raw(self, rows: HostArray) -> HostArray:
        return self._runner.memory.to_host(self._runner.reader(rows)()).T
