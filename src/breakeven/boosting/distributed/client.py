"""The client's engine, which has the workers run each batch of rounds, and what they serve."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from breakeven.boosting.conversion import Harvest
from breakeven.boosting.distributed.lockstep import LockstepEngine
from breakeven.boosting.holdout import Rows
from breakeven.boosting.layout import Rules
from breakeven.boosting.monitor import Monitor
from breakeven.boosting.preparation import Recipe, prepare
from breakeven.boosting.problem import Problem
from breakeven.boosting.rounds import Engine, Rounds, engine_for, set_out
from breakeven.boosting.scorer import Score
from breakeven.comm.dask import CLIENT, DaskCommunicator
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard, local_row_numbers, row_numbers
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray

# What a worker is asked to do, given its engine, its rank and its runs of rows. None ends it.
Order = Callable[[Engine, int, HostArray], Any] | None


def boost_on_workers(
    cluster: DistributedFit, problem: Problem, monitor: Monitor, score: Score | None
) -> Ensemble:
    with cluster.phase("divide rows"):
        rows, rules, recipe = set_out(problem, monitor)
    engine = _CrewEngine(cluster, rows, rules, recipe)
    trees = Rounds(problem, rules, rows, engine, engine.new_harvest(), score).run(monitor)
    engine.finish()
    return trees


class _CrewEngine:
    """A new crew goes on from the trees so far, as a warm start does."""

    def __init__(self, cluster: DistributedFit, rows: Rows, rules: Rules, recipe: Recipe) -> None:
        self._cluster, self._rows, self._rules, self._recipe = cluster, rows, rules, recipe
        self._crew: WorkerGroup | None = None
        self._so_far: Harvest | None = None
        cluster.run_with_retries(self._ready_crew)

    def new_harvest(self) -> Harvest:
        return Harvest(self._bins, self._recipe.baseline, self._recipe.past)

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        trees, losses = self._ask(partial(_boost, first_round, tree_columns))[0]
        if len(trees):
            self._so_far = self._so_far or self.new_harvest()
            self._so_far.add(trees)
        return trees, losses

    def raw_predictions(self, rows: HostArray) -> HostArray:
        raw = np.empty((len(rows), self._rules.n_outputs))
        for own_rows, values in self._ask(partial(_raw_predictions, rows)):
            raw[np.searchsorted(rows, own_rows)] = values
        return raw

    def finish(self) -> None:
        def attempt() -> None:
            self._ready_crew().broadcast(None)
            self._cluster.wait()

        self._cluster.run_with_retries(attempt)

    def _ask(self, order: Order) -> list[Any]:
        return self._cluster.run_with_retries(lambda: self._ready_crew().request(order))

    def _ready_crew(self) -> WorkerGroup:
        if (crew := self._cluster.start_workers(self._task_for)) is not self._crew:
            self._bins, self._crew = crew.gather()[0], crew
        return crew

    def _task_for(self, place: Assignment) -> partial[None]:
        y, weights, is_held_out = (
            None if values is None else place.select_rows(values) for values in self._rows[:3]
        )
        rows = Rows(y, weights, is_held_out, int(np.count_nonzero(is_held_out)))  # type: ignore[arg-type]
        recipe = self._recipe._replace(
            sample=local_row_numbers(place.row_ranges, self._recipe.sample),
            past=self._so_far.ensemble() if self._so_far else self._recipe.past,
        )
        return partial(_serve, recipe, self._rules._replace(n_rows=len(rows.y)), rows)


def _serve(
    recipe: Recipe, rules: Rules, rows: Rows, context: Context, comm: DaskCommunicator, share: Shard
) -> None:
    engine_type, others = engine_for(context.memory), filter(None, share.sources[1:])
    width = engine_type.stripe_width(rules.n_columns, context.memory)
    bins, data, raw = prepare(context, recipe, rows, list(others), width)
    comm.send_to_client(None if comm.rank else bins)
    with context.phase("boost"):
        engine: Engine
        if comm.size == 1:
            engine = engine_type(rules, data, raw, context.memory)
        else:
            engine = LockstepEngine(rules, data, raw, context.memory, comm, share.row_ranges)
        while order := comm.recv(CLIENT):
            comm.send_to_client(order(engine, comm.rank, share.row_ranges))


def _boost(first_round: int, tree_columns: HostArray, engine: Engine, rank: int, _: Any) -> Any:
    outcome = engine.boost(first_round, tree_columns)
    return None if rank else outcome


def _raw_predictions(rows: HostArray, engine: Engine, _: int, runs: HostArray) -> Any:
    places = local_row_numbers(runs, rows)
    return row_numbers(runs)[places], engine.raw_predictions(places)
