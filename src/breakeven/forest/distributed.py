"""A forest on several workers. Each bins its own rows, all get all codes, and trees are divided."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from breakeven.comm.dask import DaskCommunicator
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard, row_numbers
from breakeven.forest.assembly import Assembly
from breakeven.forest.bagging import Bags
from breakeven.forest.out_of_bag import sum_out_of_bag
from breakeven.forest.preparation import ColumnFacts, prepare
from breakeven.forest.problem import Problem
from breakeven.forest.waves import grow_waves
from breakeven.trees.categories import Categories
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray, ceil_div, round_up
from breakeven.utils.progress import progress


def grow_on_workers(cluster: DistributedFit, problem: Problem) -> tuple[Ensemble, ColumnFacts]:
    trees = problem.new_trees
    brief = replace(
        problem, X=None, past=None, parameters=problem.parameters | {"oob_score": False}
    )

    def task_for(place: Assignment) -> partial[ColumnFacts]:
        stretches = map(place.select_tasks, _rounds(trees, place.cluster_threads or len(trees)))
        return partial(_grow_share, brief, problem.materialized, list(stretches))

    def attempt() -> tuple[Ensemble, ColumnFacts]:
        def hear(rank: int, news: tuple[int, Ensemble]) -> None:
            first, wave = news
            waiting[first - trees.start] = wave
            advance(wave.n_trees)
            with cluster.phase("return"):
                assembly.take_next(waiting)

        assembly, waiting = Assembly(problem.rules(most_codes=0), len(trees)), dict[int, Ensemble]()
        with progress("Growing trees", len(trees)) as advance:
            cluster.start_workers(task_for)
            facts, *_ = cluster.wait(hear)
        return assembly.ensemble(facts.categories), facts

    return cluster.run_with_retries(attempt)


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
    materialized: Categories | None,
    stretches: list[range],
    context: Context,
    comm: DaskCommunicator,
    share: Shard,
) -> ColumnFacts:
    """Each wave goes to the client, with its first tree's number, while the next one grows."""
    data, facts = prepare(context, problem, materialized, share.row_ranges)
    rules = problem.rules(data.edges.shape[1])
    for engine, wave, sizes in grow_waves(context, problem, rules, data, stretches):
        with context.phase("return"):
            engine.deliver(assembly := Assembly(rules, len(sizes)), sizes)
            comm.send_to_client((wave.start, assembly.ensemble(facts.categories)))
    return facts


def sum_on_workers(
    cluster: DistributedFit, forest: Ensemble, bags: Bags
) -> tuple[HostArray, HostArray]:
    """As `sum_out_of_bag`."""
    sums, n_votes = np.empty((bags.n_rows, len(forest.baseline))), np.empty(bags.n_rows, np.int64)
    sent = Ensemble(**forest.state())  # without what inference keeps
    for result in filter(None, cluster.run(lambda place: partial(_sum_share, sent, bags))):
        rows, sums[rows], n_votes[rows] = result
    return sums, n_votes


def _sum_share(
    forest: Ensemble, bags: Bags, context: Context, comm: DaskCommunicator, share: Shard
) -> tuple[HostArray, HostArray, HostArray] | None:
    rows = row_numbers(share.row_ranges)
    return (rows, *sum_out_of_bag(context, forest, bags, rows)) if len(rows) else None
