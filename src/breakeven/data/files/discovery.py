"""Finding the data files of a path, folder or glob."""

import glob
import re
from itertools import takewhile
from pathlib import Path

from breakeven.data.files import formats

# Files that often lie beside a folder's tables: documents, scripts, images and checksums.
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog)(\..*)?|thumbs\.db|.*(checksums?|sums)(\.txt)?"
    r"|.*\.(md|rst|pdf|html?|png|jpe?g|svg|py|ipynb|r|sh|sql|ya?ml|toml|ini|log|crc|md5|sha256|be)",
    re.IGNORECASE,
)
# These formats keep files that are no longer part of the table. Each key is a glob for the log.
_TABLE_FORMATS = {
    "_delta_log": ("Delta Lake", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "metadata/*.metadata.json": ("Iceberg", "PyIceberg's table.scan().to_arrow()"),
    ".hoodie": ("Hudi", "Hudi's own reader"),
}


def find_files(location: Path) -> list[Path]:
    """List the data files of a path, folder or glob in natural order: part.9 before part.10."""
    if location.is_file():
        return [location]
    if location.is_dir():
        paths = _data_files(_expand_glob(Path(glob.escape(str(location)), "**")))
        problem = "holds no data files"
    else:
        paths = _expand_glob(location)
        problem = "is a pipe or device, not a file" if location.exists() else "matches no file"
    if not paths:
        bed = Path(f"{location}.bed")  # PLINK's own options take the name without its suffix.
        raise FileNotFoundError(f"{location} {problem}.{f' Did you mean {bed}?' * bed.is_file()}")
    _refuse_table_formats(paths)
    paths = list(filter(formats.is_bed, paths)) or paths  # The others describe the genotypes.
    return sorted(paths, key=lambda path: [_natural_key(part) for part in path.parts])


def _expand_glob(pattern: Path) -> list[Path]:
    """List a glob's files. As in Spark and Hive, wildcards skip names that start with . or _."""
    found = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207 (follows links)
    n_explicit = _count_hidden_parts(pattern)
    paths = (path for path in found if not path.name.startswith("~$"))  # Excel locks with these.
    return [path for path in paths if path.is_file() and _count_hidden_parts(path) <= n_explicit]


def _count_hidden_parts(path: Path) -> int:
    return sum(part.startswith("_") for part in path.parts)


def _natural_key(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def partition_root(location: Path) -> Path:
    """The folder itself, or the part of a glob before its first wildcard."""
    if location.is_dir():
        return location
    return Path(*takewhile(lambda part: glob.escape(part) == part, location.parts))


def _data_files(paths: list[Path]) -> list[Path]:
    """Pick the data files out of a folder's files.

    Beside binary tables, only files of a known format count. A text table may have any name, such
    as part-00002, so otherwise every file counts that is not clearly something else.
    """
    format_of = {path: formats.suffix_format(path) or formats.magic_format(path) for path in paths}
    if {*format_of.values()} & {formats.PARQUET, formats.ARROW, formats.NUMPY}:
        # A workbook beside such tables describes them.
        return [path for path in paths if format_of[path] not in (None, formats.EXCEL)]
    paths = [path for path in paths if format_of[path] or _may_be_text_table(path)]
    # Beside other tables, a .json file holds a schema or metadata.
    return [path for path in paths if formats.uncompressed_suffix(path) != ".json"] or paths


def _may_be_text_table(path: Path) -> bool:
    return path.stat().st_size > 0 and not _NOT_DATA.fullmatch(path.name)


def _refuse_table_formats(paths: list[Path]) -> None:
    """Raise if any Parquet file belongs to a Delta Lake, Iceberg or Hudi table."""
    parquet_files = (path for path in paths if formats.suffix_format(path) == formats.PARQUET)
    for folder in {folder for path in parquet_files for folder in path.absolute().parents}:
        for pattern, (name, reader) in _TABLE_FORMATS.items():
            if any(folder.glob(pattern)):
                raise ValueError(
                    f"{folder} is a table in the {name} format, whose files include rows that "
                    f"were deleted or replaced. Read it with {reader}, and pass the Arrow table, "
                    "or save that as Parquet."
                )
