"""LightGBM's `Dataset`: rows with their labels. It holds them as given, and `train` bins them."""

import os
from copy import copy
from typing import Any, Self

import numpy as np

from breakeven.data.targets import as_column, as_numbers, as_weights
from breakeven.distributed.collections import computed, is_collection
from breakeven.lightgbm.parameters import refuse, refuse_attribute, refuse_given
from breakeven.utils.arrays import HostArray


class Dataset:
    """Training or validation rows.

    Parameters
    ----------
    data : array, frame, sparse matrix, GPU array or Table
    label, weight : array-like
    feature_name, categorical_feature : list or "auto"
        By default a frame's unordered categories, and its text.
    params : dict, optional
        Defaults for `train`'s.
    reference, free_raw_data
        They have no effect: validation rows always get the training rows' bins.
    group, init_score, position
        Refused.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        reference: "Dataset | None" = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        params: dict[str, Any] | None = None,
        free_raw_data: bool = True,
        position: Any = None,
    ) -> None:
        refuse_given(group=group, init_score=init_score, position=position)
        if isinstance(data, str | os.PathLike):
            refuse("a path as data. Pass breakeven.read(path), with the label apart")
        self.data, self.label, self.weight, self.params = data, label, weight, params or {}
        self.feature_name, self.categorical_feature = feature_name, categorical_feature

    def create_valid(self, data: Any, label: Any = None, weight: Any = None) -> "Dataset":
        return Dataset(data, label, weight=weight)

    def construct(self) -> Self:
        return self

    def num_data(self) -> int:
        return self._shape[0]

    def num_feature(self) -> int:
        return self._shape[1]

    def get_label(self) -> HostArray:
        if self.label is None:
            raise ValueError("This Dataset has no label.")
        return as_numbers(as_column(self.label, "label", self.num_data(), "data"), "label")

    def get_weight(self) -> HostArray | None:
        return as_weights(self.weight, "weight", self.num_data(), "data")

    def set_label(self, label: Any) -> Self:
        self.label = label
        return self

    def set_weight(self, weight: Any) -> Self:
        self.weight = weight
        return self

    __getattr__ = refuse_attribute

    @property
    def _shape(self) -> tuple[int, ...]:
        if is_collection(self.data):
            return len(self.data), self.data.shape[1]
        return self.data.shape if hasattr(self.data, "shape") else np.shape(self.data)


def with_computed_data(sets: list[Dataset]) -> list[Dataset]:
    """The Datasets, or copies in which Dask's collections are computed, each Dataset's together."""
    done = {}
    for own in dict.fromkeys(sets):
        if any(map(is_collection, parts := (own.data, own.label, own.weight))):
            done[own] = new = copy(own)
            new.data, new.label, new.weight = computed(*parts)
    return [done.get(own, own) for own in sets]
