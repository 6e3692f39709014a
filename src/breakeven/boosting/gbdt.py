"""The driver of gradient boosting: it runs batches of rounds until the fit is done."""

import time

import numpy as np

from breakeven.boosting.backend import BoostingBackend, backend_for
from breakeven.boosting.cpu.losses import loss_sums_as_floats
from breakeven.boosting.ensemble_builder import EnsembleBuilder
from breakeven.boosting.holdout import RowSplit
from breakeven.boosting.monitor import MetricPair, Monitor
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.preparation import PreparedRows
from breakeven.boosting.scorer import RoundScorer
from breakeven.boosting.structs import FinishedNode
from breakeven.execution.local import Context
from breakeven.trees.ensemble import Ensemble
from breakeven.trees.rng import Purpose, fill_random_masks, key_for
from breakeven.utils.arrays import HostArray
from breakeven.utils.progress import progress

_SECONDS_PER_BATCH = 0.25
_MAX_BATCH_BYTES = 32 << 20


def boost(
    context: Context, problem: BoostingProblem, prepared: PreparedRows, monitor: Monitor
) -> Ensemble:
    """Fit the trees on this process's device."""
    with context.phase("boost"):
        trainer, memory = GbdtTrainer(problem, prepared.split, monitor), context.memory
        backend = backend_for(memory)(trainer.params, prepared.data, prepared.raw, memory)
        builder = EnsembleBuilder(prepared.bins, prepared.baseline, problem.init_model)
        return trainer.train(backend, builder)


def n_sampled_columns(fraction: float, n_columns: int) -> int:
    """The number of columns in a tree's sample. A half rounds up, as in LightGBM."""
    return max(int(fraction * n_columns + 0.5), 1)


class GbdtTrainer:
    """Asks a back end for batches of rounds, and shows each round to the monitor.

    A batch is as long as it can be, since each one costs a dispatch. It lasts about a quarter of a
    second at most, and never passes the first round at which the monitor could stop the fit.
    """

    def __init__(self, problem: BoostingProblem, split: RowSplit, monitor: Monitor) -> None:
        self.params = problem.train_params(len(split.y) - split.n_held_out, monitor.needs_losses)
        self._problem, self._monitor, self._total_weights = problem, monitor, split.total_weights
        self._scorer = RoundScorer(monitor.score, problem, split) if monitor.score else None
        tree_bytes = 2 * self.params.max_leaves * FinishedNode.dtype.itemsize
        round_bytes = self.params.n_outputs * (tree_bytes + self.params.n_columns)
        self._max_batch_rounds = 1 if monitor.score else _MAX_BATCH_BYTES // round_bytes

    def train(self, backend: BoostingBackend, builder: EnsembleBuilder) -> Ensemble:
        self._backend, self._builder, monitor = backend, builder, self._monitor
        if monitor.patience:
            monitor.start(self._scores(*self._run_batch(0)))
        max_iter, timely_rounds = int(self._problem.parameters["max_iter"]), 1.0
        with progress("Boosting", max_iter - builder.n_rounds) as advance:
            while (n_done := builder.n_rounds) < max_iter:
                limits = timely_rounds, self._max_batch_rounds, monitor.min_rounds_left()
                n_rounds = max(int(min(max_iter - n_done, *limits)), 1)
                started = time.perf_counter()
                batch_losses = self._run_batch(n_rounds)
                timely_rounds = _SECONDS_PER_BATCH * n_rounds / (time.perf_counter() - started)
                advance(n_rounds)
                for n_iter, losses in enumerate(batch_losses, n_done + 1):
                    scores = self._scores(losses)
                    if monitor.should_stop(n_iter, losses, scores, backend.raw_predictions):
                        return builder.build()
        return builder.build()

    def _run_batch(self, n_rounds: int) -> list[MetricPair]:
        """Grow the next trees. Return each round's mean losses, if the monitor needs them."""
        trees, sums = self._backend.boost(self._builder.n_rounds, self._tree_columns(n_rounds))
        self._builder.add(trees)
        if not self.params.measures_losses:
            return []
        training_weight, held_out_weight = self._total_weights
        return [
            (training / training_weight, held_out / held_out_weight if held_out_weight else None)
            for training, held_out in loss_sums_as_floats(sums).tolist()
        ]

    def _tree_columns(self, n_rounds: int) -> HostArray:
        """Sample the columns of each tree in the next rounds."""
        n_outputs, n_columns = self.params.n_outputs, self.params.n_columns
        chosen = np.ones((n_rounds * n_outputs, n_columns), bool)
        if (fraction := self._problem.parameters["colsample_bytree"]) < 1:
            key = key_for(self._problem.seed, Purpose.TREE_COLUMNS)
            first_tree = self._builder.n_rounds * n_outputs
            fill_random_masks(n_sampled_columns(fraction, n_columns), key, first_tree, chosen)
        return chosen.reshape(n_rounds, n_outputs, n_columns)

    def _scores(self, losses: MetricPair) -> MetricPair:
        if self._scorer:
            return self._scorer(self._builder.build(), self._backend.raw_predictions)
        return -losses[0], None if losses[1] is None else -losses[1]
