"""The part of a linear SVM's backend that is the same on every device: the loops over blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import groupby
from operator import add

import numpy as np

from breakeven.data.dtypes import exact_float_dtype
from breakeven.data.memory import Csr, Memory
from breakeven.data.prepared import MAX_RESIDENT_FRACTION
from breakeven.data.source import Source
from breakeven.svm.linear.params import BinaryProblem, Limits, Objective, Solution, Targets
from breakeven.svm.linear.structs import RowBlock, RowFactor, RowPass, RowState
from breakeven.utils.arrays import Array, HostArray

# A problem has its `RowState`, the weights of its known Hessian, and a list of changed rows.
BYTES_PER_ROW = 5 * 8 + 1 + 8 + 4
# Compiled code does not see Ctrl-C, so even resident data is visited in blocks.
_RESIDENT_BLOCK_BYTES = 1 << 30


class BlockBackend(ABC):
    """A `LinearBackend` for one device. A subclass supplies the work on a single block."""

    def __init__(self, source: Source, memory: Memory, is_read_once: bool) -> None:
        self.source, self.memory, self._dtype = source, memory, exact_float_dtype(source.dtype)
        self._resident: list[RowBlock] | None = None
        n_bytes = source.n_stored * (self._dtype.itemsize + 4 * source.is_sparse)
        if not is_read_once and n_bytes <= MAX_RESIDENT_FRACTION * memory.capacity:
            is_in_place = source.matrix is not None and source.gpu_index == memory.gpu_index
            block_bytes = _RESIDENT_BLOCK_BYTES if is_in_place else memory.block_bytes
            self._resident = list(self._read(block_bytes, transient=False))

    def write_scores(self, weights: HostArray, bias: float, out: Array) -> None:
        """Write X weightsᵀ to `out`."""
        memory, vectors = self.memory, self.memory.floats_to_device(weights)
        live = self._to_device(np.arange(len(weights)))
        for block in self._blocks():
            scores = memory.xp.empty((len(weights), block.n_rows), np.float64)
            self._multiply(block._replace(first_row=0), bias, live, vectors, scores)
            with memory.output_buffer(out[block.first_row :][: block.n_rows]) as buffer:
                memory.xp.copyto(buffer, scores.T)

    def set_problems(self, problems: Sequence[BinaryProblem], objective: Objective) -> None:
        xp, shape = self.memory.xp, (len(problems), self.source.n_rows)
        self._bias, self._has_l1_penalty = objective.bias, objective.has_l1_penalty
        y = problems[0].targets.y if objective.is_regression else np.zeros(1)
        self._state = RowState(
            self.source.n_rows,
            int(objective.is_regression),
            int(objective.is_squared),
            objective.epsilon,
            y=self.memory.floats_to_device(y),
            signed_weights=self._signed_weights(problems),
            scores=xp.zeros(shape),
            changes=xp.zeros(shape),
            multipliers=xp.zeros(shape),
            derivatives=xp.zeros(shape),
            is_active=xp.full(shape, 1, np.uint8),
        )

    def column_squares(self) -> HostArray:
        """Return each column's sum of squares, which reveals NaN and infinity."""
        everything = np.ones(self.source.n_rows)
        objective = Objective(False, True, False, epsilon=0.0, bias=0.0)
        self.set_problems([BinaryProblem(Targets(everything, everything), 0)], objective)
        return self.gram_diagonal(np.arange(1))[0, :-1]

    def descend(self, Cs: Sequence[float], limits: Limits, max_passes: int) -> list[Solution]:
        return []

    def set_direction(self, live: HostArray, directions: HostArray) -> None:
        live, vectors = self._to_device(live), self._to_device(directions)
        for block in self._blocks():
            self._multiply(block, self._bias, live, vectors, self._state.changes)

    def gradient(self, live: HostArray) -> HostArray:
        return self._sum_rows(RowFactor.GRADIENT, live, np.zeros((1, 1)))

    def gram_diagonal(self, live: HostArray) -> HostArray:
        return self._sum_rows(RowFactor.DIAGONAL, live, np.zeros((1, 1)))

    def gram_product(self, live: HostArray, vectors: HostArray) -> HostArray:
        return self._sum_rows(RowFactor.CURVATURE, live, vectors)

    def _signed_weights(self, problems: Sequence[BinaryProblem]) -> Array:
        """Each row's weight in each problem, which is negated for the negative class."""
        xp, upload = self.memory.xp, self._to_device
        signed = xp.empty((len(problems), self.source.n_rows))
        for targets, group in groupby(enumerate(problems), lambda item: item[1].targets):
            weights = upload(targets.weights)
            y = None if targets.class_weights is None else upload(targets.y)
            for index, problem in group:
                factors = 1.0 if y is None else xp.take(upload(problem.signed_class_weights()), y)
                xp.multiply(weights, factors, out=signed[index])
        return signed

    def _sum_rows(self, factor: RowFactor, live: HostArray, vectors: HostArray) -> HostArray:
        live, vectors = self._to_device(live), self._to_device(vectors)
        parts = (self._sum_block(block, factor, live, vectors) for block in self._blocks())
        return reduce(add, parts)

    def _blocks(self) -> Iterable[RowBlock]:
        return self._resident or self._read(self.memory.block_bytes, transient=True)

    def _read(self, max_bytes: int, transient: bool) -> Iterator[RowBlock]:
        """Yield the rows as floats, with each row's cells side by side."""
        xp, no_indices = self.memory.xp, self.memory.xp.zeros(1, np.int32)
        max_bytes = max_bytes * self.source.dtype.itemsize // self._dtype.itemsize
        for values, first_row, _ in self.source.blocks(max_bytes):
            loaded = self.memory.load_block(values, self.source.dtype, transient)
            if isinstance(loaded, Csr):
                data = xp.ascontiguousarray(loaded.data, self._dtype)
                indices = xp.ascontiguousarray(loaded.indices, np.int32)
                indptr = xp.ascontiguousarray(loaded.indptr, np.int64)
            else:
                data, indices = xp.ascontiguousarray(loaded, self._dtype).ravel(), no_indices
                indptr = xp.zeros(1, np.int64)
            (n_rows, n_columns), arrays = loaded.shape, map(_read_only, (data, indices, indptr))
            yield RowBlock(first_row, n_rows, n_columns, int(isinstance(loaded, Csr)), *arrays)

    def _to_device(self, array: HostArray) -> Array:
        return self.memory.to_device(np.ascontiguousarray(array))

    # Each device implements the rest. `live` and `vectors` are in its memory.

    @abstractmethod
    def evaluate_rows(
        self, live: HostArray, row_pass: RowPass, lengths: HostArray, widths: HostArray
    ) -> HostArray: ...

    @abstractmethod
    def gram(self, live: HostArray) -> HostArray:
        """Few rows change between Newton steps, so update a known matrix if that is less work."""

    @abstractmethod
    def _multiply(
        self, block: RowBlock, bias: float, live: Array, vectors: Array, out: Array
    ) -> None:
        """Write the block's scores for each vector to out[problem], from `first_row` on."""

    @abstractmethod
    def _sum_block(
        self, block: RowBlock, factor: RowFactor, live: Array, vectors: Array
    ) -> HostArray:
        """Return the sum of the block's rows, each times its factor."""


def _read_only(array: Array) -> Array:
    """Numba would compile each kernel again for input that is not writable, such as a file's."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array
