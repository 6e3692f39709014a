"""From a path, folder or glob to its files, and from those to their format."""

import glob
from pathlib import Path

from breakeven.data.files import ipc, libsvm, npy
from breakeven.data.files.csv import CsvShard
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


def open_files(location: Path) -> Source:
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
            return ShardedSource.of([CsvShard(path) for path in paths], origin)
        case "NumPy", [path]:
            return npy.open_npy(path)
        case "LIBSVM", [path]:
            return libsvm.open_libsvm(path)
    raise ValueError(
        f"{location} is {len(paths)} files; only Parquet, Arrow and CSV can be joined."
    )


def find_files(location: Path) -> list[Path]:
    if location.is_file():
        return [location]
    if location.is_dir():
        paths = [
            path
            for path in location.rglob("*")
            if _suffix_format(path)
            and not any(part[0] in "._" for part in path.relative_to(location).parts)
        ]
    else:
        paths = [Path(match) for match in glob.glob(str(location), recursive=True)]  # noqa: PTH207
    if files := sorted(path for path in paths if path.is_file()):
        return files
    problem = "holds no data files" if location.is_dir() else "matches no file"
    raise FileNotFoundError(f"{location} {problem}.")


def _suffix_format(path: Path) -> str | None:
    name = path.name.lower().removesuffix(".gz").removesuffix(".bz2")
    return _FORMAT_OF_SUFFIX.get(Path(name).suffix)


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        raise ValueError(f"{path} is empty.")
    for magic, name in _FORMAT_OF_MAGIC.items():
        if head.startswith(magic) and _suffix_format(path) != "CSV":
            return name
    return _suffix_format(path) or ("LIBSVM" if libsvm.FIRST_LINE.match(head) else "CSV")
