"""A fit whose rows stay on several workers. The first solves, and the others only make passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from breakeven.comm.communicator import Communicator
from breakeven.data.memory import Memory
from breakeven.decomposition.fitting import Fit, Fitter, project
from breakeven.decomposition.moments import Centring
from breakeven.decomposition.stages import BlockStages
from breakeven.execution.distributed import DistributedFit
from breakeven.execution.local import Context
from breakeven.execution.worker import Shard, row_numbers
from breakeven.planner.work import DataProfile
from breakeven.utils.arrays import Array, DType, HostArray

# A fit's vectors for `transform`, if its scores are wanted.
Scoring = Callable[[Fit], HostArray] | None


def fit_on_workers(
    cluster: DistributedFit, fitter: Fitter, data: DataProfile, scoring: Scoring
) -> tuple[Fit, HostArray | None]:
    results = cluster.run(lambda place: partial(_fit_share, fitter, data, scoring))
    fit = results[0][0]
    if scoring is None:
        return fit, None
    scores = np.empty((data.n_rows, len(fit.components)), fit.dtype)
    for _, runs, own in results:
        scores[row_numbers(runs)] = own
    return fit, scores


def _fit_share(
    fitter: Fitter,
    data: DataProfile,
    scoring: Scoring,
    context: Context,
    comm: Communicator,
    share: Shard,
) -> tuple[Fit | None, HostArray, HostArray | None]:
    stages, moments = fitter.measure(context)
    moments, fit = comm.reduce(moments), None
    own = _Rows(stages, share.row_ranges)
    if comm.rank:
        while order := comm.broadcast():
            own = order(own, comm)
    else:
        moments.check(context.source, fitter.allow_nan, data.n_rows)
        summed = SummedStages(own, comm, (data.n_rows, data.n_columns))
        fit = fitter.solve(context, summed if comm.size > 1 else stages, data, moments)
        comm.broadcast(None)
    if scoring is None:
        return fit, share.row_ranges, None
    centring, vectors = comm.broadcast(fit and (fit.centring, scoring(fit)))
    scores = project(context, stages.centred(centring, data.dtype), vectors, data.dtype)
    return (
        fit,
        share.row_ranges,
        scores if isinstance(scores, np.ndarray) else context.memory.fetch(scores),
    )


@dataclass(frozen=True)
class _Rows:
    """One worker's terms of the sums, on the host."""

    stages: BlockStages
    runs: HostArray

    def centred(self, comm: Communicator, centring: Centring, dtype: DType) -> Self:
        return replace(self, stages=self.stages.centred(centring, dtype))

    def contribute(self, comm: Communicator, term: Callable[..., Any], argument: Any) -> Self:
        comm.reduce(term(self, argument))
        return self

    def normal(self, vectors: HostArray) -> HostArray:
        memory = self.stages.memory
        return memory.fetch(self.stages.normal(memory.send(vectors)))

    def back_project(self, weights: HostArray) -> HostArray:
        return self.stages.back_project(weights[:, row_numbers(self.runs)])

    def gram(self, rotation: HostArray | None) -> HostArray:
        return self.stages.memory.fetch(self.stages.gram(rotation))

    def panel(self, columns: slice) -> list[tuple[HostArray, HostArray]]:
        """As a list, so that a sum joins them."""
        return [(self.runs, self.stages.memory.fetch(self.stages.panel(columns)))]


@dataclass(frozen=True)
class SummedStages:
    """`Stages` over all workers' rows. Those of the others are under the latest centring."""

    own: _Rows
    comm: Communicator
    shape: tuple[int, int]

    @property
    def memory(self) -> Memory:
        return self.own.stages.memory

    @property
    def prefers_float32_gram(self) -> bool:
        return self.own.stages.prefers_float32_gram

    def centred(self, centring: Centring, dtype: DType) -> Self:
        order = self.comm.broadcast(partial(_Rows.centred, centring=centring, dtype=dtype))
        return replace(self, own=order(self.own, self.comm))

    def normal(self, vectors: Array) -> Array:
        return self.memory.send(self._sum(_Rows.normal, self.memory.fetch(vectors)))

    def back_project(self, weights: HostArray) -> HostArray:
        return self._sum(_Rows.back_project, weights)

    def gram(self, rotation: HostArray | None = None) -> Array:
        return self.memory.send(self._sum(_Rows.gram, rotation))

    def row_gram(self) -> Array:
        """Every row meets every other, so here the data itself has to travel."""
        return self.own.stages.row_gram_of(self.shape[0], self._panel)

    def _panel(self, columns: slice) -> Array:
        panel = np.empty((self.shape[0], columns.stop - columns.start), self.own.stages.dtype)
        for runs, values in self._sum(_Rows.panel, columns):
            panel[row_numbers(runs)] = values
        return self.memory.send(panel)

    def _sum(self, term: Callable[..., Any], argument: Any) -> Any:
        self.comm.broadcast(partial(_Rows.contribute, term=term, argument=argument))
        return self.comm.reduce(term(self.own, argument))
