"""The kernel cache, from which the solver reads a row's dot products with all other rows."""

from functools import cached_property

import numpy as np

from breakeven.svm.cuda.tensor_cores import ALIGNMENT
from breakeven.svm.points import Points
from breakeven.svm.structs import EMPTY, DotProducts
from breakeven.utils.arrays import Array, HostArray, round_up


class KernelCache:
    """A matrix with one row's dot products in each slot.

    A full cache computes the whole Gram matrix at once, and each row's slot is its own number.
    Any other is a ring buffer. Unlike with LRU eviction, the rows that a round lacks then get
    adjacent slots, so that one matrix product computes them all.
    """

    def __init__(
        self, points: Points, n_slots: int, is_full: bool, space: Array | None = None
    ) -> None:
        """If `space` is given, the cache lives in that vector instead of in new memory."""
        self.points, self.n_slots, self.is_full, self._space = points, n_slots, is_full, space
        # The extra entry at the end maps the row EMPTY, which is -1, to the slot EMPTY.
        self._slot_of_row = np.full(len(points) + 1, EMPTY, np.int32)
        self._row_of_slot = np.full(n_slots, EMPTY, np.int32)
        self._next_slot = 0

    @cached_property
    def dot_products(self) -> DotProducts:
        """The cache's memory. It is made at first use, since later uploads would wait for it."""
        points, products = self.points, self.points.row_products(self.n_slots)
        size = self.n_slots * products.stride
        space = points.memory.xp.empty(size, points.dtype) if self._space is None else self._space
        values, self._space = space[:size].reshape(self.n_slots, -1), space
        if self.is_full:
            products.compute(None, values)
        else:
            self._products = products
        return DotProducts(values, points.sq_norms, products.stride)

    def lend(self, indices: HostArray) -> "KernelCache":
        """Empty this ring, and return a cache for some of its points in the same memory."""
        assert self._space is not None
        self._slot_of_row[:], self._row_of_slot[:] = EMPTY, EMPTY
        n_slots = min(len(self._space) // round_up(len(indices), ALIGNMENT), len(indices))
        return KernelCache(self.points.take(indices), n_slots, n_slots == len(indices), self._space)

    def load_rows(self, rows: HostArray) -> HostArray:
        """Compute any of `rows` that the ring lacks, and return their slots until the next call."""
        ascending = np.sort(rows, axis=None)  # `np.unique` hashes, and takes ten times as long.
        wanted = ascending[ascending > np.concatenate([[EMPTY], ascending[:-1]])]
        start = self._next_slot if self._next_slot + len(wanted) <= self.n_slots else 0
        slots, stop = self._slot_of_row[wanted], start
        while True:  # Overwriting `start:stop` may evict a wanted row, which then needs a slot too.
            missing = wanted[(slots == EMPTY) | ((start <= slots) & (slots < stop))]
            if stop == start + len(missing):
                break
            stop = start + len(missing)
        if len(missing):
            out = self.dot_products.values[start:stop]
            self._products.compute(missing, out)
            self._slot_of_row[self._row_of_slot[start:stop]] = EMPTY
            self._slot_of_row[missing] = np.arange(start, stop)
            self._row_of_slot[start:stop], self._next_slot = missing, stop
        return self._slot_of_row[rows]
