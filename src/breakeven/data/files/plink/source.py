"""`GenotypeSource`, which gives PCA the packed calls of a fileset, and other readers floats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from breakeven.data.files.plink import packing
from breakeven.data.files.plink.fileset import Fileset
from breakeven.data.source import BLOCK_BYTES, Block, ColumnIndices, Source
from breakeven.utils.arrays import FLOAT32, DType, HostArray, ceil_div, slices

ABSENT = -1


@dataclass(eq=False)
class GenotypeSource(Source):
    """Some samples and variants of a fileset. Samples are the rows, and variants the columns."""

    fileset: Fileset
    names: Sequence[str]
    rows: range | HostArray
    columns: HostArray  # Each is a variant's number in the fileset, or ABSENT for no calls.
    is_swapped: HostArray  # Whether a column counts its variant's second allele.
    origin: str

    is_file = True

    @classmethod
    def open(cls, paths: Sequence[Path], origin: str) -> "GenotypeSource":
        fileset = Fileset.open(paths)
        rows, columns = range(len(fileset.samples)), np.arange(len(fileset.variants))
        is_swapped = np.zeros(len(columns), bool)
        return cls(fileset, fileset.variant_names(), rows, columns, is_swapped, origin)

    def __post_init__(self) -> None:
        self.n_columns = len(self.columns)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def dtype(self) -> DType:
        return FLOAT32

    @property
    def row_bytes(self) -> int:
        """The length of a variant's packed row."""
        return ceil_div(self.n_rows, 4)

    @property
    def samples(self) -> pa.Table:
        return self.fileset.samples.take(np.asarray(self.rows, np.int64))

    @property
    def variants(self) -> pa.Table:
        return self.fileset.variants.take(pa.array(self.columns, mask=self.columns == ABSENT))

    @property
    def alleles(self) -> HostArray:
        """For each column, the allele that it counts and then the other one."""
        variants = self.variants
        pairs = np.column_stack([variants[name].to_numpy() for name in ("allele_1", "allele_2")])
        return np.where(self.is_swapped[:, None], pairs[:, ::-1], pairs)

    def column_dtypes(self) -> list[DType]:
        return [FLOAT32] * self.n_columns

    def select(self, columns: ColumnIndices) -> "GenotypeSource":
        kept, names = np.asarray(columns, np.int64), [self.names[column] for column in columns]
        is_swapped = self.is_swapped[kept]
        return replace(self, names=names, columns=self.columns[kept], is_swapped=is_swapped)

    def take(self, rows: HostArray) -> "GenotypeSource":
        return replace(self, rows=np.asarray(self.rows)[rows])

    def blocks(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        for rows in self.row_slices(max_bytes // (FLOAT32.itemsize * max(self.n_columns, 1))):
            packed = self.packed(slice(None), rows)
            yield Block(packing.decode(packed, rows.stop - rows.start), rows.start)

    def tiles(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        for columns in self.column_slices(max_bytes // (4 * FLOAT32.itemsize)):
            yield Block(packing.decode(self.packed(columns), self.n_rows), 0, columns.start)

    def row_slices(self, max_rows: int) -> Iterator[slice]:
        """Cut the rows at whole bytes, so that reading a slice shifts no bits."""
        return slices(self.n_rows, max(4, max_rows // 4 * 4))

    def column_slices(self, max_bytes: int) -> Iterator[slice]:
        """Cut the columns into packed blocks, each from one file if they are in order."""
        cuts = np.flatnonzero(np.diff(self._file_of_column)) + 1
        cuts = cuts if len(cuts) < len(self.fileset.files) else cuts[:0]
        for start, stop in pairwise([0, *cuts.tolist(), self.n_columns]):
            for part in slices(stop - start, max_bytes // max(self.row_bytes, 1)):
                yield slice(start + part.start, start + part.stop)

    def packed(self, columns: slice, rows: slice = slice(None)) -> HostArray:
        """Return read-only packed rows. They are a view of the file if it has them just so."""
        variants, samples = self.columns[columns], self.rows[rows]
        files, is_swapped = self._file_of_column[columns], self.is_swapped[columns]
        is_run = len(files) and files[0] == files[-1] != ABSENT and (np.diff(variants) == 1).all()
        has_all_samples = isinstance(samples, range) and len(samples) == len(self.fileset.samples)
        if is_run and has_all_samples and not is_swapped.any():
            first = variants[0] - self._file_starts[files[0]]
            return self.fileset.files[files[0]].map()[first : first + len(variants)]
        out = np.full((len(variants), ceil_div(len(samples), 4)), packing.ALL_MISSING, np.uint8)
        for file in np.unique(files[files != ABSENT]):
            own = variants[files == file] - self._file_starts[file]
            out[files == file] = packing.select_calls(self.fileset.files[file].map(), own, samples)
        out[is_swapped] = packing.SWAPPED_BYTE[out[is_swapped]]
        out.flags.writeable = False
        return out

    @cached_property
    def _file_starts(self) -> HostArray:
        return np.cumsum([0, *(file.shape[0] for file in self.fileset.files)])

    @cached_property
    def _file_of_column(self) -> HostArray:
        """Each column's file. An absent variant comes before the first, and so is ABSENT here."""
        return np.searchsorted(self._file_starts, self.columns, "right") - 1
