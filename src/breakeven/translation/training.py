"""`Training`: a fit that the script advances one round at a time.

A device is far faster if it grows many rounds for each request. So when the script has said how
many it wants, rounds are grown ahead, with their metrics, and handed out one by one. If the script
then asks for something that only the device's present state could give, such as predictions or
another learning rate, the fit starts again from the rounds handed out, and runs ahead no more.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, Literal, TypeAlias

import numpy as np

from breakeven.boosting.gbdt import GbdtTrainer, start_locally
from breakeven.boosting.preparation import prepare
from breakeven.boosting.scorer import score_rounds
from breakeven.cuda.gpu import is_gpu_array
from breakeven.data.transfer import to_host
from breakeven.execution.local import Context
from breakeven.execution.open_call import OpenCall
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.translation.learner import Learner
from breakeven.translation.spec import FitSpec, Outlook, Rows, formula_objective
from breakeven.trees.ensemble import LEAF, Ensemble
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import config, n_threads
from breakeven.utils.threads import run_concurrently

# The value of each metric, for some of the sets.
Scores: TypeAlias = dict[int, list[float]]

# While this is set, each fit adds its report as it ends.
closed_reports = ContextVar[list[Report]]("closed_reports")

# Early stopping may waste this many rounds. A GPU's batch takes much of the host's time, so there
# it may waste this many seconds, but no more than the fit has taken.
_ROUNDS_SCORED_AHEAD, _SECONDS_SCORED_AHEAD = 16, 0.05
_JOBS_PER_FOLD = 4


class Training:
    """Adds rounds to the trees `init`, which had `first_round` rounds. `sets[0]` is trained on.

    Attributes
    ----------
    n_rounds : int
        The number of rounds that `grow` has added.
    learner : Learner
        It has the names and the kinds of the columns.
    """

    def __init__(
        self,
        spec: FitSpec,
        sets: list[Rows],
        init: Ensemble | None,
        first_round: int,
        outlook: Outlook,
    ) -> None:
        self.spec, self.sets, self.n_rounds, self._outlook = spec, sets, 0, outlook
        self.learner, n_outputs = Learner.from_spec(spec), sum(spec.loss.link.widths)
        given = self._given_gradients = list[HostArray]()
        objective = spec.loss.objective or formula_objective(lambda y, raw: given, n_outputs)
        problem = self.learner.make_problem(spec, objective, sets, init)
        self._problem = replace(problem, first_round=first_round)
        self.trees_per_round = n_outputs // problem.leaf_size * self.learner.num_parallel_tree
        self._first_round, self._n_threads = first_round, spec.n_threads
        self._n_init_trees = init.n_trees if init else 0
        self._call: OpenCall[GbdtTrainer] | None = None
        self._readers: dict[int, Callable[[], Array]] = {}
        self._scorers: dict[int, list[Callable[[Array], float]]] = {}
        self._ahead, self._scores, self._rate = deque[Scores](), Scores(), 0.0
        # DART and forests change earlier rounds, so a later state does not hold an earlier one.
        self._may_run_ahead = self.learner.boosting_type == "gbdt" and bool(spec.loss.objective)
        self._scored = list(outlook.scored_sets) if spec.metrics else []
        self._scores_from_losses = (
            bool(self._scored)
            and max(self._scored) <= 1
            and all(metric.from_loss for metric in spec.metrics)
            and not (spec.loss.row_factors and 0 in self._scored)
        )

    def set_gradients(self, gradient: Any, hessian: Any, order: Literal["C", "F"]) -> None:
        """Give the next round a script's gradients. Flat ones are [row, output] in `order`."""
        n_rows, n_outputs = len(self.sets[0].y), sum(self.spec.loss.link.widths)
        arrays = [
            to_host(own) if is_gpu_array(own) else np.asarray(own) for own in (gradient, hessian)
        ]
        if {array.size for array in arrays} != {n_rows * n_outputs}:
            raise ValueError(
                f"The gradient has {arrays[0].size:,} values and the hessian {arrays[1].size:,}, "
                f"but there are {n_rows:,} rows and {n_outputs} outputs."
            )
        shape = (n_rows, n_outputs) if n_outputs > 1 else (n_rows,)
        gradient, hessian = (array.reshape(shape, order=order) for array in arrays)
        # The booster takes no hessian below 0.
        self._given_gradients[:] = gradient, np.maximum(hessian, 0)

    def grow(self, learning_rate: float) -> None:
        """Add a round."""
        if self.n_rounds and learning_rate != self._rate:
            self._stop_running_ahead()
        if not self._ahead:
            self._grow_ahead(learning_rate, 1, self._max_ahead())
        self._scores, self.n_rounds = self._ahead.popleft(), self.n_rounds + 1

    def raw(self, index: int) -> HostArray:
        """Return a set's raw predictions, as [row, output]."""
        self._stop_running_ahead()
        with self._step() as trainer:
            return trainer.runner.memory.to_host(self._reader(index)()[-1]).T

    def scores(self, index: int) -> list[float]:
        """Return the value of each metric on a set."""
        if self.spec.metrics and index not in self._scores:
            self._stop_running_ahead()
            with self._step():
                self._scores[index] = self._score(index)[-1]
        return self._scores.get(index, [])

    def trees(self) -> Ensemble:
        """Return the trees so far, with gains and covers in the library's units."""
        trees, scale = self._open().state.builder.build(), self.spec.loss.hessian_scale
        trees = trees.select_trees(range(self._n_init_trees + self.n_rounds * self.trees_per_round))
        if scale == 1:
            return trees
        n_scaled = len(init.columns) if (init := self._problem.init_model) else 0
        factors = np.where(np.arange(len(trees.columns)) < n_scaled, 1, scale)
        thresholds = trees.thresholds * np.where(trees.columns == LEAF, factors, 1)
        return replace(trees, thresholds=thresholds, gains=trees.gains / factors)

    @property
    def report(self) -> Report:
        return self._open().report

    def close(self) -> None:
        """Release the device's memory. Nothing but `spec`, `sets` and `learner` may be used now."""
        if call := self._call:
            self._call, self._readers, self._scorers = None, {}, {}
            call.close()
            closed_reports.get([]).append(call.report)

    def _open(self) -> OpenCall[GbdtTrainer]:
        def start(context: Context) -> GbdtTrainer:
            prepared = prepare(context, problem)
            with context.phase("boost"):
                return start_locally(context, problem, prepared, self._scores_from_losses)

        if self._call is None:
            problem, request = self._problem, requested_device(self.learner.device)
            with config(n_threads=self._n_threads):
                job = self.learner.make_job(problem, self._outlook)
                self._call = OpenCall(start, problem.training.source, job, request)
        return self._call

    @contextmanager
    def _step(self) -> Iterator[GbdtTrainer]:
        with config(n_threads=self._n_threads), self._open().step("boost") as trainer:
            yield trainer

    def _max_ahead(self) -> int:
        """The number of rounds that may be grown before the script has asked for them."""
        if not (self.n_rounds and self._may_run_ahead):
            return 1  # The first round shows what the script does between rounds.
        trainer, n_rounds = self._open().state, _ROUNDS_SCORED_AHEAD
        if not self._scored:
            n_rounds = max(trainer.batch_limit, n_rounds)
        elif trainer.runner.can_keep_history:
            n_quick = int(_SECONDS_SCORED_AHEAD * trainer.rounds_per_second)
            n_rounds = max(min(n_quick, self.n_rounds), n_rounds)
        return max(min(self._outlook.n_rounds - self.n_rounds, n_rounds), 1)

    def _grow_ahead(self, learning_rate: float, min_rounds: int, max_rounds: int) -> None:
        """Have at least `min_rounds` ready, and as many more as come cheaply."""
        needs_predictions = bool(self._scored) and not self._scores_from_losses
        self._rate, rate = learning_rate, learning_rate / self.spec.loss.hessian_scale
        with self._step() as trainer:
            while len(self._ahead) < min_rounds:
                losses = trainer.grow(max_rounds - len(self._ahead), rate, needs_predictions)
                by_set = {
                    index: self._score(index) if needs_predictions else self._convert(index, losses)
                    for index in self._scored
                }
                self._ahead += ({i: by_set[i][n] for i in by_set} for n in range(len(losses)))

    def _stop_running_ahead(self) -> None:
        self._may_run_ahead = False
        if self._ahead:
            trees = self.trees()
            self.close()
            self._ahead.clear()
            first_round = self._first_round + self.n_rounds
            self._problem = replace(self._problem, init_model=trees, first_round=first_round)

    def _score(self, index: int) -> list[list[float]]:
        """Score a set's latest predictions, as [round, metric]."""
        raw = self._reader(index)()
        by_metric = (score_rounds(score, raw) for score in self._scorers_of(index))
        return list(map(list, zip(*by_metric, strict=True)))

    def _convert(self, index: int, losses: Sequence[Any]) -> list[list[float]]:
        """Make a set's metrics from the losses of some rounds, as [round, metric]."""
        conversions = [metric.from_loss for metric in self.spec.metrics if metric.from_loss]
        return [[convert(pair[index]) for convert in conversions] for pair in losses]

    def _scorers_of(self, index: int) -> list[Callable[[Array], float]]:
        if index not in self._scorers:
            rows, memory = self.sets[index], self._open().state.runner.memory
            self._scorers[index] = [metric.bind(rows, memory) for metric in self.spec.metrics]
        return self._scorers[index]

    def _reader(self, index: int) -> Callable[[], Array]:
        if index not in self._readers:
            trainer = self._open().state
            rows = np.arange(*trainer.split.set_starts[index : index + 2])
            self._readers[index] = trainer.runner.reader(rows)
        return self._readers[index]


def grow_together(folds: Sequence[Training], learning_rates: Sequence[float]) -> None:
    """Grow the next rounds of all folds concurrently. Each fold's `grow` then hands them out."""
    if any(fold._ahead for fold in folds):
        return
    n_total = folds[0].spec.n_threads or n_threads()
    for fold, rate in zip(folds, learning_rates, strict=True):
        fold._n_threads = max(n_total // len(folds), 1)
        fold._may_run_ahead &= not fold.n_rounds or rate == fold._rate
    is_gpu = folds[0].report.device != "cpu"
    n_at_once, locks = len(folds) if is_gpu else min(len(folds), n_total), [Lock() for _ in folds]

    n_rounds = min(fold._max_ahead() for fold in folds)

    def grow_until(goal: int, index: int) -> None:
        with locks[index]:
            folds[index]._grow_ahead(learning_rates[index], goal, n_rounds)

    # With more folds than threads, short jobs keep every thread busy until the end.
    n_jobs = 1 if n_at_once == len(folds) else min(_JOBS_PER_FOLD, n_rounds)
    goals = (n_rounds * job // n_jobs for job in range(1, n_jobs + 1))
    jobs = (partial(grow_until, goal, index) for goal in goals for index in range(len(folds)))
    with closing(run_concurrently(jobs, n_at_once, take_turns=is_gpu)) as results:
        deque(results, maxlen=0)
