"""What a few hundred rows say about the work of a fit on all of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from breakeven.data.arrow import ArrowSource
from breakeven.data.fragments import FragmentedSource, InMemoryFragment
from breakeven.data.source import Source
from breakeven.planner.work import SampledValues
from breakeven.utils.arrays import HostArray

_N_ROWS, _MAX_CATEGORICAL = 400, 64
_N_RUNS, _RUN_LENGTH = 4, 8  # Neighbouring columns share a histogram, so runs of them are sampled.
_MAX_BINS = 256
_MIN_CELLS = 1 << 13  # A smaller fit is too short to repay a sample.


def sample_values(source: Source, categorical: Sequence[int], y: HostArray | None) -> SampledValues:
    """Look at evenly spaced rows, where that is quick. The defaults stand for the rest."""
    n_rows, n_columns = source.shape
    found = SampledValues(n_categorical=len(categorical))
    if n_rows * n_columns < _MIN_CELLS:
        return found
    rows = np.linspace(0, n_rows - 1, min(n_rows, _N_ROWS)).astype(np.int64)
    if y is not None:
        found = found._replace(impurity=_impurity(np.asarray(y[rows])))
    if not _is_at_hand(source):
        return found

    starts = np.unique(np.linspace(0, (n_columns - 1) // _RUN_LENGTH, _N_RUNS).astype(int))
    runs = [range(n_columns)[start * _RUN_LENGTH :][:_RUN_LENGTH] for start in starts]
    chosen = categorical[:: 1 + len(categorical) // _MAX_CATEGORICAL]
    columns = sorted({*chosen}.union(*runs))
    counts = dict(zip(columns, _count_distinct(source.select(columns), rows), strict=True))
    numeric = [max(1 if i in categorical else counts[i] for i in run) for run in runs]
    sizes, scale = np.array([counts[i] for i in chosen]), len(categorical) / max(len(chosen), 1)
    return found._replace(
        bin_fraction=float(np.minimum(numeric, _MAX_BINS).mean()) / _MAX_BINS,
        n_categories=scale * float(np.minimum(sizes, _MAX_BINS).sum()),
        n_wide=scale * np.count_nonzero(sizes >= _MAX_BINS),
    )


def _is_at_hand(source: Source) -> bool:
    """Whether reading a few rows is quick: they are dense, and in this process's host memory."""
    if isinstance(source, FragmentedSource):
        return [type(fragment) for fragment in source.fragments] == [InMemoryFragment]
    return isinstance(source.matrix, np.ndarray)


def _impurity(y: HostArray) -> float:
    shares = np.array(list(Counter(y.tolist()).values())) / len(y)
    return max(1 - float(shares @ shares), 1 / len(y))


def _count_distinct(source: Source, rows: HostArray) -> list[float]:
    """Estimate each column's number of distinct values."""
    if not isinstance(source, ArrowSource):
        (block,) = source.take(rows).blocks()
        repeats = (np.unique(column, return_counts=True)[1] for column in block.values.T)
        return [_chao_estimate(counts, source.n_rows) for counts in repeats]
    table, counts = next(source.tables(source.n_rows)), []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            counts.append(float(len(column.chunk(0).dictionary)))
        else:
            counts.append(_chao_estimate(_repeats(column, rows), source.n_rows))
    return counts


def _repeats(column: pa.ChunkedArray, rows: HostArray) -> HostArray:
    """How often each value occurs in these rows, or as many first rows if there are chunks."""
    first = column.chunk(0)  # Taking from several chunks would join them all.
    try:
        sample = first.take(rows) if len(first) == len(column) else column[: len(rows)]
        return pc.value_counts(sample).field("counts").to_numpy()
    except pa.ArrowNotImplementedError:  # The fit will say what is wrong with such a type.
        return np.ones(1, np.int64)


def _chao_estimate(repeats: HostArray, n_rows: int) -> float:
    """Chao's estimator: the more values a sample has only once, the more it has missed."""
    _, n_once, n_twice = np.bincount(repeats, minlength=3)[:3].tolist()
    return min(len(repeats) + n_once * (n_once - 1) / (2 * n_twice + 2), n_rows)
