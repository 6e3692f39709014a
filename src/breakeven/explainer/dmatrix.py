"""Reading a DMatrix, of XGBoost's or of ours, back into the table that it was made from."""

from typing import Any

import numpy as np
import pyarrow as pa

from breakeven.xgboost.inputs import with_nan


def is_dmatrix(X: Any) -> bool:
    return hasattr(X, "get_data") and hasattr(X, "num_row")


def labels_of(dmatrix: Any) -> dict[int, pa.Array]:
    """The labels of each column of codes that has any. Before 3.1, XGBoost kept none."""
    if "c" not in (dmatrix.feature_types or ()) or not hasattr(dmatrix, "get_categories"):
        return {}
    categories = dmatrix.get_categories(export_to_arrow=True)
    arrays = enumerate([] if categories.empty() else categories.to_arrow())
    return {column: labels for column, (_, labels) in arrays if labels is not None}


def as_table(dmatrix: Any) -> Any:
    """Return an Arrow table with the labels in place of their codes, or without names an array."""
    values = with_nan(dmatrix.get_data())
    if not dmatrix.feature_names:
        return values
    columns = [pa.array(column, from_pandas=True) for column in np.asfortranarray(values).T]
    for index, labels in labels_of(dmatrix).items():
        columns[index] = pa.DictionaryArray.from_arrays(columns[index].cast(pa.int32()), labels)
    return pa.table(columns, dmatrix.feature_names)
