"""The one-class SVM, for novelty detection."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from breakeven.base.onnx_graph import Value
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.svm.docstrings import with_shared_sections
from breakeven.svm.estimators.base import NU_CONSTRAINT, SupportVectorMachine
from breakeven.svm.params import SvmType
from breakeven.svm.training import SvmResult
from breakeven.utils.arrays import Array


@with_shared_sections
class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """Novelty detection by a boundary around the training rows, on the GPU or the CPU.

    This is a replacement for scikit-learn's class of this name.

    Parameters
    ----------
    nu : float, default=0.5
        A lower bound on the fraction of rows that are support vectors, and an upper bound on the
        fraction that lie outside the boundary.
    {parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` minus `decision_function`.
    {attributes}
    """

    _svm_type = SvmType.ONE_CLASS
    _parameter_constraints = SupportVectorMachine._parameter_constraints | NU_CONSTRAINT

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 0.001,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the boundary. `y` is not used."""
        return super().fit(X, None, sample_weight)

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """Predict 1 for a row inside the boundary, and -1 for a row outside."""
        return self._evaluate(
            X, _inside_or_outside, reads_only_signs=True, n_columns=1, dtype=np.dtype(np.intp)
        )[:, 0]

    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """Return a value for each row that is positive inside the boundary."""
        return self._decision_values(X)[:, 0]

    @lazy_for_dask
    def score_samples(self, X: Any) -> Array:
        """Return the decision function without its intercept."""
        return self.decision_function(X) + float(self.offset_[0])

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        values = self._onnx_decision_values(X).take(0)
        labels = (values > 0).astype(np.int64).index_into(np.array([-1, 1]))
        return {"predict": labels, "decision_function": values}

    def _store_summary(self, result: SvmResult, shape: tuple[int, int]) -> None:
        super()._store_summary(result, shape)
        self.offset_ = -result.model.decision_function.intercepts


def _inside_or_outside(xp: Any, values: Array) -> Array:
    return xp.subtract(xp.multiply(xp.greater(values, 0), 2), 1)
