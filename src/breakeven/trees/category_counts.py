"""A pass over the training rows that finds and counts each categorical column's values."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.comm.communicator import Communicator
from breakeven.data.arrow import MIN_PARALLEL_ROWS, ArrowSource
from breakeven.data.dictionary import Dictionary
from breakeven.data.dtypes import numeric_dtype
from breakeven.data.source import Source
from breakeven.execution.local import Context
from breakeven.trees.blocks import float_blocks
from breakeven.trees.categories import (
    MAX_CATEGORIES,
    MAX_EXACT_INTEGER,
    Categories,
    as_arrow_source,
    as_numbers,
    encode_text,
    text_columns,
)
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import n_threads
from breakeven.utils.threads import read_ahead


def find_categories(
    context: Context, columns: list[int], previous: Categories | None, max_uncounted: int
) -> tuple[Source, Categories, dict[int, HostArray]]:
    """Return the context's source with its text encoded, the columns' categories, and counts.

    The categories are those of all workers, together with a warm start's `previous` ones. Counting
    takes another pass, so a text column of up to `max_uncounted` categories gets counts of 1.
    """
    source, comm = context.source, context.comm
    if not columns:
        return source, {}, {}
    known = dict(previous or {})
    text = [column for column, labels in known.items() if labels.dtype == object]
    text = sorted(text + [i for i in text_columns(source, columns) if i not in known])
    known |= _find_text_categories(source, text, known, comm)
    _check_sizes(source, known)
    categories, counts = _count_categories(context, columns, known, max_uncounted)

    # Integers that float64 would merge are found again as text.
    too_long = [i for i in categories if _has_long_integers(source, i, categories[i])]
    if too_long := sorted({column for part in comm.allgather(too_long) for column in part}):
        if previous:
            raise ValueError(
                f"With warm_start, {source.describe_column(too_long[0])} cannot take integers of "
                "2**53 or more, as the first fit kept its categories as float64. Fit a new model."
            )
        known |= _find_text_categories(source, too_long, {}, comm)
        categories, counts = _count_categories(context, columns, known, max_uncounted)
    _check_sizes(source, categories)
    return encode_text(source, categories), categories, counts


def _check_sizes(source: Source, categories: Categories) -> None:
    for column, labels in categories.items():
        if len(labels) > MAX_CATEGORIES:
            raise ValueError(
                f"There are {len(labels):,} categories in {source.describe_column(column)}, and "
                f"the limit is {MAX_CATEGORIES:,}. If it is an id, drop it. Otherwise merge its "
                "rarest categories, or pass it as numbers."
            )


def _has_long_integers(source: Source, column: int, categories: HostArray) -> bool:
    """Whether a column holds integers or decimals that float64 may not tell apart."""
    if categories.dtype == object or abs(categories).max(initial=0) < MAX_EXACT_INTEGER:
        return False
    if isinstance(source, ArrowSource):
        return not pa.types.is_floating(source.decoded_type(column))
    return source.dtype.kind in "iu"


def _find_text_categories(
    source: Source, columns: list[int], previous: Categories, comm: Communicator
) -> Categories:
    """Return these columns' values on all workers as text, sorted among the `previous` ones."""
    local = {column: previous[column].tolist() for column in columns if column in previous}
    if columns and source.n_rows:
        table = as_arrow_source(source, columns[0])
        found = table.dictionary_encode(columns).categories
        for column in columns:
            labels, dtype = found[table.names[column]], table.decoded_type(column)
            if column in previous and labels and numeric_dtype(dtype) is not None:
                labels = _new_numbers(labels, dtype, local[column], source.describe_column(column))
            local[column] = local.get(column, []) + labels
    parts = comm.allgather(local)
    return {
        column: np.array(sorted({text for part in parts for text in part.get(column, ())}), object)
        for column in sorted({column for part in parts for column in part})
    }


def _new_numbers(labels: list[str], dtype: pa.DataType, known: list[str], name: str) -> list[str]:
    """Keep the numbers that match no known category under any spelling. 1 matches "01"."""
    numbers = pa.array(labels).cast(dtype)
    is_unknown = Dictionary(known, name).encode(numbers).is_null()
    is_new = pc.and_not(is_unknown, pc.is_null(numbers, nan_is_null=True))
    return pa.array(labels).filter(is_new).to_pylist()


def _count_categories(
    context: Context, columns: list[int], known: Categories, max_uncounted: int
) -> tuple[Categories, dict[int, HostArray]]:
    """Return each column's categories, with the `known` ones among them, and their counts."""
    uncounted = [i for i in known if known[i].dtype == object and len(known[i]) <= max_uncounted]
    counted = [i for i in columns if i not in uncounted]
    source, memory = encode_text(context.source, known), context.memory
    local: dict[int, list[pa.StructArray]] = {column: [] for column in counted}
    for block in float_blocks(source.select(counted), memory) if counted else ():
        jobs = (partial(_value_counts, values) for values in memory.to_host(block.values).T)
        is_long = len(block.values) >= MIN_PARALLEL_ROWS
        found = read_ahead(jobs, n_threads()) if is_long else (job() for job in jobs)
        for column, block_counts in zip(counted, found, strict=True):
            local[column].append(block_counts)

    parts, categories = context.comm.allgather(local), dict(known)
    counts: dict[int, HostArray] = {column: np.ones(len(known[column])) for column in uncounted}
    for column in counted:
        pairs = pa.concat_arrays([block for part in parts for block in part[column]])
        values, repeats = (field.to_numpy() for field in pairs.flatten())
        if (labels := known.get(column, values[:0])).dtype != object:
            categories[column] = labels = np.union1d(labels, values)
        counts[column] = np.bincount(as_numbers(labels).searchsorted(values), repeats, len(labels))
    return dict(sorted(categories.items())), counts


def _value_counts(values: HostArray) -> pa.StructArray:
    return pc.value_counts(values[~np.isnan(values)] + np.float64(0))  # Adding turns -0 into 0.
