"""A matrix's bin edges, in the form of XGBoost's `get_quantile_cut`."""

from typing import Any

import numpy as np
import scipy.sparse

from breakeven.boosting.column_bins import DEFAULT_MAX_BINS
from breakeven.data.inputs import as_source
from breakeven.data.memory import HostMemory
from breakeven.trees.bin_sample import BinSample, draw_bin_sample
from breakeven.trees.binning import BinMapper
from breakeven.utils.arrays import FLOAT32, HostArray
from breakeven.xgboost.columns import Columns


def count_bins(max_bin: int) -> int:
    """A byte holds one bin fewer than XGBoost's default, besides that of missing values."""
    return DEFAULT_MAX_BINS if max_bin == DEFAULT_MAX_BINS + 1 else max_bin


def find_cuts(
    matrix: Any, columns: Columns, weights: HostArray | None, max_bin: int
) -> tuple[HostArray, HostArray]:
    """Return where each column's edges start, and the edges. A categorical one lists its codes."""
    source = as_source(matrix)
    sample = BinSample(draw_bin_sample(source.n_rows, weights, None, seed=0))
    bins = BinMapper.find(source, HostMemory(), sample, count_bins(max_bin), {})
    edges = [np.r_[-np.inf, own[own < np.inf], np.inf] for own in bins.thresholds]
    for column in columns.categorical:
        labels = columns.labels.get(column)
        n_codes = len(labels) if labels else _count_codes(matrix[:, [column]])
        edges[column] = np.arange(n_codes)
    return np.cumsum([0, *map(len, edges)], dtype=np.uint64), np.concatenate(edges, dtype=FLOAT32)


def _count_codes(column: Any) -> int:
    codes = column.data if scipy.sparse.issparse(column) else column
    return int(np.nanmax(codes, initial=-1)) + 1
