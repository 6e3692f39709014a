"""The client's side of a distributed fit, and the loop in which workers serve its requests."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.ensemble_builder import EnsembleBuilder
from breakeven.boosting.gbdt import GbdtTrainer
from breakeven.boosting.holdout import split_rows
from breakeven.boosting.monitor import Monitor
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.preparation import LoadOptions, load_options, load_rows
from breakeven.boosting.request import BoostRequest, BoostResult
from breakeven.boosting.rows import RowSplit
from breakeven.boosting.runner import LocalRunner
from breakeven.boosting.stepwise.options import StepOptions
from breakeven.boosting.structs import TrainParams
from breakeven.comm.worker import CLIENT, WorkerCommunicator
from breakeven.data.memory import HostMemory
from breakeven.distributed.targets import WorkerRows, load
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard, local_row_numbers, row_numbers
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray


class _PredictionsRequest(NamedTuple):
    """Asks each worker which of these rows it holds, and for their raw predictions."""

    rows: HostArray


def boost_on_cluster(
    cluster: DistributedFit, problem: BoostingProblem, monitor: Monitor
) -> Ensemble:
    """Fit the trees on a cluster's workers. The monitor and the scorer run on the client."""
    with cluster.phase("divide rows"):
        split = split_rows(problem)
        options = load_options(problem, split)
    params = problem.train_params(split, monitor.needs_losses)
    runner = _RemoteRunner(cluster, problem, split, params, options)
    trees = GbdtTrainer(problem, split, params, runner, runner.builder).train(monitor)
    cluster.run_with_retries(runner.stop_workers)
    return trees


class _RemoteRunner:
    """A `RoundRunner` that forwards each call to the workers.

    If a worker is lost, a new group continues from the trees in `builder`, as a warm start does. A
    stepwise fit has more state than its trees, so there the new group repeats the requests so far.
    """

    can_keep_history = False

    def __init__(
        self,
        cluster: DistributedFit,
        problem: BoostingProblem,
        split: RowSplit,
        params: TrainParams,
        options: LoadOptions,
    ) -> None:
        self.memory, self._steps = HostMemory(), problem.step_options
        self._cluster, self._split, self._params, self._options = cluster, split, params, options
        self._workers: WorkerGroup | None = None
        self._has_new_trees, self._stepwise_requests = False, list[BoostRequest]()
        cluster.run_with_retries(self._ready_workers)
        start = options.baseline, options.init_model, problem.first_round
        self.builder = EnsembleBuilder(self._bins, *start)

    def boost(self, request: BoostRequest) -> BoostResult:
        result: BoostResult = self._request(request)[0]
        if result.round_weights is None:
            self._has_new_trees |= len(result.trees) > 0
        else:
            self._stepwise_requests.append(request)
        return result

    def reader(self, rows: HostArray) -> Callable[[], HostArray]:
        def read() -> HostArray:
            raw = np.empty((self._params.n_outputs, len(rows)))
            for worker_rows, values in self._request(_PredictionsRequest(rows)):
                raw[:, np.searchsorted(rows, worker_rows)] = values
            return raw[None]

        return read

    def stop_workers(self) -> None:
        self._ready_workers().broadcast(None)
        self._cluster.wait()

    def _request(self, request: BoostRequest | _PredictionsRequest) -> list[Any]:
        """Return each worker's reply. Only the first worker answers a `BoostRequest`."""
        return self._cluster.run_with_retries(lambda: self._ready_workers().request(request))

    def _ready_workers(self) -> WorkerGroup:
        """Return the running group, or start one and bring it to the current round."""
        if (workers := self._cluster.start_workers(self._task_for)) is not self._workers:
            self._bins = workers.gather()[0]
            for request in self._stepwise_requests:
                workers.request(request)
            self._workers = workers
        return workers

    def _task_for(self, assignment: Assignment) -> partial[None]:
        whole, select = self._split, assignment.select_rows
        columns = whole.y, whole.weights, whole.offset, whole.is_held_out
        selected = [None if values is None else select(values) for values in columns]
        options = self._options._replace(
            bin_sample=local_row_numbers(assignment.row_ranges, self._options.bin_sample),
            init_model=self.builder.build() if self._has_new_trees else self._options.init_model,
        )
        starts = whole.set_starts, assignment.select_whole(whole.query_starts)
        return partial(_serve, options, self._params, self._steps, selected, *starts)


def _serve(
    options: LoadOptions,
    params: TrainParams,
    steps: StepOptions,
    selected: list[WorkerRows | None],
    set_starts: list[int],
    query_starts: Any,
    context: Context,
    comm: WorkerCommunicator,
    shard: Shard,
) -> None:
    """On a worker: load the rows, and then answer the client's requests until it sends None."""
    columns: list[Any] = [own and own.load() for own in selected]
    y, weights, offset, is_held_out = columns
    split = RowSplit(y, weights, offset, is_held_out, set_starts, load(query_starts))
    params = params._replace(n_rows=len(split.y))
    rows = load_rows(context, options, split, list(filter(None, shard.sources[1:])), X=None)
    comm.send_to_client(None if comm.rank else rows.bins)
    with context.phase("boost"):
        runner = LocalRunner(context, params, steps, options.objective, rows, shard.row_ranges)
        while request := comm.recv(CLIENT):
            if isinstance(request, BoostRequest):
                result = runner.boost(request)
                comm.send_to_client(None if comm.rank else result)
            else:
                local = local_row_numbers(shard.row_ranges, request.rows)
                found = row_numbers(shard.row_ranges)[local]
                comm.send_to_client((found, context.memory.to_host(runner.reader(local)()[0])))
