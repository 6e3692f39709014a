"""The training rows in one centring and float type, and the division of their problems by memory.

If the whole Gram matrix fits, it serves every binary problem. If not, the classes are put in groups
so that the rows of any two groups have a Gram matrix that fits. Each such submatrix then serves the
problems between its two groups. Where a matrix is still too large, or its few problems would leave
most of it unread, the kernel cache holds only recent rows.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from breakeven.svm import batches, cost
from breakeven.svm.batches import BatchResult, WarmStartChain
from breakeven.svm.decision_function import DecisionFunction
from breakeven.svm.features import SvmFeatures
from breakeven.svm.kernel_cache import KernelCache
from breakeven.svm.params import TrainingSet
from breakeven.svm.points import Points
from breakeven.utils.arrays import Array, DType, HostArray
from breakeven.utils.config import n_threads
from breakeven.utils.units import format_bytes

# A batch's state may take this fraction of the memory that the data leaves, up to the limit.
_BATCH_FRACTION, _MAX_BATCH_BYTES = 0.15, 2 << 30
_SHRINKING_FRACTION = 0.06  # Shrinking's copies can take 2.5 times the points' memory.
_MIN_SET_SIZES, _USUAL_SET_SIZES = (32, 128), (128, 256)  # on the CPU, and on a GPU
_MAX_BATCH_PROBLEMS = 1 << 13, 1 << 20
_MAX_SET_SIZE, _VARIABLES_PER_POSITION = 1024, 24


class SvmData(NamedTuple):
    """The loaded input that all tasks of a fit or a search share."""

    features: SvmFeatures
    samples: TrainingSet  # has every row that any task trains on or is scored on
    cache_size: float  # the parameter, in megabytes, which can only raise the CPU's limit


class SvmWorkspace:
    """The rows of an `SvmData` as points, sorted by class, and the memory budget for solving."""

    def __init__(self, data: SvmData, is_centred: bool, dtype: DType) -> None:
        self.features, self._samples = features, samples = data.features, data.samples
        self.centre = features.centre if is_centred else None
        self.points = features.to_points(samples.rows, self.centre, dtype)
        self._point_of_row = _invert(samples.rows, features.source.n_rows)
        self._is_gpu = features.memory.gpu_index is not None
        spare_bytes = features.memory.capacity - features.n_bytes - self.points.n_bytes
        host_limit = max(
            cost.max_host_cache_bytes(n_threads(), spare_bytes), data.cache_size * 2**20
        )
        limit = math.inf if self._is_gpu else host_limit
        self._cache_bytes = int(min(cost.CACHE_FRACTION * spare_bytes, limit))
        self._batch_bytes = min(int(_BATCH_FRACTION * spare_bytes), _MAX_BATCH_BYTES)
        self._may_shrink = self.points.n_bytes <= _SHRINKING_FRACTION * spare_bytes
        self._full_cache: KernelCache | None = None  # of all the points, only during `solve`
        self._space: HostArray | None = None  # Submatrices share it, as new pages are slow to get.

    def solve(self, chains: list[WarmStartChain]) -> Iterator[BatchResult]:
        """Solve all the chains' problems, and yield the results batch by batch."""
        try:
            submatrices = list(self._split_into_submatrices(chains))
            if len(submatrices) > 1 and not self._is_gpu:
                dtype = self.points.dtype
                self._space = np.empty(max(self._cache_bytes, 0) // dtype.itemsize, dtype)
            for indices, submatrix_chains in submatrices:
                yield from self._solve_submatrix(indices, submatrix_chains)
        finally:
            self._full_cache = self._space = None

    def evaluate(
        self, function: DecisionFunction, support_rows: HostArray, queries: HostArray | Points
    ) -> Array:
        """Decision values at new points, or at rows of the input, which may be in the cache."""
        points, support = self.points, self._point_of_row[support_rows]
        if not isinstance(queries, Points):
            indices = self._point_of_row[queries]
            if self._full_cache is not None:
                return function.evaluate_cached(self._full_cache, indices, support)
            queries = points.take(indices)
        return function.evaluate(queries, points.take(support))

    def _split_into_submatrices(
        self, chains: list[WarmStartChain]
    ) -> Iterator[tuple[HostArray | None, list[WarmStartChain]]]:
        """Yield each submatrix's points, or None for all, and the problems that it serves."""
        max_rows = math.isqrt(max(self._cache_bytes, 0) // self.points.dtype.itemsize)
        if len(self.points) <= max_rows or self._samples.n_classes <= 2:
            yield None, chains
            return
        bounds = _group_classes(self._samples.class_starts, max_rows // 2)
        by_groups: dict[tuple[int, int], list[WarmStartChain]] = defaultdict(list)
        for tasks, problems in chains:
            samples = tasks[0].training_set
            first_rows = samples.rows.take(samples.class_starts[:-1], mode="clip")
            group_of_class = np.searchsorted(bounds, self._point_of_row[first_rows], "right") - 1
            group_pairs = group_of_class[tasks[0].class_pairs[problems]]
            # A group's inner problems can use the matrix that it shares with a neighbour.
            firsts = np.minimum(group_pairs[:, 0], len(bounds) - 3)
            is_inner = group_pairs[:, 0] == group_pairs[:, 1]
            group_pairs[is_inner] = np.c_[firsts, firsts + 1][is_inner]
            for pair in np.unique(group_pairs, axis=0):
                is_served = (group_pairs == pair).all(axis=1)
                by_groups[tuple(pair)].append(WarmStartChain(tasks, problems[is_served]))
        for pair, served in by_groups.items():
            yield np.concatenate([np.arange(*bounds[i : i + 2]) for i in pair]), served

    def _solve_submatrix(
        self, indices: HostArray | None, chains: list[WarmStartChain]
    ) -> Iterator[BatchResult]:
        points, point_of_row = self.points, self._point_of_row
        if indices is not None:
            points = points.take(indices)
            point_of_row = _invert(self._samples.rows[indices], len(point_of_row))
        sizes = np.concatenate([chain.sizes for chain in chains])
        n_uses = sum(len(chain.tasks) * int(chain.sizes.sum()) for chain in chains)
        cache = self._make_cache(points, n_uses / len(points))
        self._full_cache = cache if cache.is_full and indices is None else None
        set_size = self._working_set_size(int(sizes.max()), cache)
        # The cache must hold the rows of all the batch's working sets at once.
        max_problems = len(sizes) if cache.n_slots == len(points) else cache.n_slots // set_size
        # A GPU also keeps each working set's kernel matrix.
        set_bytes = set_size * (24 + self._is_gpu * set_size * points.dtype.itemsize)
        # Many small problems gain nothing from a larger batch, which would only take memory.
        max_problems = min(max_problems, _MAX_BATCH_PROBLEMS[self._is_gpu])
        for batch in batches.split(chains, self._batch_bytes, set_bytes, max_problems):
            yield from batches.solve(batch, cache, point_of_row, set_size, self._may_shrink)

    def _make_cache(self, points: Points, uses_per_row: float) -> KernelCache:
        n_rows, row_bytes = len(points), points.sq_norms.nbytes
        pays = cost.full_cache_pays(uses_per_row, n_rows**2 * points.flops_per_dot, self._is_gpu)
        if pays and n_rows * row_bytes <= self._cache_bytes:
            return KernelCache(points, n_rows, is_full=True, space=self._space)
        n_slots = min(min(self._cache_bytes, cost.MAX_RING_BYTES) // row_bytes, n_rows)
        if n_slots < (min_slots := min(_MIN_SET_SIZES[self._is_gpu], n_rows)):
            raise MemoryError(
                f"An SVM on {n_rows:,} rows needs {format_bytes(min_slots * row_bytes)} for its "
                f"cache, and X leaves {format_bytes(max(self._cache_bytes, 0))}."
            )
        return KernelCache(points, n_slots, is_full=False, space=self._space)

    def _working_set_size(self, n_variables: int, cache: KernelCache) -> int:
        """Choose a power of two. A larger set needs fewer rounds, but its matrix is its square."""
        usual = _USUAL_SET_SIZES[self._is_gpu]
        wanted = max(min(2 * n_variables - 1, usual), n_variables // _VARIABLES_PER_POSITION)
        if cache.n_slots < len(cache.points):
            wanted = min(wanted, cache.n_slots)
        wanted = min(max(wanted, _MIN_SET_SIZES[self._is_gpu]), _MAX_SET_SIZE)
        return 1 << (wanted.bit_length() - 1)


def _invert(rows: HostArray, n_rows: int) -> HostArray:
    """Map each of `range(n_rows)` to its index in `rows`, or to -1."""
    indices = np.full(n_rows, -1, np.int32)
    indices[rows] = np.arange(len(rows))
    return indices


def _group_classes(class_starts: HostArray, max_rows: int) -> HostArray:
    """Join adjacent classes into groups of up to `max_rows`, and return the groups' boundaries.

    A larger class is a group by itself.
    """
    bounds = [0]
    for start, stop in pairwise(class_starts.tolist()):
        if stop - bounds[-1] > max_rows and start > bounds[-1]:
            bounds.append(start)
    return np.array([*bounds, class_starts[-1]])
