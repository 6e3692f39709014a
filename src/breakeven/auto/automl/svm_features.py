"""`SvmFeatures`, which turns the features of trees into those that an SVM needs."""

from typing import NamedTuple, Self

import numpy as np

from breakeven.auto.columns import mean_and_scale
from breakeven.base.onnx_graph import Value
from breakeven.utils.arrays import FLOAT64, HostArray
from breakeven.utils.validation import check_array, check_range

_MAX_INDICATORS = 64  # for one column; rarer categories get none
_MAX_Z_SCORE = 5.0  # This bounds infinity and outliers.


class SvmFeatures(NamedTuple):
    """Standardised numbers, in which a missing value is 0, and then indicators of categories.

    Model files store this as a plain tuple, in the order of these fields.
    """

    numeric: HostArray  # the features that are standardised
    means: HostArray
    scales: HostArray
    categorical: HostArray  # for each indicator, its feature
    categories: HostArray  # and its category's index

    @classmethod
    def fit(cls, X: HostArray, n_levels: dict[int, int]) -> Self:
        numeric = np.setdiff1d(np.arange(X.shape[1]), [*n_levels]).astype(np.int64)
        scaling = np.reshape([mean_and_scale(X[:, i].astype(FLOAT64)) for i in numeric], (-1, 2))
        indicators = [(i, own) for i in n_levels for own in _commonest(X[:, i], n_levels[i])]
        categorical, categories = np.array(indicators, np.int64).reshape(-1, 2).T
        means, scales = scaling.T.copy()
        return cls(numeric, means, scales, categorical.copy(), categories.astype(FLOAT64))

    @property
    def n_features(self) -> int:
        return len(self.numeric) + len(self.categorical)

    def transform(self, X: HostArray) -> HostArray:
        z_scores = ((X[:, self.numeric] - self.means) / self.scales).clip(
            -_MAX_Z_SCORE, _MAX_Z_SCORE
        )
        return np.hstack([np.nan_to_num(z_scores), X[:, self.categorical] == self.categories])

    def to_onnx(self, X: Value) -> Value:
        parts = []
        if len(self.numeric):
            z_scores = ((X.take(self.numeric) - self.means) / self.scales).where_nan(0)
            parts.append(z_scores.op("Clip", -_MAX_Z_SCORE, _MAX_Z_SCORE))
        if len(self.categorical):
            parts.append(X.take(self.categorical).op("Equal", self.categories).astype(FLOAT64))
        return X.graph.hstack(parts)

    def check(self, n_features: int) -> None:
        """Validate a transform that was loaded from a model file."""
        for features, *numbers in self[:3], self[3:]:
            check_range(
                check_array(features, "features", np.int64, None), "features", 0, n_features
            )
            for own in numbers:
                check_array(own, "a number for each feature", FLOAT64, len(features))


def _commonest(indices: HostArray, n_levels: int) -> list[int]:
    counts = np.bincount(indices[~np.isnan(indices)].astype(np.int64), minlength=n_levels)
    return np.argsort(-counts, kind="stable")[:_MAX_INDICATORS].tolist()
