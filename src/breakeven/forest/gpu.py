"""A wave on a GPU. All its trees grow a level in the same launches, and the host waits once."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.team import run_team, team_size
from breakeven.cuda.structs import matrix_argument, struct_argument
from breakeven.data.memory import GpuMemory
from breakeven.forest.assembly import SHRINKERS, Assembly, bytes_of, empty_arrays
from breakeven.forest.frontier import mark_best
from breakeven.forest.layout import (
    CANDIDATE,
    ENTRY,
    FEW_ROWS,
    N_BINS,
    NODE,
    SET_BYTES,
    SET_WORDS,
    Data,
    Rules,
)
from breakeven.trees.ensemble import LEAF
from breakeven.utils.arrays import DType, GpuArray, HostArray, ceil_div
from breakeven.utils.config import settings
from breakeven.utils.threads import raise_if_cancelled, yield_turn
from breakeven.utils.units import format_bytes

FEW, SOME, MANY = _TIERS = range(3)  # as in cuda/members.cuh
MOST_WARP_ROWS = 2048
_MOST_CREWS = 1, 8, 8  # on one node, by tier. A spare entry holds a code for each.
_MOST_CHANNELS = 8, 2, 16  # in a crew's table
_WARP, _THREADS, _BLOCK_CREW, _LARGEST_CREW = 32, 128, 256, 1024
_WARPS_A_MULTIPROCESSOR, _DRAWS_A_THREAD = 64, 16
_MOST_TREES, _MOST_ENTRIES = 65535, 2**31 - 2**24
_MEMORY_SHARE, _MARGIN = 0.85, 1.1
_LEAST_SHARE_NODES = 1 << 14


class _Level(NamedTuple):
    """As in cuda/layout.cuh."""

    nodes: GpuArray
    sets: GpuArray
    n_nodes: int


class GpuEngine:
    def __init__(
        self, rules: Rules, data: Data, has_sets: bool, bag_size: int, memory: GpuMemory
    ) -> None:
        self._rules, self._data, self._has_sets, self._memory = rules, data, has_sets, memory
        self._bag_size, self._levels = bag_size, list[_Level]()
        self._wave_arrays: tuple[GpuArray, ...] = ()
        self._has_reserved = False
        self._spare_bytes = _MEMORY_SHARE * memory.capacity - sum(array.nbytes for array in data)
        # Until a wave has been measured, trees are taken to be as large as they can be.
        n_leaves = min(ceil_div(bag_size, rules.least_leaf_rows), 2 ** min(rules.most_depth, 31))
        n_values = min(bag_size, n_leaves * (rules.n_classes or 1)) * rules.n_outputs
        self._tree_bytes = self._estimate(3 * n_leaves, np.array([2 * n_leaves, n_values, 0]))

    def wave_size(self, n_left: int) -> int:
        affordable = self._spare_bytes / self._tree_bytes
        if affordable < n_left and settings().gpu_memory_limit and not self._has_reserved:
            # The pool then divides one block. Else it would keep each wave's odd sizes.
            self._memory.xp.empty(int(max(self._spare_bytes, 0)), np.uint8)
            self._has_reserved = True
        most = max(int(min(affordable, _MOST_TREES, _MOST_ENTRIES / self._bag_size)), 1)
        return ceil_div(n_left, ceil_div(n_left, most))

    def grow(self, trees: HostArray, factors: HostArray) -> HostArray:
        self._held_bytes, self._is_lone = 0, len(trees) == 1
        starts = self._fill_bags(trees, factors)
        queues, counts = self._open_level(len(trees), "plant", len(trees), starts)
        self._levels[0] = self._levels[0]._replace(n_nodes=len(trees))
        n_unpruned = 0
        while n_open := sum(counts):
            level = self._levels[-1]
            for tier in reversed(_TIERS):
                self._split(level, tier, queues[tier], counts[tier])
            n_unpruned += level.n_nodes
            if 0 < self._rules.most_leaves * len(trees) <= n_unpruned:
                n_unpruned = 0
                self._prune()
            queues, counts = self._open_level(
                2 * n_open, "branch", level.n_nodes, struct_argument(level)
            )
        if self._rules.most_leaves:
            self._prune()
        self._set_wave(*self._wave_arrays[:2])
        return self._measure()

    def deliver(self, assembly: Assembly, sizes: HostArray) -> None:
        memory, (room, firsts) = self._memory, assembly.reserve(sizes)
        arrays, on_device = empty_arrays(memory.xp, sizes.sum(axis=0)), memory.send(firsts)
        for depth in range(len(self._levels)):
            self._harvest("write_level", depth, struct_argument([*arrays, on_device]))
        for array, out in zip(arrays, room, strict=True):
            memory.transfers.download(array, out)
        n_slots = sum(len(level.nodes) for level in self._levels) / NODE.itemsize
        share = _MARGIN / len(sizes)
        self._tree_bytes = self._estimate(share * n_slots, share * sizes.sum(axis=0))
        self._levels, self._wave_arrays = [], ()

    def _estimate(self, n_slots: float, sizes: HostArray) -> float:
        """A tree's bytes. Its counts, its spare entries and its arrays are not held together."""
        entries = self._bag_size * ENTRY.itemsize
        nodes = n_slots * (NODE.itemsize + 2 * SET_BYTES * self._has_sets)
        return entries + max(4 * self._rules.n_rows, nodes + entries + bytes_of(sizes))

    def _fill_bags(self, trees: HostArray, factors: HostArray) -> GpuArray:
        """Returns where each tree's entries start."""
        memory, rules, data, xp = self._memory, self._rules, self._data, self._memory.xp
        on_device = memory.send(trees.view(np.uint8))
        self._set_wave(on_device)
        if rules.n_draws:
            weights, sizes = xp.zeros((len(trees), rules.n_rows), "u4"), xp.zeros(len(trees), "i4")
            grid = ceil_div(rules.n_draws, _THREADS * _DRAWS_A_THREAD), len(trees)
            self._launch(
                "bags", "draw", grid, _THREADS, len(data.cumulative_chances), weights, sizes
            )
            sizes = memory.fetch(sizes)
        else:
            weights = (data.weights if len(data.weights) else xp.ones(rules.n_rows, "u4"))[None]
            sizes = np.full(len(trees), int(xp.count_nonzero(weights)))
        starts = np.cumsum([0, *sizes]).astype(np.int32)
        entries = self._hold(starts[-1], ENTRY)
        self._set_wave(on_device, entries)
        tables = weights, memory.send(factors)
        grid, ends = (ceil_div(rules.n_rows, _LARGEST_CREW), len(trees)), memory.send(starts)
        self._launch("bags", "fill_bags", grid, _LARGEST_CREW, *map(matrix_argument, tables), ends)
        del weights, tables
        self._set_wave(on_device, entries, self._hold(starts[-1], ENTRY))
        return memory.send(starts)

    def _open_level(
        self, capacity: int, kernel: str, n_threads: int, source: Any
    ) -> tuple[GpuArray, list[int]]:
        """Returns its queues, and their lengths."""
        xp = self._memory.xp
        sets = self._hold(capacity * self._has_sets * SET_WORDS, np.dtype(np.uint32))
        level = _Level(self._hold(capacity, NODE), sets, capacity)
        queues, counts = xp.empty((len(_TIERS), capacity), "i4"), xp.zeros(len(_TIERS) + 1, "i4")
        structs = (
            struct_argument(level),
            struct_argument([queues, capacity, MOST_WARP_ROWS, counts]),
        )
        self._launch("branch", kernel, (ceil_div(n_threads, _THREADS),), _THREADS, source, *structs)
        with yield_turn():
            self._memory.gpu.cuda.synchronize()
        raise_if_cancelled()
        *lengths, n_forks = self._memory.fetch(counts).tolist()
        self._levels.append(level._replace(n_nodes=2 * n_forks))
        return queues, lengths

    def _split(self, level: _Level, tier: int, queue: GpuArray, n_nodes: int) -> None:
        if not n_nodes:
            return
        rules, card = self._rules, self._memory.gpu.cuda
        n_crews = ceil_div(rules.max_features, ceil_div(rules.max_features, _MOST_CREWS[tier]))
        candidates = self._memory.xp.empty(n_nodes * n_crews * CANDIDATE.itemsize, np.uint8)
        structs = struct_argument(level), struct_argument([queue, n_nodes, n_crews, candidates])

        def shape(n_jobs: int) -> tuple[tuple[int], int]:
            if tier != MANY:
                return (ceil_div(n_jobs * _WARP, _THREADS),), _THREADS
            return (n_jobs,), _BLOCK_CREW if n_jobs > 16 * card.multiprocessors else _LARGEST_CREW

        n_channels = min(max(rules.n_classes - rules.first_channel, 1), _MOST_CHANNELS[tier])
        n_cells = FEW_ROWS if tier == FEW and not self._has_sets else N_BINS
        if tier == FEW and self._has_sets:
            n_channels = min(n_channels, _MOST_CHANNELS[SOME])
        table_bytes = n_cells * 4 * (2 * n_channels + 3 + self._has_sets)
        shared = table_bytes * (1 if tier == MANY else _THREADS // _WARP)
        launch, arguments = partial(self._launch, shared=shared, tier=tier), (*structs, n_channels)
        if not rules.n_classes:
            self._launch("search", "scale_targets", *shape(n_nodes), *structs, tier=tier)
        launch("search", "search", *shape(n_nodes * n_crews), *arguments)
        if tier != FEW and not rules.is_random:
            launch("search", "refine", *shape(n_nodes), *arguments)
        self._launch("divide", "divide", *shape(n_nodes), *structs, tier=tier)

    def _prune(self) -> None:
        """Make leaves of the forks that growth by gain would not reach."""
        memory, n_trees = self._memory, self._levels[0].n_nodes
        used = [level.nodes[: level.n_nodes * NODE.itemsize] for level in self._levels]
        nodes = memory.fetch(memory.xp.concatenate(used)).view(NODE)
        ends = np.cumsum([level.n_nodes for level in self._levels])
        nodes["children"] += ends[nodes["depth"]] * (nodes["children"] >= 0)
        is_kept = np.zeros(len(nodes), bool)
        size = min(team_size(len(nodes), _LEAST_SHARE_NODES), n_trees)
        run_team(size, mark_best, nodes, n_trees, self._rules.most_leaves - 1, is_kept)
        columns = memory.send(np.where(is_kept, nodes["column"], LEAF).astype(np.int32))
        for level, end in zip(self._levels, ends.tolist(), strict=True):
            _field(level, "column")[...] = columns[end - level.n_nodes : end]

    def _measure(self) -> HostArray:
        for depth in reversed(range(len(self._levels))):
            self._harvest("measure", depth)
        forks, values, sets = (
            self._memory.fetch(_field(self._levels[0], name).copy()).astype(np.int64)
            for name in ("forks", "values", "sets")
        )
        return np.column_stack([2 * forks + 1, values, SET_WORDS * sets])

    def _harvest(self, kernel: str, depth: int, *arguments: Any) -> None:
        level, below = self._levels[depth], self._levels[min(depth + 1, len(self._levels) - 1)]
        n_warps = _WARPS_A_MULTIPROCESSOR * self._memory.gpu.cuda.multiprocessors
        if nodes_a_warp := min(ceil_div(level.n_nodes, n_warps), _WARP):
            grid = (ceil_div(ceil_div(level.n_nodes, nodes_a_warp) * _WARP, _THREADS),)
            structs = struct_argument(level), struct_argument(below)
            self._launch("harvest", kernel, grid, _THREADS, *structs, nodes_a_warp, *arguments)

    def _hold(self, count: int, dtype: DType) -> GpuArray:
        self._held_bytes += (n_bytes := int(count) * dtype.itemsize)
        if self._is_lone and self._held_bytes > self._spare_bytes:
            raise MemoryError(
                f"One tree needs over {format_bytes(self._held_bytes)}, and X leaves "
                f"{format_bytes(max(self._spare_bytes, 0))}. {SHRINKERS}."
            )
        return self._memory.xp.empty(n_bytes, np.uint8)

    def _set_wave(self, *arrays: GpuArray) -> None:
        """The trees, and the entries and their spare if there are any."""
        self._wave_arrays = arrays
        self._wave = struct_argument(self._rules, self._data, (*arrays, 0, 0)[:3])

    def _launch(
        self,
        file: str,
        name: str,
        grid: tuple[int, ...],
        n_threads: int,
        *arguments: Any,
        shared: int = 0,
        tier: int | None = None,
    ) -> None:
        variant = {"TIER": FEW, "HAS_SETS": 0, "TAKES_LOGS": 0}
        if tier is not None:
            takes_logs = self._rules.takes_logs * (file == "search")
            variant = {"TIER": tier, "HAS_SETS": int(self._has_sets), "TAKES_LOGS": takes_logs}
        kernel = self._memory.gpu.kernel(f"forest/{file}", name, **variant)
        kernel(grid, (n_threads,), (self._wave, *arguments), shared)


def _field(level: _Level, name: str) -> GpuArray:
    """One of the int32 fields of its nodes."""
    words = level.nodes.view(np.int32).reshape(-1, NODE.itemsize // 4)
    return words[: level.n_nodes, NODE.fields[name][1] // 4]  # type: ignore[index]
