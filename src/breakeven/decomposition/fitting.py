"""A fit from start to end, on whichever device the run has."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from breakeven.data.dataset import Dataset
from breakeven.data.matrix import MatrixSource
from breakeven.decomposition.algebra import Spectrum
from breakeven.decomposition.cpu.stages import CpuStages
from breakeven.decomposition.gpu import GpuStages
from breakeven.decomposition.incremental import Summary
from breakeven.decomposition.moments import Centring, Moments
from breakeven.decomposition.problem import Problem
from breakeven.decomposition.solver import Solver
from breakeven.decomposition.stages import BlockStages, Stages
from breakeven.execution.local import Context
from breakeven.planner.work import DataProfile
from breakeven.utils.arrays import FLOAT64, Array, DType, HostArray


@dataclass(frozen=True)
class Fit:
    """A fitted model, in float64."""

    n_samples: int
    dtype: DType
    moments: Moments
    centring: Centring
    components: HostArray
    variances: HostArray
    total_variance: float
    noise_variance: float


@dataclass(frozen=True)
class History:
    """What `partial_fit` has seen."""

    n_samples: int
    dtype: DType
    moments: Moments
    summary: Summary


def stages_for(dataset: Dataset) -> BlockStages:
    return (CpuStages if dataset.memory.gpu_index is None else GpuStages)(dataset)


@dataclass(frozen=True)
class Fitter:
    solver: Solver
    scale: bool
    allow_nan: bool

    def fit(self, context: Context, data: DataProfile) -> tuple[Fit, BlockStages]:
        """Also returns the prepared data, so that `fit_transform` need not load it again."""
        stages, moments = self._prepare(context)
        return self.solve(context, stages, data, moments), stages

    def measure(self, context: Context) -> tuple[BlockStages, Moments]:
        with context.phase("load"):
            stages = stages_for(Dataset.prepare(context.source, context.memory))
        with context.phase("statistics"):
            return stages, stages.moments()

    def solve(self, context: Context, stages: Stages, data: DataProfile, moments: Moments) -> Fit:
        with context.phase("solve"):
            problem = self._problem(context, data, moments)
            return _finish(problem, moments, self.solver.solve(stages, problem, data))

    def extend(
        self, context: Context, batch: DataProfile, past: History | None
    ) -> tuple[Fit, Summary]:
        stages, moments = self._prepare(context)
        has_nan = bool((moments.observed < batch.n_rows).any())
        summary = past.summary if past else Summary.empty(moments.mean)
        whole = DataProfile.of_shape(batch.n_rows, batch.n_columns, batch.dtype)
        if past:
            moments += past.moments
            whole = DataProfile.of_shape(past.n_samples + batch.n_rows, batch.n_columns, past.dtype)
        with context.phase("summarise"):
            shift = replace(Centring.identity(batch.n_columns), mean=summary.shift)
            summary = summary.with_rows(
                stages.centred(shift, FLOAT64).tiles(), has_nan, context.memory
            )
        with context.phase("solve"):
            problem = self._problem(context, whole, moments)
            matrix = summary.centred(moments.mean, least_rows=problem.max_count)
            only_scaling = replace(problem.centring, mean=np.zeros(batch.n_columns))
            spectrum = self.solver.solve(
                stages_for(Dataset.prepare(MatrixSource(matrix), context.memory)),
                replace(problem, centring=only_scaling, dtype=FLOAT64),
                DataProfile.of_shape(*matrix.shape),
            )
        return _finish(problem, moments, spectrum), summary

    def _prepare(self, context: Context) -> tuple[BlockStages, Moments]:
        stages, moments = self.measure(context)
        moments.check(context.source, self.allow_nan, context.source.n_rows)
        return stages, moments

    def _problem(self, context: Context, data: DataProfile, moments: Moments) -> Problem:
        spread = moments.spread(data.n_rows) if self.scale else np.ones(data.n_columns)
        return Problem(
            n_samples=data.n_rows,
            centring=Centring(moments.mean, spread, fill=0.0),
            diagonal=moments.squares / spread / spread,
            dtype=data.dtype,
            wanted=self.solver.wanted(data),
            svd_solver=self.solver.svd_solver,
            machine=context.machine,
        )


def project(context: Context, centred: BlockStages, vectors: HostArray, dtype: DType) -> Array:
    with context.phase("transform"):
        return context.result(len(vectors), dtype, partial(centred.project, vectors))


def _finish(problem: Problem, moments: Moments, spectrum: Spectrum) -> Fit:
    values, vectors = spectrum
    count, freedom = len(vectors), problem.n_samples - 1
    # scikit-learn's signs: each component's largest loading is positive.
    largest = vectors[np.arange(count), np.abs(vectors).argmax(axis=1)]
    is_whole = len(values) == problem.max_count
    rest = values[count:].sum() if is_whole else max(problem.trace - values[:count].sum(), 0.0)
    return Fit(
        n_samples=problem.n_samples,
        dtype=problem.dtype,
        moments=moments,
        centring=problem.centring,
        components=vectors * np.sign(largest)[:, None],
        variances=values[:count] / freedom,
        total_variance=problem.trace / freedom,
        noise_variance=rest / freedom / max(problem.max_count - count, 1),
    )
