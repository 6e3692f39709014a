"""Data frames as sources: pandas, Polars, Arrow, and frames that live on a GPU."""

import re
from types import SimpleNamespace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from breakeven.cuda.gpu import as_gpu_array, is_gpu_array, start_gpu
from breakeven.data.matrix import MatrixSource
from breakeven.data.shards import MemoryShard, ShardedSource, index_columns
from breakeven.data.source import Source
from breakeven.utils.arrays import FLOAT32, FLOAT64, GpuArray, ceil_div


class _NotNumericError(ValueError):
    """A GPU frame has a column that is no array of real numbers."""


def frame_source(frame: Any) -> Source | None:
    """None if `frame` is no data frame."""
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
    return ShardedSource.of([MemoryShard(table)], "X")


def _from_pandas(frame: Any) -> Source:
    names = [str(name) for name in frame.columns.tolist()]
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) == 1 and isinstance(only := dtypes.pop(), np.dtype) and only.kind in "biuf":
        return MatrixSource(frame.to_numpy(), names)
    if names and hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return MatrixSource(frame.sparse.to_coo().tocsr(), names)
    columns = [pandas_column(name, series) for name, series in frame.items()]
    return _from_arrow(pa.table(columns, names=names))


def pandas_column(name: object, series: Any) -> pa.Array:
    if series.dtype in (FLOAT32, FLOAT64):
        return pa.array(series.to_numpy())  # Arrow would else search it, to make each NaN a null.
    if _is_cut(series):
        series = series.cat.rename_categories(_spell_interval)  # from `pandas.cut`
    try:
        return pa.array(series.sparse.to_dense() if hasattr(series, "sparse") else series)
    except pa.ArrowException as error:
        raise ValueError(f"Column {name!r} of X has no single real type: {error}") from error


def has_intervals(X: Any, column: int) -> bool:
    """Which a source has as text."""
    return nw.dependencies.is_pandas_dataframe(X) and _is_cut(X.iloc[:, column])


def _is_cut(series: Any) -> bool:
    return hasattr(series, "cat") and hasattr(series.cat.categories, "closed")


def _spell_interval(interval: Any) -> str:
    """(0.0, 1.0] as (0, 1], which is the same interval."""
    return re.sub(r"\.0\b", "", str(interval))


def _is_gpu_frame(frame: Any) -> bool:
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
    """Only its class can be asked: a series of text or categories raises for the interface."""
    return hasattr(type(values), "__cuda_array_interface__") and hasattr(values, "to_arrow")


def on_the_host(values: Any) -> Any:
    """cuDF's series as a NumPy array, and its frame as an Arrow table. Others pass through."""
    if _is_cudf_series(values):
        return np.asarray(pa.chunked_array([values.to_arrow()]))
    if hasattr(values, "to_arrow") and _is_gpu_frame(values):
        return pa.table([values[name].to_arrow() for name in values.columns], _names_of(values))
    return values


def _names_of(frame: Any) -> list[str]:
    return [str(name) for name in frame.columns]


def _from_gpu_frame(frame: Any) -> Source:
    """Join numeric columns where they are. A frame with any others is read on the host."""
    try:
        columns = [_gpu_column(name, frame[name]) for name in frame.columns]
    except _NotNumericError:
        if not hasattr(frame, "to_arrow"):
            raise
        return _from_arrow(on_the_host(frame))
    card = start_gpu(columns[0].device.id).cuda
    dtype = np.result_type(*{column.dtype for column in columns})
    with card.activate():
        matrix = card.xp.empty((len(columns[0]), len(columns)), dtype, order="F")
        for position, column in enumerate(columns):
            matrix[:, position] = column
    return MatrixSource(matrix, _names_of(frame))


def _gpu_column(name: object, column: Any) -> GpuArray:
    try:
        interface = dict(column.__cuda_array_interface__)
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        raise _NotNumericError(
            f"Column {name!r} of X is no GPU array of numbers: {error}"
        ) from error
    if (dtype := np.dtype(interface["typestr"])).kind not in "biuf":
        raise _NotNumericError(f"Column {name!r} of X holds {dtype}, not real numbers.")
    mask = interface.pop("mask", None)
    values = _view(interface, column)
    if mask is None:
        return values
    card = start_gpu(values.device.id).cuda
    with card.activate():
        filled = values.astype(values.dtype if values.dtype.kind == "f" else FLOAT64)
        filled[_nulls(column, mask, len(values), card.xp)] = np.nan
    return filled


def _nulls(column: Any, mask: Any, length: int, xp: Any) -> GpuArray:
    if hasattr(column, "isna"):  # A slice in cuDF shows its parent's mask, and not its offset.
        return _view(dict((nulls := column.isna()).__cuda_array_interface__), nulls)
    interface = dict(mask.__cuda_array_interface__)
    if interface["typestr"][1:] not in ("t1", "u1"):
        return _view(interface, mask) == 0
    # These are packed bits, as in Arrow.
    interface.update(typestr="|u1", shape=(ceil_div(length, 8),), strides=None)
    rows = xp.arange(length)
    return _view(interface, mask)[rows >> 3] >> (rows & 7) & 1 == 0


def _view(interface: dict[str, Any], owner: object) -> GpuArray:
    return as_gpu_array(SimpleNamespace(__cuda_array_interface__=interface, owner=owner))
