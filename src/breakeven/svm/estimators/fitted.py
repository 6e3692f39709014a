"""What a fitted SVM can do: evaluate its decision function, be stored, and be exported."""

from collections.abc import Callable
from typing import Any

import scipy.sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.estimator import Estimator
from breakeven.base.export import Destination, write_or_return
from breakeven.base.onnx_graph import Graph, Value
from breakeven.data.source import Source
from breakeven.execution.local import Context
from breakeven.planner.job import Job
from breakeven.planner.work import DataSummary
from breakeven.svm import export, onnx
from breakeven.svm.cost import SvmPredictionCost
from breakeven.svm.model import Postprocess, SvmModel
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray


class FittedSvm(Estimator):
    """The methods of `SupportVectorMachine` that use a fitted model."""

    _model: SvmModel
    # In a model that is only to be scored, a search sets this and not `_model`. X is an `EvalSet`.
    _predict_eval_set: Callable[[Any, Postprocess], HostArray] | None = None

    @property
    def coef_(self) -> Any:
        """Each binary problem's weight on each feature. It exists only with a linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if not self._model.is_linear:
            raise AttributeError("coef_ is only available after a fit with a linear kernel")
        weights = self._sign * self._model.vectors
        if scipy.sparse.issparse(self.support_vectors_):
            return type(self.support_vectors_)(weights)
        weights.flags.writeable = False
        return weights

    def to_sklearn(self) -> Any:
        """Return scikit-learn's estimator of this name, fitted, with the same support vectors."""
        check_is_fitted(self)
        return export.to_sklearn(self)

    def to_libsvm(self, path: Destination = None) -> str | None:
        """Write the model in LIBSVM's format. Without a path, return the text.

        LIBSVM's labels are integers. Any others are written as their indices in `classes_`.
        """
        check_is_fitted(self)
        return write_or_return(export.to_libsvm_text(self), path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_model" in state:
            state["_model"] = self._model.to_state()
        return state

    def _restore_objects(self, state: dict[str, Any]) -> None:
        super()._restore_objects(state)
        if "_model" in state:
            state["_model"] = SvmModel.from_state(state["_model"])

    @property
    def _is_precomputed(self) -> bool:
        """Whether the solver is given kernel values, as it is with a callable kernel too."""
        return callable(self.kernel) or self.kernel == "precomputed"

    @property
    def _sign(self) -> int:
        """The factor that turns LIBSVM's coefficients into scikit-learn's."""
        return 1

    def _as_source(self, X: Any, is_fitted: bool) -> Source:
        """Open X for reading. A callable kernel is evaluated here, and its values replace X."""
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

    def _evaluate(
        self,
        X: Any,
        postprocess: Postprocess,
        n_columns: int,
        dtype: DType = FLOAT64,
        reads_only_signs: bool = False,
    ) -> Array:
        """Evaluate the decision function, and postprocess it into `n_columns` on the device."""
        if self._predict_eval_set is not None:
            return self._predict_eval_set(X, postprocess)
        source = self._prediction_source(X, same_features=not callable(self.kernel))
        if self._is_precomputed and source.n_columns != self.shape_fit_[0]:
            raise ValueError(
                f"The kernel has {source.n_columns} columns, and there were "
                f"{self.shape_fit_[0]} samples at training time."
            )

        def task(context: Context) -> Array:
            return self._model.predict(context, postprocess, n_columns, dtype, reads_only_signs)

        job = self._prediction_job(DataSummary.from_source(source), n_columns * dtype.itemsize)
        return self._run_prediction(task, source, job)

    def _decision_values(self, X: Any, n_problems: int = 1) -> Array:
        """Each binary problem's decision values, with scikit-learn's sign."""
        return self._evaluate(X, lambda xp, values: xp.multiply(values, self._sign), n_problems)

    def _onnx_matrix(self, graph: Graph) -> Value:
        if callable(self.kernel):
            raise ValueError("ONNX cannot hold a callable kernel. Fit with kernel='precomputed'.")
        return super()._onnx_matrix(graph)

    def _onnx_decision_values(self, X: Value) -> Value:
        """Each binary problem's decision values, with LIBSVM's sign."""
        return onnx.decision_values(self._model, X)

    def _prediction_job(self, data: DataSummary, result_bytes_per_row: int = 8) -> Job:
        n_vectors = len(self.intercept_) if self._model.is_linear else max(len(self.support_), 1)
        cost = SvmPredictionCost(n_vectors, max(len(self.n_support_), 2), self._is_precomputed)
        return Job(data, cost.predict, result_bytes_per_row)
