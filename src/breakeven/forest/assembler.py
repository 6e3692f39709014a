"""Joining finished trees into one `Ensemble` on the host.

Each array of `TreeArrays` has one item for each node, for each leaf value, or for each word of a
bitset. So sizes and offsets are triples here: (nodes, values, set words).
"""

from operator import attrgetter
from typing import Any

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, team_size
from breakeven.data.memory import HostMemory
from breakeven.execution.local import HostMemoryError
from breakeven.forest.params import ForestProblem
from breakeven.forest.structs import TreeArrays
from breakeven.trees.categories import Categories
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.utils.arrays import HostArray, ceil_div
from breakeven.utils.units import format_bytes

SIZE_ADVICE = (
    "Lower n_estimators, max_depth, max_leaf_nodes or max_samples, or raise min_samples_leaf"
)
MIN_NODES_PER_THREAD = 1 << 16
_NODES, _VALUES, _WORDS = range(3)
# For each array of `TreeArrays`: its dtype, and what it has one item for.
_DTYPES = "i4", "i4", "f8", "?", "i4", "i4", "f8", "f8", "i4", "?", "u4"
_UNITS = 7 * [_NODES] + 3 * [_VALUES] + [_WORDS]
_BYTES_PER_UNIT = np.bincount(_UNITS, [np.dtype(dtype).itemsize for dtype in _DTYPES])
_MAX_ITEMS = 2**31 - 1
_GROWTH_MARGIN = 1.25  # A margin is cheap, since pages that are never written take no memory.
_MAX_MEMORY_FRACTION = 0.8


class ForestAssembler:
    """Collects trees in order, in arrays whose final size is extrapolated from the first trees.

    So a large forest is rarely copied, and one that cannot fit is refused after its first batch.
    The values that pure leaves share come first, ahead of every tree's own values.
    """

    def __init__(self, problem: ForestProblem, n_trees: int) -> None:
        params = problem.make_params(max_ranks=0)
        self._n_trees, self._n_channels = n_trees, params.n_classes or params.n_outputs
        self._max_bytes = _MAX_MEMORY_FRACTION * HostMemory().capacity
        self._shared = self._used = self._capacity = np.array([0, params.n_shared_values, 0])
        self._arrays = arrays = empty_arrays(np, self._capacity)
        arrays.values[:], arrays.outputs[:], arrays.is_last[:] = 1, range(len(arrays.outputs)), True
        self._roots = [0]

    def reserve(self, sizes: HostArray) -> tuple[TreeArrays, HostArray]:
        """Make space for the next trees, given the size of each.

        Return views of that space, and the offsets in the forest of each tree and of the end.
        """
        offsets = np.cumsum([self._used, *sizes], axis=0)
        self._roots += offsets[1:, _NODES].tolist()
        n_done = len(self._roots) - 1
        expected_rest = (offsets[-1] - self._shared) * (self._n_trees - n_done) // n_done
        self._check_size(offsets[-1] + expected_rest)
        if (offsets[-1] > self._capacity).any():
            self._reallocate(offsets[-1] + (_GROWTH_MARGIN * expected_rest).astype(np.int64))
        self._used = offsets[-1]
        return _slice(self._arrays, offsets[0], offsets[-1]), offsets

    def append(self, parts: dict[int, TreeArrays], sizes: HostArray, bounds: HostArray) -> None:
        """Copy in the next trees in parallel, given the size of each, and empty `parts`.

        Part i holds the trees from `bounds[i]` to `bounds[i + 1]`. It is numbered as if it were
        a whole forest, but lacks the shared values.
        """

        def copy_parts(member: Member) -> None:
            for job in range(member.rank, n_parts * n_pieces, member.size):
                i, piece = divmod(job, n_pieces)
                start, stop = offsets[bounds[i : i + 2]]
                low, high = ((stop - start) * k // n_pieces for k in (piece, piece + 1))
                source = _slice(parts.pop(i) if n_pieces == 1 else parts[i], low, high)
                out = _slice(self._arrays, start + low, start + high)
                for array, destination in zip(source, out, strict=True):
                    destination[...] = array
                _relocate(out, int(self._shared[_VALUES]), *start[_VALUES:].tolist())

        n_parts, (reserved, offsets) = len(parts), self.reserve(sizes)
        n_threads = team_size(len(reserved.columns), MIN_NODES_PER_THREAD)
        n_pieces = ceil_div(n_threads, n_parts)  # A GPU sends few parts, which threads then share.
        run_team(n_threads, copy_parts)
        parts.clear()

    def append_ready(self, pending: dict[int, Ensemble]) -> None:
        """Move in those batches from `pending` that are next in order.

        Workers finish batches in any order. The key of each is the index of its first tree.
        """
        first, bounds, parts, sizes = len(self._roots) - 1, [0], dict[int, TreeArrays](), []
        while first + bounds[-1] in pending:
            parts[len(parts)], part_sizes = self._unpack(pending.pop(first + bounds[-1]))
            sizes.append(part_sizes)
            bounds.append(bounds[-1] + len(part_sizes))
        if parts:
            self.append(parts, np.concatenate(sizes), np.array(bounds))

    def to_ensemble(self, categories: Categories) -> Ensemble:
        arrays = self._used_part(self._arrays)._asdict()
        return Ensemble(np.zeros(self._n_channels), categories, np.array(self._roots), **arrays)

    def _unpack(self, batch: Ensemble) -> tuple[TreeArrays, HostArray]:
        """A batch's arrays without the shared values, and the size of each tree."""
        ends = np.array([len(batch.columns), len(batch.values), len(batch.set_words)])
        sizes = np.zeros((batch.n_trees, 3), np.int64)
        sizes[:, _NODES] = np.diff(batch.roots)
        # The batch is copied whole, so all its values and bitsets can count towards its last tree.
        sizes[-1, _VALUES:] = (ends - self._shared)[_VALUES:]
        arrays = TreeArrays(*attrgetter(*TreeArrays._fields)(batch))
        return _slice(arrays, self._shared, ends), sizes

    def _check_size(self, sizes: HostArray) -> None:
        is_too_large = count_bytes(sizes) > self._max_bytes
        if is_too_large or sizes.max() > _MAX_ITEMS:
            limit = format_bytes(self._max_bytes) if is_too_large else f"{_MAX_ITEMS:,} of each"
            raise HostMemoryError(
                f"This forest would take about {format_bytes(count_bytes(sizes))}, for "
                f"{sizes[_NODES]:,} nodes and {sizes[_VALUES]:,} leaf values, and there is room "
                f"for {limit}. {SIZE_ADVICE}."
            )

    def _reallocate(self, capacity: HostArray) -> None:
        larger = empty_arrays(np, capacity)
        for old, new in zip(self._used_part(self._arrays), self._used_part(larger), strict=True):
            new[...] = old
        self._arrays, self._capacity = larger, capacity

    def _used_part(self, arrays: TreeArrays) -> TreeArrays:
        return _slice(arrays, np.zeros_like(self._used), self._used)


def empty_arrays(xp: Any, sizes: HostArray) -> TreeArrays:
    return TreeArrays(*map(xp.empty, sizes[_UNITS].tolist(), _DTYPES))


def count_bytes(sizes: HostArray) -> int:
    return int(sizes @ _BYTES_PER_UNIT)


def _slice(arrays: TreeArrays, start: HostArray, stop: HostArray) -> TreeArrays:
    return TreeArrays(*(array[start[u] : stop[u]] for array, u in zip(arrays, _UNITS, strict=True)))


@compiled
def _relocate(arrays: TreeArrays, n_shared: int, first_value: int, first_word: int) -> None:
    """Point copied nodes at the new positions of their leaf values and bitsets."""
    for node in range(len(arrays.columns)):
        has_own_values = (arrays.columns[node] == LEAF) & (arrays.links[node] >= n_shared)
        arrays.links[node] += (first_value - n_shared) * has_own_values
        arrays.set_starts[node] += first_word * (arrays.set_starts[node] != NUMERIC)
