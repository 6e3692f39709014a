"""Choosing the rows to hold out: at random, by whole groups, or the latest ones."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.model_selection import KFold, StratifiedKFold

from breakeven.auto.columns import as_labels
from breakeven.data.dtypes import numeric_dtype
from breakeven.utils.arrays import HostArray
from breakeven.utils.warnings import warn


class Split(NamedTuple):
    """The numbers of the rows to fit on, and of those to score on."""

    training: HostArray
    held_out: HostArray

    @classmethod
    def of_mask(cls, is_held_out: HostArray) -> Self:
        return cls(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))


class RandomSplitter(NamedTuple):
    """Splits at random, and with classes, within each."""

    y: HostArray
    has_classes: bool

    def holdout(self, fraction: float) -> Split:
        """Every class keeps a row to train on."""
        n_rows = len(self.y)
        strata = self.y if self.has_classes else np.zeros(n_rows, int)
        # Sort the rows by class, in random order within each, and take the first few of each class.
        order = np.lexsort([np.random.default_rng(0).random(n_rows), strata])
        sizes = np.bincount(strata)
        ends = np.cumsum(sizes) - sizes + np.minimum(np.round(fraction * sizes), sizes - 1)
        is_held_out = np.empty(n_rows, bool)
        is_held_out[order] = np.arange(n_rows) < np.repeat(ends, sizes)
        return Split.of_mask(is_held_out)

    def folds(self, n_folds: int) -> list[Split]:
        cv = (StratifiedKFold if self.has_classes else KFold)(n_folds, shuffle=True, random_state=0)
        return list(map(Split._make, cv.split(self.y, self.y)))


class OrderedSplitter(NamedTuple):
    """Puts the rows in order by a column, and never divides those that have one value."""

    column: str
    ranks: HostArray  # of each row's value: 0, 1, 2, ...
    is_time: bool  # If so, a model is fitted only on rows before those that it is scored on.

    @classmethod
    def by_group(cls, column: str, values: pa.ChunkedArray) -> Self:
        """The groups come in random order."""
        labels = as_labels(values, column, as_written=True).combine_chunks().dictionary_encode()
        if labels.null_count:
            warn(f"{labels.null_count:,} rows have no {column!r}, so each is a group by itself.")
        codes = np.array(labels.indices.fill_null(-1))
        codes[codes < 0] = len(labels.dictionary) + np.arange(labels.null_count)
        return cls(column, np.random.default_rng(0).permutation(codes.max() + 1)[codes], False)

    @classmethod
    def by_time(cls, column: str, values: pa.ChunkedArray) -> Self:
        if not (pa.types.is_temporal(values.type) or numeric_dtype(values.type) is not None):
            raise ValueError(
                f"Times must be dates or numbers, and {column!r} has neither. If those are "
                "dates, read them with their date_format=FORMAT."
            )
        if n_missing := pc.sum(pc.is_null(values, nan_is_null=True)).as_py():
            raise ValueError(f"Every row needs a time, and {n_missing:,} have no {column!r}.")
        return cls(column, np.unique(np.asarray(values), return_inverse=True)[1], True)

    def holdout(self, fraction: float) -> Split:
        is_held_out = self._blocks([1 - fraction]) == 1 if fraction else self.ranks < 0
        return Split.of_mask(is_held_out)

    def folds(self, n_folds: int) -> list[Split]:
        n_blocks = n_folds + self.is_time
        blocks = self._blocks(np.arange(1, n_blocks) / n_blocks)
        return [
            Split(
                np.flatnonzero(blocks < block if self.is_time else blocks != block),
                np.flatnonzero(blocks == block),
            )
            for block in range(self.is_time, n_blocks)
        ]

    def _blocks(self, fractions: list[float] | HostArray) -> HostArray:
        """Number each row's block. The cuts are near these fractions, but no block is empty."""
        sizes, n_cuts = np.bincount(self.ranks), len(fractions)
        if len(sizes) <= n_cuts:
            raise ValueError(
                f"Column {self.column!r} has {len(sizes)} different values, and cannot divide the "
                f"rows into {n_cuts + 1} parts. Use fewer folds, or another column."
            )
        middles, steps = (np.cumsum(sizes) - sizes / 2) / len(self.ranks), np.arange(n_cuts)
        cuts = np.clip(middles.searchsorted(fractions) - steps, 1, len(sizes) - n_cuts)
        return (np.maximum.accumulate(cuts) + steps).searchsorted(self.ranks, "right")


Splitter = RandomSplitter | OrderedSplitter
