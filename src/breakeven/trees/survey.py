"""A pass over the training rows, to learn each categorical column's values."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.comm.communicator import Communicator
from breakeven.data.columns import numeric_dtype
from breakeven.data.dictionary import Dictionary
from breakeven.data.memory import Memory
from breakeven.data.source import Source
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import (
    MAX_EXACT_INTEGER,
    Categories,
    as_numbers,
    as_table,
    encode_text,
    has_exact_type,
    text_columns,
)
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import n_threads
from breakeven.utils.read_ahead import read_ahead


def survey(
    source: Source,
    memory: Memory,
    columns: list[int],
    past: Categories | None,
    most_bins: int,
    comm: Communicator,
) -> tuple[Source, Categories, dict[int, HostArray]]:
    """The source with its text encoded, and those columns' categories and their counts.

    The categories include a warm start's `past` ones. Counts only decide which categories share
    a bin, so they are 1 where none is known to.
    """
    if not columns:
        return source, {}, {}
    known = dict(past or {})
    text = [i for i, own in known.items() if own.dtype == object]
    known |= _find_words(source, text if past else text_columns(source, columns), known, comm)
    categories, counts = _count(source, memory, columns, known, most_bins, comm)
    # Integers that float64 would merge are spelt out, and then matched as text is.
    long = [i for i, own in categories.items() if _is_long(own) and has_exact_type(source, i)]
    if long := sorted({column for its in comm.allgather(long) for column in its}):
        if past:
            raise ValueError(
                f"With warm_start, {source.describe_column(long[0])} cannot take integers of 2**53 "
                "or more, since the first fit kept its categories as float64. Fit a new model."
            )
        known |= _find_words(source, long, {}, comm)
        categories, counts = _count(source, memory, columns, known, most_bins, comm)
    return encode_text(source, categories), categories, counts


def _is_long(categories: HostArray) -> bool:
    return categories.dtype != object and abs(categories).max(initial=0) >= MAX_EXACT_INTEGER


def _find_words(
    source: Source, columns: list[int], past: Categories, comm: Communicator
) -> Categories:
    """Those columns' values as text, from all workers, sorted among the `past` ones."""
    own = {column: past[column].tolist() for column in columns if column in past}
    if columns and source.n_rows:
        table = as_table(source, columns[0])
        found = table.encoded(columns).categories
        for column in columns:
            words, kind = found[table.names[column]], table.plain_type(column)
            if column in past and words and numeric_dtype(kind) is not None:
                words = _unknown_numbers(words, kind, own[column], source.describe_column(column))
            own[column] = own.get(column, []) + words
    everyone = comm.allgather(own)
    return {
        column: np.array(sorted({word for its in everyone for word in its.get(column, ())}), object)
        for column in sorted({column for its in everyone for column in its})
    }


def _unknown_numbers(words: list[str], kind: pa.DataType, past: list[str], name: str) -> list[str]:
    """A number may match a category that is spelt otherwise, as 1 matches "01"."""
    numbers = pa.array(words).cast(kind)
    is_unknown = Dictionary(past, name).codes(numbers).is_null()
    is_new = pc.and_not(is_unknown, pc.is_null(numbers, nan_is_null=True))
    return pa.array(words).filter(is_new).to_pylist()


def _count(
    source: Source,
    memory: Memory,
    columns: list[int],
    known: Categories,
    most_bins: int,
    comm: Communicator,
) -> tuple[Categories, dict[int, HostArray]]:
    """Each column's categories, with the `known` ones among them, and their counts."""
    few = [i for i, own in known.items() if own.dtype == object and len(own) <= most_bins]
    counted, source = [i for i in columns if i not in few], encode_text(source, known)
    tallies: dict[int, list[pa.StructArray]] = {column: [] for column in counted}
    for block in float_blocks(source.select(counted), memory) if counted else ():
        jobs = (partial(_tally, values) for values in memory.fetch(block.values).T)
        for column, tally in zip(counted, read_ahead(jobs, n_threads()), strict=True):
            tallies[column].append(tally)
    everyone = comm.allgather(tallies)
    categories = dict(known)
    counts: dict[int, HostArray] = {column: np.ones(len(known[column])) for column in few}
    for column in counted:
        parts = [part for its in everyone for part in its[column]]
        values, times = (field.to_numpy() for field in pa.concat_arrays(parts).flatten())
        if (own := known.get(column, values[:0])).dtype != object:
            categories[column] = own = np.union1d(own, values)
        counts[column] = np.bincount(np.searchsorted(as_numbers(own), values), times, len(own))
    return dict(sorted(categories.items())), counts


def _tally(values: HostArray) -> pa.StructArray:
    return pc.value_counts(values[~np.isnan(values)] + np.float64(0))  # Adding turns -0 into 0.
