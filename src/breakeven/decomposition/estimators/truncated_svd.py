"""The `TruncatedSVD` estimator."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from breakeven.base.onnx_graph import Value
from breakeven.compat.sklearn import Interval, StrOptions
from breakeven.decomposition import export
from breakeven.decomposition.estimators.base import Decomposition
from breakeven.decomposition.moments import Standardizer
from breakeven.decomposition.params import PcaParams
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.utils.arrays import Array


class TruncatedSVD(Decomposition):
    """The leading singular vectors of data that is not centred, on the GPU or the CPU.

    A replacement for `sklearn.decomposition.TruncatedSVD`. On TF-IDF, this is latent semantic
    analysis. By default, every singular value is within a relative error of 1e-4 of a float64 SVD.

    Parameters
    ----------
    n_components : int, default=2
        The number of components.
    algorithm : {"auto", "arpack", "randomized"}, default="auto"
        "auto" and "arpack" are exact. They use block Lanczos, or the Gram matrix if that is
        expected to be faster. "randomized" is the approximation that scikit-learn makes by default.
    n_iter : int, default=5
        With "randomized", the number of power iterations.
    n_oversamples : int, default=10
        With "randomized", the number of extra vectors.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Has no effect. All choices are equal in exact arithmetic, and the vectors are always
        orthonormalized.
    random_state : int, RandomState or None, default=None
        Seeds "randomized". The other algorithms are deterministic.
    tol : float, default=0.0
        With "arpack", the largest residual allowed, relative to each squared singular value. 0
        selects a tolerance close to the rounding error.
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
        "auto" runs each call on the device that is predicted to finish first.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features_in_)
    singular_values_ : ndarray of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance of each column of scores. These need not descend.
    n_features_in_ : int
    feature_names_in_ : ndarray, if X had string column names
    report_ : Report
        Where the last fit ran, why, and where its time went.

    Examples
    --------
    >>> import breakeven as be
    >>> be.TruncatedSVD(1).fit([[3, 4], [6, 8]]).components_
    array([[0.6, 0.8]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Decomposition._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "algorithm": [StrOptions({"auto", "arpack", "randomized"})],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "auto",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        tol: float = 0.0,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    @lazy_for_dask
    def transform(self, X: Any) -> Array:
        """Project X on the components. GPU input gives a CuPy array."""
        return self._project(self._prediction_source(X))

    @lazy_for_dask
    def inverse_transform(self, X: Any) -> Array:
        """Map scores back to the input's columns. The result is dense."""
        check_is_fitted(self)
        return self._reconstruct(X, self.components_, np.zeros(self.n_features_in_))

    def to_sklearn(self) -> Any:
        """Convert to a fitted scikit-learn `TruncatedSVD`."""
        check_is_fitted(self)
        return export.svd_to_sklearn(self)

    def _pca_params(self) -> PcaParams:
        return PcaParams(
            n_components=int(self.n_components),
            whiten=False,
            svd_solver=self.algorithm,
            tol=self.tol,
            iterated_power=int(self.n_iter),
            n_oversamples=int(self.n_oversamples),
            random_state=self.random_state,
            scale=False,
            allow_nan=False,
            centres=False,
        )

    def _standardizer(self) -> Standardizer:
        return Standardizer.identity(self.n_features_in_)

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        return {"transform": X @ self.components_.T.astype(np.float64)}
