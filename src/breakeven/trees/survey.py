"""A pass over the training rows, to learn each categorical column's values."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.cluster.peers import Peers
from breakeven.data.arrow import ArrowSource
from breakeven.data.memory import Memory
from breakeven.data.source import Source
from breakeven.runtime.arrays import HostArray
from breakeven.runtime.background import run_ahead
from breakeven.runtime.settings import n_threads
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import Categories, as_numbers, encode_text, text_columns


def _find_dictionaries(source: Source, columns: list[int], peers: Peers) -> Categories:
    """The categories of those columns that are not numbers."""
    text, own = text_columns(source, columns), {}
    if text and isinstance(source, ArrowSource):
        found = source.encoded(text).categories
        own = {column: found[source.names[column]] for column in text}
    everyone = peers.gather(own)
    return {
        column: np.array(sorted({t for its in everyone for t in its.get(column, ())}), object)
        for column in columns
        if any(column in its for its in everyone)
    }


def survey(
    source: Source,
    memory: Memory,
    columns: list[int],
    settled: Categories | None,
    most_bins: int,
    peers: Peers,
) -> tuple[Source, Categories, dict[int, HostArray]]:
    """The source with its text encoded, and those columns' categories and their counts.

    Counts only decide which categories share a bin, so they are 1 where none is known to.
    """
    if not columns:
        return source, {}, {}
    settled = _find_dictionaries(source, columns, peers) if settled is None else settled
    source = encode_text(source, settled)
    few = {i: settled[i] for i in columns if i in settled and len(settled[i]) <= most_bins}
    counted = [column for column in columns if column not in few]
    categories, counts = _count_categories(source, memory, counted, settled, peers)
    counts |= {column: np.ones(len(known)) for column, known in few.items()}
    return source, dict(sorted((categories | few).items())), counts


def _count_categories(
    source: Source, memory: Memory, columns: list[int], settled: Categories, peers: Peers
) -> tuple[Categories, dict[int, HostArray]]:
    """Each column's categories, from `settled` or else those seen, and their counts."""
    tallies: dict[int, list[pa.StructArray]] = {column: [] for column in columns}
    for block in float_blocks(source.select(columns), memory) if columns else ():
        jobs = (partial(_tally, values) for values in memory.fetch(block.values).T)
        for column, tally in zip(columns, run_ahead(jobs, n_threads()), strict=True):
            tallies[column].append(tally)
    everyone = peers.gather(tallies)
    categories, counts = {}, {}
    for column in columns:
        parts = [part for its in everyone for part in its[column]]
        values, times = (field.to_numpy() for field in pa.concat_arrays(parts).flatten())
        categories[column] = settled[column] if column in settled else np.unique(values)
        known = as_numbers(categories[column])
        is_known = np.isin(values, known)
        places = np.searchsorted(known, values[is_known])
        counts[column] = np.bincount(places, times[is_known], len(known))
    return categories, counts


def _tally(values: HostArray) -> pa.StructArray:
    return pc.value_counts(values[~np.isnan(values)] + np.float64(0))  # Adding turns -0 into 0.
