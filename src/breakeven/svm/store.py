"""Where the solver finds a row's products: in the whole matrix, or in a cache of recent rows."""

from functools import cached_property

import numpy as np

from breakeven.svm.layout import NOBODY, Products
from breakeven.svm.points import Points
from breakeven.utils.arrays import HostArray


class Store:
    """The cache is a ring, so that one matrix product writes all the rows that a round lacks."""

    def __init__(self, points: Points, n_slots: int, is_whole: bool) -> None:
        self.points, self.n_slots, self.is_whole = points, n_slots, is_whole
        self._slots = np.full(len(points) + 1, NOBODY, np.int32)  # by row, and last for nobody
        self._owners = np.full(n_slots, NOBODY, np.int32)
        self._next_slot = 0

    @classmethod
    def whole(cls, points: Points) -> "Store":
        """Each row's slot is its own number."""
        return cls(points, len(points), is_whole=True)

    @classmethod
    def cache(cls, points: Points, n_slots: int) -> "Store":
        return cls(points, n_slots, is_whole=False)

    @cached_property
    def products(self) -> Products:
        """Made last, since on a GPU every later upload would wait for them."""
        points = self.points
        if self.is_whole:
            values = points.all_products()
        else:
            values = points.memory.xp.empty((self.n_slots, len(points)), points.real)
        return Products(values, points.norms, values.shape[1])

    def hold(self, rows: HostArray) -> HostArray:
        """The slots of these rows, computed if need be. They last until the next call."""
        ascending = np.sort(rows, axis=None)  # `np.unique` hashes, and takes ten times as long.
        wanted = ascending[np.diff(ascending, prepend=NOBODY) > 0]
        start = self._next_slot if self._next_slot + len(wanted) <= self.n_slots else 0
        slots, stop = self._slots[wanted], start
        while True:  # Making room may evict a wanted row, which then needs room too.
            missing = wanted[(slots == NOBODY) | ((start <= slots) & (slots < stop))]
            if stop == start + len(missing):
                break
            stop = start + len(missing)
        if len(missing):
            self.points.take(missing).multiply(self.points, self.products.values[start:stop])
            evicted = self._owners[start:stop]
            self._slots[evicted] = NOBODY
            self._slots[missing], evicted[:] = np.arange(start, stop), missing
            self._next_slot = stop
        return self._slots[rows]
