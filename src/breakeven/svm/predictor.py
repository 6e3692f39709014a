"""A fitted SVM: its decision values, and its forms for storing and for other libraries."""

from collections.abc import Callable
from functools import partial
from typing import Any

import scipy.sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.estimator import Estimator
from breakeven.base.export import Destination, deliver
from breakeven.data.source import Source
from breakeven.execution.local import Context
from breakeven.planner.job import Job
from breakeven.planner.work import DataProfile
from breakeven.svm import cost, export
from breakeven.svm.model import Model
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray

# From the array module and a block of decision values, to a block of results.
Finish = Callable[[Any, Array], Array]


class Predictor(Estimator):
    _model: Model
    # In a search's stand-in for a model: the results for one of the inputs that it is scored on.
    _foresight: Callable[[Any, Finish], HostArray] | None = None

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

    def _restore_objects(self, state: dict[str, Any]) -> None:
        super()._restore_objects(state)
        if "_model" in state:
            state["_model"] = Model.restore(state["_model"])

    @property
    def _is_precomputed(self) -> bool:
        return callable(self.kernel) or self.kernel == "precomputed"

    @property
    def _sign(self) -> int:
        """What turns LIBSVM's decision values into scikit-learn's."""
        return 1

    def _as_source(self, X: Any, is_fitted: bool) -> Source:
        if callable(self.kernel):
            X = self.kernel(X, self._training_rows if is_fitted else X)
            X = X.toarray() if scipy.sparse.issparse(X) else X
        source = super()._as_source(X, is_fitted)
        if self._is_precomputed and not is_fitted and source.n_rows != source.n_columns:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {source.n_rows}x{source.n_columns} matrix."
            )
        return source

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

        def task(context: Context) -> Array:
            return self._model.predict(
                context, lambda values: finish(context.memory.xp, values), n_columns, dtype
            )

        return self._predicted(task, source, job)

    def _prediction_job(self, data: DataProfile, result_bytes_a_row: int = 8) -> Job:
        n_vectors = len(self.intercept_) if self._model.is_linear else max(len(self.support_), 1)
        work = partial(cost.predict, n_vectors, max(len(self.n_support_), 2), self._is_precomputed)
        return Job(data, work, result_bytes_a_row)
