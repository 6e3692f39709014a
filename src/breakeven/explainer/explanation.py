"""Building a `shap.Explanation`, which holds the rows' own values beside their SHAP values."""

from typing import Any

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe

from breakeven.data.inputs import as_source
from breakeven.data.records import as_records, records_to_table
from breakeven.data.table import Table
from breakeven.data.transfer import to_host
from breakeven.explainer.dmatrix import as_table, is_dmatrix
from breakeven.utils.arrays import HostArray


def explanation_class() -> Any:
    try:
        from shap import Explanation
    except ModuleNotFoundError as error:
        raise ImportError(
            "Calling a TreeExplainer returns a shap.Explanation, so it needs the shap package. "
            "Install that, or call shap_values."
        ) from error
    return Explanation


def shown_rows(X: Any, names: list[str] | None, by_name: bool) -> tuple[Any, list[str] | None]:
    """Return X as shap's plots show it, with text as text, and the names of its columns.

    With `by_name`, X may have other columns too, in any order.
    """
    if is_dmatrix(X):
        X = as_table(X)
    if scipy.sparse.issparse(X):
        return X.toarray(), names  # It is no larger than its SHAP values, and the plots index it.
    if is_pandas_dataframe(X):
        X = X[names] if by_name else X
        return X.to_numpy(), list(map(str, X.columns))
    if names and (records := as_records(X)) is not None:
        X = records_to_table(records, names)
    table = X if isinstance(X, Table) else Table(as_source(X))
    if table._source.names is None:
        return to_host(X), names
    names = names if by_name and names else table.columns
    return _stack([table[name] for name in names]), names


def _stack(columns: list[HostArray]) -> HostArray:
    are_numbers = all(column.dtype.kind in "biuf" for column in columns)
    return np.column_stack(columns if are_numbers else [own.astype(object) for own in columns])
