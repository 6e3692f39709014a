"""A fitted SVM as plain arrays, and its predictions for any input on either device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse

from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.matrix import MatrixSource
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.source import Source
from breakeven.execution.local import Context
from breakeven.svm.decision_function import DecisionFunction
from breakeven.svm.features import SvmFeatures, centre_rows, is_worth_densifying, load_features
from breakeven.svm.kernel_functions import KernelParams, KernelType
from breakeven.svm.points import Points, PrecomputedPoints, SparsePoints
from breakeven.svm.solution import SvmSolution
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, DType, HostArray

# Turns a block of decision values into a block of predictions. It gets NumPy or CuPy first.
Postprocess: TypeAlias = Callable[[Any, Array], Array]
# The centre that is subtracted from queries, if any, and the vectors to multiply them with.
_CentredVectors: TypeAlias = tuple[HostArray | None, Points]

# Predicting in float32 may change a decision value by this fraction of the tolerance.
_ROUNDING_FRACTION = 0.1
# A sign is trusted if its value is this many times the estimated error. Where that is too much of
# the margin, many rows would be evaluated twice.
_SIGN_SAFETY, _MAX_DOUBT, _MIN_ROUGH_ROWS = 32, 0.05, 64
_MAX_KEPT_FRACTION = 0.01  # of a GPU's free memory, for one model's vectors
_WORDS_PER_DECISION = 8  # the value itself, and the temporary arrays of postprocessing
_STORED_KERNEL_KEYS = "shape", "degree", "gamma", "coef0"  # the fields of `KernelParams` on disk


@dataclass(frozen=True, eq=False)
class SvmModel:
    """All that prediction needs. It lives on the host, and keeps its vectors on devices it used."""

    decision_function: DecisionFunction
    # The support vectors. A linear kernel has each problem's weight vector here instead, and a
    # precomputed one has None.
    vectors: Any
    support: HostArray  # as `support_`
    tolerance: float
    _loaded: dict[tuple[DType, int | None], _CentredVectors] = field(default_factory=dict)

    @classmethod
    def from_solution(cls, solution: SvmSolution, vectors: Any) -> Self:
        function, centre = solution.decision_function, solution.workspace.centre
        if vectors is not None and function.kernel.kernel_type == KernelType.LINEAR:
            # The coefficients sum to zero only up to rounding, which a large offset would magnify.
            vectors = function.coefficients_by_problem() @ centre_rows(vectors, centre)
            if centre is not None:
                function = replace(function, intercepts=function.intercepts - vectors @ centre)
        support = solution.task.training_set.indices[solution.support]
        return cls(function, vectors, support, solution.task.tolerance)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        kernel = KernelParams(*(state["kernel"][key] for key in _STORED_KERNEL_KEYS))
        arrays = state["class_starts"], state["coefficients"], state["intercepts"]
        function = DecisionFunction(kernel, *arrays)
        return cls(function, state["vectors"], state["support"], state["tolerance"])

    def to_state(self) -> dict[str, Any]:
        """The model as pickles and model files hold it. The keys are part of the format."""
        kernel = dict(zip(_STORED_KERNEL_KEYS, self.decision_function.kernel, strict=True))
        state = {"vectors": self.vectors, "support": self.support, "tolerance": self.tolerance}
        return vars(self.decision_function) | state | {"kernel": kernel}

    @property
    def is_linear(self) -> bool:
        """Whether `vectors` holds weight vectors."""
        kernel_type = self.decision_function.kernel.kernel_type
        return self.vectors is not None and kernel_type == KernelType.LINEAR

    def predict(
        self,
        context: Context,
        postprocess: Postprocess,
        n_columns: int,
        dtype: DType,
        reads_only_signs: bool = False,
    ) -> Array:
        """Evaluate and postprocess the decision function, block by block on the device."""
        memory = context.memory

        def fill(out: Array) -> None:
            centre, vectors = self._prepare_vectors(memory, exact_float_dtype(context.source.dtype))
            is_slow = memory.gpu_index is None and vectors.dtype == FLOAT64
            for rows, block in self._load_blocks(context.source, memory):
                n_rows = block.source.n_rows
                if reads_only_signs and is_slow and n_rows >= _MIN_ROUGH_ROWS and self._rough:
                    values = self._evaluate_signs(block, centre, vectors, *self._rough)
                else:
                    queries = block.to_points(np.arange(n_rows), centre, vectors.dtype)
                    values = self._evaluate(queries, vectors)
                with memory.output_buffer(out[rows]) as part:
                    memory.xp.copyto(part, postprocess(memory.xp, values))

        with context.phase("predict"):
            return context.result(n_columns, dtype, fill)

    @cached_property
    def _is_sparse(self) -> bool:
        is_csr = scipy.sparse.issparse(self.vectors)
        return is_csr and not is_worth_densifying(self.vectors.nnz, self.vectors.shape)

    @cached_property
    def _max_coefficient_norm(self) -> float:
        """The largest Euclidean norm of one binary problem's coefficients."""
        by_problem = self.decision_function.coefficients_by_problem()
        return float(np.sqrt(by_problem.power(2).sum(axis=1).max()))

    def _evaluate(self, queries: Points, vectors: Points) -> Array:
        xp = queries.memory.xp
        if self.is_linear:
            values = xp.empty((len(queries), len(vectors)), FLOAT64)
            queries.multiply(vectors, values)
            xp.add(values, queries.memory.to_device(self.decision_function.intercepts), out=values)
        else:
            values = self.decision_function.evaluate(queries, vectors)
        if not xp.all(xp.isfinite(values)):
            raise ValueError("The kernel overflows on these rows of X. Scale them as for the fit.")
        return values

    def _evaluate_signs(
        self,
        block: SvmFeatures,
        centre: HostArray | None,
        exact: Points,
        rough: Points,
        doubt: float,
    ) -> HostArray:
        """Evaluate in float32, and again in float64 the rows with a value within `doubt` of 0."""
        queries = block.to_points(np.arange(block.source.n_rows), centre, FLOAT32)
        values = self.decision_function.evaluate(queries, rough)
        is_sure = (abs(values).min(axis=1) > doubt) & np.isfinite(queries.sq_norms)
        if len(rows := np.flatnonzero(~is_sure)):
            values[rows] = self._evaluate(block.to_points(rows, centre, FLOAT64), exact)
        return values

    @cached_property
    def _rough(self) -> tuple[Points, float] | None:
        """The vectors in float32 on the host, and a safe bound on the error, if it is small."""
        if self.decision_function.kernel.kernel_type != KernelType.RBF or not len(self.support):
            return None
        points, error = self._in_float32(self._load_features(HostMemory()))
        return (points, _SIGN_SAFETY * error) if _SIGN_SAFETY * error < _MAX_DOUBT else None

    def _prepare_vectors(self, memory: Memory, input_dtype: DType) -> _CentredVectors:
        if self.vectors is None or not self.vectors.shape[0]:
            sq_norms = memory.xp.zeros(len(self.support))
            return None, PrecomputedPoints(memory, sq_norms, None, self.support)
        # Each device keeps them, since loading takes longer than predicting a few rows.
        if (key := (input_dtype, memory.gpu_index)) in self._loaded:
            return self._loaded[key]
        loaded = self._load_vectors(memory, input_dtype)
        if isinstance(memory, GpuMemory):
            if loaded[1].n_bytes > _MAX_KEPT_FRACTION * memory.capacity:
                return loaded
            loaded = loaded[0], replace(loaded[1], memory=GpuMemory(memory.gpu))
            if isinstance(loaded[1], SparsePoints):
                _ = loaded[1].by_column  # This would otherwise be uploaded by its first use.
            memory.gpu.cuda.synchronize()  # The next call may be on another stream.
        return self._loaded.setdefault(key, loaded)

    def _load_vectors(self, memory: Memory, input_dtype: DType) -> _CentredVectors:
        """Make points of the vectors: in float32 if the input is, and the kernel allows it."""
        features = self._load_features(memory)
        is_rbf = self.decision_function.kernel.kernel_type == KernelType.RBF
        centre = features.centre if is_rbf else None
        if input_dtype == FLOAT32 and is_rbf:
            points, error = self._in_float32(features)
            if error < _ROUNDING_FRACTION * self.tolerance:
                return centre, points
        return centre, features.to_points(np.arange(self.vectors.shape[0]), centre, FLOAT64)

    def _load_features(self, memory: Memory) -> SvmFeatures:
        return load_features(MatrixSource(self.vectors), memory, is_sparse=self._is_sparse)

    def _in_float32(self, features: SvmFeatures) -> tuple[Points, float]:
        """Return an RBF model's centred vectors, and an estimate of a decision value's error."""
        kernel = self.decision_function.kernel
        points = features.to_points(np.arange(features.source.n_rows), features.centre, FLOAT32)
        error = kernel.rounding_error(points.max_dot, FLOAT32) * self._max_coefficient_norm
        return points, error if kernel.suits_float32(points.max_dot) else np.inf

    def _load_blocks(self, source: Source, memory: Memory) -> Iterator[tuple[slice, SvmFeatures]]:
        """Yield the input in blocks of rows, each in the same form as the vectors."""
        is_precomputed, is_sparse = self.vectors is None, self._is_sparse
        width = source.n_stored / source.n_rows if is_sparse else source.n_columns
        n_words = width + _WORDS_PER_DECISION * len(self.decision_function.intercepts)
        rows_per_block = memory.block_bytes / (FLOAT64.itemsize * n_words)
        for block in source.blocks(int(rows_per_block * source.n_bytes / source.n_rows)):
            values = block.values
            if not source.is_sparse:
                values = memory.load_block(values, source.dtype, transient=True)
            part = MatrixSource(values, source.names, source.origin)
            features = load_features(part, memory, is_precomputed, is_sparse, block.first_row)
            yield block.rows, features
