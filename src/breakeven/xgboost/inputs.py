"""Reading input as XGBoost sees it: float32, with NaN for missing and codes for categories."""

import json
import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import parse_qs

import narwhals as nw
import numpy as np
import pyarrow as pa
import scipy.sparse
import sklearn

from breakeven.cuda.gpu import array_module
from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import numeric_dtype
from breakeven.data.files.plink.alignment import refuse_genotypes
from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.data.targets import as_columns
from breakeven.data.transfer import to_host
from breakeven.utils.arrays import FLOAT32, DType, HostArray
from breakeven.utils.atomic_file import atomic_write
from breakeven.xgboost.columns import CATEGORICAL, Columns
from breakeven.xgboost.errors import refuse

# A matrix, its columns, and any arguments of `DMatrix` that came with it, such as the labels.
Input: TypeAlias = tuple[Any, Columns, dict[str, Any]]

_TYPE_OF_KIND = {"b": "i", "i": "int", "u": "int", "f": "float"}
_CSR_PARTS = "data", "indices", "indptr"


class DataIter(ABC):
    """A source of batches. They are all read into memory, so the arguments have no effect."""

    def __init__(
        self,
        cache_prefix: str | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix, self.on_host = cache_prefix, on_host

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Call `input_data(data=..., label=...)` with a batch. Return False if there is none."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first batch."""


def read_input(data: Any, missing: float | None, copy: bool) -> Input:
    if isinstance(data, DataIter):
        return _join_batches(data, missing)
    if not isinstance(data, str | os.PathLike):
        return *_read_matrix(data, missing, copy), {}
    path, _, query = os.fspath(data).partition("?")
    if parse_qs(query.partition("#")[0]).get("format") == ["libsvm"]:
        is_from_one = parse_qs(query).get("indexing_mode") == ["1"]
        X, y, qid = sklearn.datasets.load_svmlight_file(
            path, zero_based=not is_from_one, query_id=True
        )
        return *_read_matrix(X, missing, copy=False), {"label": y, "qid": qid if len(qid) else None}
    if query or (Path(path).exists() and not zipfile.is_zipfile(path)):
        refuse(
            "files other than LIBSVM's and those of its own save_binary. Pass breakeven.read(path)"
        )
    return _read_buffer(Path(path))


def write_buffer(path: Path, matrix: Any, columns: Columns, fields: dict[str, HostArray]) -> None:
    """Write NumPy's archive of the fields, the matrix or its CSR parts, and the columns as JSON."""
    is_sparse = scipy.sparse.issparse(matrix)
    parts = (
        {name: getattr(matrix, name) for name in _CSR_PARTS}
        if is_sparse
        else {"data": to_host(matrix)}
    )
    arrays: dict[str, Any] = fields | parts | {"columns": json.dumps(asdict(columns))}
    with atomic_write(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def _read_buffer(path: Path) -> Input:
    with np.load(path) as archive:
        fields = dict(archive)
    described = json.loads(fields.pop("columns").item())
    for key in ("labels", "label_dtypes"):
        described[key] = {int(column): own for column, own in described[key].items()}
    columns, parts = (
        Columns(**described),
        [fields.pop(n) for n in _CSR_PARTS if n in fields],
    )
    if len(parts) == 1:
        return parts[0], columns, fields
    matrix = scipy.sparse.csr_array(tuple(parts), (len(parts[2]) - 1, columns.count))
    matrix.check_format()
    return matrix, columns, fields


def _join_batches(source: DataIter, missing: float | None) -> Input:
    """Stack the batches. Their categories get the codes of the first batch that has them."""
    matrices, batches, joined = [], list[dict[str, Any]](), list[Columns]()

    def add(*positional: Any, data: Any = None, **fields: Any) -> None:
        if positional:
            raise TypeError("Keyword arguments are required, as in input_data(data=X, label=y).")
        matrix, own = _read_matrix(data, missing, copy=True)  # The source may reuse its buffer.
        joined[:] = [joined[0].including(own) if joined else own]
        matrices.append(joined[0].recode(matrix, own))
        given = {name: value for name, value in fields.items() if value is not None}
        batches.append(
            {
                name: value
                if name.startswith("feature_")
                else np.stack(as_columns(value, name, len(value), name), axis=1)
                for name, value in given.items()
            }
        )

    source.reset()
    while source.next(add):
        pass
    source.reset()
    if not matrices:
        raise ValueError("The DataIter must give at least 1 batch.")
    fields = {
        name: first
        if name.startswith("feature_")
        else np.concatenate([batch[name] for batch in batches])
        for name, first in batches[0].items()
    }
    if all(map(scipy.sparse.issparse, matrices)):
        return scipy.sparse.vstack(matrices, "csr"), joined[0], fields
    dense = [with_nan(own) if scipy.sparse.issparse(own) else own for own in matrices]
    return array_module(dense[0]).vstack(dense), joined[0], fields


def with_nan(matrix: Any) -> HostArray:
    dense, stored = np.full(matrix.shape, np.nan, FLOAT32), matrix.tocoo()
    dense[stored.coords] = stored.data
    return dense


def _read_matrix(data: Any, missing: float | None, copy: bool) -> tuple[Any, Columns]:
    """Convert any input. The result is sparse if that was, and on the GPU if that was."""
    source, has_marker = (
        as_source(_as_two_dimensional(data)),
        not (missing is None or np.isnan(missing)),
    )
    refuse_genotypes(source, "An XGBoost model")
    columns = Columns(source.n_columns, None if source.names is None else list(source.names))
    if isinstance(source, ArrowSource):
        matrix, columns = _read_table(source, columns)
    else:
        matrix = _numeric_matrix(source, copy or has_marker)
        if source.names is not None:
            columns = replace(columns, types=list(map(_type_of, source.column_dtypes())))
    if not has_marker:
        return matrix, columns
    values = matrix.data if scipy.sparse.issparse(matrix) else matrix
    array_module(values).copyto(values, np.nan, where=values == np.float32(missing))
    return matrix, columns


def _as_two_dimensional(data: Any) -> Any:
    if nw.dependencies.is_into_series(data) and hasattr(data, "to_frame"):
        return data.to_frame()
    if nw.dependencies.is_polars_lazyframe(data):
        return data.collect()
    if isinstance(data, np.ndarray) and data.dtype.kind in "SU":
        raise ValueError(f"The data must be numbers, and this array has the dtype {data.dtype}.")
    return data


def _numeric_matrix(source: Source, copy: bool) -> Any:
    matrix = source.matrix
    if matrix is None:
        on_gpu = source.gpu_index is not None
        matrix = (
            Table(source).to_device(f"cuda:{source.gpu_index}")
            if on_gpu
            else Table(source).to_numpy()
        )
    with np.errstate(over="ignore"):
        return matrix.astype(FLOAT32, copy=copy)


def _read_table(source: ArrowSource, columns: Columns) -> tuple[HostArray, Columns]:
    tables = list(source.tables(max(source.n_rows, 1))) if source.n_rows else []
    matrix, types, labels = np.empty(source.shape, FLOAT32, order="F"), [], {}
    whole = (
        pa.concat_tables(tables).columns
        if tables
        else [pa.chunked_array([], t) for t in source.types]
    )
    for index, column in enumerate(whole):
        if pa.types.is_dictionary(column.type):
            coded = column.unify_dictionaries().combine_chunks()
            if pa.types.is_floating(coded.dictionary.type):
                raise ValueError(
                    f"The categories of {source.describe_column(index)} have a floating point "
                    "dtype, and XGBoost takes text or integers."
                )
            labels[index], values, kind = coded.dictionary, coded.indices, CATEGORICAL
        elif (dtype := numeric_dtype(column.type)) is not None:
            values, kind = column, _type_of(dtype)
        else:
            raise ValueError(
                "DataFrame.dtypes for data must be int, float, bool or category, and "
                f"{source.describe_column(index)} is {column.type}. Use astype('category')."
            )
        matrix[:, index] = values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        types.append(kind)
    return matrix, replace(columns, types=types).with_labels(labels)


def _type_of(dtype: DType) -> str:
    return _TYPE_OF_KIND[dtype.kind]
