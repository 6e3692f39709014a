"""`MatrixSource`: the source for NumPy arrays, memory maps, sparse matrices and GPU arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from breakeven.data.source import BLOCK_BYTES, Block, ColumnIndices, Source
from breakeven.utils.arrays import DType, HostArray, slices


@dataclass(eq=False)
class MatrixSource(Source):
    """One 2-D array or CSR matrix, or a subset of its rows and columns."""

    values: Any
    names: Sequence[str] | None = None
    origin: str = "X"
    # Subsets are applied block by block, since `values` may be a file larger than memory.
    rows: HostArray | None = None
    columns: HostArray | None = None

    def __post_init__(self) -> None:
        self.is_sparse = scipy.sparse.issparse(self.values)
        self.n_columns = self.values.shape[1] if self.columns is None else len(self.columns)
        if not (self.is_sparse or isinstance(self.values, np.ndarray)):
            self.gpu_index = self.values.device.id

    @property
    def n_rows(self) -> int:
        return self.values.shape[0] if self.rows is None else len(self.rows)

    @property
    def dtype(self) -> DType:
        return self.values.dtype.newbyteorder("=")

    @property
    def n_stored(self) -> int:
        if self.is_sparse:
            return self.values.nnz * self.n_rows // max(self.values.shape[0], 1)
        return super().n_stored

    @property
    def matrix(self) -> Any:
        return self.values if self.rows is None and self.columns is None else None

    def column_dtypes(self) -> list[DType]:
        return [self.dtype] * self.n_columns

    def select(self, columns: ColumnIndices) -> Source:
        names = None if self.names is None else [self.names[column] for column in columns]
        indices = np.asarray(columns, np.int64)
        if self.columns is not None:
            return replace(self, names=names, columns=self.columns[indices])
        if len(indices) and (np.diff(indices) == 1).all():
            view = self.values[:, int(indices[0]) : int(indices[-1]) + 1]
            return replace(self, names=names, values=view)
        if self.is_sparse:
            return replace(self, names=names, values=self.values[:, indices].sorted_indices())
        return replace(self, names=names, columns=indices)

    def take(self, rows: HostArray) -> Source:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def blocks(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        for rows in slices(self.n_rows, max_bytes * self.n_rows // max(self.n_bytes, 1)):
            if self.is_sparse and self.rows is None:
                values = _slice_csr_rows(self.values, rows)
            else:
                values = self.values[rows if self.rows is None else self.rows[rows]]
            yield Block(values if self.columns is None else values[:, self.columns], rows.start)


def _slice_csr_rows(matrix: Any, rows: slice) -> Any:
    """A faster `matrix[rows]`. SciPy's own slicing tests every value's column, twice."""
    indptr = matrix.indptr[rows.start : rows.stop + 1]
    stored = slice(indptr[0], indptr[-1])
    arrays = matrix.data[stored], matrix.indices[stored], indptr - indptr[0]
    return scipy.sparse.csr_array(arrays, (len(indptr) - 1, matrix.shape[1]))
