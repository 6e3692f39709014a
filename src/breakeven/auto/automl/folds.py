"""The folds of an automatic model, each with the target statistics of its own training rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from breakeven.auto.automl.features import learn_statistics
from breakeven.auto.category_statistics import CategoryStatistics
from breakeven.auto.splits import Split
from breakeven.auto.training import TrainingTable
from breakeven.data.files.csv.converter import ColumnType
from breakeven.utils.arrays import HostArray


class LabeledRows(NamedTuple):
    """Encoded features, with their targets and weights."""

    X: HostArray
    y: HostArray
    weights: HostArray | None

    def take(self, rows: HostArray) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.X[rows], self.y[rows], weights)

    def with_weight(self) -> Self:
        return self if self.weights is None else self.take(self.weights > 0)

    def with_features(self, features: list[HostArray]) -> Self:
        return self._replace(X=np.hstack([self.X, *features])) if features else self


class Dataset(NamedTuple):
    """All the rows of a fit."""

    rows: LabeledRows
    n_classes: int  # 0 for regression
    n_levels: dict[int, int]  # of each categorical feature

    @classmethod
    def from_table(cls, table: TrainingTable, weights: HostArray | None, balances: bool) -> Self:
        """Scale the weights to a mean of 1, which the recipes' penalties assume.

        With `balances`, every class gets the same total weight.
        """
        encoder, y = table.encoder, table.y
        if balances:
            totals = np.bincount(y, weights)
            weights = (1 if weights is None else weights) / np.where(totals, totals, 1)[y]
        if weights is not None:
            weights = weights / weights[weights > 0].mean()
        n_classes = 0 if table.target.classes is None else len(table.target.classes)
        sizes = (len(own.levels) for own in encoder.columns if own.type == ColumnType.TEXT)
        n_levels = dict(zip(encoder.categorical_features, sizes, strict=True))
        return cls(LabeledRows(table.X, y, weights), n_classes, n_levels)


@dataclass(frozen=True, eq=False)
class FoldData:
    """One split of a data set. No held-out target has a part in any of its features.

    With `uses_statistics`, the data set's features are followed by those of `statistics`.
    """

    data: Dataset
    split: Split
    number: int

    def training(self, uses_statistics: bool) -> LabeledRows:
        rows = self.data.rows.take(self.split.training)
        rows = rows.with_features(self._learnt[1] if uses_statistics else [])
        return _with_every_class(rows, self.data.n_classes)

    def held_out(self, uses_statistics: bool) -> LabeledRows:
        rows = self.data.rows.take(self.split.held_out)
        return rows.with_features(
            [own.transform(rows.X) for own in self.statistics(uses_statistics)]
        )

    def statistics(self, uses_statistics: bool) -> list[CategoryStatistics]:
        return self._learnt[0] if uses_statistics else []

    @cached_property
    def _learnt(self) -> tuple[list[CategoryStatistics], list[HostArray]]:
        rows, n_classes, n_levels = self.data
        if not n_levels:
            return [], []
        return learn_statistics(*rows.take(self.split.training), n_classes, [*n_levels])


def shuffled_splits(data: Dataset, n_folds: int, seed: int) -> list[Split]:
    """Deal the rows out to the folds, class by class. A class may have fewer rows than folds."""
    y = data.rows.y
    keys = np.random.default_rng(seed).random(len(y))
    folds = np.empty(len(y), np.int64)
    folds[np.lexsort([keys, y] if data.n_classes else [keys])] = np.arange(len(y)) % n_folds
    return [Split.of_mask(folds == number) for number in range(n_folds)]


def make_folds(data: Dataset, splits: Iterable[Split]) -> list[FoldData]:
    """Leave out the rows without weight, and then any split that has an empty side."""
    if (weights := data.rows.weights) is not None:
        splits = [Split(*(rows[weights[rows] > 0] for rows in split)) for split in splits]
    usable = [split for split in splits if all(map(len, split))]
    if not usable:
        raise ValueError(
            "No fold has both rows to fit on and rows to score on. There is only one sample, group "
            "or time with a weight above zero."
        )
    return [FoldData(data, split, number) for number, split in enumerate(usable)]


def _with_every_class(rows: LabeledRows, n_classes: int) -> LabeledRows:
    """Add a row of missing values for each absent class, so that every fold has all outputs."""
    X, y, weights = rows
    if not (n_classes and len(absent := np.setdiff1d(np.arange(n_classes, dtype=y.dtype), y))):
        return rows
    X = np.vstack([X, np.full((len(absent), X.shape[1]), np.nan, X.dtype)])
    weights = None if weights is None else np.pad(weights, (0, len(absent)), "minimum")
    return LabeledRows(X, np.append(y, absent), weights)
