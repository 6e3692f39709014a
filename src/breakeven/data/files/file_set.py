"""`FileSet`: the files of one table, which any process that sees them can open."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from breakeven.data.files import formats, ipc, libsvm, npy
from breakeven.data.files.csv.fragment import CsvFragment
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.discovery import find_files, partition_root
from breakeven.data.files.excel import ExcelFragment
from breakeven.data.files.fragment import FileFragment, file_version
from breakeven.data.files.jsonl import JsonLinesFragment
from breakeven.data.files.parquet import ParquetFragment, ParquetSource
from breakeven.data.files.partitioning import PartitionValues, partition_values
from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.fragments import FragmentedSource
from breakeven.data.source import Source


class DataFile(NamedTuple):
    """One file, as it was found."""

    path: Path
    version: tuple[int, int]
    partition_values: PartitionValues


class FileSet(NamedTuple):
    """Files of one format, and how to read them. It holds none of their data."""

    origin: str
    format_name: str
    files: list[DataFile]
    options: CsvOptions

    @classmethod
    def find(cls, location: Path, options: CsvOptions) -> Self:
        """Describe the files at `location`, which must all have the same format."""
        paths = find_files(location)
        found = {formats.detect_format(path): path for path in paths}
        if len(found) > 1:
            listed = " and ".join(f"{name} ({path})" for name, path in found.items())
            raise ValueError(f"{location} mixes {listed}. Choose one format with a glob.")
        (name,) = found
        if options.sheet is not None and name != formats.EXCEL:
            raise ValueError(f"sheet={options.sheet!r} is for Excel, and {location} is {name}.")
        if paths[1:] and name in (formats.NUMPY, formats.LIBSVM):
            raise ValueError(
                f"{location} is {len(paths)} files; .npy and LIBSVM files cannot be joined."
            )
        values: list[PartitionValues] = [{} for _ in paths]
        if not (location.is_file() or name in (formats.NUMPY, formats.LIBSVM, formats.PLINK)):
            values = partition_values(paths, partition_root(location))
        files = list(map(DataFile, paths, map(file_version, paths), values))
        return cls(str(location), name, files, options)

    def open(self) -> Source:
        """Open the files as one source."""
        name, paths = self.format_name, [file.path for file in self.files]
        if name == formats.PLINK:
            return GenotypeSource.open(paths, self.origin)
        if name in (formats.NUMPY, formats.LIBSVM):
            return npy.open_npy(*paths) if name == formats.NUMPY else libsvm.open_libsvm(*paths)
        openers: dict[str, Callable[[Path], FileFragment]] = {
            formats.PARQUET: ParquetFragment,
            formats.ARROW: ipc.IpcFragment,
            formats.CSV: partial(CsvFragment, options=self.options, units={}),
            formats.EXCEL: partial(ExcelFragment, options=self.options, units={}),
            formats.JSON_LINES: JsonLinesFragment,
        }
        fragments = list(map(openers[name], paths))
        for fragment, file in zip(fragments, self.files, strict=True):
            fragment.set_partition_values(file.partition_values)
        cls = ParquetSource if name == formats.PARQUET else FragmentedSource
        return cls.from_fragments(fragments, self.origin)

    def absolute(self) -> Self:
        """The same files, for a process with any working folder."""
        files = [file._replace(path=file.path.absolute()) for file in self.files]
        return self._replace(files=files)

    def are_present(self) -> bool:
        """Whether this process sees every file, and none has changed since it was found."""
        return all(f.path.is_file() and file_version(f.path) == f.version for f in self.files)
