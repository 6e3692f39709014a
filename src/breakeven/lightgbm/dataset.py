"""LightGBM's `Dataset`."""

import os
from copy import copy
from typing import Any, Self

import numpy as np

from breakeven.data.targets import as_column, as_numbers, as_weights
from breakeven.distributed.collections import compute_together, is_collection
from breakeven.lightgbm.unsupported import refuse, refuse_arguments, refuse_attribute
from breakeven.utils.arrays import HostArray
from breakeven.utils.pickling import pickled_by_stable_name


@pickled_by_stable_name
class Dataset:
    """Training or validation rows, with their labels and weights.

    A Dataset only holds what it is given. `train` does the binning.

    Parameters
    ----------
    data : array, frame, sparse matrix, GPU array or Table
    label, weight : array-like
    feature_name, categorical_feature : list or "auto"
        By default the names are a frame's, and its unordered categories and text are categorical.
    params : dict, optional
        These are defaults for the parameters of `train`.
    reference, free_raw_data
        These are accepted without effect. Validation rows always use the training rows' bins.
    group, init_score, position
        These are refused.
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
        refuse_arguments(group=group, init_score=init_score, position=position)
        if isinstance(data, str | os.PathLike):
            refuse("a path as data. Pass breakeven.read(path), with the label apart")
        self.data, self.label, self.weight, self.params = data, label, weight, params or {}
        self.feature_name, self.categorical_feature = feature_name, categorical_feature

    def create_valid(self, data: Any, label: Any = None, weight: Any = None) -> "Dataset":
        return Dataset(data, label, weight=weight)

    def construct(self) -> Self:
        """Do nothing, since binning waits for `train`."""
        return self

    def num_data(self) -> int:
        return self._shape[0]

    def num_feature(self) -> int:
        return self._shape[1]

    def get_label(self) -> HostArray:
        if self.label is None:
            raise ValueError("This Dataset has no label.")
        return as_numbers(self._raw_labels("label", "data"), "label")

    def get_weight(self) -> HostArray | None:
        return as_weights(self.weight, "weight", self.num_data(), "data")

    def set_label(self, label: Any) -> Self:
        self.label = label
        return self

    def set_weight(self, weight: Any) -> Self:
        self.weight = weight
        return self

    __getattr__ = refuse_attribute

    def _raw_labels(self, name: str = "y", data_name: str = "X") -> HostArray:
        """The labels in their given type. Errors call them `name`, and the data `data_name`."""
        return as_column(self.label, name, self.num_data(), data_name)

    @property
    def _shape(self) -> tuple[int, ...]:
        if is_collection(self.data):
            return len(self.data), self.data.shape[1]
        return self.data.shape if hasattr(self.data, "shape") else np.shape(self.data)


def compute_dask(datasets: list[Dataset]) -> list[Dataset]:
    """Replace each Dataset that holds Dask collections by a copy that holds their values.

    A Dataset's data, label and weight are computed together, so that their rows stay aligned. A
    Dataset that is listed twice gets one copy, because `train` recognises its training set by
    identity.
    """
    copies = {}
    for dataset in dict.fromkeys(datasets):
        if any(map(is_collection, fields := (dataset.data, dataset.label, dataset.weight))):
            copies[dataset] = new = copy(dataset)
            new.data, new.label, new.weight = compute_together(*fields)
    return [copies.get(dataset, dataset) for dataset in datasets]
