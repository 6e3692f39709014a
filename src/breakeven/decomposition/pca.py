"""The driver of a PCA fit: measure the columns, solve the eigenproblem, and build the result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.decomposition.backend import PcaBackend, make_backend
from breakeven.decomposition.blocks import BlockBackend
from breakeven.decomposition.genotypes import check_dosages
from breakeven.decomposition.incremental import RowSummary
from breakeven.decomposition.moments import Moments, Standardizer
from breakeven.decomposition.params import PcaParams, PcaProblem
from breakeven.decomposition.solvers.algebra import Spectrum
from breakeven.decomposition.solvers.dispatch import solve
from breakeven.decomposition.solvers.eigenproblem import Eigenproblem
from breakeven.execution.local import Context
from breakeven.planner.work import DataSummary
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray


class LoadedData(NamedTuple):
    """The rows on their device, and the statistics of their columns."""

    backend: BlockBackend
    moments: Moments


class PcaResult(NamedTuple):
    """A fitted model, still in float64. `dtype` is the type that it will be stored in."""

    n_samples: int
    dtype: DType
    moments: Moments
    standardizer: Standardizer
    components: HostArray
    singular_values: HostArray
    variances: HostArray
    total_variance: float
    noise_variance: float
    scores: Array | None = None  # Set by `fit_transform`.
    summary: RowSummary | None = None  # Set by `partial_fit`.


def load(context: Context, params: PcaParams) -> LoadedData:
    """Bring the rows to the context's device if they fit there, and measure their columns."""
    with context.phase("load"):
        backend = make_backend(context.source, context.memory)
    with context.phase("statistics"):
        if params.scale == "allele":
            check_dosages(backend.dataset)
        return LoadedData(backend, backend.moments())


def check_values(source: Source, moments: Moments, problem: PcaProblem) -> None:
    """Refuse infinity, and NaN unless the parameters allow it."""
    advice = None if problem.params.allow_nan else problem.params.nan_advice
    moments.check_finite(source, advice, problem.data.n_rows)


def fit(context: Context, problem: PcaProblem, loaded: LoadedData) -> PcaResult:
    """Find the components, and project the rows on them if the problem wants scores."""
    params, (backend, moments) = problem.params, loaded
    result = decompose(context, params, backend, problem.data, moments)
    if not problem.wants_scores:
        return result
    vectors = training_projection(result, params.whiten)
    backend = backend.standardized(result.standardizer, result.dtype)
    return result._replace(scores=project(context, backend, vectors, result.dtype))


def partial_fit(context: Context, problem: PcaProblem, loaded: LoadedData) -> PcaResult:
    """Add a batch to the summary of all earlier rows, and find the components of that summary."""
    (backend, moments), batch, previous = loaded, problem.data, problem.previous
    has_nan = bool((moments.n_observed < batch.n_rows).any())
    if previous:
        n_rows, dtype = previous.n_samples + batch.n_rows, previous.dtype
        moments, summary = moments + previous.moments, previous.summary
    else:
        n_rows, dtype, summary = batch.n_rows, batch.dtype, RowSummary.empty(moments.mean)
    with context.phase("summarise"):
        shift = Standardizer(summary.shift, np.ones(batch.n_columns))
        tiles = backend.standardized(shift, FLOAT64).tiles()
        summary = summary.with_rows(tiles, has_nan, context.memory)
    with context.phase("solve"):
        all_rows = DataSummary.from_shape(n_rows, batch.n_columns, dtype)
        eigenproblem = Eigenproblem.of(problem.params, all_rows, moments, context.machine)
        # This small matrix stands in for all the rows. It is centred already, but not scaled.
        matrix = summary.centred(moments.mean, min_rows=eigenproblem.max_components)
        scaling = replace(eigenproblem.standardizer, mean=np.zeros(batch.n_columns))
        spectrum = solve(
            make_backend(MatrixSource(matrix), context.memory),
            replace(eigenproblem, standardizer=scaling, dtype=FLOAT64),
            DataSummary.from_shape(*matrix.shape),
        )
    return _build_result(eigenproblem, moments, spectrum)._replace(summary=summary)


def decompose(
    context: Context, params: PcaParams, backend: PcaBackend, data: DataSummary, moments: Moments
) -> PcaResult:
    """Find the components of the backend's rows, which may be spread over a cluster."""
    with context.phase("solve"):
        eigenproblem = Eigenproblem.of(params, data, moments, context.machine)
        result = _build_result(eigenproblem, moments, solve(backend, eigenproblem, data))
        return result if params.centres else _with_score_variances(result, backend)


def project(context: Context, backend: BlockBackend, vectors: HostArray, dtype: DType) -> Array:
    """Return the scores of the rows that a fit has loaded. The backend must be standardized."""
    with context.phase("transform"):
        return context.result(len(vectors), dtype, lambda out: backend.project(vectors, out))


def training_projection(result: PcaResult, whiten: bool) -> HostArray:
    """Return the vectors for `fit_transform`, whitened by the variances as they will be stored."""
    variances = result.variances.astype(result.dtype)
    return result.components / whitening_scale(variances) if whiten else result.components


def whitening_scale(variances: HostArray) -> HostArray:
    """Return the standard deviations as a column, clipped away from zero as in scikit-learn."""
    return np.sqrt(variances).clip(np.finfo(variances.dtype).eps)[:, None]


def _build_result(problem: Eigenproblem, moments: Moments, spectrum: Spectrum) -> PcaResult:
    """Turn eigenpairs of AᵀA into components and variances."""
    values, vectors = spectrum
    n_kept, dof = len(vectors), max(problem.n_samples - 1, 1)
    # scikit-learn's sign convention makes each component's largest loading positive.
    largest = vectors[np.arange(n_kept), np.abs(vectors).argmax(axis=1)]
    if len(values) == problem.max_components:
        discarded = values[n_kept:].sum()
    else:
        discarded = max(problem.trace - values[:n_kept].sum(), 0.0)
    return PcaResult(
        n_samples=problem.n_samples,
        dtype=problem.dtype,
        moments=moments,
        standardizer=problem.standardizer,
        components=vectors * np.sign(largest)[:, None],
        singular_values=np.sqrt(values[:n_kept]),
        variances=values[:n_kept] / dof,
        total_variance=problem.trace / dof,
        noise_variance=discarded / dof / max(problem.max_components - n_kept, 1),
    )


def _with_score_variances(result: PcaResult, backend: PcaBackend) -> PcaResult:
    """Replace an uncentred result's mean squares by variances, which takes one more pass.

    Subtracting the squared mean instead would cancel all digits where the mean is large.
    """
    centred = backend.standardized(replace(result.standardizer, mean=result.moments.mean), FLOAT64)
    products = centred.normal_product(backend.memory.to_device(result.components))
    squares = np.einsum("ij,ij->i", backend.memory.to_host(products), result.components).clip(0)
    total = float(result.moments.sum_squares.sum())
    return result._replace(
        variances=squares / result.n_samples, total_variance=total / result.n_samples
    )
