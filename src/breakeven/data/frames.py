"""Data frames as sources: pandas, Polars, Arrow, and frames that live on a GPU."""

import re
from types import SimpleNamespace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from breakeven.data.matrix import MatrixSource
from breakeven.data.shards import MemoryShard, ShardedSource
from breakeven.data.source import Source
from breakeven.runtime.arrays import FLOAT32, FLOAT64, GpuArray, ceil_div
from breakeven.runtime.gpu import as_gpu_array, is_gpu_array, start_gpu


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
    return ShardedSource.of([MemoryShard(table)], "X")


def _from_pandas(frame: Any) -> Source:
    names = [str(name) for name in frame.columns.tolist()]
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) == 1 and isinstance(only := dtypes.pop(), np.dtype) and only.kind in "biuf":
        return MatrixSource(frame.to_numpy(), names)
    if names and hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return MatrixSource(frame.sparse.to_coo().tocsr(), names)
    columns = [_pandas_column(name, series) for name, series in frame.items()]
    return _from_arrow(pa.table(columns, names=names))


def _pandas_column(name: object, series: Any) -> pa.Array:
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
    return bool(names) and isinstance(names[0], str | int) and is_gpu_array(frame[names[0]])


def _from_gpu_frame(frame: Any) -> Source:
    """Join the columns where they are. Nothing crosses the bus."""
    columns = [_gpu_column(name, frame[name]) for name in frame.columns]
    card = start_gpu(columns[0].device.id).card
    dtype = np.result_type(*{column.dtype for column in columns})
    with card.activate():
        matrix = card.xp.empty((len(columns[0]), len(columns)), dtype, order="F")
        for position, column in enumerate(columns):
            matrix[:, position] = column
    return MatrixSource(matrix, [str(name) for name in frame.columns])


def _gpu_column(name: object, column: Any) -> GpuArray:
    try:
        interface = dict(column.__cuda_array_interface__)
    except (AttributeError, NotImplementedError, TypeError) as error:
        raise ValueError(f"Column {name!r} of X is not a GPU array of numbers: {error}") from error
    mask = interface.pop("mask", None)
    values = _view(interface, column)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"Column {name!r} of X holds {values.dtype}, not real numbers.")
    if mask is None:
        return values
    card = start_gpu(values.device.id).card
    with card.activate():
        filled = values.astype(values.dtype if values.dtype.kind == "f" else FLOAT64)
        filled[_validity(mask, len(values), card.xp) == 0] = np.nan
    return filled


def _validity(mask: Any, length: int, xp: Any) -> GpuArray:
    interface = dict(mask.__cuda_array_interface__)
    if interface["typestr"][1] != "t":
        return _view(interface, mask)
    # cuDF's masks are bit fields, which CuPy has no type for.
    interface.update(typestr="|u1", shape=(ceil_div(length, 8),), strides=None)
    rows = xp.arange(length)
    return _view(interface, mask)[rows >> 3] >> (rows & 7) & 1


def _view(interface: dict[str, Any], owner: object) -> GpuArray:
    return as_gpu_array(SimpleNamespace(__cuda_array_interface__=interface, owner=owner))
