"""Fitting a forest on a cluster, where the trees are divided among the workers.

Each worker bins its own rows (see ranks.py), and an all-gather gives it all the others. Workers
then grow trees independently, and send each batch to the client as it is finished.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from breakeven.comm.worker import WorkerCommunicator
from breakeven.distributed.targets import load
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard, row_numbers
from breakeven.forest.assembler import ForestAssembler
from breakeven.forest.bagging import grow_batches
from breakeven.forest.bootstrap import BootstrapSampler
from breakeven.forest.category_ranks import CategoryRanks
from breakeven.forest.out_of_bag import sum_out_of_bag
from breakeven.forest.params import ForestProblem
from breakeven.forest.ranks import RankedColumns, load_ranked
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray, ceil_div, round_up
from breakeven.utils.progress import progress


def grow_on_workers(
    cluster: DistributedFit, problem: ForestProblem
) -> tuple[Ensemble, RankedColumns]:
    """Return the new trees, as `grow_forest` does, and the description of their columns."""
    trees = problem.new_trees
    # Workers need neither X nor a callable `oob_score`, which might not pickle.
    sent = replace(problem, inputs=[], parameters=problem.parameters | {"oob_score": False})

    def task_for(assignment: Assignment) -> partial[RankedColumns | None]:
        # `cluster_threads` is None if any worker has a GPU, which is fastest with a single round.
        rounds = _split_into_rounds(trees, assignment.cluster_threads or len(trees))
        targets, weights = map(assignment.select_whole, (problem.targets, problem.weights))
        own = replace(sent, targets=targets, weights=weights)
        return partial(_grow_on_worker, own, list(map(assignment.select_tasks, rounds)))

    def attempt() -> tuple[Ensemble, RankedColumns]:
        def receive(rank: int, message: tuple[int, Ensemble]) -> None:
            first_tree, batch = message
            pending[first_tree - trees.start] = batch
            advance(batch.n_trees)
            with cluster.phase("return"):
                assembler.append_ready(pending)

        assembler, pending = ForestAssembler(problem, len(trees)), dict[int, Ensemble]()
        with progress("Growing trees", len(trees)) as advance:
            cluster.start_workers(task_for)
            columns = cluster.wait(receive)[0]
        return assembler.to_ensemble(columns.categories), columns

    return cluster.run_with_retries(attempt)


def _split_into_rounds(trees: range, multiple: int) -> Iterator[range]:
    """Yield half of the remaining trees at a time, rounded up to a multiple.

    All workers take part in each round. So the client can assemble one round while the next one
    grows, and little is left to assemble at the end.
    """
    while trees:
        size = round_up(ceil_div(len(trees), 2), multiple)
        yield trees[:size]
        trees = trees[size:]


def _grow_on_worker(
    problem: ForestProblem,
    tree_ranges: list[range],
    context: Context,
    comm: WorkerCommunicator,
    shard: Shard,
) -> RankedColumns | None:
    """Grow one worker's trees, and send each batch to the client with its first tree's number."""
    problem = replace(problem, targets=load(problem.targets), weights=load(problem.weights))
    ranked = load_ranked(context, problem, shard.row_ranges)
    for backend, batch, sizes in grow_batches(context, problem, ranked.data, tree_ranges):
        with context.phase("return"):
            backend.write(assembler := ForestAssembler(problem, len(batch)), sizes)
            comm.send_to_client((batch.start, assembler.to_ensemble({})))
    return None if comm.rank else ranked.columns  # It is the same on every worker.


def sum_on_workers(
    cluster: DistributedFit,
    forest: Ensemble,
    sampler: BootstrapSampler,
    ranks: dict[int, CategoryRanks],
) -> tuple[HostArray, HostArray]:
    """Run `sum_out_of_bag` on each worker's rows, and join the results."""
    sums = np.empty((sampler.n_rows, len(forest.baseline)))
    n_trees = np.empty(sampler.n_rows, np.int64)
    sent = Ensemble(**forest.state())  # This leaves out the predictor's packed trees.
    for result in filter(
        None, cluster.run(lambda _: partial(_sum_on_worker, sent, sampler, ranks))
    ):
        rows, sums[rows], n_trees[rows] = result
    return sums, n_trees


def _sum_on_worker(
    forest: Ensemble,
    sampler: BootstrapSampler,
    ranks: dict[int, CategoryRanks],
    context: Context,
    _: WorkerCommunicator,
    shard: Shard,
) -> tuple[HostArray, HostArray, HostArray] | None:
    rows = row_numbers(shard.row_ranges)
    return (rows, *sum_out_of_bag(context, forest, sampler, ranks, rows)) if len(rows) else None
