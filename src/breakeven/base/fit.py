"""The fit template, which every estimator that learns from data follows."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from breakeven.base.estimator import Estimator
from breakeven.data.source import Source
from breakeven.distributed.collections import client_for, is_collection, materialized
from breakeven.distributed.sharding import ShardedInput
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context, execute
from breakeven.execution.pools import DaskPool, WorkerPool
from breakeven.execution.several_gpus import choose_gpus, may_divide
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.report import Report


class Input(NamedTuple):
    """A matrix of features as the user gave it, and the source that reads it."""

    X: Any
    source: Source


class FitProblem(Protocol):
    """A fit's checked data and parameters."""

    @property
    def inputs(self) -> Sequence[Input]:
        """The training rows, and then any validation sets."""


Problem = TypeVar("Problem", bound=FitProblem)
Prepared = TypeVar("Prepared")
Result = TypeVar("Result")


class TrainableEstimator(Estimator, Generic[Problem, Prepared, Result]):
    """An estimator whose `fit` calls `_fit`, and which fills in the steps that `_fit` takes."""

    def _fit(self, **arguments: Any) -> Result:
        """Validate, plan, prepare, run, store and report. `arguments` go to `_validate`."""
        called = time.perf_counter()
        model = self._shallow_copy()  # A fit that fails must leave the old model whole.
        with materialized(arguments) as values:
            started = time.perf_counter()
            problem = model._validate(**values)
            job = model._plan(problem)
            result, report = model._dispatch(problem, job, started)
            model._store(problem, result)
        model.report_ = with_input_time(report, arguments, started - called)
        self.__dict__ = model.__dict__
        if getattr(self, "verbose", False):
            print(self._describe_fit(), self.report_, sep="\n")
        return result

    def _dispatch(self, problem: Problem, job: Job, started: float) -> tuple[Result, Report]:
        """Fit on a cluster, on several of this process's GPUs, or on one device."""
        if client := self._cluster_client(problem):
            return self._fit_on_workers(DaskPool(client), problem, job, started)
        request = requested_device(self.device)
        if not (may_divide(request) and self._can_divide(problem)):
            return self._fit_locally(problem, job, started)
        with self._thread_limit():
            gpus = choose_gpus(job, request)
        if gpus.single:
            return gpus.run_on_single(lambda: self._fit_locally(problem, job, started))
        return self._fit_on_workers(gpus.pool, problem, job, started)

    def _fit_locally(self, problem: Problem, job: Job, started: float) -> tuple[Result, Report]:
        def task(context: Context) -> Result:
            prepared = self._prepare(context, problem)
            return self._run(context, problem, prepared)

        source, request = problem.inputs[0].source, requested_device(self.device)
        with self._thread_limit():
            return execute(task, source, job, request, started)

    def _fit_on_workers(
        self, pool: WorkerPool, problem: Problem, job: Job, started: float
    ) -> tuple[Result, Report]:
        inputs, request = self._cluster_inputs(pool, problem), requested_device(self.device)
        with DistributedFit(pool, inputs, job, request, started) as cluster:
            result = self._run_distributed(cluster, problem)
        return result, cluster.report()

    @abstractmethod
    def _validate(self, *arguments: Any, **options: Any) -> Problem:
        """Check the parameters and the data. It may set fitted attributes, such as `classes_`."""

    @abstractmethod
    def _plan(self, problem: Problem) -> Job:
        """Describe the work, from which the planner chooses a device."""

    @abstractmethod
    def _prepare(self, context: Context, problem: Problem) -> Prepared:
        """Load the data on the chosen device, in the form that the algorithm reads."""

    @abstractmethod
    def _run(self, context: Context, problem: Problem, prepared: Prepared) -> Result:
        """Run the algorithm. If the GPU fails under "auto", both steps run again on the CPU."""

    @abstractmethod
    def _run_distributed(self, cluster: DistributedFit, problem: Problem) -> Result:
        """Prepare and run on a cluster's workers, or on a thread for each GPU."""

    @abstractmethod
    def _store(self, problem: Problem, result: Result) -> None:
        """Set the fitted attributes, as NumPy arrays and built-in types."""

    def _describe_fit(self) -> str:
        """The line that `verbose` prints above the report."""
        return repr(self)

    def _cluster_client(self, problem: Problem) -> Any:
        """The Dask client to fit with, or None to fit in this process."""
        return client_for(problem.inputs[0].X) if self._can_divide(problem) else None

    def _can_divide(self, problem: Problem) -> bool:
        """Whether workers may take this fit."""
        return True

    def _cluster_inputs(self, pool: WorkerPool, problem: Problem) -> list[ShardedInput]:
        """Each input, cut into the pieces that are assigned to workers."""
        return [pool.cut(X, source.n_rows, source) for X, source in problem.inputs]


def with_input_time(report: Report, arguments: dict[str, Any], seconds: float) -> Report:
    """Add the time that computing the Dask collections among the arguments took, if any."""
    if not any(map(is_collection, arguments.values())):
        return report
    phases = {"compute the input": seconds, **report.phases}
    return replace(report, seconds=report.seconds + seconds, phases=phases)
