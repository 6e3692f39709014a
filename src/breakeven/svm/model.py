"""A fitted SVM as plain arrays, and its decision values for any input on either device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import Memory
from breakeven.data.source import Source, exact_float
from breakeven.execution.local import Context
from breakeven.svm import features
from breakeven.svm.expansion import Expansion
from breakeven.svm.features import Features
from breakeven.svm.points import Points, Precomputed
from breakeven.svm.similarity import Kernel, Shape
from breakeven.svm.training import Solution
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, HostArray

_NOISE_SHARE = 0.1  # of the tolerance, that predicting in float32 may cost
_WORDS_A_DECISION = 8  # with what is made from it


@dataclass(frozen=True, eq=False)
class Model:
    expansion: Expansion
    # The support vectors. For a linear kernel, each problem's normal; for a precomputed one, None.
    vectors: Any
    support: HostArray
    tolerance: float
    _on_host: dict[DType, tuple[HostArray | None, Points]] = field(default_factory=dict)

    @classmethod
    def of(cls, solution: Solution, vectors: Any) -> Self:
        expansion, centre = solution.expansion, solution.space.centre
        if vectors is not None and expansion.kernel.shape == Shape.LINEAR:
            # A large offset would magnify what rounding leaves of the coefficients' zero sum.
            vectors = expansion.by_problem() @ features.centred(vectors, centre)
            if centre is not None:
                expansion = replace(expansion, intercepts=expansion.intercepts - vectors @ centre)
        support = solution.task.sample.origins[solution.support]
        return cls(expansion, vectors, support, solution.task.tolerance)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        arrays = state["class_starts"], state["coefficients"], state["intercepts"]
        expansion = Expansion(Kernel(**state["kernel"]), *arrays)
        return cls(expansion, state["vectors"], state["support"], state["tolerance"])

    def state(self) -> dict[str, Any]:
        own = {"vectors": self.vectors, "support": self.support, "tolerance": self.tolerance}
        return vars(self.expansion) | own | {"kernel": self.expansion.kernel._asdict()}

    @property
    def is_linear(self) -> bool:
        return self.vectors is not None and self.expansion.kernel.shape == Shape.LINEAR

    def predict(
        self, context: Context, finish: Callable[[Array], Array], n_columns: int, dtype: DType
    ) -> Array:
        """`finish` of the decision values, which it gets block by block on the device."""
        memory = context.memory

        def fill(out: Array) -> None:
            centre, vectors = self._prepare(memory, exact_float(context.source.dtype))
            for rows, block in self._blocks(context.source, memory):
                queries = block.points(np.arange(block.source.n_rows), centre, vectors.real)
                with memory.writing(out[rows]) as part:
                    part[...] = finish(self._decide(queries, vectors))

        with context.phase("predict"):
            return context.result(n_columns, dtype, fill)

    @cached_property
    def _is_sparse(self) -> bool:
        vectors = self.vectors
        return scipy.sparse.issparse(vectors) and not features.is_worth_densifying(
            vectors.nnz, vectors.shape
        )

    @cached_property
    def _longest_coefficients(self) -> float:
        """The largest norm of one problem's."""
        return float(np.sqrt(self.expansion.by_problem().power(2).sum(axis=1).max()))

    def _decide(self, queries: Points, vectors: Points) -> Array:
        xp = queries.memory.xp
        if self.is_linear:
            values = xp.empty((len(queries), len(vectors)), FLOAT64)
            queries.multiply(vectors, values)
            values += queries.memory.send(self.expansion.intercepts)
        else:
            values = self.expansion.at(queries, vectors)
        if not xp.isfinite(values).all():
            raise ValueError("The kernel overflows on these rows of X. Scale them as for the fit.")
        return values

    def _prepare(self, memory: Memory, exact: DType) -> tuple[HostArray | None, Points]:
        """Kept on the host, where it would take longer than a few rows' predictions."""
        if self.vectors is None or not self.vectors.shape[0]:
            return None, Precomputed(memory, memory.xp.zeros(len(self.support)), None, self.support)
        if memory.gpu_index is not None:
            return self._as_points(memory, exact)
        if exact not in self._on_host:
            self._on_host[exact] = self._as_points(memory, exact)
        return self._on_host[exact]

    def _as_points(self, memory: Memory, exact: DType) -> tuple[HostArray | None, Points]:
        loaded = features.load(MatrixSource(self.vectors), memory, False, self._is_sparse)
        kernel, rows = self.expansion.kernel, np.arange(self.vectors.shape[0])
        centre = loaded.centre if kernel.shape == Shape.RBF else None
        if exact == FLOAT32 and kernel.shape == Shape.RBF:
            points = loaded.points(rows, centre, FLOAT32)
            noise = kernel.noise(points.reach, FLOAT32) * self._longest_coefficients
            if kernel.suits_float32(points.reach) and noise < _NOISE_SHARE * self.tolerance:
                return centre, points
        return centre, loaded.points(rows, centre, FLOAT64)

    def _blocks(self, source: Source, memory: Memory) -> Iterator[tuple[slice, Features]]:
        is_sparse = self._is_sparse
        width = source.n_stored / source.n_rows if is_sparse else source.n_columns
        row_bytes = FLOAT64.itemsize * (width + _WORDS_A_DECISION * len(self.expansion.intercepts))
        for block in source.blocks(
            int(memory.block_bytes / row_bytes * source.n_bytes / source.n_rows)
        ):
            values = block.values
            if not source.is_sparse:
                values = memory.bring(values, source.dtype, transient=True)
            part = MatrixSource(values, source.names, source.origin)
            yield (
                block.rows,
                features.load(part, memory, self.vectors is None, is_sparse, block.first_row),
            )
