"""What the five SVMs share: checking a fit's input, keeping its result, and deciding."""

import sys
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from breakeven.base.dask_fits import takes_dask
from breakeven.base.estimator import Estimator
from breakeven.base.export import Destination, deliver
from breakeven.base.run import Run, execute
from breakeven.base.sweep import Outline, Sweep
from breakeven.cluster.collections import client_for
from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.data.targets import as_column, as_numbers, as_weights
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.planner.work import DataProfile
from breakeven.runtime.arrays import FLOAT64, Array, DType, HostArray
from breakeven.runtime.crowd import head_start
from breakeven.runtime.notices import warn
from breakeven.svm import cost, export, features
from breakeven.svm.distributed import fit_on_a_worker
from breakeven.svm.duals import Kind, Sample, Task
from breakeven.svm.features import Features
from breakeven.svm.fitting import Fit, Folds, fit_all
from breakeven.svm.model import Model
from breakeven.svm.similarity import Kernel, Shape
from breakeven.svm.sweep import sweep
from breakeven.svm.training import Ground

_MEGABYTE = 1 << 20

# From the array module and a block of decision values, to a block of results.
Finish = Callable[[Any, Array], Array]


class SupportVectorMachine(Estimator):
    _kind: ClassVar[Kind]
    _chained_parameter = "C"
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
    # In a search's stand-in for a model: the results for one of the inputs that it is scored on.
    _foresight: Callable[[Any, Finish], HostArray] | None = None

    @takes_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem, or for a classifier one for each pair of classes.

        Parameters
        ----------
        X : array, frame, sparse matrix, GPU array or Table
            With `kernel="precomputed"`, the square matrix of kernel values.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A factor on each row's C.
        """
        started = time.perf_counter()
        twin = self._twin()
        if client := client_for(X):
            self.__dict__ = fit_on_a_worker(client, twin, X, y, sample_weight, started).__dict__
            self._announce()
            return self
        source = twin._fit_source(X)
        y, weights = twin._check_targets(y, sample_weight, source.n_rows)
        sample, learned = twin._learn_targets(np.arange(source.n_rows), y, weights)

        def task(run: Run) -> None:
            with nullcontext() if run.memory.gpu_index is None else head_start():
                with run.phase("load"):
                    loaded = features.load(run.source, run.memory, twin._is_precomputed)
                    fit = twin._pose(loaded, np.arange(source.n_rows), sample, twin._folds(sample))
                with run.phase("solve"):
                    ground = Ground(loaded, sample.rows, sample.class_starts, twin._cache_bytes)
                    list(fit_all(ground, [fit]))
            with run.phase("return"):
                twin._keep(fit, source.shape, learned)
                twin._keep_vectors(fit)

        job = twin._fit_job(twin._profile(source), sample.n_classes)
        _, twin.report_ = execute(task, source, job, requested_device(self.device), started)
        twin._training_rows = X if callable(self.kernel) else None
        twin._record_features(X, source)
        self.__dict__ = twin.__dict__
        self._announce()
        return self

    @property
    def coef_(self) -> Any:
        """With a linear kernel, each binary problem's weight on each column."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if not self._model.is_linear:
            raise AttributeError("coef_ is only available after a fit with a linear kernel")
        normals = self._sign * self._model.vectors
        if scipy.sparse.issparse(self.support_vectors_):
            return type(self.support_vectors_)(normals)
        normals.flags.writeable = False
        return normals

    def to_sklearn(self) -> Any:
        """scikit-learn's class of this name, fitted, with the same support vectors."""
        check_is_fitted(self)
        return export.to_sklearn(self)

    def to_libsvm(self, path: Destination = None) -> str | None:
        """Write the model in LIBSVM's format. Without a path, return the text.

        LIBSVM's labels are integers. Any others are written as their places in `classes_`.
        """
        check_is_fitted(self)
        return deliver(export.libsvm_text(self), path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_model" in state:
            state["_model"] = self._model.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._model = Model.restore(state["_model"])

    @abstractmethod
    def _learn_targets(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[Sample, dict[str, Any]]:
        """For those rows of the data, given their own y and weights. Also, fitted attributes."""

    @property
    def _is_precomputed(self) -> bool:
        return callable(self.kernel) or self.kernel == "precomputed"

    @property
    def _cache_bytes(self) -> int:
        return int(self.cache_size * _MEGABYTE)

    @property
    def _most_steps(self) -> int | None:
        return None if self.max_iter == -1 else min(int(self.max_iter), sys.maxsize)

    @property
    def _sign(self) -> int:
        """What turns LIBSVM's decision values into scikit-learn's."""
        return 1

    @property
    def _can_sweep(self) -> bool:
        return not callable(self.kernel)

    @classmethod
    def _sweep(cls, work: Sweep) -> Report:
        return sweep(work)

    def _as_source(self, X: Any, is_fitted: bool) -> Source:
        if callable(self.kernel):
            X = self.kernel(X, self._training_rows if is_fitted else X)
            X = X.toarray() if scipy.sparse.issparse(X) else X
        source = as_source(X)
        if self._is_precomputed and not is_fitted and source.n_rows != source.n_columns:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {source.n_rows}x{source.n_columns} matrix."
            )
        return source

    def _announce(self) -> None:
        if self.verbose:
            print(f"{len(self.support_)} support vectors, {np.sum(self.n_iter_)} steps.")
            print(self.report_)

    def _record_features(self, X: Any, source: Source) -> None:
        if not callable(self.kernel):
            super()._record_features(X, source)

    def _check_targets(self, y: Any, weights: Any, n_rows: int) -> tuple[Any, HostArray | None]:
        if self._kind == Kind.ONE_CLASS:
            y = np.zeros(n_rows)
        self._require_targets(y)
        y = as_column(y, "y", n_rows, "X")
        if weights is not None and not np.isscalar(weights):
            name = "sample_weight"  # As in scikit-learn, a negative one leaves its row out.
            weights = as_numbers(as_column(weights, name, n_rows, "X"), name).clip(0)
            if not weights.any():
                raise ValueError("Invalid input - all samples have zero or negative weights.")
        return y, as_weights(weights, "sample_weight", n_rows, "X")

    def _folds(self, sample: Sample) -> Folds | None:
        return None

    def _pose(self, loaded: Features, rows: HostArray, sample: Sample, folds: Folds | None) -> Fit:
        """`rows` are all the training rows, those without weight too."""
        own = {
            name: float(getattr(self, name))
            for name in ("C", "nu", "epsilon")
            if name in vars(self)
        }
        kernel = self._resolve_kernel(loaded, rows)
        task = Task(self._kind, sample, kernel, float(self.tol), self._most_steps, **own)
        return Fit(task, folds)

    def _resolve_kernel(self, loaded: Features, rows: HostArray) -> Kernel:
        if self._is_precomputed or self.kernel == "linear":
            return Kernel(int(Shape.LINEAR))
        shape, gamma, n_columns = Shape[self.kernel.upper()], self.gamma, loaded.source.n_columns
        if gamma == "scale":
            variance = loaded.variance(rows)
            gamma = 1 / (n_columns * variance) if variance > 0 else 1
        elif gamma == "auto":
            gamma = 1 / n_columns
        degree, coef0 = self.degree * (shape == Shape.POLY), self.coef0 * (shape != Shape.RBF)
        return Kernel(int(shape), int(degree), float(gamma), float(coef0))

    def _keep(self, fit: Fit, shape: tuple[int, int], learned: dict[str, Any]) -> None:
        """All but what needs the support vectors themselves."""
        solution, self.shape_fit_ = fit.outcome(), shape
        self.__dict__.update(learned)
        self.support_ = fit.task.sample.origins[solution.support].astype(np.int32)
        self.n_support_ = np.diff(solution.expansion.class_starts).astype(np.int32)
        n_steps = solution.n_steps
        self.n_iter_ = n_steps.astype(np.int32) if self._kind.classifies else int(n_steps[0])
        self.fit_status_ = int(not fit.is_converged)
        if not fit.is_converged:
            limit = f"max_iter={self.max_iter}" if self.max_iter >= 0 else "the limit on steps"
            warn(
                f"Solver terminated early ({limit}).  Consider pre-processing your data with "
                "StandardScaler or MinMaxScaler. Or lower C, or raise max_iter.",
                ConvergenceWarning,
            )

    def _keep_vectors(self, fit: Fit) -> None:
        solution = fit.outcome()
        vectors = solution.space.features.vectors(solution.support_rows)
        self._model = Model.of(solution, None if self._is_precomputed else vectors)
        self.support_vectors_ = vectors
        self.intercept_ = self._sign * self._model.expansion.intercepts
        self.dual_coef_ = self._sign * self._model.expansion.coefficients
        if scipy.sparse.issparse(vectors):
            wants_arrays = get_config()["sparse_interface"] == "sparray"
            form = scipy.sparse.csr_array if wants_arrays else scipy.sparse.csr_matrix
            self.support_vectors_, self.dual_coef_ = form(vectors), form(self.dual_coef_)

    def _decide(self, X: Any, finish: Finish, n_columns: int, dtype: DType = FLOAT64) -> Array:
        if self._foresight is not None:
            return self._foresight(X, finish)
        source = self._fitted_source(X, same_features=not callable(self.kernel))
        if self._is_precomputed and source.n_columns != self.shape_fit_[0]:
            raise ValueError(
                f"The kernel has {source.n_columns} columns, and there were "
                f"{self.shape_fit_[0]} samples at training time."
            )
        job = self._prediction_job(DataProfile.of(source), n_columns * dtype.itemsize)

        def task(run: Run) -> Array:
            return self._model.predict(
                run, lambda values: finish(run.memory.xp, values), n_columns, dtype
            )

        return self._predicted(task, source, job)

    def _prediction_job(self, data: DataProfile, result_bytes_a_row: int = 8) -> Job:
        n_vectors = len(self.intercept_) if self._model.is_linear else max(len(self.support_), 1)
        work = partial(cost.predict, n_vectors, max(len(self.n_support_), 2), self._is_precomputed)
        return Job(data, work, result_bytes_a_row)

    def _fit_job(self, data: DataProfile, n_classes: int) -> Job:
        work = partial(cost.fit, self._cost_settings(Outline([self], 1, 1), n_classes))
        return Job(data, work, n_tasks=1, needs_whole_input=True)

    @classmethod
    def _sweep_job(cls, outline: Outline, data: DataProfile, n_classes: int) -> Job:
        return Job(data, partial(cost.sweep, cls._cost_settings(outline, n_classes)))

    @classmethod
    def _cost_settings(cls, outline: Outline, n_classes: int) -> cost.Settings:
        models, n_folds, share = outline
        Cs = tuple({float(getattr(model, "C", 1)) for model in models})
        n_chains = n_folds * sum(model._n_solutions for model in models) / len(Cs)
        most_steps = max(model._most_steps or sys.maxsize for model in models)
        return cost.Settings(
            cls._kind, n_classes, models[0]._is_precomputed, Cs, n_chains, share, most_steps
        )

    @property
    def _n_solutions(self) -> float:
        """That one fit finds, counted by their size."""
        return 1
