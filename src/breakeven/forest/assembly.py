"""Finished trees, end to end on the host, in arrays that are sized from the first few."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, team_size
from breakeven.data.memory import HostMemory
from breakeven.execution.local import HostMemoryError
from breakeven.forest.layout import Rules, TreeArrays
from breakeven.trees.categories import Categories
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.utils.arrays import HostArray
from breakeven.utils.units import format_bytes

SHRINKERS = (
    "Lower n_estimators, max_depth, max_leaf_nodes or max_samples, or raise min_samples_leaf"
)
_NODES, _VALUES, _WORDS = range(3)
# Each array of `TreeArrays`: its type, and what it has one item for.
_FORMS = (
    *((kind, _NODES) for kind in ("i4", "i4", "f8", "?", "i4", "i4", "f8")),
    *((kind, _VALUES) for kind in ("f8", "i4", "?")),
    ("u4", _WORDS),
)
_ITEM_BYTES = np.bincount([u for _, u in _FORMS], [np.dtype(kind).itemsize for kind, _ in _FORMS])
_MOST_ITEMS = 2**31 - 1
_MARGIN = 1.25  # What is never written takes no memory.
_MOST_MEMORY_SHARE = 0.8
LEAST_SHARE_NODES = 1 << 16


class Room(NamedTuple):
    """Room for some trees."""

    arrays: TreeArrays
    firsts: HostArray  # [tree, (nodes, values, words)] within the assembly, and one row for the end


def empty_arrays(xp: Any, sizes: HostArray) -> TreeArrays:
    return TreeArrays(*(xp.empty(int(sizes[unit]), kind) for kind, unit in _FORMS))


def part_of(arrays: TreeArrays, start: HostArray, stop: HostArray) -> TreeArrays:
    units = (unit for _, unit in _FORMS)
    return TreeArrays(*(array[start[u] : stop[u]] for array, u in zip(arrays, units, strict=True)))


def bytes_of(sizes: HostArray) -> int:
    return int(sizes @ _ITEM_BYTES)


def place(arrays: TreeArrays, out: TreeArrays, n_shared: int, first: HostArray) -> None:
    """Copy trees to where their nodes, own values and sets start at `first`."""
    for array, own in zip(arrays, out, strict=True):
        own[...] = array
    _shift(out, n_shared, *first[_VALUES:].tolist())


@compiled
def _shift(arrays: TreeArrays, n_shared: int, first_value: int, first_word: int) -> None:
    for at in range(len(arrays.columns)):
        has_own_values = (arrays.columns[at] == LEAF) & (arrays.links[at] >= n_shared)
        arrays.links[at] += (first_value - n_shared) * has_own_values
        arrays.set_starts[at] += first_word * (arrays.set_starts[at] != NUMERIC)


class Assembly:
    def __init__(self, rules: Rules, n_trees: int) -> None:
        self.n_trees, self._width = n_trees, rules.n_classes or rules.n_outputs
        self._memory_bytes = _MOST_MEMORY_SHARE * HostMemory().capacity
        self._shared = self._used = self._capacity = np.array([0, rules.n_shared_values, 0])
        self._arrays = arrays = empty_arrays(np, self._capacity)
        arrays.values[:], arrays.outputs[:], arrays.is_last[:] = 1, range(len(arrays.outputs)), True
        self._roots = [0]

    def reserve(self, sizes: HostArray) -> Room:
        """For the next trees, given each one's numbers of nodes, values and set words."""
        firsts = np.cumsum([self._used, *sizes], axis=0)
        self._roots += firsts[1:, _NODES].tolist()
        trees_left = self.n_trees + 1 - len(self._roots)
        rest = (firsts[-1] - self._shared) * trees_left // (len(self._roots) - 1)
        self._check(firsts[-1] + rest)
        if (firsts[-1] > self._capacity).any():
            self._move(firsts[-1] + (_MARGIN * rest).astype(np.int64))
        self._used = firsts[-1]
        return Room(part_of(self._arrays, firsts[0], firsts[-1]), firsts)

    def take_next(self, waiting: dict[int, Ensemble]) -> None:
        """Move in the parts whose turn has come. Each is listed under its first tree's place."""
        bounds = [len(self._roots) - 1]
        while bounds[-1] in waiting:
            bounds.append(bounds[-1] + waiting[bounds[-1]].n_trees)
        if not (due := bounds[:-1]):
            return
        room, firsts = self.reserve(np.concatenate([self._sizes_in(waiting[key]) for key in due]))
        starts, n_shared = firsts[np.subtract(bounds, bounds[0])], int(self._shared[_VALUES])

        def move(member: Member) -> None:
            for i in range(member.rank, len(due), member.size):
                arrays = TreeArrays(*attrgetter(*TreeArrays._fields)(waiting.pop(due[i])))
                own = part_of(arrays, self._shared, self._shared + starts[i + 1] - starts[i])
                place(own, part_of(room, *starts[i : i + 2] - starts[0]), n_shared, starts[i])

        run_team(min(team_size(len(room.columns), LEAST_SHARE_NODES), len(due)), move)

    def ensemble(self, categories: Categories) -> Ensemble:
        arrays = self._filled(self._arrays)._asdict()
        return Ensemble(np.zeros(self._width), categories, np.array(self._roots), **arrays)

    def _sizes_in(self, part: Ensemble) -> HostArray:
        """For `reserve`. The part moves as one, so its last tree stands for all values and sets."""
        sizes = np.zeros((part.n_trees, 3), np.int64)
        sizes[:, _NODES] = np.diff(part.roots)
        sizes[-1, _VALUES:] = len(part.values) - self._shared[_VALUES], len(part.set_words)
        return sizes

    def _check(self, sizes: HostArray) -> None:
        is_too_large = bytes_of(sizes) > self._memory_bytes
        if is_too_large or sizes.max() > _MOST_ITEMS:
            limit = format_bytes(self._memory_bytes) if is_too_large else f"{_MOST_ITEMS:,} of each"
            raise HostMemoryError(
                f"This forest would take about {format_bytes(bytes_of(sizes))}, for "
                f"{sizes[_NODES]:,} nodes and {sizes[_VALUES]:,} leaf values, and there is room "
                f"for {limit}. {SHRINKERS}."
            )

    def _move(self, capacity: HostArray) -> None:
        larger = empty_arrays(np, capacity)
        for old, new in zip(self._filled(self._arrays), self._filled(larger), strict=True):
            new[...] = old
        self._arrays, self._capacity = larger, capacity

    def _filled(self, arrays: TreeArrays) -> TreeArrays:
        return part_of(arrays, 0 * self._used, self._used)
