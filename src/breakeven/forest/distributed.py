"""A forest on several workers. Each bins its own rows, all get all codes, and trees are divided."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from breakeven.base.mission import Mission, Place
from breakeven.base.run import Run
from breakeven.base.shift import Share, row_numbers
from breakeven.cluster.seat import Post
from breakeven.forest.assembly import Assembly
from breakeven.forest.bagging import Bags
from breakeven.forest.out_of_bag import sum_out_of_bag
from breakeven.forest.preparation import ColumnFacts, prepare
from breakeven.forest.problem import Problem
from breakeven.forest.waves import grow_waves
from breakeven.runtime.arrays import HostArray, ceil_div, round_up
from breakeven.runtime.progress import progress
from breakeven.trees.categories import Categories
from breakeven.trees.ensemble import Ensemble


def grow_on_workers(mission: Mission, problem: Problem) -> tuple[Ensemble, ColumnFacts]:
    trees = problem.new_trees
    brief = replace(
        problem, X=None, past=None, parameters=problem.parameters | {"oob_score": False}
    )

    def task_for(place: Place) -> partial[ColumnFacts]:
        stretches = map(place.of_tasks, _rounds(trees, place.crew_threads or len(trees)))
        return partial(_grow_share, brief, problem.settled, list(stretches))

    def attempt() -> tuple[Ensemble, ColumnFacts]:
        def hear(rank: int, news: tuple[int, Ensemble]) -> None:
            first, wave = news
            waiting[first - trees.start] = wave
            advance(wave.n_trees)
            with mission.phase("return"):
                assembly.take_next(waiting)

        assembly, waiting = Assembly(problem.rules(most_codes=0), len(trees)), dict[int, Ensemble]()
        with progress("Growing trees", len(trees)) as advance:
            mission.crew(task_for)
            facts, *_ = mission.finish(hear)
        return assembly.ensemble(facts.categories), facts

    return mission.persist(attempt)


def _rounds(trees: range, granule: int) -> Iterator[range]:
    """Each has half of what is left, and all workers share it. A GPU is faster with just one.

    So the client can join one round while the next grows, and little is left for the end.
    """
    while trees:
        size = round_up(ceil_div(len(trees), 2), granule)
        yield trees[:size]
        trees = trees[size:]


def _grow_share(
    problem: Problem,
    settled: Categories | None,
    stretches: list[range],
    run: Run,
    post: Post,
    share: Share,
) -> ColumnFacts:
    """Each wave goes to the client, with its first tree's number, while the next one grows."""
    data, facts = prepare(run, problem, settled, share.runs)
    rules = problem.rules(data.edges.shape[1])
    for engine, wave, sizes in grow_waves(run, problem, rules, data, stretches):
        with run.phase("return"):
            engine.deliver(assembly := Assembly(rules, len(sizes)), sizes)
            post.tell((wave.start, assembly.ensemble(facts.categories)))
    return facts


def sum_on_workers(mission: Mission, forest: Ensemble, bags: Bags) -> tuple[HostArray, HostArray]:
    """As `sum_out_of_bag`."""
    sums, n_votes = np.empty((bags.n_rows, len(forest.baseline))), np.empty(bags.n_rows, np.int64)
    sent = Ensemble(**forest.state())  # without what inference keeps
    for result in filter(None, mission.complete(lambda place: partial(_sum_share, sent, bags))):
        rows, sums[rows], n_votes[rows] = result
    return sums, n_votes


def _sum_share(
    forest: Ensemble, bags: Bags, run: Run, post: Post, share: Share
) -> tuple[HostArray, HostArray, HostArray] | None:
    rows = row_numbers(share.runs)
    return (rows, *sum_out_of_bag(run, forest, bags, rows)) if len(rows) else None
