"""Which columns LightGBM takes as categories, and which of a frame's it takes as their codes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from narwhals.dependencies import is_pandas_dataframe

from breakeven.data.inputs import as_source
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.parameters import as_list
from breakeven.runtime.arrays import FLOAT64
from breakeven.trees.categories import Categories, categorical_columns, label_kind


class Columns(NamedTuple):
    categorical: list[int]
    ordered: dict[int, list[Any]]  # the labels of those that are split as their codes

    @classmethod
    def of(cls, training: Dataset, from_parameters: Any) -> "Columns":
        listed, data = _listed(training, from_parameters), training.data
        header = getattr(data, "_meta", data)  # A Dask frame's.
        own = (
            categorical_columns(as_source(header), "from_dtype")
            if hasattr(header, "columns")
            else []
        )
        ordered = {}
        for column in own if is_pandas_dataframe(data) else ():
            dtype = data.dtypes.iloc[column]
            is_coded = getattr(dtype, "ordered", False) if listed is None else column not in listed
            if is_coded and hasattr(dtype, "categories") and _keeps_its_order(dtype.categories):
                ordered[column] = dtype.categories.tolist()
        return cls(sorted({*own, *(listed or ())} - set(ordered)), ordered)

    def coded(self, data: Any) -> Any:
        if not (self.ordered and is_pandas_dataframe(data) and data.shape[1] > max(self.ordered)):
            return data
        data = data.copy(deep=False)
        for column, labels in self.ordered.items():
            codes = data.iloc[:, column].astype("category").cat.set_categories(labels).cat.codes
            data.isetitem(column, np.where(codes < 0, np.nan, codes).astype(np.float32))
        return data

    @property
    def kinds(self) -> dict[int, str]:
        return {column: label_kind(pa.array(own).type) for column, own in self.ordered.items()}

    @property
    def categories(self) -> Categories:
        """A label's place among these is its code."""
        return {
            column: np.array(self.ordered[column], object if kind == "text" else FLOAT64)
            for column, kind in self.kinds.items()
        }


def _keeps_its_order(labels: Any) -> bool:
    """An ensemble has text in any order, and numbers only ascending."""
    is_rising = labels.dtype.kind in "biuf" and labels.is_monotonic_increasing
    return len(labels) > 0 and (is_rising or labels.inferred_type == "string")


def _listed(training: Dataset, from_parameters: Any) -> set[int] | None:
    listed, names = training.categorical_feature, training.feature_name
    if isinstance(names, str):
        names = getattr(training.data, "columns", ())
    elif len(names) != (n_columns := training.num_feature()):
        raise ValueError(f"feature_name has {len(names)} names for {n_columns} columns.")
    if isinstance(listed, str) and listed == "auto":
        listed = from_parameters
    if listed is None:
        return None
    if isinstance(listed, str):
        items = as_list(listed.removeprefix("name:"))
        listed = [int(item) if item.isdigit() else item for item in items]
    places = {name: place for place, name in enumerate(names)}
    if unknown := [own for own in listed if isinstance(own, str) and own not in places]:
        raise ValueError(f"categorical_feature has {unknown}, which are no column's names.")
    return {places[own] if isinstance(own, str) else int(own) for own in listed}
