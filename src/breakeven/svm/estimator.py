"""What the five SVMs share: checking a fit's input, and keeping its result."""

import sys
import time
from abc import abstractmethod
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning

from breakeven.base.dask_fits import takes_dask
from breakeven.compat.sklearn import Interval, StrOptions
from breakeven.data.source import Source
from breakeven.data.targets import as_column, as_numbers, as_weights
from breakeven.distributed.collections import client_for
from breakeven.execution.local import Context, execute
from breakeven.execution.sweep import Sweep, SweepSummary
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.planner.work import DataProfile
from breakeven.svm import cost, features
from breakeven.svm.distributed import fit_on_a_worker
from breakeven.svm.duals import Kind, Sample, Task
from breakeven.svm.features import Features
from breakeven.svm.fitting import Fit, Folds, fit_all
from breakeven.svm.model import Model
from breakeven.svm.predictor import Predictor
from breakeven.svm.similarity import Kernel, Shape
from breakeven.svm.sweep import sweep
from breakeven.svm.training import Ground
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn

_MEGABYTE = 1 << 20


class SupportVectorMachine(Predictor):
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
        twin = self._shallow_copy()
        if client := client_for(X):
            self.__dict__ = fit_on_a_worker(client, twin, X, y, sample_weight, started).__dict__
            self._announce()
            return self
        source = twin._fit_source(X)
        y, weights = twin._check_targets(y, sample_weight, source.n_rows)
        sample, learned = twin._learn_targets(np.arange(source.n_rows), y, weights)

        def task(context: Context) -> None:
            with context.phase("load"):
                loaded = features.load(context.source, context.memory, twin._is_precomputed)
                fit = twin._pose(loaded, np.arange(source.n_rows), sample, twin._folds(sample))
            with context.phase("solve"):
                ground = Ground(loaded, sample.rows, sample.class_starts, twin._cache_bytes)
                list(fit_all(ground, [fit]))
            with context.phase("return"):
                twin._keep(fit, source.shape, learned)
                twin._keep_vectors(fit)

        job = twin._fit_job(twin._profile(source), sample.n_classes)
        _, twin.report_ = execute(task, source, job, requested_device(self.device), started)
        twin._training_rows = X if callable(self.kernel) else None
        twin._record_features(X, source)
        self.__dict__ = twin.__dict__
        self._announce()
        return self

    @abstractmethod
    def _learn_targets(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[Sample, dict[str, Any]]:
        """For those rows of the data, given their own y and weights. Also, fitted attributes."""

    @property
    def _cache_bytes(self) -> int:
        return int(self.cache_size * _MEGABYTE)

    @property
    def _most_steps(self) -> int | None:
        return None if self.max_iter == -1 else min(int(self.max_iter), sys.maxsize)

    @property
    def _can_sweep(self) -> bool:
        return not callable(self.kernel)

    @classmethod
    def _sweep(cls, work: Sweep) -> Report:
        return sweep(work)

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

    def _fit_job(self, data: DataProfile, n_classes: int) -> Job:
        work = partial(cost.fit, self._cost_settings(SweepSummary([self], 1, 1), n_classes))
        return Job(data, work, n_tasks=1, needs_whole_input=True)

    @classmethod
    def _sweep_job(cls, outline: SweepSummary, data: DataProfile, n_classes: int) -> Job:
        return Job(data, partial(cost.sweep, cls._cost_settings(outline, n_classes)))

    @classmethod
    def _cost_settings(cls, outline: SweepSummary, n_classes: int) -> cost.Settings:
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
