"""The base class of every estimator: input checks, prediction, and hooks for other layers."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import narwhals as nw
import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from breakeven.base.export import Destination
from breakeven.base.onnx_graph import Graph, Value
from breakeven.base.state import VersionedState
from breakeven.compat.sklearn import transforms_to_frames, validate_parameters
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.cuda.gpu import started_gpu
from breakeven.data.files.libsvm import LibsvmSource
from breakeven.data.files.plink.alignment import align, refuse_genotypes
from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.inputs import as_source
from breakeven.data.records import as_records, records_to_table
from breakeven.data.source import Source
from breakeven.data.targets import as_columns, encode_labels
from breakeven.data.transfer import to_host
from breakeven.distributed.collections import DistributedTable
from breakeven.execution.concurrent_cost import concurrent_fits_job
from breakeven.execution.concurrent_fits import fit_concurrently
from breakeven.execution.local import Context, execute
from breakeven.execution.several_gpus import execute_by_rows
from breakeven.execution.sweep import Sweep, SweepSummary
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary, Work
from breakeven.utils.arrays import Array, HostArray
from breakeven.utils.config import listed_gpus
from breakeven.utils.warnings import warn

T = TypeVar("T")
_warned_of_no_gpu: set[str] = set()


class Estimator(VersionedState, ABC):
    """A model that predicts on any device, and that `explain` and the searches can plan for.

    Its fitted state is NumPy arrays and built-in types only, so that it loads anywhere. One that
    learns from data also subclasses `TrainableEstimator`, in fit.py.
    """

    device: str
    _min_rows: ClassVar[int] = 1
    # In a sweep, fits that differ only in this parameter warm-start each other.
    _chained_parameter: ClassVar[str | None] = None
    # The arguments of `fit` that have a value for each row, and that scoring needs too.
    _scoring_arguments: ClassVar[tuple[str, ...]] = ()

    def to_onnx(self, path: Destination = None) -> Any:
        """Write the model as ONNX, which needs the `onnx` extra. Without a path, return that.

        A model with column names has an input for each, and any other has the matrix "X". Numbers
        are float64. Each output is named after the method that gives the same values.
        """
        check_is_fitted(self)
        graph = Graph()
        return graph.finish(self._onnx_outputs(self._onnx_matrix(graph)), path)

    def _onnx_matrix(self, graph: Graph) -> Value:
        return graph.matrix_input(self.n_features_in_, getattr(self, "feature_names_in_", None), {})

    @abstractmethod
    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        """Add the model's predictions for a matrix to its graph."""

    @abstractmethod
    def _fit_job(self, data: DataSummary, n_classes: int) -> Job:
        """Describe the work of a fit on such data. Raise if the parameters do not suit it."""

    @abstractmethod
    def _prediction_job(self, data: DataSummary) -> Job:
        """Describe the work of the fitted model's `predict` or `transform`."""

    def _scoring_job(self, training: DataSummary, held_out: DataSummary, n_classes: int) -> Job:
        """Describe the work of scoring a model that is yet to be fitted on `training`."""
        return Job(held_out, lambda data, machine: Work({}))

    def _explain(self, X: Any, y: Any, method: str) -> tuple[Job, str]:
        """Give `explain` the job of a call, and the device that the call asks for."""
        if method == "fit":
            job = self._fit_job(self._summarize_training_input(X, y), self._count_classes(y))
            return job, requested_device(self.device)
        if not hasattr(self, method):
            raise ValueError(f"{type(self).__name__} has no {method} method.")
        check_is_fitted(self)
        if isinstance(X, DataSummary):
            _check_size((X.n_rows, X.n_columns), 1, "X", self)
            if X.n_columns != (wanted := getattr(self, "n_features_in_", X.n_columns)):
                raise ValueError(f"X has {X.n_columns} columns, and the model takes {wanted}.")
        data = X if isinstance(X, DataSummary) else self._summarize(self._prediction_source(X))
        return self._prediction_job(data), requested_device(self.device)

    def _summarize_training_input(self, X: Any, y: Any = None) -> DataSummary:
        if not isinstance(X, DataSummary):
            source = self._training_source(X)
            # y may be only the list of classes.
            is_given = hasattr(y, "__len__") and len(y) == source.n_rows
            return self._summarize(source, as_columns(y, "y", len(y), "X")[0] if is_given else None)
        validate_parameters(self)
        _check_size((X.n_rows, X.n_columns), self._min_rows, "X", self)
        return X

    def _count_classes(self, y: Any) -> int:
        """Count the classes for the planner: 2 if y is unknown, and 0 for other estimators."""
        if not is_classifier(self) or y is None:
            return 2 * is_classifier(self)
        if isinstance(y, Integral):
            raise TypeError(f"y must hold labels. For {y} classes, pass range({y}).")
        outputs = as_columns(y, "y", len(y), "X")
        return sum(len(encode_labels(output, "y")[0]) for output in outputs)

    def _summarize(self, source: Source, y: HostArray | None = None) -> DataSummary:
        return DataSummary.from_source(source)

    def _as_source(self, X: Any, is_fitted: bool) -> Source:
        return self._with_fitted_columns(as_source(X)) if is_fitted else as_source(X)

    def _with_fitted_columns(self, source: Source) -> Source:
        """Give the model's columns to genotypes, and to a LIBSVM file, which states no width."""
        if isinstance(source, GenotypeSource):
            if not hasattr(self, "alleles_"):
                refuse_genotypes(source, "A model that was not fitted on one")
            return align(source, self.feature_names_in_, self.alleles_)
        if not isinstance(source, LibsvmSource):
            return source
        if hasattr(self, "feature_names_in_"):
            return source.reindex(self.feature_names_in_.tolist())
        return source.reindex(source.feature_names(self.n_features_in_))

    @property
    def _parameters(self) -> dict[str, Any]:
        """All parameters. In a user's subclass, `get_params` may list only some."""
        return {name: getattr(self, name) for name in self._parameter_constraints}

    def _shallow_copy(self) -> Self:
        """Copy the attributes as they are. `copy.copy` would convert them to stored state."""
        model = object.__new__(type(self))
        model.__dict__.update(self.__dict__)
        return model

    def _require_targets(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    def _training_source(self, X: Any) -> Source:
        """Check the parameters, and open X for training."""
        validate_parameters(self)
        source = self._as_source(X, is_fitted=False)
        _check_size(source.shape, self._min_rows, source.origin, self)
        return source

    def _record_features(self, X: Any, source: Source) -> None:
        """Set `n_features_in_`, `feature_names_in_`, and for genotypes `alleles_`."""
        self.__dict__.pop("alleles_", None)
        if isinstance(source, GenotypeSource):
            self.alleles_ = source.alleles
        if source.names is None:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = source.n_columns
        else:
            validate_data(self, _header(X, source), skip_check_array=True)

    def _prediction_source(self, X: Any, same_features: bool = True) -> Source:
        """Check that the model is fitted, and open X for prediction."""
        check_is_fitted(self)
        return self._matching_source(X, same_features)

    def _matching_source(self, X: Any, same_features: bool = True) -> Source:
        """Open an X that must have the training data's columns, such as a validation set."""
        X = self._records_as_table(X)
        return self._checked_source(X, self._as_source(X, is_fitted=True), same_features)

    def _records_as_table(self, X: Any) -> Any:
        """Convert rows that are dictionaries. Any other X is returned as it is."""
        if (records := as_records(X)) is None:
            return X
        if not hasattr(self, "feature_names_in_"):
            raise ValueError("The model was fitted without column names, so X cannot be a dict.")
        return records_to_table(records, self.feature_names_in_.tolist())

    def _checked_source(self, X: Any, source: Source, same_features: bool) -> Source:
        # scikit-learn's check would take a tenth of a quick call.
        is_nameless = source.names is None and not hasattr(self, "feature_names_in_")
        if same_features and not (is_nameless and source.n_columns == self.n_features_in_):
            validate_data(self, _header(X, source), reset=False, skip_check_array=True)
        _check_size(source.shape, 1, source.origin, self)
        return source

    def _run_prediction(self, task: Callable[[Context], T], source: Source, job: Job) -> T:
        """Run a prediction. If the GPU asked for does not start, warn and use the CPU."""
        request = requested_device(self.device)
        try:
            return execute_by_rows(task, source, job, request, time.perf_counter())[0]
        except GpuUnavailableError as error:
            indices: list[int | None] = [*listed_gpus(request)] or [None]
            if not request.startswith("cuda") or all(map(started_gpu, indices)):
                raise
            if error.cause not in _warned_of_no_gpu:
                _warned_of_no_gpu.add(error.cause)
                warn(f"{error} Predicting on the CPU instead.")
        return execute(task, source, job, "cpu", time.perf_counter())[0]

    def _thread_limit(self) -> AbstractContextManager[object]:
        """Apply a parameter such as `n_jobs` to a call in this process."""
        return nullcontext()

    def _transform_output(self, array: Array) -> Array:
        """Move a result to the host if `set_output` is going to make a frame of it."""
        return to_host(array) if transforms_to_frames(self) else array

    @property
    def _can_sweep(self) -> bool:
        """Whether a search may hand this candidate to `_sweep`."""
        return True

    @classmethod
    def _sweep(cls, sweep: Sweep) -> Report:
        """Fit all of a search's trials as one job. An estimator may batch them itself."""
        return fit_concurrently(sweep)

    @classmethod
    def _sweep_job(cls, summary: SweepSummary, data: DataSummary, n_classes: int) -> Job:
        """Describe the work of `_sweep`."""
        return concurrent_fits_job(summary, data, n_classes)

    def _cache_predictions(self, key: Any, X: Any, /) -> bool:
        """Predict for X now, and answer with that when given `key`. False means not supported."""
        return False


def _check_size(shape: tuple[int, int], min_rows: int, origin: str, model: Estimator) -> None:
    """Refuse too few rows or columns, in scikit-learn's words, which other tools look for."""
    for found, minimum, unit in ((shape[1], 1, "feature"), (shape[0], min_rows, "sample")):
        if found < minimum:
            raise ValueError(
                f"{origin} has {found} {unit}(s) (shape={shape}) while a minimum of {minimum} is "
                f"required by {type(model).__name__}."
            )


def _header(X: Any, source: Source) -> Any:
    """An object with X's column names, which scikit-learn can check without reading any data."""
    X = X.meta if isinstance(X, DistributedTable) else X
    if source.names is None or isinstance(X, np.ndarray | list | tuple):
        return np.empty((0, source.n_columns))
    if nw.dependencies.is_into_dataframe(X) and not isinstance(X, pa.Table):
        return X
    return pa.Table.from_arrays([pa.nulls(0)] * source.n_columns, names=list(source.names))
