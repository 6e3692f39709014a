"""The client's side of a distributed fit, and the loop in which workers serve its requests."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.backend import BoostingBackend, backend_for
from breakeven.boosting.distributed.backend import DistributedBoostingBackend
from breakeven.boosting.ensemble_builder import EnsembleBuilder
from breakeven.boosting.gbdt import GbdtTrainer
from breakeven.boosting.holdout import RowSplit, split_rows
from breakeven.boosting.monitor import Monitor
from breakeven.boosting.params import BoostingProblem
from breakeven.boosting.preparation import LoadOptions, load_options, load_rows
from breakeven.boosting.structs import TrainParams
from breakeven.comm.dask import CLIENT, DaskCommunicator
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard, local_row_numbers, row_numbers
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import HostArray


class _BoostRequest(NamedTuple):
    """Asks the workers to run rounds. The first one replies with the trees and losses."""

    first_round: int
    tree_columns: HostArray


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
    trainer = GbdtTrainer(problem, split, monitor)
    backend = _RemoteBackend(cluster, split, trainer.params, options)
    trees = trainer.train(backend, backend.builder)
    cluster.run_with_retries(backend.stop_workers)
    return trees


class _RemoteBackend:
    """A `BoostingBackend` that forwards each call to the workers.

    If a worker is lost, a new group continues from the trees in `builder`, as a warm start does.
    """

    def __init__(
        self, cluster: DistributedFit, split: RowSplit, params: TrainParams, options: LoadOptions
    ) -> None:
        self._cluster, self._split, self._params, self._options = cluster, split, params, options
        self._workers: WorkerGroup | None = None
        self._has_new_trees = False
        cluster.run_with_retries(self._ready_workers)
        self.builder = EnsembleBuilder(self._bins, options.baseline, options.init_model)

    def boost(self, first_round: int, tree_columns: HostArray) -> tuple[HostArray, HostArray]:
        trees, losses = self._request(_BoostRequest(first_round, tree_columns))[0]
        self._has_new_trees |= len(trees) > 0
        return trees, losses

    def raw_predictions(self, rows: HostArray) -> HostArray:
        raw = np.empty((len(rows), self._params.n_outputs))
        for worker_rows, values in self._request(_PredictionsRequest(rows)):
            raw[np.searchsorted(rows, worker_rows)] = values
        return raw

    def stop_workers(self) -> None:
        self._ready_workers().broadcast(None)
        self._cluster.wait()

    def _request(self, request: _BoostRequest | _PredictionsRequest) -> list[Any]:
        """Return each worker's reply."""
        return self._cluster.run_with_retries(lambda: self._ready_workers().request(request))

    def _ready_workers(self) -> WorkerGroup:
        """Return the running group, or start one and wait until it has binned its rows."""
        if (workers := self._cluster.start_workers(self._task_for)) is not self._workers:
            self._bins, self._workers = workers.gather()[0], workers
        return workers

    def _task_for(self, assignment: Assignment) -> partial[None]:
        select, weights = assignment.select_rows, self._split.weights
        y, is_held_out = select(self._split.y), select(self._split.is_held_out)
        weights = None if weights is None else select(weights)
        split = RowSplit(y, weights, is_held_out, int(np.count_nonzero(is_held_out)))
        options = self._options._replace(
            bin_sample=local_row_numbers(assignment.row_ranges, self._options.bin_sample),
            init_model=self.builder.build() if self._has_new_trees else self._options.init_model,
        )
        return partial(_serve, options, self._params._replace(n_rows=len(y)), split)


def _serve(
    options: LoadOptions,
    params: TrainParams,
    split: RowSplit,
    context: Context,
    comm: DaskCommunicator,
    shard: Shard,
) -> None:
    """On a worker: load the rows, and then answer the client's requests until it sends None."""
    rows = load_rows(context, options, split, list(filter(None, shard.sources[1:])), X=None)
    comm.send_to_client(None if comm.rank else rows.bins)
    with context.phase("boost"):
        backend: BoostingBackend
        if comm.size == 1:
            backend = backend_for(context.memory)(params, rows.data, rows.raw, context.memory)
        else:
            backend = DistributedBoostingBackend(params, rows, context, shard.row_ranges)
        while request := comm.recv(CLIENT):
            if isinstance(request, _BoostRequest):
                result = backend.boost(*request)
                comm.send_to_client(None if comm.rank else result)
            else:
                local = local_row_numbers(shard.row_ranges, request.rows)
                found = row_numbers(shard.row_ranges)[local]
                comm.send_to_client((found, backend.raw_predictions(local)))
