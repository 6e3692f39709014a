"""Whatever a user passes as X, as a source. No value is looked at, and little is copied."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from breakeven.cuda.gpu import as_gpu_array, is_gpu_array
from breakeven.data.frames import frame_source
from breakeven.data.matrix import MatrixSource
from breakeven.data.source import Source
from breakeven.data.table import Table


def as_source(X: Any, may_hold_text: Any = None) -> Source:
    """`may_hold_text` lists the columns of an array of objects that need not be numbers."""
    if isinstance(X, Table):
        return X._source
    if isinstance(X, str | os.PathLike):
        raise TypeError(f"X is the path {str(X)!r}. Pass breakeven.read(path) to use a file.")
    if scipy.sparse.issparse(X):
        return MatrixSource(_canonical_csr(_checked(X)))
    if not isinstance(X, np.ndarray):
        if source := frame_source(X):
            return source
        if is_gpu_array(X):
            return MatrixSource(_checked(as_gpu_array(X)))
    array = _host_array(X)
    if array.dtype.kind not in "OUS" or array.ndim != 2:
        return MatrixSource(_checked(array))
    if may_hold_text is None:
        return MatrixSource(_numbers(array, range(array.shape[1])))
    return _with_text(np.asarray(X, object), may_hold_text)


def _host_array(X: Any) -> Any:
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        return np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    array = np.asarray(X)
    if array.dtype == object and array.ndim == 0:
        advice = " Call its collect() first." if hasattr(X, "collect") else ""
        raise TypeError(f"X must be an array, frame or Table; got {type(X).__name__}.{advice}")
    return array


def _with_text(array: Any, may_hold_text: Any) -> Source:
    positions = np.arange(array.shape[1])
    text = np.intersect1d(positions, may_hold_text)
    columns = list(_numbers(array, np.setdiff1d(positions, text)).T)
    for position in text:
        try:
            columns[position] = pa.array(array[:, position].tolist(), from_pandas=True)
        except pa.ArrowException as error:
            raise ValueError(f"Column {position} of X has no single type: {error}") from error
    return as_source(pa.table(columns, names=[str(position) for position in positions]))


def _numbers(array: Any, positions: Iterable[int]) -> Any:
    """Objects that are numbers are welcome; if one is not, say where it is."""
    converted = np.empty(array.shape, order="F")
    for position in positions:
        try:
            converted[:, position] = array[:, position]
        except (TypeError, ValueError) as error:
            raise type(error)(f"Expected numbers in column {position} of X: {error}") from error
    return converted


def _checked(array: Any) -> Any:
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.ndim != 2:
        # In scikit-learn's words, which tools built on it look for.
        raise ValueError(
            f"Expected 2D array, got {array.ndim}D array instead: X has shape {array.shape}. "
            "Reshape your data to one row a sample; X.reshape(-1, 1) makes a single feature."
        )
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Expected numbers, but X holds {array.dtype}.")
    return array


def _canonical_csr(matrix: Any) -> Any:
    csr = scipy.sparse.csr_array(matrix)
    # Kernels trust the indices. Summing duplicates works in place, so it needs a copy.
    if csr.nnz and not 0 <= csr.indices.min() <= csr.indices.max() < csr.shape[1]:
        raise ValueError("The sparse matrix X has a column index outside its shape.")
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr
