"""What every input becomes: a `Source` of blocks. `Table` is its public face."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from breakeven.utils.arrays import FLOAT32, FLOAT64, DType, HostArray

BLOCK_BYTES = 256 << 20

Positions: TypeAlias = range | Sequence[int]


class Block(NamedTuple):
    """A rectangle of a source: a host or GPU array, a sparse matrix, or `Columns`."""

    values: Any
    first_row: int
    first_column: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.values.shape[0])

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + self.values.shape[1])


class Source(ABC):
    """A table that can be read any number of times. Selecting from it reads nothing."""

    names: Sequence[str] | None
    n_columns: int
    origin = "X"  # How error messages refer to it.
    is_file = False
    is_sparse = False
    is_in_parts = False  # Whether its blocks are views of arrays that are in memory already.
    gpu_index: int | None = None

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @property
    @abstractmethod
    def dtype(self) -> DType:
        """The type that holds every column, nulls aside. Raises if a column is not numeric."""

    @abstractmethod
    def column_dtypes(self) -> list[DType]:
        """What `Table.dtypes` reports."""

    @abstractmethod
    def select(self, columns: Positions) -> "Source": ...

    @abstractmethod
    def take(self, rows: HostArray) -> "Source":
        """These rows, in this order. Blocks count their rows from the start of the subset."""

    @abstractmethod
    def blocks(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """Whole rows, in order, in bounded memory. No block is empty."""

    def pieces(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """Every cell once, in whichever rectangles are quickest to read."""
        return self.blocks(max_bytes)

    @property
    def matrix(self) -> Any:
        """The whole source as one array or sparse matrix, if it already is one; else None."""
        return None

    @property
    def is_sparse_matrix(self) -> bool:
        return self.is_sparse and self.matrix is not None

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    @property
    def n_stored(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def n_bytes(self) -> int:
        return self.n_stored * (self.dtype.itemsize + (4 if self.is_sparse else 0))

    def describe_column(self, position: int) -> str:
        name = int(position) if self.names is None else self.names[position]
        return f"column {name!r} of {self.origin}"


def float_dtype(dtype: DType) -> DType:
    """The type of results computed from `dtype`. As in scikit-learn, only float32 stays narrow."""
    return FLOAT32 if dtype == FLOAT32 else FLOAT64


def exact_float(dtype: DType) -> DType:
    """The narrower float type that holds every value of `dtype`."""
    return FLOAT32 if np.can_cast(dtype, FLOAT32) else FLOAT64
