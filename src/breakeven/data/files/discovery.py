"""From a path, folder or glob to its files, and from those to one source."""

import glob
import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path

from breakeven.data.files import formats, ipc, libsvm, npy
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.files.csv.shard import CsvShard
from breakeven.data.files.jsonl import JsonLinesShard
from breakeven.data.files.parquet import ParquetShard, ParquetSource
from breakeven.data.files.partitioning import partition_values
from breakeven.data.files.reading import FileShard
from breakeven.data.shards import ShardedSource
from breakeven.data.source import Source

# What lies beside a folder's tables without being one.
_COMPANION = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog)(\..*)?|thumbs\.db|.*(checksums?|sums)(\.txt)?"
    r"|.*\.(md|rst|pdf|html?|png|jpe?g|svg|py|ipynb|r|sh|sql|ya?ml|toml|ini|log|crc|md5|sha256|be)",
    re.IGNORECASE,
)
# Their folders keep files that are no longer part of the table. By a glob that finds their log.
_TABLE_FORMATS = {
    "_delta_log": ("Delta Lake", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "metadata/*.metadata.json": ("Iceberg", "PyIceberg's table.scan().to_arrow()"),
    ".hoodie": ("Hudi", "Hudi's own reader"),
}


def open_files(location: Path, options: CsvOptions) -> Source:
    paths = find_files(location)
    found = {formats.format_of(path): path for path in paths}
    if len(found) > 1:
        listed = " and ".join(f"{name} ({path})" for name, path in found.items())
        raise ValueError(f"{location} mixes {listed}. Choose one format with a glob.")
    (name,) = found
    if name in (formats.NUMPY, formats.LIBSVM):
        if paths[1:]:
            raise ValueError(
                f"{location} is {len(paths)} files; only Parquet, Arrow, CSV and JSON Lines can "
                "be joined."
            )
        return npy.open_npy(*paths) if name == formats.NUMPY else libsvm.open_libsvm(*paths)
    openers: dict[str, Callable[[Path], FileShard]] = {
        formats.PARQUET: ParquetShard,
        formats.ARROW: ipc.IpcShard,
        formats.CSV: partial(CsvShard, options=options),
        formats.JSON_LINES: JsonLinesShard,
    }
    shards = list(map(openers[name], paths))
    if not location.is_file():
        for shard, values in zip(shards, partition_values(paths, _root(location)), strict=True):
            shard.add_partition_columns(values)
    return (ParquetSource if name == formats.PARQUET else ShardedSource).of(shards, str(location))


def find_files(location: Path) -> list[Path]:
    """In the order of their names, with part.9 before part.10."""
    if location.is_file():
        return [location]
    if location.is_dir():
        paths = _tables_among(_matches(Path(glob.escape(str(location)), "**")))
        problem = "holds no data files"
    else:
        paths = _matches(location)
        problem = "is a pipe or device, not a file" if location.exists() else "matches no file"
    if not paths:
        raise FileNotFoundError(f"{location} {problem}.")
    _refuse_table_formats(
        [path for path in paths if formats.suffix_format(path) == formats.PARQUET]
    )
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


def _root(location: Path) -> Path:
    """The folder itself, or the part of a glob before its first wildcard."""
    if location.is_dir():
        return location
    return Path(*takewhile(lambda part: glob.escape(part) == part, location.parts))


def _tables_among(paths: list[Path]) -> list[Path]:
    """A binary part shows its format. A text part may have any name, so most files count."""
    known = {path: formats.suffix_format(path) or formats.magic_format(path) for path in paths}
    if {formats.PARQUET, formats.ARROW, formats.NUMPY} & set(known.values()):
        return [path for path in paths if known[path]]
    paths = [
        path
        for path in paths
        if known[path] or (path.stat().st_size and not _COMPANION.fullmatch(path.name))
    ]
    # Beside tables, .json holds a schema or metadata.
    return [path for path in paths if formats.plain_suffix(path) != ".json"] or paths


def _refuse_table_formats(parquet_files: list[Path]) -> None:
    for folder in {folder for path in parquet_files for folder in path.absolute().parents}:
        for pattern, (name, reader) in _TABLE_FORMATS.items():
            if any(folder.glob(pattern)):
                raise ValueError(
                    f"{folder} is a table in the {name} format, whose files include rows that "
                    f"were deleted or replaced. Read it with {reader}, and pass the Arrow table, "
                    "or save that as Parquet."
                )
