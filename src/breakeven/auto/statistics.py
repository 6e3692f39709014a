"""Target statistics as an SVM's features, for columns with too many categories for indicators."""

import numpy as np

from breakeven.auto.encoding import TableEncoder
from breakeven.data.files.csv.converter import ColumnType
from breakeven.trees.target_statistics import Targets, covariate_bins, fit_statistics
from breakeven.utils.arrays import HostArray


def add_statistics(
    encoder: TableEncoder,
    X: HostArray,
    indices: dict[int, HostArray],
    y: HostArray,
    n_classes: int,
    is_training: HostArray,
) -> tuple[TableEncoder, HostArray]:
    """Learn statistics from the training rows, and return the encoder and X with them.

    `indices` has every row's category in the columns that need statistics. Training rows get
    out-of-fold values, and other rows get those that a prediction would.
    """
    columns, slices = list(encoder.columns), encoder.feature_slices
    covariates = []
    for i, column in enumerate(columns):
        if i not in indices:
            covariates += _covariates(X[is_training, slices[i]], column.type == ColumnType.TEXT)
    targets = Targets.of(y[None, is_training], n_classes, None, covariates)
    parts = [X[:, features] for features in slices]
    for i, own in indices.items():
        by_category, by_row = fit_statistics(own[is_training], len(columns[i].levels), targets)
        if by_row.any():  # A column without signal keeps its one feature of zeros.
            # All components share the first one's scale, so that weaker ones count for less.
            scale = by_row[:, 0].std() or 1.0
            columns[i] = columns[i]._replace(statistics=by_category / scale)
            parts[i] = by_category[own] / scale
            parts[i][is_training] = by_row / scale
    return TableEncoder(columns), np.hstack(parts)


def _covariates(features: HostArray, are_indicators: bool) -> list[HostArray]:
    if are_indicators:
        return [np.where(features.any(axis=1), features.argmax(axis=1) + 1, 0)]
    return [covariate_bins(np.unique(values, return_inverse=True)[1]) for values in features.T]
