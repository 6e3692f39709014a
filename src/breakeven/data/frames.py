"""Data frames as sources: pandas, Polars, Arrow, and GPU frames such as cuDF's."""

import re
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from breakeven.cuda.gpu import as_gpu_array, is_gpu_array
from breakeven.data.fragments import FragmentedSource, InMemoryFragment, index_columns
from breakeven.data.gpu_columns import GpuColumn, NotNumericError, stack
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.utils.arrays import FLOAT32, FLOAT64


def frame_source(frame: Any) -> Source | None:
    """The source for a data frame, or None if `frame` is not one."""
    if nw.dependencies.is_pandas_dataframe(frame):
        return _from_pandas(frame)
    if _is_gpu_frame(frame):
        return _from_gpu_frame(frame)
    if nw.dependencies.is_polars_dataframe(frame):
        return _from_arrow(frame.to_arrow())
    if isinstance(frame, pa.RecordBatchReader):
        return _from_arrow(frame.read_all())
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
        return _from_arrow(frame if isinstance(frame, pa.Table) else pa.table(frame))
    return None


def _from_arrow(table: pa.Table) -> Source:
    if index := index_columns(table.schema):
        table = table.drop_columns(index)
    return FragmentedSource.from_fragments([InMemoryFragment(table)], "X")


def _from_pandas(frame: Any) -> Source:
    """A frame of one numeric dtype, or a sparse one, is a matrix. Any other goes through Arrow."""
    names = [str(name) for name in frame.columns.tolist()]
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) == 1 and isinstance(only := dtypes.pop(), np.dtype) and only.kind in "biuf":
        return MatrixSource(frame.to_numpy(), names)
    if names and hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return MatrixSource(frame.sparse.to_coo().tocsr(), names)
    columns = [series_to_arrow(name, series) for name, series in frame.items()]
    return _from_arrow(pa.table(columns, names=names))


def series_to_arrow(name: object, series: Any) -> pa.Array:
    """Convert a pandas column. The intervals that `pandas.cut` makes become text."""
    if isinstance(series.dtype, np.dtype) and series.dtype in (FLOAT32, FLOAT64):
        return pa.array(series.to_numpy())  # Given a Series, Arrow would scan it for NaN.
    if _has_interval_categories(series.dtype):
        series = series.cat.rename_categories(_format_interval)
    try:
        return pa.array(series.sparse.to_dense() if hasattr(series.dtype, "fill_value") else series)
    except pa.ArrowException as error:
        raise ValueError(f"Column {name!r} of X has no single real type: {error}") from error


def interval_columns(X: Any) -> set[int]:
    """If X is a pandas frame, its columns of intervals, which its source has as text."""
    dtypes = X.dtypes.tolist() if nw.dependencies.is_pandas_dataframe(X) else ()
    return {column for column, dtype in enumerate(dtypes) if _has_interval_categories(dtype)}


def _has_interval_categories(dtype: Any) -> bool:
    return hasattr(getattr(dtype, "categories", None), "closed")


def _format_interval(interval: Any) -> str:
    """Spell (0.0, 1.0] as (0, 1], so that integer and float bounds give the same category."""
    return re.sub(r"\.0\b", "", str(interval))


def _is_gpu_frame(frame: Any) -> bool:
    """Whether this is cuDF's frame, or any other with named columns that are GPU arrays."""
    if nw.dependencies.is_cudf_dataframe(frame):
        return True
    has_columns = hasattr(frame, "__len__") and hasattr(frame, "columns")
    if not has_columns or nw.dependencies.is_into_dataframe(frame):  # The second test is slow.
        return False
    names = list(frame.columns)
    if not (names and isinstance(names[0], str | int)):
        return False
    return _is_cudf_series(first := frame[names[0]]) or is_gpu_array(first)


def _is_cudf_series(values: Any) -> bool:
    # The class is asked, since the property raises on a series of text or categories.
    return hasattr(type(values), "__cuda_array_interface__") and hasattr(values, "to_arrow")


def cudf_to_host(values: Any) -> Any:
    """Copy a cuDF series to NumPy, or a cuDF frame to Arrow. Anything else is returned as it is."""
    if _is_cudf_series(values):
        return np.asarray(pa.chunked_array([values.to_arrow()]))
    if hasattr(values, "to_arrow") and _is_gpu_frame(values):
        return pa.table([values[name].to_arrow() for name in values.columns], _column_names(values))
    return values


def _column_names(frame: Any) -> list[str]:
    return [str(name) for name in frame.columns]


def _from_gpu_frame(frame: Any) -> Source:
    """Stack numeric columns on their GPU. A frame with any other column is read on the host."""
    if _is_cudf_matrix(frame):
        return MatrixSource(as_gpu_array(frame.to_cupy()), _column_names(frame))
    try:
        columns = [GpuColumn.of(name, frame[name]) for name in frame.columns]
    except NotNumericError:
        if not hasattr(frame, "to_arrow"):
            raise
        return _from_arrow(cudf_to_host(frame))
    return MatrixSource(stack(columns), _column_names(frame))


def _is_cudf_matrix(frame: Any) -> bool:
    """Whether cuDF can stack the columns in one call. Making a series of each takes far longer."""
    if not hasattr(frame, "to_pylibcudf") or len(dtypes := set(frame.dtypes)) != 1:
        return False
    is_numeric = isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf"
    return is_numeric and not any(c.null_count() for c in frame.to_pylibcudf()[0].columns())
