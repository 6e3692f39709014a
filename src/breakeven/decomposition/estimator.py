"""PCA's scikit-learn face."""

import time
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from breakeven.base.dask_fits import takes_dask
from breakeven.base.estimator import Estimator
from breakeven.compat.sklearn import Interval, RealNotInt, StrOptions
from breakeven.data.dataset import Dataset
from breakeven.data.source import Source
from breakeven.data.transfer import to_device
from breakeven.decomposition import cost, export
from breakeven.decomposition.distributed import fit_on_workers
from breakeven.decomposition.fitting import Fit, Fitter, History, project, stages_for
from breakeven.decomposition.gaussian import Gaussian
from breakeven.decomposition.incremental import Summary
from breakeven.decomposition.moments import Centring, Moments
from breakeven.decomposition.problem import known_count
from breakeven.decomposition.solver import Solver
from breakeven.decomposition.stages import BlockStages
from breakeven.distributed.collections import computed, is_collection
from breakeven.distributed.lazy import lazy_for_dask
from breakeven.execution.distributed import distributed_fit_for
from breakeven.execution.local import Context, execute
from breakeven.planner.choice import requested_device
from breakeven.planner.job import Job
from breakeven.planner.work import DataProfile
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray, as_builtin


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal component analysis, on the GPU or the CPU.

    A replacement for `sklearn.decomposition.PCA`. By default every variance is within 1e-4,
    relative, of a float64 SVD's. The input is never written to, and is centred as it is read.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count, a fraction of the variance to explain, or "mle" for Minka's choice. None keeps all.
    copy : bool, default=True
        Has no effect, since the input is never changed.
    whiten : bool, default=False
        Give each output column unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "auto" and "arpack" use block Lanczos while it promises to beat the Gram matrix. "full" and
        "covariance_eigh" always use the Gram matrix. "randomized" is scikit-learn's approximation.
    tol : float, default=0.0
        With "arpack", the residual allowed, relative to each variance. 0 is near rounding error.
    iterated_power : int or "auto", default="auto"
        With "randomized", the number of power iterations.
    n_oversamples : int, default=10
        With "randomized", the number of extra vectors.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        In exact arithmetic all give one model, so the vectors are always orthonormalised.
    random_state : int, RandomState or None, default=None
        Seeds "randomized". The other solvers are deterministic.
    scale : bool, default=False
        Give each input column unit variance, as `StandardScaler` would. Constant columns stay 0.
    missing : {"error", "mean"}, default="error"
        With "mean", NaN and nulls count as their column's mean in the training data.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        "auto" runs each call where it should end first.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
    mean_ : ndarray of shape (n_features_in_,)
    scale_ : ndarray of shape (n_features_in_,), or None without `scale`
    noise_variance_ : float
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray, if X had string column names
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
        "n_components": [
            Interval(Integral, 0, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle"}),
            None,
        ],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "svd_solver": [StrOptions({"auto", "full", "covariance_eigh", "arpack", "randomized"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "iterated_power": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [Interval(Integral, 1, None, closed="left")],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
        "scale": ["boolean"],
        "missing": [StrOptions({"error", "mean"})],
        "device": [str],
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
        scale: bool = False,
        missing: str = "error",
        device: str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    @takes_dask
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X: an array, frame, sparse matrix, GPU array, Table or Dask's."""
        self._fit(X, wants_scores=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return X's scores, loading X only once."""
        if is_collection(X):
            return self.fit(X).transform(X)
        return self._transform_output(self._fit(X, wants_scores=True))

    @takes_dask
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch of rows. The result is that of `fit` on all the batches together.

        After `fit`, it goes on from the components that were kept, as `IncrementalPCA` does.
        """
        started, past = time.perf_counter(), self._history()
        self._validate_params()
        source = self._fitted_source(X) if past else self._fit_source(X)
        batch = DataProfile.of(source)
        job = Job(batch, cost.fold)
        (fit, summary), report = execute(
            lambda context: self._fitter().extend(context, batch, past),
            *(source, job, requested_device(self.device), started),
        )
        if not past:
            self._record_features(X, source)
        self._store(fit, summary)
        self.report_ = report
        return self

    @lazy_for_dask
    def transform(self, X: Any) -> Array:
        """Project X on the components. GPU input gives a CuPy array."""
        source = self._fitted_source(X)
        vectors = _whitened(self.whiten, self.components_, self.explained_variance_)

        def fill(stages: BlockStages, out: Array) -> None:
            stages.project(vectors, out)

        scores = self._apply(source, fill, self.n_components_, self._centring())
        return self._transform_output(scores)

    @lazy_for_dask
    def inverse_transform(self, X: Any) -> Array:
        """Map scores back to the input's columns, undoing whitening, scaling and centring."""
        source = self._fitted_source(X, same_features=False)
        if source.n_columns != self.n_components_:
            raise ValueError(
                f"X has {source.n_columns} columns, but there are {self.n_components_} components."
            )
        centring = self._centring()
        rows = self.components_ * centring.spread
        if self.whiten:
            rows *= _deviations(self.explained_variance_)[:, None]

        def expand(stages: BlockStages, out: Array) -> None:
            basis, mean = (
                stages.memory.send(rows.astype(stages.dtype)),
                stages.memory.send(centring.mean),
            )
            stages.map_rows(lambda scores: scores @ basis + mean, out)

        return self._apply(source, expand, self.n_features_in_, Centring.identity(source.n_columns))

    @lazy_for_dask
    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood under probabilistic PCA; with `scale`, in the scaled units."""
        source, centring, gaussian = self._fitted_source(X), self._centring(), self._gaussian()

        def evaluate(stages: BlockStages, out: Array) -> None:
            stages.centred(centring, FLOAT64).map_rows(gaussian.log_density(stages.memory), out)

        return self._apply(source, evaluate, 1, centring)[:, 0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(*computed(self.score_samples(X).mean(dtype=np.float64)))

    def get_covariance(self) -> HostArray:
        """The covariance matrix of the probabilistic model."""
        return self._gaussian().covariance().astype(self.components_.dtype, copy=False)

    def get_precision(self) -> HostArray:
        """The inverse of `get_covariance`."""
        return self._gaussian().precision().astype(self.components_.dtype, copy=False)

    def to_sklearn(self) -> Any:
        """scikit-learn's `PCA`, fitted. With `scale` or `missing`, a pipeline that ends in one."""
        check_is_fitted(self)
        return export.to_sklearn(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "mean"
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _fitter(self) -> Fitter:
        solver = Solver(
            as_builtin(self.n_components),
            self.svd_solver,
            self.tol,
            as_builtin(self.iterated_power),
            int(self.n_oversamples),
            self.random_state,
        )
        return Fitter(solver, self.scale, allow_nan=self.missing == "mean")

    def _fit_job(self, data: DataProfile, n_classes: int = 0, wants_scores: bool = False) -> Job:
        solver = self._fitter().solver
        count = known_count(solver.wanted(data))
        fit = partial(solver.work, None if self.n_components is None else count)
        if not wants_scores:
            return Job(data, fit)
        width = min(data.n_rows, data.n_columns) if count is None else count
        return Job(data, partial(cost.with_scores, fit, width), width * data.dtype.itemsize)

    def _prediction_job(self, data: DataProfile, n_results: int | None = None) -> Job:
        n_results = self.n_components_ if n_results is None else n_results
        n_bytes = n_results * max(data.dtype.itemsize, self.components_.itemsize)
        return Job(data, partial(cost.transform, max(n_results, self.n_components_)), n_bytes)

    def _fit(self, X: Any, wants_scores: bool) -> Array | None:
        started = time.perf_counter()
        source, request = self._fit_source(X), requested_device(self.device)
        job = self._fit_job(DataProfile.of(source), wants_scores=wants_scores)
        fitter, scoring = self._fitter(), partial(_scoring_vectors, self.whiten)

        def task(context: Context) -> tuple[Fit, Array | None]:
            fit, stages = fitter.fit(context, job.data)
            if not wants_scores:
                return fit, None
            centred = stages.centred(fit.centring, fit.dtype)
            return fit, project(context, centred, scoring(fit), fit.dtype)

        if cluster := distributed_fit_for([(X, source)], job, request, started):
            with cluster:
                wanted = scoring if wants_scores else None
                fit, scores = fit_on_workers(cluster, fitter, job.data, wanted)
            report = cluster.report()
            if wants_scores and source.gpu_index is not None:
                scores = to_device(scores, f"cuda:{source.gpu_index}")
        else:
            (fit, scores), report = execute(task, source, job, request, started)
        self._record_features(X, source)
        self._store(fit)
        self.report_ = report
        return scores

    def _apply(
        self,
        source: Source,
        fill: Callable[[BlockStages, Array], None],
        width: int,
        centring: Centring,
    ) -> Array:
        """One pass over `source`, in which `fill` writes `width` results for each row."""
        data = DataProfile.of(source)
        dtype: DType = np.result_type(data.dtype, self.components_.dtype)
        job = self._prediction_job(data, width)

        def task(context: Context) -> Array:
            stages = stages_for(Dataset.streamed(context.source, context.memory))
            with np.errstate(invalid="ignore"):
                out = context.result(
                    width, dtype, lambda out: fill(stages.centred(centring, dtype), out)
                )
                # NaN and infinity spread to a row's every result, so the input needs no scan.
                if not np.isfinite(float(out[:, :1].sum(dtype=np.float64))):
                    stages.moments().check(context.source, centring.fill == 0, data.n_rows)
            return out

        return self._predicted(task, source, job)

    def _store(self, fit: Fit, summary: Summary | None = None) -> None:
        dtype = fit.dtype
        self.n_samples_, self.n_components_ = fit.n_samples, len(fit.components)
        self.components_ = np.ascontiguousarray(fit.components, dtype)
        self.mean_ = fit.centring.mean.astype(dtype)
        self.scale_ = fit.centring.spread.astype(dtype) if self.scale else None
        self.explained_variance_ = fit.variances.astype(dtype)
        self.explained_variance_ratio_ = (fit.variances / (fit.total_variance or 1)).astype(dtype)
        self.singular_values_ = np.sqrt(fit.variances * (fit.n_samples - 1)).astype(dtype)
        self.noise_variance_ = dtype.type(fit.noise_variance)
        self._moments = np.array(fit.moments)
        self._summary = summary and tuple(summary)

    def _history(self) -> History | None:
        if not hasattr(self, "components_"):
            return None
        centring = self._centring()
        weighted = self.singular_values_[:, None] * self.components_ * centring.spread
        summary = (
            Summary(*self._summary)
            if self._summary
            else Summary.of_model(centring.mean, weighted, self.n_samples_)
        )
        return History(self.n_samples_, self.components_.dtype, Moments(*self._moments), summary)

    def _centring(self) -> Centring:
        exact_mean = Moments(*self._moments).mean
        mean = self.mean_ + (exact_mean - exact_mean.astype(self.components_.dtype))
        spread = np.ones(len(mean)) if self.scale_ is None else self.scale_.astype(np.float64)
        return Centring(mean, spread, fill=0.0 if self.missing == "mean" else np.nan)

    def _gaussian(self) -> Gaussian:
        check_is_fitted(self)
        noise = float(self.noise_variance_)
        return Gaussian.of(self.components_, self.explained_variance_, noise, self.whiten)


def _scoring_vectors(whiten: bool, fit: Fit) -> HostArray:
    return _whitened(whiten, fit.components, fit.variances.astype(fit.dtype))


def _whitened(whiten: bool, components: HostArray, variances: HostArray) -> HostArray:
    return components / _deviations(variances)[:, None] if whiten else components


def _deviations(variances: HostArray) -> HostArray:
    """What whitening divides by; kept off zero as in scikit-learn."""
    return np.sqrt(variances).clip(np.finfo(variances.dtype).eps)
