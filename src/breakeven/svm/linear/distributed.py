"""A linear SVM on a cluster, with the rows left on the workers that hold them.

Only the root worker runs the solver. It broadcasts each call of its backend, every worker answers
for its own rows, and a reduction sums the answers.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, partialmethod
from typing import Any

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.distributed.targets import WorkerRows
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard
from breakeven.planner.work import DataSummary
from breakeven.svm.linear.backend import make_backend
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.params import (
    BinaryProblem,
    Limits,
    LinearProblem,
    Objective,
    Solution,
    Targets,
)
from breakeven.svm.linear.training import check_finite, train


def fit_on_cluster(cluster: DistributedFit, problem: LinearProblem) -> Solution:
    data = DataSummary.from_source(problem.inputs[0].source)
    targets, no_rows = problem.targets, np.empty(0)
    sent = problem._replace(inputs=[], targets=replace(targets, y=no_rows, weights=no_rows))

    def task_for(assignment: Assignment) -> partial[Solution | None]:
        y, weights = map(assignment.select_rows, (targets.y, targets.weights))
        return partial(_fit_on_worker, sent, data, y, weights)

    return cluster.run(task_for)[0]


def _fit_on_worker(
    problem: LinearProblem,
    data: DataSummary,
    y: WorkerRows,
    weights: WorkerRows,
    context: Context,
    comm: Communicator,
    shard: Shard,
) -> Solution | None:
    with context.phase("load"):
        local = make_backend(context.source, context.memory)
        squares = comm.reduce(local.column_squares())
    free_bytes = min(comm.allgather(context.memory.capacity))
    backend = _DistributedBackend(
        local, replace(problem.targets, y=y.load(), weights=weights.load()), comm
    )
    with context.phase("solve"):
        if comm.rank:
            while request := comm.broadcast():
                backend.serve(*request)
            return None
        check_finite(context.source, squares)
        problems, limits = problem.targets.problems(), problem.limits
        (solution,) = train(
            backend, data, free_bytes, problems, problem.objective, [problem.C], limits
        )
        comm.broadcast(None)  # This ends the other workers' loops.
        return solution


class _DistributedBackend:
    """The root worker's `LinearBackend` over the rows of all workers. The others only `serve`."""

    def __init__(self, local: BlockBackend, targets: Targets, comm: Communicator) -> None:
        self._local, self._targets, self._comm = local, targets, comm

    def set_problems(self, problems: Sequence[BinaryProblem], objective: Objective) -> None:
        self._call_all("set_problems", [problem.positive for problem in problems], objective)

    def descend(self, Cs: Sequence[float], limits: Limits, max_passes: int) -> list[Solution]:
        return []

    def serve(self, method: str, *arguments: Any) -> Any:
        """Call the local backend, and sum its result, if it has one, at the root."""
        if method == "set_problems":
            classes, objective = arguments
            arguments = [BinaryProblem(self._targets, positive) for positive in classes], objective
        term = getattr(self._local, method)(*arguments)
        return None if term is None else self._comm.reduce(term)

    def _call_all(self, method: str, *arguments: Any) -> Any:
        self._comm.broadcast((method, *arguments))
        return self.serve(method, *arguments)

    set_direction: Any = partialmethod(_call_all, "set_direction")
    evaluate_rows: Any = partialmethod(_call_all, "evaluate_rows")
    gradient: Any = partialmethod(_call_all, "gradient")
    gram_diagonal: Any = partialmethod(_call_all, "gram_diagonal")
    gram_product: Any = partialmethod(_call_all, "gram_product")
    gram: Any = partialmethod(_call_all, "gram")
