"""A fit from start to end, on whichever device the run has."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from breakeven.base.run import Run
from breakeven.data.dataset import Dataset
from breakeven.data.matrix import MatrixSource
from breakeven.pca.algebra import Spectrum
from breakeven.pca.cpu.stages import CpuStages
from breakeven.pca.gpu import GpuStages
from breakeven.pca.incremental import Summary
from breakeven.pca.moments import Centring, Moments
from breakeven.pca.problem import Problem
from breakeven.pca.solver import Solver
from breakeven.pca.stages import BlockStages, Stages
from breakeven.planner.work import DataProfile
from breakeven.runtime.arrays import FLOAT64, Array, DType, HostArray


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

    def fit(self, run: Run, data: DataProfile) -> tuple[Fit, BlockStages]:
        """Also returns the prepared data, so that `fit_transform` need not load it again."""
        stages, moments = self._prepare(run)
        return self.solve(run, stages, data, moments), stages

    def measure(self, run: Run) -> tuple[BlockStages, Moments]:
        with run.phase("load"):
            stages = stages_for(Dataset.prepare(run.source, run.memory))
        with run.phase("statistics"):
            return stages, stages.moments()

    def solve(self, run: Run, stages: Stages, data: DataProfile, moments: Moments) -> Fit:
        with run.phase("solve"):
            problem = self._problem(run, data, moments)
            return _finish(problem, moments, self.solver.solve(stages, problem, data))

    def extend(self, run: Run, batch: DataProfile, past: History | None) -> tuple[Fit, Summary]:
        stages, moments = self._prepare(run)
        has_nan = bool((moments.observed < batch.n_rows).any())
        summary = past.summary if past else Summary.empty(moments.mean)
        whole = DataProfile.of_shape(batch.n_rows, batch.n_columns, batch.dtype)
        if past:
            moments += past.moments
            whole = DataProfile.of_shape(past.n_samples + batch.n_rows, batch.n_columns, past.dtype)
        with run.phase("summarise"):
            shift = replace(Centring.identity(batch.n_columns), mean=summary.shift)
            summary = summary.with_rows(stages.centred(shift, FLOAT64).tiles(), has_nan, run.memory)
        with run.phase("solve"):
            problem = self._problem(run, whole, moments)
            matrix = summary.centred(moments.mean, least_rows=problem.max_count)
            only_scaling = replace(problem.centring, mean=np.zeros(batch.n_columns))
            spectrum = self.solver.solve(
                stages_for(Dataset.prepare(MatrixSource(matrix), run.memory)),
                replace(problem, centring=only_scaling, dtype=FLOAT64),
                DataProfile.of_shape(*matrix.shape),
            )
        return _finish(problem, moments, spectrum), summary

    def _prepare(self, run: Run) -> tuple[BlockStages, Moments]:
        stages, moments = self.measure(run)
        moments.check(run.source, self.allow_nan, run.source.n_rows)
        return stages, moments

    def _problem(self, run: Run, data: DataProfile, moments: Moments) -> Problem:
        spread = moments.spread(data.n_rows) if self.scale else np.ones(data.n_columns)
        return Problem(
            n_samples=data.n_rows,
            centring=Centring(moments.mean, spread, fill=0.0),
            diagonal=moments.squares / spread / spread,
            dtype=data.dtype,
            wanted=self.solver.wanted(data),
            svd_solver=self.solver.svd_solver,
            machine=run.machine,
        )


def project(run: Run, centred: BlockStages, vectors: HostArray, dtype: DType) -> Array:
    with run.phase("transform"):
        return run.result(len(vectors), dtype, partial(centred.project, vectors))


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
