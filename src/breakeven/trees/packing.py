"""Trees in the form that the inference kernels read, for one type of input on one device."""

from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.cpu.team import Member, run_team, share, team_size
from breakeven.data.memory import Memory
from breakeven.trees.categories import Lookup
from breakeven.trees.edges import round_down
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble
from breakeven.trees.tiles import TILE_ROWS
from breakeven.utils.arrays import Array, DType, HostArray

# A leaf's `word` is the complement of its link. From the lowest bit up, a fork's holds these flags,
# its column's place among those in use, and from `link_shift` on its link.
MISSING_LEFT, CATEGORICAL, FLAG_BITS = 1, 2, 2
# Testing a whole tile at one fork costs about as much as walking one row down a whole tree.
FORKS_A_WALK = 2
_VALUE = np.dtype([("value", np.float64), ("output", np.int32), ("is_last", np.int32)])
_LEAST_SHARE_NODES = 1 << 16


class Packed(NamedTuple):
    """As `Trees` in cuda/inference.cu."""

    nodes: Array
    roots: Array
    values: Array
    set_starts: Array
    set_words: Array
    columns: Array
    link_shift: int
    # For small trees without sets, the nodes that split, and where each tree's begin among them.
    forks: Array
    first_forks: Array


def pack(ensemble: Ensemble, real: DType, memory: Memory) -> tuple[Packed, Lookup]:
    """Kept with the ensemble, so that a model crosses the bus once."""
    key = real, memory.gpu_index
    if key not in ensemble.packed:
        packed = _pack(ensemble, real)
        lookup = Lookup.of(ensemble.categories, ensemble.used_columns)
        if memory.gpu_index is not None:
            as_bytes = packed.nodes.view(np.uint8), packed.roots, packed.values.view(np.uint8)
            fields = (*as_bytes, *packed[len(as_bytes) :])
            packed = Packed._make(f if isinstance(f, int) else memory.send(f) for f in fields)
        ensemble.packed[key] = packed, Lookup(*map(memory.send, lookup))
    return ensemble.packed[key]


def word_type(ensemble: Ensemble) -> DType:
    """Reading nodes is most of the work, so they are as small as they can be."""
    return np.dtype(np.int32 if ensemble.most_nodes << _link_shift(ensemble) < 2**31 else np.int64)


def _link_shift(ensemble: Ensemble) -> int:
    return FLAG_BITS + (len(ensemble.used_columns) - 1).bit_length()


def _pack(ensemble: Ensemble, real: DType) -> Packed:
    layout = np.dtype([("word", word_type(ensemble)), ("threshold", real)], align=True)
    nodes, shift = np.empty(len(ensemble.columns), layout), _link_shift(ensemble)
    places = np.cumsum(np.bincount(ensemble.used_columns)) - 1
    fields = ensemble.columns, ensemble.links, ensemble.thresholds, ensemble.missing_left
    # A model that was mapped from a file is read-only, which is another type to Numba.
    columns, links, thresholds, missing_left, set_starts, set_words, roots = (
        np.require(array, requirements=["C", "W"])
        for array in (*fields, ensemble.set_starts, ensemble.set_words, ensemble.roots)
    )
    tests = columns, places, missing_left, set_starts
    size = team_size(len(nodes), _LEAST_SHARE_NODES)
    run_team(size, _pack_nodes, *tests, links, shift, thresholds, nodes)
    values = np.empty(len(ensemble.values), _VALUE)
    values["value"], values["output"] = ensemble.values, ensemble.outputs
    values["is_last"] = ensemble.is_last
    forks = _small_trees_forks(roots, columns, set_starts)
    return Packed(
        nodes,
        roots,
        values,
        set_starts if ensemble.categories else set_starts[:0],
        set_words,
        ensemble.used_columns,
        shift,
        forks,
        np.searchsorted(forks, roots),
    )


@compiled
def _pack_nodes(
    member: Member,
    columns: HostArray,
    places: HostArray,
    missing_left: HostArray,
    set_starts: HostArray,
    links: HostArray,
    link_shift: int,
    thresholds: HostArray,
    nodes: HostArray,
) -> None:
    start, stop = share(member, len(nodes), 1)
    for at in range(start, stop):
        flags = MISSING_LEFT * missing_left[at] | CATEGORICAL * (set_starts[at] != NUMERIC)
        fork = np.int64(links[at]) << link_shift | places[columns[at]] << FLAG_BITS | flags
        nodes[at]["word"] = ~links[at] if columns[at] == LEAF else fork
    round_down(thresholds[start:stop], nodes["threshold"][start:stop])


def _small_trees_forks(roots: HostArray, columns: HostArray, set_starts: HostArray) -> HostArray:
    sizes = np.diff(roots)
    is_small = sizes // 2 <= FORKS_A_WALK * TILE_ROWS
    trees = np.repeat(np.flatnonzero(is_small), sizes[is_small])
    nodes = np.arange(len(trees)) + np.cumsum(sizes * ~is_small)[trees]
    has_sets = np.isin(trees, trees[set_starts[nodes] != NUMERIC])
    return nodes[(columns[nodes] != LEAF) & ~has_sets]
