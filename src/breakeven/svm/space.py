"""The data in one centring and float type, and the division of its problems by memory.

The whole matrix of products serves every problem if it fits. If not, classes are grouped so that
any two groups' matrix does, and a region takes the pairs between two groups. A region that is still
too large, or whose few problems would not repay all its products, uses a cache of rows.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from breakeven.svm import cost, waves
from breakeven.svm.expansion import Expansion
from breakeven.svm.features import Features
from breakeven.svm.points import Points
from breakeven.svm.store import Store
from breakeven.svm.waves import Piece, Track
from breakeven.utils.arrays import Array, DType, HostArray
from breakeven.utils.units import format_bytes

_WAVE_SHARE, _MOST_WAVE_BYTES = 0.15, 2 << 30  # The share is of the memory that the data leaves.
_LEAST_SET_SIZES, _USUAL_SET_SIZES = (32, 128), (128, 256)  # on the host, and on a GPU
_MOST_SET_SIZE, _VARIABLES_A_PLACE = 1024, 24


class Space:
    def __init__(
        self, features: Features, order: HostArray, is_centred: bool, real: DType, cache_bytes: int
    ) -> None:
        """`order` lists the rows to use, by class. `cache_bytes` is the host's least allowance."""
        self.features, self.centre = features, features.centre if is_centred else None
        self.points = features.points(order, self.centre, real)
        self._order, self._places = order, _places_of(order, features.source.n_rows)
        memory = features.memory
        self._is_gpu = memory.gpu_index is not None
        spare = memory.capacity - features.n_bytes - self.points.n_bytes
        self._store_bytes = int(cost.STORE_SHARE * spare)
        if not self._is_gpu:
            self._store_bytes = min(self._store_bytes, max(cost.MOST_HOST_STORE_BYTES, cache_bytes))
        self._wave_bytes = min(int(_WAVE_SHARE * spare), _MOST_WAVE_BYTES)
        self._whole: Store | None = None

    def solve(self, tracks: list[Track], class_starts: HostArray) -> Iterator[Piece]:
        try:
            for places, own_tracks in self._regions(tracks, class_starts):
                yield from self._solve_region(places, own_tracks)
        finally:
            self._whole = None

    def decide(
        self, expansion: Expansion, support: HostArray, queries: HostArray | Points
    ) -> Array:
        """Support vectors are given as rows of the data, and queries may be."""
        points, support = self.points, self._places[support]
        if isinstance(queries, Points):
            return expansion.at(queries, points.take(support))
        if self._whole is None:
            return expansion.at(points.take(self._places[queries]), points.take(support))
        return expansion.within(points, self._whole.products.values, self._places[queries], support)

    def _regions(
        self, tracks: list[Track], class_starts: HostArray
    ) -> Iterator[tuple[HostArray | None, list[Track]]]:
        """Each one's places, or None for all, and its problems."""
        most_rows = math.isqrt(max(self._store_bytes, 0) // self.points.real.itemsize)
        if len(self.points) <= most_rows or len(class_starts) <= 3:
            yield None, tracks
            return
        bounds = _group_bounds(class_starts, most_rows // 2)
        regions: dict[tuple[int, int], list[Track]] = defaultdict(list)
        for chain, problems in tracks:
            sample = chain[0].sample
            firsts = self._places[sample.rows.take(sample.class_starts[:-1], mode="clip")]
            groups = (np.searchsorted(bounds, firsts, side="right") - 1)[chain[0].pairs[problems]]
            for pair in np.unique(groups, axis=0):
                regions[tuple(pair)].append(Track(chain, problems[(groups == pair).all(axis=1)]))
        for pair, own in regions.items():
            yield np.concatenate([np.arange(*bounds[i : i + 2]) for i in sorted({*pair})]), own

    def _solve_region(self, own: HostArray | None, tracks: list[Track]) -> Iterator[Piece]:
        points, places = self.points, self._places
        if own is not None:
            points, places = points.take(own), _places_of(self._order[own], len(places))
        sizes = np.concatenate([track.sizes for track in tracks])
        uses = sum(len(track.chain) * int(track.sizes.sum()) for track in tracks) / len(points)
        store = self._make_store(points, is_reused=uses > cost.MOST_USES_TO_CACHE)
        self._whole = store if store.is_whole and own is None else None
        set_size = self._set_size(int(sizes.max()), store)
        most_problems = len(sizes) if store.n_slots == len(points) else store.n_slots // set_size
        set_bytes = set_size * (24 + self._is_gpu * set_size * points.real.itemsize)
        for wave in waves.divide(tracks, self._wave_bytes, set_bytes, most_problems):
            yield from waves.solve(wave, store, places, set_size)

    def _make_store(self, points: Points, is_reused: bool) -> Store:
        n_rows, row_bytes = len(points), points.norms.nbytes
        is_cheap = n_rows**2 * points.flops_a_product < cost.MOST_IDLE_FLOPS[self._is_gpu]
        if n_rows * row_bytes <= self._store_bytes and (is_cheap or is_reused):
            return Store.whole(points)
        n_slots = min(min(self._store_bytes, cost.MOST_CACHE_BYTES) // row_bytes, n_rows)
        if n_slots < (least := min(_LEAST_SET_SIZES[self._is_gpu], n_rows)):
            raise MemoryError(
                f"An SVM on {n_rows:,} rows needs {format_bytes(least * row_bytes)} for its cache, "
                f"and X leaves {format_bytes(max(self._store_bytes, 0))}."
            )
        return Store.cache(points, n_slots)

    def _set_size(self, n_variables: int, store: Store) -> int:
        """A power of two. A larger set takes fewer rounds, and costs its square to gather."""
        usual = _USUAL_SET_SIZES[self._is_gpu]
        wanted = max(min(2 * n_variables - 1, usual), n_variables // _VARIABLES_A_PLACE)
        if store.n_slots < len(store.points):
            wanted = min(wanted, store.n_slots)
        wanted = min(max(wanted, _LEAST_SET_SIZES[self._is_gpu]), _MOST_SET_SIZE)
        return 1 << wanted.bit_length() - 1


def _places_of(rows: HostArray, n_rows: int) -> HostArray:
    places = np.full(n_rows, -1, np.int32)
    places[rows] = np.arange(len(rows))
    return places


def _group_bounds(class_starts: HostArray, most_rows: int) -> HostArray:
    bounds = [0]
    for start, stop in pairwise(class_starts.tolist()):
        if stop - bounds[-1] > most_rows and start > bounds[-1]:
            bounds.append(start)
    return np.array([*bounds, class_starts[-1]])
