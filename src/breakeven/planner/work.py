"""The units of the cost model: a call's work, counted in operations."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import ClassVar, NamedTuple, Self, TypeAlias

from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import float_dtype
from breakeven.data.source import Source
from breakeven.utils.arrays import FLOAT64, DType


class Bound(Enum):
    """The resource that limits an operation on a GPU, as in "memory-bound".

    It decides how the operation's time scales to another card. Plans print the values.
    """

    ARITHMETIC = "the GPU's arithmetic"
    FLOAT64 = "the GPU's float64 arithmetic"
    MIXED = "the GPU's arithmetic, some of it in float64"
    MEMORY = "the GPU's memory bandwidth"
    LATENCY = "the wait for one small step after another, with most of the GPU idle"
    BUS = "the bus to the GPU"


@dataclass(frozen=True, eq=False)
class Operation:
    """A unit of work, such as binning one cell, with its seconds on the reference machine.

    The time has three parts. On the CPU, a unit follows Amdahl's law. On a GPU it depends on
    `bound`:

    ==========================  ===================================
    a call on the CPU           ``parallel / threads + serial``
    on a GPU, without a bound   the same, since it stays on the host
    on a GPU, `Bound.BUS`       the same plus ``gpu``
    on a GPU, any other bound   ``gpu``
    ==========================  ===================================

    Calling an operation counts it: ``BINNED_CELL(10**6, 4)`` is a million cells, which can keep
    up to four threads busy.
    """

    name: str  # Plans print it after "the time goes to", and profiles use it as a key.
    parallel: float = 0.0
    serial: float = 0.0
    gpu: float = 0.0
    bound: Bound | None = None

    registry: ClassVar[dict[str, "Operation"]] = {}

    def __post_init__(self) -> None:
        assert self.registry.setdefault(self.name, self) is self, "Operation names must be unique."

    def __call__(self, n_units: float, max_threads: float = math.inf) -> "Amount":
        return Amount(self, n_units, max_threads)


class Amount(NamedTuple):
    """A number of units of one operation, and the most CPU threads that they can keep busy."""

    operation: Operation
    n_units: float
    max_threads: float


# The amounts of each phase of a call. The names are those that the call's `Report` uses.
Phases: TypeAlias = dict[str, list[Amount]]


class Work(NamedTuple):
    """The operations of a call, and the memory that it takes on its device."""

    phases: Phases
    min_bytes: float = 0  # The call cannot run with less.
    optional_bytes: float = 0  # The call also uses these if they are free, as for a cache.


def repeat(times: float, amounts: Iterable[Amount]) -> list[Amount]:
    """Multiply each amount by `times`, which may be a fraction."""
    return [operation(times * n_units, max_threads) for operation, n_units, max_threads in amounts]


class SampledValues(NamedTuple):
    """What the values of a tree model's training data mean for its work. See sampling.py."""

    n_categorical: int = 0  # columns
    n_categories: float = 0  # of all those columns, up to a byte's worth each
    n_wide: float = 0  # the columns with more categories than that
    bin_fraction: float = 1  # of a histogram's bins, that numeric columns use
    impurity: float = 1  # the chance that two rows' targets differ


@dataclass(frozen=True)
class DataSummary:
    """All that the planner knows of an input: its size and location, and perhaps a sample."""

    n_rows: int
    n_columns: int
    n_stored: int  # This is every cell, unless the input is sparse.
    n_bytes: int
    dtype: DType  # This is the float type of the results, not the type of the input.
    is_file: bool = False
    is_sparse: bool = False
    gpu_index: int | None = None  # None means that the input is on the host.
    is_columnar: bool = False  # Arrow's columns must first be gathered into a matrix.
    values: SampledValues = SampledValues()  # noqa: RUF009 (a tuple)
    is_packed: bool = False  # Whether the call reads genotypes at two bits each.

    @classmethod
    def from_source(cls, source: Source) -> Self:
        sizes = *source.shape, source.n_stored, source.n_bytes
        storage = (
            source.is_file,
            source.is_sparse,
            source.gpu_index,
            isinstance(source, ArrowSource),
        )
        return cls(*sizes, float_dtype(source.dtype), *storage)

    @classmethod
    def from_shape(cls, n_rows: int, n_columns: int, dtype: DType = FLOAT64) -> Self:
        """Describe a dense array on the host."""
        n_cells = n_rows * n_columns
        return cls(n_rows, n_columns, n_cells, n_cells * dtype.itemsize, float_dtype(dtype))

    @property
    def n_cells(self) -> int:
        return self.n_rows * self.n_columns

    def with_rows(self, n_rows: int) -> Self:
        """Describe the same kind of input with another number of rows."""
        n_stored, n_bytes = (size * n_rows // self.n_rows for size in (self.n_stored, self.n_bytes))
        return replace(self, n_rows=n_rows, n_stored=n_stored, n_bytes=n_bytes)
