"""The base of `PCA` and `TruncatedSVD`: the steps of a fit, and passes over new rows."""

from abc import abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from breakeven.base.fit import Input, TrainableEstimator
from breakeven.compat.sklearn import Interval, StrOptions
from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.source import Source
from breakeven.decomposition import cost, pca
from breakeven.decomposition.backend import make_backend
from breakeven.decomposition.blocks import BlockBackend
from breakeven.decomposition.distributed import fit_on_cluster
from breakeven.decomposition.moments import Standardizer
from breakeven.decomposition.params import PcaParams, PcaProblem
from breakeven.decomposition.pca import LoadedData, PcaResult
from breakeven.decomposition.projection import project_on_shared_variants, refit_poorly_called
from breakeven.distributed.collections import is_collection
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.planner.job import Job
from breakeven.planner.work import DataSummary
from breakeven.utils.arrays import Array, HostArray


class Decomposition(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    TrainableEstimator[PcaProblem, LoadedData, PcaResult],
):
    """A projection on the leading right singular vectors of the standardized data."""

    components_: HostArray
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "tol": [Interval(Real, 0, None, closed="left")],
        "n_oversamples": [Interval(Integral, 1, None, closed="left")],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
        "device": [str],
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X.

        X may be an array, data frame, sparse matrix, GPU array, `Table` or Dask collection.
        """
        self._fit(X=X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit the model and project X on its components, loading X only once."""
        if is_collection(X):  # The scores of a Dask collection are lazy.
            return self.fit(X).transform(X)
        return self._transform_output(self._fit(X=X, wants_scores=True).scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @abstractmethod
    def _pca_params(self) -> PcaParams: ...

    @abstractmethod
    def _standardizer(self) -> Standardizer:
        """Return the map that the fitted model applies to new rows."""

    # The steps of the fit template, in order.

    def _validate(self, X: Any, wants_scores: bool = False) -> PcaProblem:
        source = self._training_source(X)
        data = self._summarize(source)
        return PcaProblem([Input(X, source)], data, self._pca_params(), wants_scores)

    def _plan(self, problem: PcaProblem) -> Job:
        return cost.fit_job(problem.params, problem.data, problem.wants_scores)

    def _can_divide(self, problem: PcaProblem) -> bool:
        return not problem.is_incremental

    def _prepare(self, context: Context, problem: PcaProblem) -> LoadedData:
        loaded = pca.load(context, problem.params)
        pca.check_values(context.source, loaded.moments, problem)
        return loaded

    def _run(self, context: Context, problem: PcaProblem, prepared: LoadedData) -> PcaResult:
        return pca.fit(context, problem, prepared)

    def _run_distributed(self, cluster: DistributedFit, problem: PcaProblem) -> PcaResult:
        return fit_on_cluster(cluster, problem)

    def _store(self, problem: PcaProblem, result: PcaResult) -> None:
        if not problem.previous:
            self._record_features(*problem.inputs[0])
        dtype, variances = result.dtype, result.variances
        self.components_ = np.ascontiguousarray(result.components, dtype)
        self.explained_variance_ = variances.astype(dtype)
        self.explained_variance_ratio_ = (variances / (result.total_variance or 1)).astype(dtype)
        self.singular_values_ = result.singular_values.astype(dtype)

    # What the planner asks of every estimator.

    def _summarize(self, source: Source, y: HostArray | None = None) -> DataSummary:
        return cost.summarize(source)

    def _fit_job(self, data: DataSummary, n_classes: int) -> Job:
        return cost.fit_job(self._pca_params(), data)

    def _prediction_job(self, data: DataSummary) -> Job:
        return cost.transform_job(data, self.components_, len(self.components_))

    # Passes over new rows.

    def _project(self, source: Source, divisors: HostArray | float = 1) -> Array:
        """Return the scores of the source's rows, each divided by its component's divisor."""
        vectors = project_on_shared_variants(self.components_, source) / divisors

        def project(backend: BlockBackend, out: Array) -> None:
            backend.project(vectors, out)

        scores = self._run_pass(source, self._standardizer(), project, len(vectors))
        if isinstance(source, GenotypeSource):
            whitening = np.ravel(divisors)
            scores *= whitening
            refit_poorly_called(scores, self.components_, source)
            scores /= whitening
        return self._transform_output(scores)

    def _reconstruct(self, X: Any, loadings: HostArray, mean: HostArray) -> Array:
        """Return X loadings + mean, for scores X."""
        source = self._prediction_source(X, same_features=False)
        if source.n_columns != len(loadings):
            raise ValueError(
                f"X has {source.n_columns} columns, but there are {len(loadings)} components."
            )

        def reconstruct(backend: BlockBackend, out: Array) -> None:
            basis = backend.memory.to_device(loadings.astype(backend.dtype))
            offset = backend.memory.to_device(mean)
            backend.map_rows(lambda scores: scores @ basis + offset, out)

        identity = Standardizer.identity(source.n_columns)
        return self._run_pass(source, identity, reconstruct, self.n_features_in_)

    def _run_pass(
        self,
        source: Source,
        standardizer: Standardizer,
        write: Callable[[BlockBackend, Array], None],
        n_outputs: int,
    ) -> Array:
        """Stream `source` once, while `write` fills an array of `n_outputs` values per row."""
        data = self._summarize(source)
        dtype = np.result_type(data.dtype, self.components_.dtype)

        def task(context: Context) -> Array:
            backend = make_backend(context.source, context.memory, is_read_once=True)
            backend = backend.standardized(standardizer, dtype)

            def fill(out: Array) -> None:
                write(backend, out)
                # NaN and infinity reach every output of their row, so one column reveals them.
                # The input is scanned only then, to name the column at fault.
                if not np.isfinite(float(out[:, :1].sum(dtype=np.float64))):
                    advice = None if standardizer.fill == 0 else self._pca_params().nan_advice
                    backend.moments().check_finite(context.source, advice, context.source.n_rows)

            with np.errstate(invalid="ignore"):
                return context.result(n_outputs, dtype, fill)

        job = cost.transform_job(data, self.components_, n_outputs)
        return self._run_prediction(task, source, job)
