"""`as_source`, which turns whatever a user passes as X into a `Source`."""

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
from breakeven.utils.arrays import HostArray


def as_source(X: Any, text_columns: Any = None) -> Source:
    """Wrap X as a source, with as little copying as possible. NaN and infinity are not checked.

    If X is an array of objects or strings, all but its `text_columns` must convert to numbers.
    """
    if isinstance(X, Table):
        return X._source
    if isinstance(X, str | os.PathLike):
        raise TypeError(f"X is the path {str(X)!r}. Pass breakeven.read(path) to use a file.")
    if scipy.sparse.issparse(X):
        return MatrixSource(_canonical_csr(_check_matrix(X)))
    if not isinstance(X, np.ndarray):
        if source := frame_source(X):
            return source
        if is_gpu_array(X):
            return MatrixSource(_check_matrix(as_gpu_array(X)))
    array = _as_host_array(X)
    if array.dtype.kind not in "OUS" or array.ndim != 2:
        return MatrixSource(_check_matrix(array))
    if text_columns is None:
        return MatrixSource(_objects_to_floats(array, range(array.shape[1])))
    return _mixed_source(np.asarray(X, object), text_columns)


def _as_host_array(X: Any) -> HostArray:
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        return np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    if hasattr(X, "obsm"):  # NumPy would slowly take it for an endlessly nested sequence.
        raise TypeError("X is an AnnData. Pass its matrix, as in fit(adata.X).")
    array = np.asarray(X)
    if array.dtype == object and array.ndim == 0:
        advice = " Call its collect() first." if hasattr(X, "collect") else ""
        raise TypeError(f"X must be an array, frame or Table; got {type(X).__name__}.{advice}")
    return array


def _mixed_source(array: HostArray, text_columns: Any) -> Source:
    """An Arrow source for an array of objects. Arrow infers the type of each text column."""
    indices = np.arange(array.shape[1])
    text_columns = np.intersect1d(indices, text_columns)
    columns = list(_objects_to_floats(array, np.setdiff1d(indices, text_columns)).T)
    for index in text_columns:
        try:
            columns[index] = pa.array(array[:, index].tolist(), from_pandas=True)
        except pa.ArrowException as error:
            raise ValueError(f"Column {index} of X has no single type: {error}") from error
    return as_source(pa.table(columns, names=[str(index) for index in indices]))


def _objects_to_floats(array: HostArray, columns: Iterable[int]) -> HostArray:
    """Convert columns one by one, so that an error can name its column. Others are left unset."""
    floats = np.empty(array.shape, order="F")
    for index in columns:
        try:
            floats[:, index] = array[:, index]
        except (TypeError, ValueError) as error:
            raise type(error)(f"Expected numbers in column {index} of X: {error}") from error
    return floats


def _check_matrix(array: Any) -> Any:
    """Return `array` if it has two dimensions and holds real numbers."""
    # The first two messages use scikit-learn's wording, which tools built on it look for.
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {array.ndim}D array instead: X has shape {array.shape}. "
            "Reshape your data to one row a sample; X.reshape(-1, 1) makes a single feature."
        )
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Expected numbers, but X holds {array.dtype}.")
    return array


def _canonical_csr(matrix: Any) -> Any:
    """Convert to CSR with sorted, distinct column indices. Kernels use those unchecked."""
    csr = scipy.sparse.csr_array(matrix)
    if csr.nnz and not 0 <= csr.indices.min() <= csr.indices.max() < csr.shape[1]:
        raise ValueError("The sparse matrix X has a column index outside its shape.")
    if not csr.has_canonical_format:
        csr = csr.copy()  # `sum_duplicates` works in place, and must not change the user's matrix.
        csr.sum_duplicates()
    return csr
