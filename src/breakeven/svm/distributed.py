"""One SVM on a cluster. Its rows all meet each other, so it goes to the fastest worker whole."""

from functools import partial
from typing import Any, TypeVar

from breakeven.base.estimator import Estimator
from breakeven.comm.dask import DaskCommunicator
from breakeven.compat.sklearn import num_samples
from breakeven.distributed.sharding import as_sharded_input
from breakeven.execution.distributed import DistributedFit
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.planner.work import DataProfile

Model = TypeVar("Model", bound=Estimator)


def fit_on_a_worker(
    client: Any, model: Model, X: Any, y: Any, weights: Any, started: float
) -> Model:
    source, n_rows = None if callable(model.kernel) else model._fit_source(X), num_samples(X)
    data = DataProfile.of(source) if source else DataProfile.of_shape(n_rows, n_rows)
    job, request = model._fit_job(data, model._count_classes(None)), requested_device(model.device)
    with DistributedFit(client, [as_sharded_input(X, n_rows)], job, request, started) as cluster:
        (fitted,) = cluster.run(lambda place: partial(_fit, model, y, weights))
    fitted.report_ = cluster.report()
    return fitted


def _fit(
    model: Model, y: Any, weights: Any, X: Any, comm: DaskCommunicator
) -> tuple[Model, Report]:
    return model.fit(X, y, weights), model.report_
