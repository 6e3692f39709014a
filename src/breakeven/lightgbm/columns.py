"""Which columns LightGBM takes as categories, and which of a frame's it takes as their codes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from narwhals.dependencies import is_pandas_dataframe

from breakeven.data.dictionary import Dictionary, as_text
from breakeven.data.frames import pandas_column
from breakeven.data.inputs import as_source
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.parameters import as_list
from breakeven.trees.categories import Categories, categorical_columns, frame_kinds


class Columns(NamedTuple):
    categorical: list[int]
    # Of those that are split as their codes: the labels in that order, and the labels' kind.
    ordered: dict[int, pa.Array]
    kinds: dict[int, str]

    @classmethod
    def of(cls, training: Dataset, from_parameters: Any) -> "Columns":
        listed, data = _listed(training, from_parameters), training.data
        own = categorical_columns(as_source(data), "from_dtype") if hasattr(data, "columns") else []
        ordered = {}
        for column in own if is_pandas_dataframe(data) else ():
            dtype = data.dtypes.iloc[column]
            is_coded = getattr(dtype, "ordered", False) if listed is None else column not in listed
            if is_coded and len(getattr(dtype, "categories", ())):
                ordered[column] = pandas_column(column, data.iloc[:0, column]).dictionary
        kinds = frame_kinds(data, as_source(data[:0]), list(ordered)) if ordered else {}
        return cls(sorted({*own, *(listed or ())} - set(ordered)), ordered, kinds)

    def coded(self, data: Any) -> Any:
        if not (self.ordered and is_pandas_dataframe(data) and data.shape[1] > max(self.ordered)):
            return data
        data = data.copy(deep=False)
        for column, labels in self.ordered.items():
            name = f"column {data.columns[column]!r}"
            dictionary = Dictionary(as_text(labels, name).to_pylist(), name)
            values = pandas_column(column, data.iloc[:, column].astype("category"))
            codes = dictionary.codes(values).to_numpy(zero_copy_only=False)
            data.isetitem(column, codes.astype(np.float32))
        return data

    @property
    def categories(self) -> Categories:
        """A label's place among these is its code. An ensemble has only text in any order."""
        return {
            column: np.array(as_text(labels, f"column {column}").to_pylist(), object)
            for column, labels in self.ordered.items()
        }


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
