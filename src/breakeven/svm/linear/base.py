"""The base of `LinearSVC` and `LinearSVR`: the steps of a fit, and the scores of new rows."""

from abc import abstractmethod
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.export import as_sklearn_estimator, sklearn_class_of
from breakeven.base.fit import Input, TrainableEstimator
from breakeven.base.onnx_graph import Value
from breakeven.compat.sklearn import Interval, StrOptions
from breakeven.data.distributed_array import like_rows
from breakeven.data.targets import as_column, as_weights
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.sweep import Sweep, SweepSummary
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.planner.work import DataSummary
from breakeven.svm.linear import cost
from breakeven.svm.linear.backend import make_backend
from breakeven.svm.linear.blocks import BlockBackend
from breakeven.svm.linear.distributed import fit_on_cluster
from breakeven.svm.linear.params import Limits, LinearProblem, Objective, Solution, Targets
from breakeven.svm.linear.sweep import run_sweep
from breakeven.svm.linear.training import check_finite, load, train
from breakeven.utils.arrays import FLOAT64, Array, HostArray
from breakeven.utils.warnings import warn


class LinearSvm(TrainableEstimator[LinearProblem, BlockBackend, Solution]):
    """A linear model with one of LIBLINEAR's objectives. A subclass says how it reads y."""

    coef_: Any
    intercept_: Any
    _chained_parameter = "C"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "dual": ["boolean", StrOptions({"auto"})],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "C": [Interval(Real, 0, None, closed="neither")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "device": [str],
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimize the objective.

        Parameters
        ----------
        X : array, frame, sparse matrix, GPU array, Table or Dask collection
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A factor on each row's loss.
        """
        self._fit(X=X, y=y, sample_weight=sample_weight)
        return self

    def to_sklearn(self) -> Any:
        """Return scikit-learn's estimator of this name, fitted, with the same weights."""
        from breakeven.compat import sklearn_svm  # Importing `sklearn.svm` is slow.

        check_is_fitted(self)
        return as_sklearn_estimator(self, sklearn_class_of(self, sklearn_svm.original_classes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _objective(self) -> Objective:
        """Return the objective, or refuse parameters that do not go together."""

    @abstractmethod
    def _make_targets(self, y: HostArray, weights: HostArray, rows: HostArray | None) -> Targets:
        """Return what a model learns from those rows. `y` and `weights` cover all rows."""

    # The steps of the fit template, in order. sweep.py calls their parts for each trial.

    def _validate(self, X: Any, y: Any, sample_weight: Any) -> LinearProblem:
        source = self._training_source(X)
        y, weights = self._check_targets(y, sample_weight, source.n_rows)
        return self._make_problem([Input(X, source)], self._make_targets(y, weights, None))

    def _check_targets(self, y: Any, weights: Any, n_rows: int) -> tuple[HostArray, HostArray]:
        self._require_targets(y)
        y, weights = (
            as_column(y, "y", n_rows, "X"),
            as_weights(weights, "sample_weight", n_rows, "X"),
        )
        return y, like_rows(np.ones, y, float) if weights is None else weights

    def _make_problem(self, inputs: Sequence[Input], targets: Targets) -> LinearProblem:
        limits = Limits(float(self.tol), int(self.max_iter))
        return LinearProblem(inputs, targets, self._objective(), float(self.C), limits)

    def _plan(self, problem: LinearProblem) -> Job:
        data = self._summarize(problem.inputs[0].source)
        return cost.fit_job(data, problem.objective, len(problem.targets.problems()))

    def _prepare(self, context: Context, problem: LinearProblem) -> BlockBackend:
        return load(context)

    def _run(self, context: Context, problem: LinearProblem, prepared: BlockBackend) -> Solution:
        data, free_bytes = self._summarize(context.source), context.memory.capacity
        problems, objective = problem.targets.problems(), problem.objective
        with context.phase("solve"):
            return train(
                prepared, data, free_bytes, problems, objective, [problem.C], problem.limits
            )[0]

    def _run_distributed(self, cluster: DistributedFit, problem: LinearProblem) -> Solution:
        return fit_on_cluster(cluster, problem)

    def _store(self, problem: LinearProblem, result: Solution) -> None:
        self._record_features(*problem.inputs[0])
        self.coef_, self.n_iter_ = result.weights[:, :-1].copy(), int(result.n_iter.max())
        self.intercept_ = self._bias * result.weights[:, -1] if self.fit_intercept else 0.0
        if not result.is_converged.all():
            warn(
                "The solver failed to converge, increase the number of iterations "
                f"(max_iter={self.max_iter}), or scale the columns.",
                ConvergenceWarning,
            )

    def _describe_fit(self) -> str:
        return f"{self.n_iter_} iterations."

    @property
    def _bias(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    # Prediction.

    def _weights(self) -> HostArray:
        """A row for each problem, which ends with its intercept. The user may have set either."""
        coef = self.coef_.toarray() if scipy.sparse.issparse(self.coef_) else self.coef_
        coef = np.atleast_2d(coef)
        return np.column_stack([coef, np.broadcast_to(self.intercept_, len(coef))]).astype(FLOAT64)

    def _scores(self, X: Any) -> Array:
        """Return a column for each problem, on X's device."""
        source, weights = self._prediction_source(X), self._weights()
        if weights.shape[1] != source.n_columns + 1:
            raise ValueError(f"coef_ needs {source.n_columns} columns, as X has.")

        def task(context: Context) -> Array:
            backend = make_backend(context.source, context.memory, is_read_once=True)

            def fill(scores: Array) -> None:
                backend.write_scores(weights, 1.0, scores)
                # NaN and infinity reach their row's scores. X is scanned only to name the column.
                if not np.isfinite(float(scores.sum())):
                    check_finite(context.source, backend.column_squares())

            with np.errstate(invalid="ignore"):
                return context.result(len(weights), FLOAT64, fill)

        return self._run_prediction(task, source, self._prediction_job(self._summarize(source)))

    def _onnx_scores(self, X: Value) -> Value:
        weights = self._weights()
        return X @ weights[:, :-1].T + weights[:, -1]

    # Searches, and the planner's view of the work.

    @classmethod
    def _sweep(cls, sweep: Sweep) -> Report:
        return run_sweep(sweep)

    @classmethod
    def _sweep_job(cls, summary: SweepSummary, data: DataSummary, n_classes: int) -> Job:
        n_Cs = len({model.C for model in summary.models})
        n_problems = _count_problems(n_classes) * summary.n_folds * len(summary.models) / n_Cs
        # One candidate's parameters may not go together, which is reported for that one alone.
        objective = Objective(False, summary.models[0].loss.startswith("squared"), False, 0.0, 1.0)
        return cost.fit_job(data, objective, n_problems, n_Cs)

    def _fit_job(self, data: DataSummary, n_classes: int) -> Job:
        return cost.fit_job(data, self._objective(), _count_problems(n_classes))

    def _prediction_job(self, data: DataSummary) -> Job:
        return cost.prediction_job(data, self.coef_.shape[0] if np.ndim(self.coef_) == 2 else 1)


def _count_problems(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1
