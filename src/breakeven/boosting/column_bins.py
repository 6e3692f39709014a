"""Each column's bins, and the kind of split that it gets."""

from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.structs import (
    GROUP_WIDTH,
    LARGER_SIDE,
    MAX_BINS,
    MISSING_BIN,
    N_BINS,
    ColumnKind,
)
from breakeven.execution.local import Context
from breakeven.trees.bin_sample import BinSample
from breakeven.trees.binning import BinMapper
from breakeven.trees.categories import MAX_CATEGORIES, Categories
from breakeven.trees.category_counts import find_categories
from breakeven.trees.sparse_binning import bins_of_zero
from breakeven.utils.arrays import FLOAT64, HostArray, ceil_div
from breakeven.utils.warnings import warn

DEFAULT_MAX_BINS = N_BINS - 1


class Convention(Enum):
    """Whose rules a fit follows for missing values, absent cells and the order of categories."""

    BREAKEVEN = auto()
    LIGHTGBM = auto()
    XGBOOST = auto()

    @property
    def absent_value(self) -> float:
        """The value of a cell that a sparse matrix does not store."""
        return np.nan if self is Convention.XGBOOST else 0.0


class BinOptions(NamedTuple):
    """The parameters that decide the bins."""

    max_bins: tuple[int, ...]  # [column]
    categorical: tuple[int, ...]
    min_category_rows: int  # A rarer category counts as missing.
    max_one_hot: int
    groups_all: bool  # Trees with vector leaves try only thresholds, and so need ordered groups.
    code_columns: tuple[int, ...]  # categorical columns in which a negative value is missing


def max_bins_by_column(requested: Any, n_columns: int, names: Any) -> tuple[int, ...]:
    """Check the parameter `max_bins`. A dict's keys are names or positions."""
    if isinstance(requested, dict):
        labels = [None] * n_columns if names is None else list(names)
        if unknown := [key for key in requested if key not in {*labels, *range(n_columns)}]:
            raise ValueError(f"max_bins names {unknown[:5]}, which are not columns of X.")
        requested = [
            requested.get(name, requested.get(i, DEFAULT_MAX_BINS)) for i, name in enumerate(labels)
        ]
    limits = np.asarray(requested)
    if limits.shape not in ((), (n_columns,)):
        raise ValueError(f"max_bins has the shape {limits.shape}, and X has {n_columns} columns.")
    if limits.dtype.kind not in "iu" or limits.min() < 2 or limits.max() >= MAX_BINS:
        raise ValueError(f"max_bins must hold integers from 2 to {MAX_BINS - 1}; got {requested}.")
    return tuple(np.broadcast_to(limits, n_columns).tolist())


def find_bins(
    context: Context, options: BinOptions, sample: BinSample, known: Categories | None
) -> tuple[BinMapper, HostArray]:
    """Return the bins, and each column's `ColumnKind`. A grouped column has no bins of its own."""
    max_uncounted = MAX_CATEGORIES * (options.min_category_rows == 1)
    found = find_categories(context, list(options.categorical), known, max_uncounted)
    source, categories, counts = found
    for column in options.code_columns:
        if (is_negative := categories[column].astype(FLOAT64) < 0).any():
            warn(
                "Met negative value in categorical features, will convert it to NaN: "
                f"{source.describe_column(column)} has {categories[column][is_negative][0]}."
            )
        categories[column] = categories[column][~is_negative]
        counts[column] = counts[column][~is_negative]

    max_bins, kinds = np.array(options.max_bins), np.zeros(source.n_columns, np.int8)
    max_bins[list(categories)] = 2  # They have no use for thresholds.
    category_bins = {}
    for column, labels in categories.items():
        # A warm start keeps the categories that its rows lack. NaN stands for unknown codes.
        is_common = np.maximum(counts[column], labels == labels) >= options.min_category_rows
        is_grouped = options.groups_all or np.count_nonzero(is_common) > DEFAULT_MAX_BINS
        is_few = np.count_nonzero(is_common) <= options.max_one_hot
        kind = ColumnKind.ONE_HOT if is_few else ColumnKind.CATEGORICAL
        kinds[column] = ColumnKind.GROUPED if is_grouped else kind
        category_bins[column] = np.where(
            is_common & (not is_grouped), np.cumsum(is_common) - 1, MISSING_BIN
        )

    bins = BinMapper.find(source, context.memory, sample, max_bins, categories, context.comm)
    bins = replace(bins, category_bins=category_bins, missing_bin=MISSING_BIN)
    return replace(bins, dtype=np.min_scalar_type(bins.n_bins.max() - 1)), kinds


def first_pages(n_bins: HostArray) -> HostArray:
    """Compute `BinnedData.first_pages`."""
    highest = np.maximum.reduceat(n_bins, range(0, len(n_bins), GROUP_WIDTH))
    return np.cumsum(np.append(0, ceil_div(highest, N_BINS)))


def missing_bins(bins: BinMapper, kinds: HostArray, convention: Convention) -> HostArray:
    """Compute `BinnedData.missing_bins`."""
    if convention is Convention.BREAKEVEN:
        return np.full(len(kinds), LARGER_SIDE)
    if convention is Convention.XGBOOST:  # It sends NaN right from a node that had none.
        return np.where(kinds == ColumnKind.GROUPED, LARGER_SIDE, MAX_BINS)
    # LightGBM sends NaN left if the column had any in training, and otherwise reads it as 0. In a
    # categorical column, it goes right.
    followed = np.where(bins.has_missing, 0, bins.index_of(bins_of_zero(bins.thresholds)))
    followed[kinds != ColumnKind.NUMERIC] = MAX_BINS
    followed[kinds == ColumnKind.GROUPED] = LARGER_SIDE
    return followed
