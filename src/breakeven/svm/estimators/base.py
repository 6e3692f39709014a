"""The fit that all five estimators share, as the steps of the fit template."""

import sys
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning

from breakeven.base.fit import Input, TrainableEstimator
from breakeven.compat.sklearn import Interval, StrOptions, validate_parameters
from breakeven.data.distributed_array import like_rows
from breakeven.data.remote import fetch, is_remote, keep_whole
from breakeven.data.targets import as_column, as_numbers, as_weights
from breakeven.distributed.collections import client_for
from breakeven.distributed.sharding import ShardedInput
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.pools import WorkerPool
from breakeven.execution.sweep import Sweep, SweepSummary
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary
from breakeven.svm.cost import SvmTrainingCost
from breakeven.svm.distributed import fit_on_workers, placeholder_kernel
from breakeven.svm.estimators.fitted import FittedSvm
from breakeven.svm.features import SvmFeatures, load_features
from breakeven.svm.kernel_functions import KernelParams, KernelType
from breakeven.svm.params import SvmProblem, SvmTask, SvmType, TrainingSet
from breakeven.svm.platt import CalibrationFolds
from breakeven.svm.sweep import run_sweep
from breakeven.svm.training import SvmFit, SvmResult, train
from breakeven.svm.workspace import SvmData
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

_Prepared = tuple[SvmData, SvmFit]

# These are the constraints on the parameters that several types of SVM have, but not all.
C_CONSTRAINT = {"C": [Interval(Real, 0, None, closed="right")]}
NU_CONSTRAINT = {"nu": [Interval(Real, 0, 1, closed="right")]}


class SupportVectorMachine(FittedSvm, TrainableEstimator[SvmProblem, _Prepared, SvmResult]):
    """The base class of the SVMs. A subclass names its `SvmType`, and says how it reads y."""

    _svm_type: ClassVar[SvmType]
    _chained_parameter = "C"
    _problems: range | None = None  # A worker's copy has the `problems` of its `SvmTask`.
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "device": [str],
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem. A classifier solves one for each pair of classes.

        Parameters
        ----------
        X : array, frame, sparse matrix, GPU array or Table
            With `kernel="precomputed"`, the square matrix of kernel values.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A factor on each row's C. A row whose weight is zero or negative is left out.
        """
        self._fit(X=X, y=y, sample_weight=sample_weight)
        return self

    # The steps of the template, in the order in which it takes them.

    def _validate(self, X: Any, y: Any, sample_weight: Any) -> SvmProblem:
        if callable(self.kernel) and client_for(X):
            validate_parameters(self)
            source = placeholder_kernel(X)
        else:
            source = self._training_source(X)
        y, weights = self._check_targets(y, sample_weight, source.n_rows)
        both = keep_whole(self._training_set_of_all_rows, y, weights)
        self.__dict__.update(fetch(both[1]))
        return SvmProblem([Input(X, source)], y, weights, both[0])

    def _plan(self, problem: SvmProblem) -> Job:
        data = self._summarize(problem.inputs[0].source)
        return self._fit_job(data, problem.n_classes)

    def _prepare(self, context: Context, problem: SvmProblem) -> _Prepared:
        samples = problem.training_set
        with context.phase("load"):
            features = load_features(context.source, context.memory, self._is_precomputed)
            folds = self._calibration_folds(samples)
            task = self._make_task(features, np.arange(len(problem.y)), samples)
            return SvmData(features, samples, self.cache_size), SvmFit(task, folds)

    def _run(self, context: Context, problem: SvmProblem, prepared: _Prepared) -> SvmResult:
        data, fit = prepared
        with context.phase("solve"):
            (fit,) = train(data, [fit])
        with context.phase("return"):
            result = fit.result()
        return result._replace(training_rows=problem.inputs[0].X if callable(self.kernel) else None)

    def _cluster_inputs(self, pool: WorkerPool, problem: SvmProblem) -> list[ShardedInput]:
        # The worker needs X itself. With a callable kernel, the source is only a placeholder.
        return [pool.cut(X, source.n_rows) for X, source in problem.inputs]

    def _run_distributed(self, cluster: DistributedFit, problem: SvmProblem) -> SvmResult:
        return fit_on_workers(cluster, self, problem)

    def _store(self, problem: SvmProblem, result: SvmResult) -> None:
        X, source = problem.inputs[0]
        self._store_summary(result, source.shape)
        self._store_model(result)
        self._training_rows = result.training_rows
        if not callable(self.kernel):
            self._record_features(X, source)

    def _describe_fit(self) -> str:
        return f"{len(self.support_)} support vectors, {np.sum(self.n_iter_)} steps."

    # The parts of those steps, which sweep.py also calls for each trial of a search.

    def _check_targets(self, y: Any, weights: Any, n_rows: int) -> tuple[Any, HostArray | None]:
        if self._svm_type == SvmType.ONE_CLASS:
            y = like_rows(np.zeros, weights, float) if is_remote(weights) else np.zeros(n_rows)
        self._require_targets(y)
        y, name = as_column(y, "y", n_rows, "X"), "sample_weight"
        if weights is not None and not np.isscalar(weights):
            # As in scikit-learn, a negative weight leaves its row out.
            weights = np.maximum(as_numbers(as_column(weights, name, n_rows, "X"), name), 0)
            if not weights.any():
                raise ValueError("Invalid input - all samples have zero or negative weights.")
        return y, as_weights(weights, name, n_rows, "X")

    def _training_set_of_all_rows(
        self, y: Any, weights: HostArray | None
    ) -> tuple[TrainingSet, dict[str, Any]]:
        return self._make_training_set(np.arange(len(y)), y, weights)

    def _make_training_set(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[TrainingSet, dict[str, Any]]:
        """Return the training set of those rows, and the fitted attributes that y determines.

        `y` and `weights` have an entry for each of `rows`. Only a one-class SVM ignores y.
        """
        return TrainingSet.from_rows(rows, weights), {}

    def _calibration_folds(self, samples: TrainingSet) -> CalibrationFolds | None:
        """The folds for Platt scaling, if the model is to give probabilities."""
        return None

    def _make_task(self, features: SvmFeatures, rows: HostArray, samples: TrainingSet) -> SvmTask:
        """Resolve the parameters. `rows` includes those of zero weight, which count for gamma."""
        numbers = {k: float(v) for k, v in vars(self).items() if k in {"C", "nu", "epsilon"}}
        kernel = self._resolve_kernel(features, rows)
        tol, problems = float(self.tol), self._problems
        return SvmTask(self._svm_type, samples, kernel, tol, self._max_steps, problems, **numbers)

    def _resolve_kernel(self, features: SvmFeatures, rows: HostArray) -> KernelParams:
        if self._is_precomputed or self.kernel == "linear":
            return KernelParams(KernelType.LINEAR.value)
        gamma, n_columns = self.gamma, features.source.n_columns
        if gamma == "scale":
            variance = features.variance(rows)
            gamma = 1 / (n_columns * variance) if variance > 0 else 1
        elif gamma == "auto":
            gamma = 1 / n_columns
        # Parameters that the kernel ignores are zero, so that equal kernels compare equal.
        degree = int(self.degree) if self.kernel == "poly" else 0
        coef0 = 0.0 if self.kernel == "rbf" else float(self.coef0)
        return KernelParams(KernelType[self.kernel.upper()].value, degree, float(gamma), coef0)

    @property
    def _max_steps(self) -> int | None:
        return None if self.max_iter == -1 else min(int(self.max_iter), sys.maxsize)

    def _store_summary(self, result: SvmResult, shape: tuple[int, int]) -> None:
        """Set the attributes that do not need the support vectors' values."""
        self.shape_fit_, self.support_ = shape, result.model.support.astype(np.int32)
        self.n_support_ = np.diff(result.model.decision_function.class_starts).astype(np.int32)
        n_steps = result.n_steps
        self.n_iter_ = n_steps.astype(np.int32) if self._svm_type.is_classifier else int(n_steps[0])
        self.fit_status_ = int(not result.is_converged)
        if not result.is_converged:
            limit = f"max_iter={self.max_iter}" if self.max_iter >= 0 else "the limit on steps"
            warn(
                f"Solver terminated early ({limit}).  Consider pre-processing your data with "
                "StandardScaler or MinMaxScaler. Or lower C, or raise max_iter.",
                ConvergenceWarning,
            )

    def _store_model(self, result: SvmResult) -> None:
        """Set the support vectors and their coefficients."""
        self._model, vectors = result.model, result.support_vectors
        self.support_vectors_ = vectors
        self.intercept_ = self._sign * result.model.decision_function.intercepts
        self.dual_coef_ = self._sign * result.model.decision_function.coefficients
        if scipy.sparse.issparse(vectors):
            wants_arrays = get_config()["sparse_interface"] == "sparray"
            csr = scipy.sparse.csr_array if wants_arrays else scipy.sparse.csr_matrix
            self.support_vectors_, self.dual_coef_ = csr(vectors), csr(self.dual_coef_)

    # Searches, and the planner's view of the work.

    @property
    def _can_sweep(self) -> bool:
        return not callable(self.kernel)

    @classmethod
    def _sweep(cls, sweep: Sweep) -> Report:
        return run_sweep(sweep)

    def _fit_job(self, data: DataSummary, n_classes: int) -> Job:
        cost = self._training_cost(SweepSummary([self], 1, 1), n_classes)
        n_tasks = 1 if self._is_precomputed else cost.n_pairs
        return Job(data, cost.fit, n_tasks=n_tasks, needs_whole_input=True)

    @classmethod
    def _sweep_job(cls, summary: SweepSummary, data: DataSummary, n_classes: int) -> Job:
        return Job(data, cls._training_cost(summary, n_classes).sweep)

    @classmethod
    def _training_cost(cls, summary: SweepSummary, n_classes: int) -> SvmTrainingCost:
        models, n_folds, fraction = summary
        Cs = tuple({float(getattr(model, "C", 1)) for model in models})
        n_chains = n_folds * sum(model._relative_cost for model in models) / len(Cs)
        max_steps = max(model._max_steps or sys.maxsize for model in models)
        return SvmTrainingCost(
            cls._svm_type, n_classes, models[0]._is_precomputed, Cs, n_chains, fraction, max_steps
        )

    @property
    def _relative_cost(self) -> float:
        """The work of a fit with its calibration folds, as a multiple of the work without them."""
        return 1
