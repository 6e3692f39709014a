"""The `PCA` estimator."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.fit import Input
from breakeven.base.onnx_graph import Value
from breakeven.compat.sklearn import Interval, RealNotInt, StrOptions, validate_parameters
from breakeven.decomposition import cost, export, pca
from breakeven.decomposition.blocks import BlockBackend
from breakeven.decomposition.estimators.base import Decomposition
from breakeven.decomposition.incremental import PreviousBatches, RowSummary
from breakeven.decomposition.moments import Moments, Standardizer
from breakeven.decomposition.params import PcaParams, PcaProblem
from breakeven.decomposition.pca import LoadedData, PcaResult
from breakeven.decomposition.probabilistic import ProbabilisticPca
from breakeven.distributed.collections import compute_together
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.execution.local import Context
from breakeven.planner.job import Job
from breakeven.utils.arrays import FLOAT64, Array, HostArray, as_builtin


class PCA(Decomposition):
    """Principal component analysis, on the GPU or the CPU.

    A replacement for `sklearn.decomposition.PCA`. By default, every explained variance is within a
    relative error of 1e-4 of a float64 SVD. The input is centred as it is read, and never changed.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        The number of components, the fraction of the variance to explain, or "mle" to choose by
        Minka's method. None keeps all components.
    copy : bool, default=True
        Has no effect, since the input is never changed.
    whiten : bool, default=False
        Give each output column unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "auto" and "arpack" use block Lanczos where that is expected to be faster than decomposing
        the Gram matrix. "full" and "covariance_eigh" always decompose the Gram matrix.
        "randomized" computes the same approximation as scikit-learn.
    tol : float, default=0.0
        With "arpack", the largest residual allowed, relative to each variance. 0 selects a
        tolerance close to the rounding error.
    iterated_power : int or "auto", default="auto"
        With "randomized", the number of power iterations.
    n_oversamples : int, default=10
        With "randomized", the number of extra vectors.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Has no effect. All choices are equal in exact arithmetic, and the vectors are always
        orthonormalized.
    random_state : int, RandomState or None, default=None
        Seeds "randomized". The other solvers are deterministic.
    scale : bool or "allele", default=False
        True gives each input column unit variance, as `StandardScaler` would. "allele" is for
        genotypes from 0 to 2. It divides each by sqrt(2p(1 - p)), where p is the allele's
        frequency, and implies `missing="mean"`. Constant columns stay 0.
    missing : {"error", "mean"}, default="error"
        With "mean", NaN and nulls are replaced by their column's mean in the training data.
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
        "auto" runs each call on the device that is predicted to finish first.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
    mean_ : ndarray of shape (n_features_in_,)
    scale_ : ndarray of shape (n_features_in_,), or None without `scale`
    noise_variance_ : float
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray, if X had string column names
    alleles_ : ndarray of shape (n_features_in_, 2), if X was a PLINK file
        Each variant's counted allele, and its other one.
    report_ : Report
        Where the last fit ran, why, and where its time went.

    Examples
    --------
    >>> import breakeven as be
    >>> be.PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_
    array([[0.6, 0.8]])
    """

    _min_rows = 2
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Decomposition._parameter_constraints,
        "n_components": [
            Interval(Integral, 0, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle"}),
            None,
        ],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "svd_solver": [StrOptions({"auto", "full", "covariance_eigh", "arpack", "randomized"})],
        "iterated_power": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "scale": ["boolean", StrOptions({"allele"})],
        "missing": [StrOptions({"error", "mean"})],
    }

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        scale: bool | str = False,
        missing: str = "error",
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch of rows. The result equals that of `fit` on all the batches together.

        After a call to `fit`, this continues from the kept components, as `IncrementalPCA` does.
        """
        self._fit(X=X, is_incremental=True)
        return self

    @lazy_for_dask
    def transform(self, X: Any) -> Array:
        """Project X on the components. GPU input gives a CuPy array."""
        source = self._prediction_source(X)
        return self._project(source, self._divisors)

    @lazy_for_dask
    def inverse_transform(self, X: Any) -> Array:
        """Map scores back to the input's columns, undoing whitening, scaling and centring."""
        check_is_fitted(self)
        standardizer = self._standardizer()
        loadings = self.components_ * standardizer.scale * self._divisors
        return self._reconstruct(X, loadings, standardizer.mean)

    @lazy_for_dask
    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood under probabilistic PCA, in scaled units if `scale`."""
        source = self._prediction_source(X)
        standardizer, density = self._standardizer(), self._probabilistic_model()

        def evaluate(backend: BlockBackend, out: Array) -> None:
            log_density = density.log_density_function(backend.memory)
            backend.standardized(standardizer, FLOAT64).map_rows(log_density, out)

        return self._run_pass(source, standardizer, evaluate, 1)[:, 0]

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of the rows of X."""
        return float(*compute_together(self.score_samples(X).mean(dtype=np.float64)))

    def get_covariance(self) -> HostArray:
        """Return the covariance matrix of the probabilistic model."""
        return self._probabilistic_model().covariance().astype(self.components_.dtype, copy=False)

    def get_precision(self) -> HostArray:
        """Return the inverse of the probabilistic model's covariance matrix."""
        return self._probabilistic_model().precision().astype(self.components_.dtype, copy=False)

    def to_sklearn(self) -> Any:
        """Convert to a fitted scikit-learn `PCA`, in a pipeline if `scale` or `missing` is set."""
        check_is_fitted(self)
        return export.pca_to_sklearn(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._fills_missing
        return tags

    @property
    def _fills_missing(self) -> bool:
        return self.missing == "mean" or self.scale == "allele"

    @property
    def _divisors(self) -> HostArray | float:
        """What whitening divides the scores by, as a column."""
        return pca.whitening_scale(self.explained_variance_) if self.whiten else 1

    # The steps of the fit template that `partial_fit` changes.

    def _validate(
        self, X: Any, wants_scores: bool = False, is_incremental: bool = False
    ) -> PcaProblem:
        if not (previous := is_incremental and self._previous_batches()):
            return super()._validate(X, wants_scores)._replace(is_incremental=is_incremental)
        validate_parameters(self)
        source = self._prediction_source(X)
        inputs, data = [Input(X, source)], self._summarize(source)
        return PcaProblem(inputs, data, self._pca_params(), is_incremental=True, previous=previous)

    def _plan(self, problem: PcaProblem) -> Job:
        if problem.is_incremental:
            return cost.partial_fit_job(problem.data)
        return super()._plan(problem)

    def _run(self, context: Context, problem: PcaProblem, prepared: LoadedData) -> PcaResult:
        if problem.is_incremental:
            return pca.partial_fit(context, problem, prepared)
        return super()._run(context, problem, prepared)

    def _store(self, problem: PcaProblem, result: PcaResult) -> None:
        super()._store(problem, result)
        dtype = result.dtype
        self.n_samples_, self.n_components_ = result.n_samples, len(result.components)
        self.mean_ = result.standardizer.mean.astype(dtype)
        self.scale_ = result.standardizer.scale.astype(dtype) if self.scale else None
        self.noise_variance_ = dtype.type(result.noise_variance)
        self._moments = np.array(result.moments)
        self._summary = result.summary and tuple(result.summary)

    def _pca_params(self) -> PcaParams:
        return PcaParams(
            n_components=as_builtin(self.n_components),
            whiten=self.whiten,
            svd_solver=self.svd_solver,
            tol=self.tol,
            iterated_power=as_builtin(self.iterated_power),
            n_oversamples=int(self.n_oversamples),
            random_state=self.random_state,
            scale=self.scale,
            allow_nan=self._fills_missing,
        )

    def _previous_batches(self) -> PreviousBatches | None:
        """Return the state that `partial_fit` continues from, or None before any fit."""
        if not hasattr(self, "components_"):
            return None
        if self._summary:
            summary = RowSummary(*self._summary)
        else:
            standardizer = self._standardizer()
            weighted = self.singular_values_[:, None] * self.components_ * standardizer.scale
            summary = RowSummary.from_components(standardizer.mean, weighted, self.n_samples_)
        moments = Moments(*self._moments)
        return PreviousBatches(self.n_samples_, self.components_.dtype, moments, summary)

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        standardizer = self._standardizer()
        vectors, centred = self.components_ / self._divisors, X - standardizer.mean
        centred = centred.where_nan(0) if self._fills_missing else centred
        return {"transform": centred @ (vectors / standardizer.scale).T}

    def _standardizer(self) -> Standardizer:
        # Start from `mean_`, which the user may have set, and add back what rounding it lost.
        exact_mean = Moments(*self._moments).mean
        mean = self.mean_ + (exact_mean - exact_mean.astype(self.components_.dtype))
        scale = np.ones(len(mean)) if self.scale_ is None else self.scale_.astype(np.float64)
        return Standardizer(mean, scale, fill=0.0 if self._fills_missing else np.nan)

    def _probabilistic_model(self) -> ProbabilisticPca:
        check_is_fitted(self)
        noise = float(self.noise_variance_)
        return ProbabilisticPca.of(self.components_, self.explained_variance_, noise, self.whiten)
