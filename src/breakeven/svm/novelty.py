"""The one-class SVM's scikit-learn face."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from breakeven.compat.sklearn import Interval
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.svm.duals import Kind, Sample
from breakeven.svm.estimator import SupportVectorMachine
from breakeven.svm.fitting import Fit
from breakeven.svm.manual import with_shared_sections
from breakeven.utils.arrays import Array, HostArray


@with_shared_sections
class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """Novelty detection by a boundary around the training rows, on the GPU or the CPU.

    A replacement for scikit-learn's class of this name.

    Parameters
    ----------
    nu : float, default=0.5
        At least this share of rows are support vectors, and at most this share lie outside.
    {parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` minus `decision_function`.
    {attributes}
    """

    _kind = Kind.ONE_CLASS
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupportVectorMachine._parameter_constraints,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }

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
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the boundary. `y` is not used."""
        return super().fit(X, None, sample_weight)

    @lazy_for_dask
    def predict(self, X: Any) -> Array:
        """1 inside the boundary, and -1 outside."""
        return self._decide(X, lambda xp, values: 2 * (values > 0) - 1, 1, np.dtype(np.intp))[:, 0]

    @lazy_for_dask
    def decision_function(self, X: Any) -> Array:
        """Positive inside the boundary."""
        return self._decide(X, lambda xp, values: values, 1)[:, 0]

    @lazy_for_dask
    def score_samples(self, X: Any) -> Array:
        """The decision function without its intercept."""
        return self.decision_function(X) + float(self.offset_[0])

    def _learn_targets(
        self, rows: HostArray, y: Any, weights: HostArray | None
    ) -> tuple[Sample, dict[str, Any]]:
        return Sample.of(rows, weights), {}

    def _keep(self, fit: Fit, shape: tuple[int, int], learned: dict[str, Any]) -> None:
        super()._keep(fit, shape, learned)
        self.offset_ = -fit.outcome().expansion.intercepts
