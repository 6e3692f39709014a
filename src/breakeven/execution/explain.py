"""`explain`, which plans a call without running it."""

from numbers import Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import DTypeLike

from breakeven.cuda.nvml import GpuSpecs
from breakeven.distributed.collections import client_for, materialized
from breakeven.distributed.layout import PieceLayout
from breakeven.distributed.sharding import as_sharded_input
from breakeven.distributed.workers import Worker, hypothetical_workers
from breakeven.execution.pools import DaskPool
from breakeven.execution.several_gpus import divided_by_rows
from breakeven.planner.cards import find_card
from breakeven.planner.gpus import allowed_gpus, hypothetical_gpus, installed_gpus, place_on_gpus
from breakeven.planner.job import Job
from breakeven.planner.placement import choose_placement
from breakeven.planner.plan import Plan, make_cluster_plan, make_plan, with_several_gpus
from breakeven.planner.work import DataSummary
from breakeven.utils.config import check_count, is_gpu_list

_METHODS = "fit", "predict", "transform"
_CLUSTER = "The workers' rates are estimates."
_HYPOTHETICAL = (
    "This cluster is an estimate, not a measurement, for a network of 10 Gbit/s or more."
)


@runtime_checkable
class Explainable(Protocol):
    """An estimator or a search that can describe the work of its calls."""

    def _explain(self, X: Any, y: Any, method: str) -> tuple[Job, str]:
        """Return the call's job, and the device that it asks for. X may be a `DataSummary`."""


def explain(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    method: str = "fit",
    dtype: DTypeLike = np.float64,
    gpu: str | None = None,
    n_workers: int | None = None,
    n_gpus: int | None = None,
) -> Plan:
    """Predict how long `model.fit(X, y)` would take on each device, and which it would use.

    Parameters
    ----------
    model : a breakeven estimator or search
        For a `TreeExplainer`, the plan is that of `shap_values(X)`.
    X : anything that `fit` takes, or a shape
        `(n_rows, n_columns)` stands for a NumPy array.
    y : optional
        Only its number of classes counts, so `range(10)` will do. Without it there are two.
    method : {"fit", "predict", "transform"}, default="fit"
        The last two need a fitted model.
    dtype : dtype, default=float64
        The type of the array that a shape stands for.
    gpu : str, optional
        A card such as "T4" or "RTX 4090", for an estimate of a new process with it in this host.
    n_workers : int, optional
        For an estimate of a cluster of up to this many such hosts, which already hold the data.
    n_gpus : int, optional
        With `gpu`, for an estimate of up to this many such cards in this host.
    """
    if isinstance(model, type) or not isinstance(model, Explainable):
        advice = " Pass its last step, and the shape that reaches it." * hasattr(model, "steps")
        raise TypeError(f"explain needs a breakeven estimator or search; got {model!r}.{advice}")
    if method not in _METHODS:
        raise ValueError(f"method must be 'fit', 'predict' or 'transform'; got {method!r}.")
    method = "shap_values" if hasattr(model, "shap_values") else method
    if isinstance(X, tuple | list) and all(isinstance(size, Real) for size in X):
        if len(X) != 2 or not all(float(size).is_integer() for size in X):
            raise ValueError(f"A shape is two whole numbers, (n_rows, n_columns); got {X!r:.60}.")
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError(f"dtype must be a type of number; got {dtype!r}.")
        X = DataSummary.from_shape(int(X[0]), int(X[1]), np.dtype(dtype))
    card = None if gpu is None else find_card(gpu)
    gpus = []
    if n_gpus is not None:
        if card is None or n_workers is not None:
            raise ValueError("n_gpus needs a card's name in gpu, and cannot go with n_workers.")
        gpus = hypothetical_gpus(check_count(n_gpus, "n_gpus"), card)
    with materialized({"X": X, "y": y}) as given:
        job, request = model._explain(given["X"], given["y"], method)
        if n_workers is not None:
            return _plan_hypothetical_cluster(job, request, method, card, n_workers)
        if (client := client_for(given["X"])) is None or card or method != "fit":
            return _plan_in_process(job, request, method, card, gpus)
        layout = as_sharded_input(given["X"], job.data.n_rows).locate()
        placement = choose_placement(job, request, DaskPool(client).list_workers(), [layout])
        return make_cluster_plan(placement, _CLUSTER)


def _plan_in_process(
    job: Job, request: str, method: str, card: GpuSpecs | None, gpus: list[Worker]
) -> Plan:
    """Plan for one device, and add the times on several GPUs if there are any to consider."""
    plan, is_allowed = make_plan(job, request, card), is_gpu_list(request)
    if plan.gpu and not card:
        gpus = allowed_gpus(request) if is_allowed else installed_gpus()
    stays_with_input = job.data.gpu_index is not None and (method != "fit" or job.needs_whole_input)
    if len(gpus) < 2 or stays_with_input:
        return plan
    job = job if method == "fit" else divided_by_rows(job)
    placement = place_on_gpus(job, request if is_allowed else "cuda", gpus)
    return with_several_gpus(plan, placement, is_allowed)


def _plan_hypothetical_cluster(
    job: Job, request: str, method: str, card: GpuSpecs | None, n_workers: int
) -> Plan:
    if method != "fit":
        raise ValueError("n_workers is for method='fit'.")
    workers = hypothetical_workers(check_count(n_workers, "n_workers"), card)
    layout = PieceLayout.of_slices(job.data.n_rows, is_sent=False)
    layouts = [layout._replace(is_file=job.data.is_file)]
    return make_cluster_plan(choose_placement(job, request, workers, layouts), _HYPOTHETICAL)
