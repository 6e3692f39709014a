"""From a path, folder or glob to its files, and from those to their format."""

import glob
import re
from pathlib import Path

from breakeven.data.files import ipc, libsvm, npy
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.shard import CsvShard
from breakeven.data.files.parquet import ParquetShard, ParquetSource
from breakeven.data.shards import ShardedSource
from breakeven.data.source import Source

_SUFFIXES = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "Arrow IPC": (".arrow", ".arrows", ".feather", ".ipc"),
    "CSV": (".csv", ".tsv"),
    "LIBSVM": (".libsvm", ".svm", ".svmlight"),
    "NumPy": (".npy",),
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
_FORMAT_OF_MAGIC = {
    b"PAR1": "Parquet",
    ipc.FILE_MAGIC: "Arrow IPC",
    ipc.STREAM_MAGIC: "Arrow IPC",
    npy.MAGIC: "NumPy",
}
_COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_ARCHIVE_MAGICS = (b"PK\x03\x04", b"\xfd7zXZ")


def open_files(location: Path, options: CsvOptions) -> Source:
    paths = find_files(location)
    formats = {_format_of(path): path for path in paths}
    if len(formats) > 1:
        found = " and ".join(f"{name} ({path})" for name, path in formats.items())
        raise ValueError(f"{location} mixes {found}. Choose one format with a glob.")
    origin = str(location)
    match next(iter(formats)), paths:
        case "Parquet", _:
            return ParquetSource.of([ParquetShard(path) for path in paths], origin)
        case "Arrow IPC", _:
            return ShardedSource.of([ipc.IpcShard(path) for path in paths], origin)
        case "CSV", _:
            return ShardedSource.of([CsvShard(path, options) for path in paths], origin)
        case "NumPy", [path]:
            return npy.open_npy(path)
        case "LIBSVM", [path]:
            return libsvm.open_libsvm(path)
    raise ValueError(
        f"{location} is {len(paths)} files; only Parquet, Arrow and CSV can be joined."
    )


def find_files(location: Path) -> list[Path]:
    """In the order of their names, with part.9 before part.10."""
    if location.is_file():
        return [location]
    if location.is_dir():
        paths = [
            path for path in _matches(Path(glob.escape(str(location)), "**")) if _is_data(path)
        ]
        problem = "holds no data files"
    else:
        paths = _matches(location)
        problem = "is a pipe or device, not a file" if location.exists() else "matches no file"
    if not paths:
        raise FileNotFoundError(f"{location} {problem}.")
    return sorted(paths, key=lambda path: [_name_order(part) for part in path.parts])


def _matches(pattern: Path) -> list[Path]:
    """As in Spark and Hive, a wildcard passes over names that start with a dot or underscore."""
    asked_for = sum(part.startswith("_") for part in pattern.parts)
    paths = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207 (follows links)
    return [
        path
        for path in paths
        if path.is_file() and sum(part.startswith("_") for part in path.parts) <= asked_for
    ]


def _name_order(name: str) -> list[str | int]:
    return [int(run) if odd % 2 else run for odd, run in enumerate(re.split(r"([0-9]+)", name))]


def _is_data(path: Path) -> bool:
    """Hive names its files like 000001_0."""
    return bool(_suffix_format(path) or (not path.suffix and _magic_format(_head(path))))


def _suffix_format(path: Path) -> str | None:
    name = path.stem if path.suffix.lower() in _COMPRESSIONS else path.name
    return _FORMAT_OF_SUFFIX.get(Path(name).suffix.lower())


def _magic_format(head: bytes) -> str | None:
    return next((name for magic, name in _FORMAT_OF_MAGIC.items() if head.startswith(magic)), None)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _format_of(path: Path) -> str:
    head, by_suffix = _head(path), _suffix_format(path)
    if not head:
        raise ValueError(f"{path} is empty.")
    if head.startswith(_ARCHIVE_MAGICS):
        raise ValueError(f"{path} is a ZIP or xz archive. Unpack it, or save it as CSV or Parquet.")
    by_magic = None if by_suffix == "CSV" else _magic_format(head)
    return by_magic or by_suffix or ("LIBSVM" if libsvm.FIRST_LINE.match(head) else "CSV")
