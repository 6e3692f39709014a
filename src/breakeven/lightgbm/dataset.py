"""LightGBM's `Dataset`."""

import os
from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse

from breakeven.boosting.export import as_lightgbm_name
from breakeven.compat.sklearn import safe_indexing
from breakeven.data.table import Table
from breakeven.data.targets import as_column, as_columns, as_numbers, as_weights
from breakeven.distributed.collections import compute_together, is_collection
from breakeven.lightgbm.errors import refuse, refuse_arguments, refuse_attribute
from breakeven.translation.parameters import group_sizes_of, query_starts_from_sizes
from breakeven.translation.spec import Rows
from breakeven.utils.arrays import HostArray
from breakeven.utils.pickling import pickled_by_stable_name

_FIELDS = "label", "weight", "init_score", "group", "position"


@pickled_by_stable_name
class Dataset:
    """Training or validation rows, with their labels and weights.

    A Dataset only holds what it is given. `train` does the binning.

    Parameters
    ----------
    data : array, frame, sparse matrix, GPU array, Table, or a list of arrays to stack
    label, weight : array-like
    group : array-like
        For ranking, the number of rows in each query.
    init_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        Raw predictions to start from. The model's own predictions do not include them.
    feature_name, categorical_feature : list or "auto"
        By default the names are a frame's, and its unordered categories and text are categorical.
    params : dict, optional
        These are defaults for the parameters of `train`.
    reference, free_raw_data
        These are accepted without effect. Validation rows always use the training rows' bins.
    position
        `train` refuses a Dataset that has this.
    """

    # Older pickles lack these attributes.
    group: Any = None
    init_score: Any = None
    position: Any = None
    reference: "Dataset | None" = None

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
        if isinstance(data, str | os.PathLike):
            refuse("a path as data. Pass breakeven.read(path), with the label apart")
        if isinstance(data, list) and data and getattr(data[0], "ndim", 1) == 2:
            data = np.vstack(data)
        self.data, self.label, self.weight, self.params = data, label, weight, dict(params or {})
        self.group, self.init_score, self.reference = group, init_score, reference
        self.feature_name, self.categorical_feature = feature_name, categorical_feature
        self.position, self.free_raw_data = position, free_raw_data

    def create_valid(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        params: dict[str, Any] | None = None,
        position: Any = None,
    ) -> "Dataset":
        return Dataset(
            data, label, self, weight, group, init_score, params=params, position=position
        )

    def subset(self, used_indices: Any, params: dict[str, Any] | None = None) -> "Dataset":
        """Return a Dataset of these rows, in ascending order."""
        (whole,), rows = compute_dask([self]), np.sort(np.asarray(used_indices, np.int64))
        part, data = copy(whole), whole.data
        data = data.tocsr() if scipy.sparse.issparse(data) else data
        is_indexed = isinstance(data, Table) or hasattr(data, "__cuda_array_interface__")
        part.data = data[rows] if is_indexed else safe_indexing(data, rows)
        fields = {name: whole._numbers(name) for name in ("label", "weight", "position")}
        for name, values in (fields | {"init_score": whole.get_init_score()}).items():
            setattr(part, name, None if values is None else values[rows])
        if (sizes := whole.get_group()) is not None:
            part.group = group_sizes_of(rows, sizes)
        part.params, part.reference = dict(params or self.params), self
        return part

    def construct(self) -> Self:
        """Check the fields against the data. Binning waits for `train`."""
        for name in _FIELDS:
            self.get_field(name)
        return self

    def num_data(self) -> int:
        return self._shape[0]

    def num_feature(self) -> int:
        return self._shape[1]

    def get_data(self) -> Any:
        return self.data

    def get_params(self) -> dict[str, Any]:
        return dict(self.params)

    def get_feature_name(self) -> list[str]:
        names = self.feature_name
        if isinstance(names, str):
            names = column_names(self.data)
        names = [f"Column_{i}" for i in range(self.num_feature())] if names is None else names
        return [as_lightgbm_name(str(name)) for name in names]

    def get_label(self) -> HostArray | None:
        """Return the labels as float32, as LightGBM does. Training uses all their digits."""
        return None if (labels := self._numbers("label")) is None else labels.astype(np.float32)

    def get_weight(self) -> HostArray | None:
        """Return the weights as float32, or None if all are 1."""
        weights = self._numbers("weight")
        return None if weights is None or (weights == 1).all() else weights.astype(np.float32)

    def get_position(self) -> HostArray | None:
        return None if (ids := self._numbers("position")) is None else ids.astype(np.int32)

    def get_init_score(self) -> HostArray | None:
        """Return the scores, with a column for each class if there are several."""
        if (scores := self.init_score) is None:
            return None
        if np.ndim(scores) == 1 and not len(scores) % (n_rows := self.num_data()):
            scores = np.asarray(scores).reshape(n_rows, -1, order="F")
        columns = as_columns(scores, "init_score", self.num_data(), "data")
        numbers = [as_numbers(column, "init_score") for column in columns]
        return np.stack(numbers, axis=1) if len(numbers) > 1 else numbers[0]

    def get_group(self) -> HostArray | None:
        if self.group is None:
            return None
        return as_column(self.group, "group", len(self.group), "group").astype(np.int32)

    def get_field(self, field_name: str) -> HostArray | None:
        """Return a field by its name. For "group", that is each query's first row."""
        if field_name not in _FIELDS:
            raise ValueError(f"field_name must be one of {_FIELDS}; got {field_name!r}.")
        values = getattr(self, f"get_{field_name}")()
        if field_name != "group" or values is None:
            return values
        return query_starts_from_sizes(values, self.num_data()).astype(np.int32)

    def set_field(self, field_name: str, data: Any) -> Self:
        if field_name not in _FIELDS:
            raise ValueError(f"field_name must be one of {_FIELDS}; got {field_name!r}.")
        setattr(self, field_name, data)
        return self

    def set_label(self, label: Any) -> Self:
        return self.set_field("label", label)

    def set_weight(self, weight: Any) -> Self:
        return self.set_field("weight", weight)

    def set_init_score(self, init_score: Any) -> Self:
        return self.set_field("init_score", init_score)

    def set_group(self, group: Any) -> Self:
        return self.set_field("group", group)

    def set_position(self, position: Any) -> Self:
        return self.set_field("position", position)

    def set_feature_name(self, feature_name: Any) -> Self:
        self.feature_name = feature_name
        return self

    def set_categorical_feature(self, categorical_feature: Any) -> Self:
        self.categorical_feature = categorical_feature
        return self

    def set_reference(self, reference: "Dataset") -> Self:
        self.reference = reference
        return self

    __getattr__ = refuse_attribute

    def _rows(self, n_outputs: int) -> Rows:
        refuse_arguments(position=self.position)
        if (y := self._numbers("label")) is None:
            raise ValueError("This Dataset has no label.")
        if (offset := self.get_init_score()) is not None:
            if offset.size != len(y) * n_outputs:
                raise ValueError(f"init_score needs {n_outputs} values for each row.")
            offset = offset.reshape(len(y), n_outputs)
        starts = None if (starts := self.get_field("group")) is None else starts.astype(np.int64)
        return Rows(self.data, y, self._weights(), offset, starts)

    def _numbers(self, name: str) -> HostArray | None:
        if (values := getattr(self, name)) is None:
            return None
        return as_numbers(as_column(values, name, self.num_data(), "data"), name)

    def _weights(self) -> HostArray | None:
        return as_weights(self.weight, "weight", self.num_data(), "data")

    def _raw_labels(self) -> HostArray:
        """An estimator's y, in its given type."""
        return as_column(self.label, "y", self.num_data(), "X")

    @property
    def _shape(self) -> tuple[int, ...]:
        if is_collection(self.data):
            return len(self.data), self.data.shape[1]
        return self.data.shape if hasattr(self.data, "shape") else np.asarray(self.data).shape


def column_names(data: Any) -> list[Any] | None:
    """A frame's names for its columns. An Arrow table's `columns` are the columns themselves."""
    names = data.column_names if isinstance(data, pa.Table) else getattr(data, "columns", None)
    return None if names is None else list(names)


def compute_dask(datasets: list[Dataset]) -> list[Dataset]:
    """Replace each Dataset that holds Dask collections by a copy that holds their values.

    A Dataset's data and fields are computed together, so that their rows stay aligned. A Dataset
    that is listed twice gets one copy, because `train` recognises its training set by identity.
    """
    copies, names = {}, ("data", *_FIELDS)
    for dataset in dict.fromkeys(datasets):
        if any(map(is_collection, fields := [getattr(dataset, name) for name in names])):
            copies[dataset] = copy(dataset)
            vars(copies[dataset]).update(zip(names, compute_together(*fields), strict=True))
    return [copies.get(dataset, dataset) for dataset in datasets]
