"""Trees in the form that the inference kernels read, for one type of input on one device."""

from typing import NamedTuple

import numpy as np

from breakeven.data.memory import Memory
from breakeven.runtime.arrays import Array, DType
from breakeven.trees.blocks import rounded_down
from breakeven.trees.categories import Lookup
from breakeven.trees.ensemble import LEAF, NUMERIC, Ensemble

# A node's `test` is negative in a leaf. Else it holds the column's place among those in use,
# above these flags.
MISSING_LEFT, CATEGORICAL, FLAG_BITS = 1, 2, 2


class Packed(NamedTuple):
    """As `Trees` in kernels/inference.cu."""

    nodes: Array
    roots: Array
    first_outputs: Array
    links: Array
    values: Array
    set_starts: Array
    set_words: Array
    columns: Array
    # The nodes that split, in order, and where each tree's begin among them.
    forks: Array
    first_forks: Array
    has_sets: Array


def pack(ensemble: Ensemble, real: DType, memory: Memory) -> tuple[Packed, Lookup]:
    """Kept with the ensemble, so that a model crosses the bus once."""
    key = real, memory.gpu_index
    if key not in ensemble.packed:
        packed = _pack(ensemble, real, index_type(ensemble, memory))
        lookup = Lookup.of(ensemble.categories, ensemble.used_columns)
        if memory.gpu_index is not None:
            packed = packed._replace(nodes=packed.nodes.view(np.uint8))
        ensemble.packed[key] = Packed(*map(memory.send, packed)), Lookup(*map(memory.send, lookup))
    return ensemble.packed[key]


def index_type(ensemble: Ensemble, memory: Memory) -> DType:
    """Of a node's `link` and `test`. On a GPU, reading nodes is most of the work."""
    largest = max(ensemble.most_nodes, len(ensemble.used_columns) << FLAG_BITS)
    return np.dtype(np.int16 if memory.gpu_index is not None and largest < 2**15 else np.int32)


def _pack(ensemble: Ensemble, real: DType, index: DType) -> Packed:
    layout = {
        "names": ["link", "test", "threshold"],
        "formats": [index, index, real],
        "aligned": True,
        "itemsize": 2 * max(2 * index.itemsize, real.itemsize),
    }
    nodes: Array = np.zeros(len(ensemble.columns), np.dtype(layout))  # type: ignore[call-overload]
    splits, has_set = ensemble.columns != LEAF, ensemble.set_starts != NUMERIC
    places = np.searchsorted(ensemble.used_columns, ensemble.columns)
    tests = places << FLAG_BITS | CATEGORICAL * has_set | MISSING_LEFT * ensemble.missing_left
    nodes["link"], nodes["test"] = ensemble.links * splits, np.where(splits, tests, LEAF)
    nodes["threshold"] = rounded_down(ensemble.thresholds, real)
    forks = np.flatnonzero(splits)
    return Packed(
        nodes,
        # Copies, since a model that was mapped from a file is read-only, which is another type.
        ensemble.roots.copy(),
        ensemble.first_outputs.copy(),
        ensemble.links.copy(),
        ensemble.values.copy(),
        ensemble.set_starts.copy(),
        ensemble.set_words.copy(),
        ensemble.used_columns,
        forks,
        np.searchsorted(forks, ensemble.roots),
        np.logical_or.reduceat(has_set, ensemble.roots[:-1]),
    )
