"""The public `read` function, and the lazy `Table` that it returns."""

import os
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike

from breakeven.cuda.gpu import start_named_gpu
from breakeven.data.arrow import ArrowSource
from breakeven.data.dtypes import numeric_dtype
from breakeven.data.files.csv.fragment import CsvFragment
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.file_set import FileSet
from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.fragments import FragmentedSource
from breakeven.data.memory import GpuMemory, HostMemory
from breakeven.data.prepared import to_dense
from breakeven.data.source import Source
from breakeven.utils.arrays import DType, GpuArray, HostArray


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
    na_values: str | float | Iterable[str | float] = (),
    strip_units: str | Iterable[str] = (),
    sheet: str | None = None,
) -> "Table":
    """Open Parquet, Arrow IPC, CSV, Excel, JSON Lines, .npy, LIBSVM or PLINK data as a `Table`.

    The keywords apply to CSV and Excel. If a file is ambiguous, the error names the keyword that
    settles it.

    Parameters
    ----------
    path : str or path
        A file, folder or glob. Several files are joined in the order of their names, except for
        .npy and LIBSVM, which must be one file. PLINK's .bed files add columns, not rows.
    header : bool, default=True
        False if the first row is data. The columns are then `x0`, `x1`, ...
    encoding : str, default="utf-8"
        The text encoding, such as "cp1252" or "utf-16".
    delimiter : str, optional
        The character between cells. By default a comma, semicolon, tab or bar is detected.
    decimal : {".", ","}, optional
        The decimal mark. The other of the two may then separate thousands.
    skip_rows : int, optional
        The number of lines above the header. By default, title lines are detected.
    date_format : str, optional
        A format for `strptime`, such as "%d/%m/%Y".
    text : str or list of str
        Columns to keep as written, even if they look like numbers, dates or missing values.
    na_values : str, number or list of them
        Further ways in which a missing value is written, such as "unknown" or -999.
    strip_units : str or list of str
        Columns whose numbers have one currency or unit, as in $1,200 or 12 kg, which is taken off.
    sheet : str, optional
        The name of the sheet to read, if a workbook has several.
    """
    text, na_values, strip_units = map(as_texts, (text, na_values, strip_units))
    layout = encoding, delimiter, decimal, skip_rows, date_format
    options = CsvOptions(*layout, text, header, na_values, strip_units, sheet)
    return require_applied(open_table(path, options), options)


def open_table(path: str | os.PathLike[str], options: CsvOptions) -> "Table":
    """Open any format. Unless it is CSV or Excel, the caller applies missing values and units."""
    source = (files := FileSet.find(Path(path).expanduser(), options)).open()
    n_index = source.n_index_columns if isinstance(source, FragmentedSource) else 0
    table = Table(source, None, n_index)
    table._files = files.absolute()
    table.select({*options.text, *options.strip_units})  # This raises if a name is misspelt.
    return table


def require_applied(table: "Table", options: CsvOptions) -> "Table":
    """Refuse options that change values, if the table's format would ignore them."""
    if not csv_fragments(table) and (options.na_values or options.strip_units):
        name = "na_values" if options.na_values else "strip_units"
        raise ValueError(
            f"{name}={list(getattr(options, name))!r} is for CSV and Excel here, and "
            f"{table._source.origin} is neither. Change its values before they are read."
        )
    return table


def csv_fragments(table: "Table") -> list[CsvFragment]:
    """The table's CSV files, or an empty list if it has another format."""
    fragments = table._source.fragments if isinstance(table._source, FragmentedSource) else ()
    return [fragment for fragment in fragments if isinstance(fragment, CsvFragment)]


def as_texts(given: Any) -> tuple[str, ...]:
    """Read an option that takes one value or several."""
    if isinstance(given, Mapping):
        raise ValueError(f"Pass a list, and not {given!r}. Missing values apply to every column.")
    return tuple(map(str, [given] if np.isscalar(given) else given))


class Table:
    """A lazy table, made by `read`, whose rows stay in their files until they are needed.

    Estimators read only the selected columns, and stream them if they do not fit in memory.
    """

    _files: FileSet | None = None  # It is set if the table has all the rows of some files.

    def __init__(
        self, _source: Source, _names: Sequence[str] | None = None, _n_index: int = 0, /
    ) -> None:
        # The last `_n_index` columns are a stored pandas index, which is read only when named.
        # `_full_source` and `_names` include them; `_source` and `_columns` do not.
        self._full_source, n_columns = _source, _source.n_columns - _n_index
        self._names = _source.names or _names or [f"x{i}" for i in range(_source.n_columns)]
        self._source = _source.select(range(n_columns)) if _n_index else _source
        self._columns = self._names[:n_columns]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns. For CSV, this reads the file."""
        return self._source.shape

    @property
    def columns(self) -> list[str]:
        """The column names, without those of a stored pandas index."""
        return list(self._columns)

    @cached_property
    def dtypes(self) -> dict[str, DType]:
        """The NumPy type of `table[name]`, for each column name."""
        return dict(zip(self._columns, self._source.column_dtypes(), strict=True))

    @property
    def samples(self) -> pa.Table:
        """For PLINK data, each row's line of the .fam file, as an Arrow table of text."""
        return self._genotypes.samples

    @property
    def variants(self) -> pa.Table:
        """For PLINK data, each column's line of the .bim file, as an Arrow table of text."""
        return self._genotypes.variants

    def select(self, names: str | Iterable[str]) -> "Table":
        """Return a Table of the named columns, in order. A stored pandas index can be named too."""
        indices = self._indices_of(names)
        if len(set(indices)) < len(indices):
            raise ValueError("A column cannot be selected twice.")
        return self._select_indices(indices)

    def drop(self, names: str | Iterable[str]) -> "Table":
        """Return a Table without the named columns."""
        dropped = set(self._indices_of(names))
        return self._select_indices([i for i in range(len(self._columns)) if i not in dropped])

    def to_numpy(self) -> HostArray:
        """Read all columns in their common type. Decimals and integers with nulls are float64."""
        return to_dense(self._source, HostMemory())

    def to_device(self, device: str = "cuda") -> GpuArray:
        """Read all columns into a CuPy array, as `to_numpy` does, but with no full host copy."""
        gpu = start_named_gpu(device)
        with gpu.cuda.activate():
            return to_dense(self._source, GpuMemory(gpu))

    @overload
    def __getitem__(self, key: str) -> HostArray: ...

    @overload
    def __getitem__(self, key: slice | HostArray | list[int] | list[str]) -> "Table": ...

    def __getitem__(self, key: Any) -> "HostArray | Table":
        """A name reads that column into a NumPy array. A list of names, or rows, gives a Table."""
        if isinstance(key, str):
            return self._read_column(*self._indices_of(key))
        if isinstance(key, list) and key and isinstance(key[0], str):
            return self.select(key)
        n_index = len(self._names) - len(self._columns)
        return Table(self._full_source.take(self._row_indices(key)), self._names, n_index)

    def __len__(self) -> int:
        return self._source.n_rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("A Table cannot become an array without a copy.")
        return np.asarray(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        n_columns = len(self._columns)
        return f"<Table of {self._source.origin!r}, {n_columns:,} columns: {self._first_names}>"

    @property
    def _genotypes(self) -> GenotypeSource:
        if not isinstance(self._source, GenotypeSource):
            raise AttributeError(f"{self._source.origin} is not a PLINK .bed file.")
        return self._source

    @property
    def _first_names(self) -> str:
        """The first few column names, for messages."""
        return ", ".join(map(repr, self._columns[:6])) + (", ..." if self._columns[6:] else "")

    def _select_indices(self, indices: list[int]) -> "Table":
        """Select columns by number. The stored index stays available behind them."""
        hidden = sorted(set(range(len(self._columns), len(self._names))).difference(indices))
        kept = [*indices, *hidden]
        names = [self._names[i] for i in kept]
        table = Table(self._full_source.select(kept), names, len(hidden))
        table._files = self._files
        return table

    def _indices_of(self, names: str | Iterable[str]) -> list[int]:
        known = {name: index for index, name in enumerate(self._names)}
        try:
            return [known[name] for name in ([names] if isinstance(names, str) else names)]
        except KeyError as error:
            name = error.args[0]
            folded = {column.casefold(): column for column in known}
            near = get_close_matches(str(name).casefold(), folded, 1)
            hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
            hint = self._delimiter_hint(name) or hint or f" It has {self._first_names}."
            raise KeyError(f"{self._source.origin} has no column {name!r}.{hint}") from None

    def _delimiter_hint(self, absent: str) -> str:
        """Suggest a delimiter if the table's only column is named by an unsplit CSV header."""
        if len(self._columns) != 1:
            return ""
        for delimiter in ",;\t|: ":
            if absent in (cell.strip(' "') for cell in self._columns[0].split(delimiter)):
                return f" It has one column. If it is a CSV file, try delimiter={delimiter!r}."
        return ""

    def _row_indices(self, key: slice | ArrayLike) -> HostArray:
        # scikit-learn's splitters index with `[rows, ...]`.
        rows: Any = key[0] if isinstance(key, tuple) and key[1:] == (...,) else key
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        if isinstance(rows, tuple) or np.ndim(rows) != 1:
            raise TypeError("Index a Table with a name, names, a slice, row numbers or a mask.")
        return np.arange(len(self))[rows]

    def _read_column(self, index: int) -> HostArray:
        source = self._full_source.select([index])
        if isinstance(source, ArrowSource) and numeric_dtype(source.types[0]) is None:
            return source.column(0).to_numpy()
        return to_dense(source, HostMemory())[:, 0]
