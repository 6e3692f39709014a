"""The client's engine, which has the workers run each batch of rounds, and what they serve."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from breakeven.base.mission import Mission, Place
from breakeven.base.run import Run
from breakeven.base.shift import Share, places_among, row_numbers
from breakeven.boosting.conversion import Harvest
from breakeven.boosting.distributed.lockstep import LockstepEngine
from breakeven.boosting.holdout import Rows
from breakeven.boosting.layout import Rules
from breakeven.boosting.monitor import Monitor
from breakeven.boosting.preparation import Recipe, prepare
from breakeven.boosting.problem import Problem
from breakeven.boosting.rounds import Engine, Rounds, engine_for, set_out
from breakeven.boosting.scorer import Score
from breakeven.cluster.crew import Crew
from breakeven.cluster.seat import CLIENT, Post
from breakeven.runtime.arrays import HostArray
from breakeven.trees.ensemble import Ensemble

# What a worker is asked to do, given its engine, its rank and its runs of rows. None ends it.
Order = Callable[[Engine, int, HostArray], Any] | None


def boost_on_workers(
    mission: Mission, problem: Problem, monitor: Monitor, score: Score | None
) -> Ensemble:
    with mission.phase("divide rows"):
        rows, rules, recipe = set_out(problem, monitor)
    engine = _CrewEngine(mission, rows, rules, recipe)
    trees = Rounds(problem, rules, rows, engine, engine.new_harvest(), score).run(monitor)
    engine.finish()
    return trees


class _CrewEngine:
    """A new crew goes on from the trees so far, as a warm start does."""

    def __init__(self, mission: Mission, rows: Rows, rules: Rules, recipe: Recipe) -> None:
        self._mission, self._rows, self._rules, self._recipe = mission, rows, rules, recipe
        self._crew: Crew | None = None
        self._so_far: Harvest | None = None
        mission.persist(self._ready_crew)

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
            self._ready_crew().tell_all(None)
            self._mission.finish()

        self._mission.persist(attempt)

    def _ask(self, order: Order) -> list[Any]:
        return self._mission.persist(lambda: self._ready_crew().ask(order))

    def _ready_crew(self) -> Crew:
        if (crew := self._mission.crew(self._task_for)) is not self._crew:
            self._bins, self._crew = crew.answers()[0], crew
        return crew

    def _task_for(self, place: Place) -> partial[None]:
        y, weights, is_held_out = (
            None if values is None else place.of_rows(values) for values in self._rows[:3]
        )
        rows = Rows(y, weights, is_held_out, int(np.count_nonzero(is_held_out)))  # type: ignore[arg-type]
        recipe = self._recipe._replace(
            sample=places_among(place.runs, self._recipe.sample),
            past=self._so_far.ensemble() if self._so_far else self._recipe.past,
        )
        return partial(_serve, recipe, self._rules._replace(n_rows=len(rows.y)), rows)


def _serve(recipe: Recipe, rules: Rules, rows: Rows, run: Run, post: Post, share: Share) -> None:
    engine_type, others = engine_for(run.memory), filter(None, share.sources[1:])
    width = engine_type.stripe_width(rules.n_columns, run.memory)
    bins, data, raw = prepare(run, recipe, rows, list(others), width)
    post.tell(None if post.rank else bins)
    with run.phase("boost"):
        engine: Engine
        if post.size == 1:
            engine = engine_type(rules, data, raw, run.memory)
        else:
            engine = LockstepEngine(rules, data, raw, run.memory, post, share.runs)
        while order := post.receive(CLIENT):
            post.tell(order(engine, post.rank, share.runs))


def _boost(first_round: int, tree_columns: HostArray, engine: Engine, rank: int, _: Any) -> Any:
    outcome = engine.boost(first_round, tree_columns)
    return None if rank else outcome


def _raw_predictions(rows: HostArray, engine: Engine, _: int, runs: HostArray) -> Any:
    places = places_among(runs, rows)
    return row_numbers(runs)[places], engine.raw_predictions(places)
