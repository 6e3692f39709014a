"""`Table` and `read`."""

import os
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from breakeven.cuda.gpu import start_named_gpu
from breakeven.data.arrow import ArrowSource
from breakeven.data.columns import kernel_dtype, numeric_dtype
from breakeven.data.dataset import gather
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.discovery import open_files
from breakeven.data.memory import GpuMemory, HostMemory, Memory
from breakeven.data.shards import ShardedSource
from breakeven.data.source import Source
from breakeven.utils.arrays import FLOAT64, Array, DType, GpuArray, HostArray


def read(
    path: str | os.PathLike[str],
    *,
    header: bool = True,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    date_format: str | None = None,
    text: str | Iterable[str] = (),
) -> "Table":
    """Open Parquet, Arrow IPC, CSV, JSON Lines, .npy or LIBSVM data as a lazy `Table`.

    The keywords are for CSV. Where a file is ambiguous without one, the error names it.

    Parameters
    ----------
    path : str or path
        A file. Except for .npy and LIBSVM, also a folder or a glob, whose files are joined
        in the order of their names.
    header : bool, default=True
        False if the first row is data. The columns are then `x0`, `x1`, ...
    encoding : str, default="utf-8"
    delimiter : str, optional
        By default a comma, semicolon, tab or bar, as the first rows show.
    decimal : {".", ","}, optional
        The other mark then separates thousands.
    skip_rows : int, optional
        The lines above the header. By default, titles are recognised.
    date_format : str, optional
        As for `strptime`, such as "%d/%m/%Y".
    text : str or list of str
        Columns to keep as they are written, though they look like numbers, dates or missing values.
    """
    names = (text,) if isinstance(text, str) else tuple(text)
    options = CsvOptions(encoding, delimiter, decimal, skip_rows, date_format, names, header)
    source = open_files(Path(path).expanduser(), options)
    table = Table(source, None, source.n_index_columns if isinstance(source, ShardedSource) else 0)
    table.select(set(names))  # A misspelt name is an error.
    return table


class Table:
    """Rows and named columns that stay in their files until they are needed. Made by `read`.

    Estimators read only the selected columns, and stream them if they do not fit in memory.
    """

    def __init__(
        self, _whole: Source, _names: Sequence[str] | None = None, _n_index: int = 0, /
    ) -> None:
        """The last `_n_index` columns are a stored index. They are read only when named."""
        self._whole, n_columns = _whole, _whole.n_columns - _n_index
        self._names = _whole.names or _names or [f"x{i}" for i in range(_whole.n_columns)]
        self._source = _whole.select(range(n_columns)) if _n_index else _whole
        self._columns = self._names[:n_columns]

    @property
    def shape(self) -> tuple[int, int]:
        return self._source.shape

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    @cached_property
    def dtypes(self) -> dict[str, DType]:
        """For each column, the type of `table[name]`."""
        return dict(zip(self._columns, self._source.column_dtypes(), strict=True))

    def select(self, names: str | Iterable[str]) -> "Table":
        """These columns, in this order. They may include those of a stored pandas index."""
        positions = self._positions(names)
        if len(set(positions)) < len(positions):
            raise ValueError("A column cannot be selected twice.")
        return self._at(positions)

    def drop(self, names: str | Iterable[str]) -> "Table":
        """All columns but these."""
        dropped = set(self._positions(names))
        return self._at([i for i in range(len(self._columns)) if i not in dropped])

    def to_numpy(self) -> HostArray:
        """All columns in their common type. Decimals and integers with nulls count as float64."""
        return dense(self._source, HostMemory())

    def to_device(self, device: str = "cuda") -> GpuArray:
        """As `to_numpy`, but into a CuPy array, and without a whole copy on the host."""
        gpu = start_named_gpu(device)
        with gpu.cuda.activate():
            return dense(self._source, GpuMemory(gpu))

    @overload
    def __getitem__(self, key: str) -> HostArray: ...

    @overload
    def __getitem__(self, key: slice | HostArray | list[int] | list[str]) -> "Table": ...

    def __getitem__(self, key: Any) -> "HostArray | Table":
        """A name gives its column as a NumPy array; names, or rows, give a lazy Table."""
        if isinstance(key, str):
            return self._column(*self._positions(key))
        if isinstance(key, list) and key and isinstance(key[0], str):
            return self.select(key)
        n_index = len(self._names) - len(self._columns)
        return Table(self._whole.take(self._rows(key)), self._names, n_index)

    def __len__(self) -> int:
        return self._source.n_rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("A Table cannot become an array without a copy.")
        return np.asarray(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        return f"<Table of {self._source.origin!r}, {len(self._columns):,} columns: {self._listed}>"

    @property
    def _listed(self) -> str:
        return ", ".join(map(repr, self._columns[:6])) + (", ..." if self._columns[6:] else "")

    def _at(self, positions: list[int]) -> "Table":
        index = sorted(set(range(len(self._columns), len(self._names))).difference(positions))
        kept = [*positions, *index]
        return Table(self._whole.select(kept), [self._names[i] for i in kept], len(index))

    def _positions(self, names: str | Iterable[str]) -> list[int]:
        known = {name: position for position, name in enumerate(self._names)}
        try:
            return [known[name] for name in ([names] if isinstance(names, str) else names)]
        except KeyError as error:
            name = error.args[0]
            folded = {own.casefold(): own for own in known}
            near = get_close_matches(str(name).casefold(), folded, 1)
            hint = f" Did you mean {folded[near[0]]!r}?" if near else f" It has {self._listed}."
            hint = self._delimiter_hint(name) or hint
            raise KeyError(f"{self._source.origin} has no column {name!r}.{hint}") from None

    def _delimiter_hint(self, absent: str) -> str:
        """A CSV file read with the wrong delimiter has one column, named by its whole header."""
        if len(self._columns) != 1:
            return ""
        for mark in ",;\t|: ":
            if absent in (cell.strip(' "') for cell in self._columns[0].split(mark)):
                return f" It has one column. If it is a CSV file, try delimiter={mark!r}."
        return ""

    def _rows(self, key: slice | ArrayLike) -> HostArray:
        # scikit-learn's splitters index with `[rows, ...]`.
        rows: Any = key[0] if isinstance(key, tuple) and key[1:] == (...,) else key
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        if isinstance(rows, tuple) or np.ndim(rows) != 1:
            raise TypeError("Index a Table with a name, names, a slice, row numbers or a mask.")
        return np.arange(len(self))[rows]

    def _column(self, position: int) -> HostArray:
        source = self._whole.select([position])
        if isinstance(source, ArrowSource) and numeric_dtype(source.types[0]) is None:
            return source.column(0).to_numpy()
        return dense(source, HostMemory())[:, 0]


def dense(source: Source, memory: Memory) -> Array:
    """A new matrix with the source's values, in the type that users are promised."""
    matrix = gather(source, memory, least_float=FLOAT64)
    had_no_integer_nulls = matrix.dtype == kernel_dtype(source.dtype)
    return matrix.astype(source.dtype, copy=False) if had_no_integer_nulls else matrix
