"""`Source`, the internal form of every input, and the `Block`s that it yields."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from breakeven.utils.arrays import DType, HostArray

BLOCK_BYTES = 256 << 20

ColumnIndices: TypeAlias = range | Sequence[int]


class Block(NamedTuple):
    """A rectangle of a source's cells, and its position in the source."""

    values: Any  # A host or GPU array, a SciPy sparse matrix, or `ChunkedColumns`.
    first_row: int
    first_column: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.values.shape[0])

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + self.values.shape[1])


class Source(ABC):
    """A table that can be read in blocks, any number of times.

    `select` and `take` are lazy: they return another source and read nothing. Users see a source
    only through `Table`.
    """

    names: Sequence[str] | None
    n_columns: int
    origin = "X"  # What error messages call the source.
    is_file = False
    is_sparse = False
    has_resident_blocks = False  # Whether its blocks are views of several arrays in memory.
    gpu_index: int | None = None  # The GPU that holds the values, or None for the host.

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @property
    @abstractmethod
    def dtype(self) -> DType:
        """The columns' common type, ignoring nulls. Raises ValueError if one is not numeric."""

    @abstractmethod
    def column_dtypes(self) -> list[DType]:
        """The type that each column has when it is read alone, as `Table.dtypes` reports it."""

    @abstractmethod
    def select(self, columns: ColumnIndices) -> "Source":
        """A source of the given columns, in the given order."""

    @abstractmethod
    def take(self, rows: HostArray) -> "Source":
        """A source of the given rows, in the given order. Its blocks number them from 0."""

    @abstractmethod
    def blocks(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """Yield all rows in order, in non-empty blocks of whole rows."""

    def tiles(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        """Yield every cell once, in whichever rectangles are fastest to read."""
        return self.blocks(max_bytes)

    @property
    def matrix(self) -> Any:
        """The array or sparse matrix that holds the whole source, or None if there is none."""
        return None

    @property
    def is_sparse_matrix(self) -> bool:
        return self.is_sparse and self.matrix is not None

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    @property
    def n_stored(self) -> int:
        """The number of stored values. For a subset of a sparse source, it is an estimate."""
        return self.n_rows * self.n_columns

    @property
    def n_bytes(self) -> int:
        """The size of the stored values, with a 4-byte column index for each sparse one."""
        return self.n_stored * (self.dtype.itemsize + (4 if self.is_sparse else 0))

    def describe_column(self, index: int) -> str:
        """A phrase for error messages, such as "column 'age' of X"."""
        name = int(index) if self.names is None else self.names[index]
        return f"column {name!r} of {self.origin}"
