"""A call's work, counted in units that do not depend on the machine."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import ClassVar, NamedTuple, Self, TypeAlias

from breakeven.data.source import Source, float_dtype
from breakeven.utils.arrays import FLOAT64, DType


class Limit(Enum):
    """The property of a GPU that an operation's speed follows."""

    ARITHMETIC = "the GPU's arithmetic"
    FLOAT64 = "the GPU's float64 arithmetic"
    MIXED = "the GPU's arithmetic, some of it in float64"
    MEMORY = "the GPU's memory bandwidth"
    LATENCY = "the wait for one small step after another, with most of the GPU idle"
    BUS = "the bus to the GPU"


@dataclass(frozen=True, eq=False)
class Operation:
    """A unit of work, and its seconds on the reference machine.

    On the CPU a unit takes `shared / threads + serial`. In a GPU's call it takes `gpu`; but
    without a `limit` it stays on the host, and at the bus both sides take their time.
    """

    name: str  # completes "the time goes to ..."
    shared: float = 0.0
    serial: float = 0.0
    gpu: float = 0.0
    limit: Limit | None = None

    known: ClassVar[dict[str, "Operation"]] = {}

    def __post_init__(self) -> None:
        assert self.known.setdefault(self.name, self) is self, "A profile knows it by its name."

    def __call__(self, count: float, most_threads: float = math.inf) -> "Amount":
        return self, count, most_threads


# So many units of an operation, which keep at most so many threads busy.
Amount: TypeAlias = tuple[Operation, float, float]
# Under the names of the report's phases.
Phases: TypeAlias = dict[str, list[Amount]]


class Work(NamedTuple):
    phases: Phases
    least_bytes: float = 0  # of the device's memory
    optional_bytes: float = 0  # that it takes besides, if they are free


def repeated(times: float, amounts: Iterable[Amount]) -> list[Amount]:
    return [(operation, times * count, threads) for operation, count, threads in amounts]


def merged(*parts: Phases) -> Phases:
    phases: Phases = {}
    for part in parts:
        for name, amounts in part.items():
            phases.setdefault(name, []).extend(amounts)
    return phases


@dataclass(frozen=True)
class DataProfile:
    """All that planning needs to know of an input."""

    n_rows: int
    n_columns: int
    n_stored: int
    n_bytes: int
    dtype: DType  # of the results
    is_file: bool = False
    is_sparse: bool = False
    gpu_index: int | None = None

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls(
            *source.shape,
            source.n_stored,
            source.n_bytes,
            float_dtype(source.dtype),
            source.is_file,
            source.is_sparse,
            source.gpu_index,
        )

    @classmethod
    def of_shape(cls, n_rows: int, n_columns: int, dtype: DType = FLOAT64) -> Self:
        """A dense array on the host."""
        cells = n_rows * n_columns
        return cls(n_rows, n_columns, cells, cells * dtype.itemsize, float_dtype(dtype))

    @property
    def n_cells(self) -> int:
        return self.n_rows * self.n_columns

    def with_rows(self, n_rows: int) -> Self:
        n_stored, n_bytes = (size * n_rows // self.n_rows for size in (self.n_stored, self.n_bytes))
        return replace(self, n_rows=n_rows, n_stored=n_stored, n_bytes=n_bytes)
