"""The driver of gradient boosting: it runs batches of rounds until the fit is done."""

import time
from functools import partial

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
from breakeven.boosting.structs import FinishedNode, TrainParams, TreeSettings
from breakeven.execution.local import Context
from breakeven.trees import lightgbm_rng
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.rng import Purpose, fill_random_masks, key_for
from breakeven.utils.arrays import HostArray
from breakeven.utils.progress import progress

_SECONDS_PER_BATCH = 0.25
_MAX_BATCH_BYTES, _MAX_HISTORY_BYTES = 32 << 20, 128 << 20
_FREE_PER_HISTORY_BYTE = 16  # Scoring makes several copies of a history.
_UNMEASURED = np.nan, None


def boost(
    context: Context, problem: BoostingProblem, prepared: PreparedRows, monitor: Monitor
) -> Ensemble:
    """Fit the trees on this process's device."""
    with context.phase("boost"):
        return start_locally(context, problem, prepared, monitor.needs_losses).train(monitor)


def n_sampled_columns(fraction: float, n_columns: int) -> int:
    """The number of columns in a tree's sample. A half rounds up, as in LightGBM."""
    return max(int(fraction * n_columns + 0.5), 1)


def start_locally(
    context: Context, problem: BoostingProblem, prepared: PreparedRows, measures_losses: bool
) -> "GbdtTrainer":
    """Make a trainer for the rows on this process's device."""
    split, steps = prepared.split, problem.step_options
    params, all_rows = problem.train_params(split, measures_losses), np.array([[0, len(split.y)]])
    runner = LocalRunner(context, params, steps, problem.objective, prepared, all_rows)
    start = prepared.baseline, problem.init_model, problem.first_round
    return GbdtTrainer(problem, split, params, runner, EnsembleBuilder(prepared.bins, *start))


class GbdtTrainer:
    """Asks a runner for batches of rounds, and collects their trees.

    A batch is as long as it can be, since each one costs a dispatch. It lasts about a quarter of a
    second at most, and never passes a change of the learning rate, or the first round at which
    the monitor could stop the fit.
    """

    def __init__(
        self,
        problem: BoostingProblem,
        split: RowSplit,
        params: TrainParams,
        runner: RoundRunner,
        builder: EnsembleBuilder,
    ) -> None:
        self.split, self.params, self.runner, self.builder = split, params, runner, builder
        self._problem, self._total_weights = problem, split.total_weights
        self._n_trees = params.n_trees * problem.step_options.n_parallel  # in a round
        tree_bytes = 2 * params.max_leaves * (FinishedNode.dtype.itemsize + 8 * params.leaf_size)
        round_bytes = self._n_trees * (tree_bytes + params.n_columns)
        self._max_batch_rounds, self.rounds_per_second = _MAX_BATCH_BYTES // round_bytes, 0.0
        history_bytes = min(_MAX_HISTORY_BYTES, runner.memory.capacity // _FREE_PER_HISTORY_BYTE)
        n_predictions = params.n_outputs * params.n_rows
        self._max_scored_rounds = runner.can_keep_history * history_bytes // (8 * n_predictions)

    def train(self, monitor: Monitor) -> Ensemble:
        """Grow all the rounds, and show each to the monitor."""
        builder, rates = self.builder, self._problem.learning_rates
        score = RoundScorer(monitor, self._problem, self.split, self.runner)
        is_scored = bool(monitor.scorer or monitor.metrics)
        if monitor.patience:
            monitor.start(score(self._run_batch(0, 1.0), [builder.build])[0][0])
        with progress("Boosting", len(rates) - builder.n_rounds) as advance:
            while (n_done := builder.n_rounds) < len(rates):
                limit = max(int(min(monitor.min_rounds_left(), self.batch_limit)), 1)
                n_rounds = int(np.cumprod(rates[n_done : n_done + limit] == rates[n_done]).sum())
                losses = self.grow(n_rounds, float(rates[n_done]), is_scored)
                advance(len(losses))
                if not (monitor.needs_losses or is_scored):
                    continue
                builds = [partial(self._trees_without, n) for n in reversed(range(len(losses)))]
                for i, figures in enumerate(score(losses, builds)):
                    if monitor.should_stop(
                        RoundResult(n_done + 1 + i, losses[i], *figures, builds[i])
                    ):
                        return builder.build()
        return builder.build()

    def grow(
        self, max_rounds: int, learning_rate: float, is_scored: bool = False
    ) -> list[MetricPair]:
        """Grow a batch of at least one round, and return each round's mean losses.

        If `is_scored`, the runner's readers can then show the predictions after each of them.
        """
        limit = min(self.batch_limit, self._max_scored_rounds) if is_scored else self.batch_limit
        n_rounds, started = max(min(max_rounds, limit), 1), time.perf_counter()
        losses = self._run_batch(n_rounds, learning_rate, is_scored and n_rounds > 1)
        self.rounds_per_second = n_rounds / (time.perf_counter() - started)
        return losses

    @property
    def batch_limit(self) -> int:
        """The most rounds in the next batch. It is 0 before the first."""
        return min(int(_SECONDS_PER_BATCH * self.rounds_per_second), self._max_batch_rounds)

    def _trees_without(self, n_last_rounds: int) -> Ensemble:
        trees = self.builder.build()
        if not n_last_rounds:
            return trees
        return trees.select_trees(range(trees.n_trees - n_last_rounds * self._n_trees))

    def _run_batch(
        self, n_rounds: int, learning_rate: float, keeps_history: bool = False
    ) -> list[MetricPair]:
        """Grow the next trees. With 0 rounds, measure the losses of the current predictions."""
        columns, settings = self._tree_columns(n_rounds), TreeSettings(learning_rate)
        result = self.runner.boost(
            BoostRequest(self.builder.n_rounds, columns, settings, keeps_history=keeps_history)
        )
        self.builder.add(result)
        if not self.params.measures_losses:
            return [_UNMEASURED] * max(n_rounds, 1)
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
            count = n_sampled_columns(fraction, n_columns)
            first_tree = self.builder.n_rounds * n_trees
            seed = self._problem.lightgbm_column_seed
            if seed is not None and lightgbm_rng.draws_evenly(count, n_columns):
                lightgbm_rng.fill_column_masks(count, seed, first_tree, chosen)
            else:
                key = key_for(self._problem.seed, Purpose.TREE_COLUMNS)
                fill_random_masks(count, key, first_tree, chosen)
        return chosen.reshape(n_rounds, n_trees, n_columns)
