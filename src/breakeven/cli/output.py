"""The files that commands write."""

import os
import signal
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from breakeven.data.arrow import is_text
from breakeven.data.files.discovery import find_files
from breakeven.utils.arrays import HostArray
from breakeven.utils.atomic_file import atomic_write

TABLE_SUFFIXES = (".parquet", ".csv")
_ENDINGS = [own for own in signal.Signals if own.name in ("SIGTERM", "SIGHUP")]


class HeatMap(NamedTuple):
    title: str
    down: str | None
    row_labels: list[str]
    across: str
    column_labels: list[str]
    scores: HostArray


def check_destination(
    path: Path,
    suffixes: Collection[str] | None,
    source: Path | None = None,
    others: Collection[Path] = (),
) -> None:
    """Refuse before the work is done what would fail, or do harm, after it.

    Without `suffixes` it is a model, which takes any name but a table's.
    """
    suffix, folder = path.suffix.lower(), path.resolve().parent
    source = source and source.expanduser()
    inputs = find_files(source) if source and path.exists() else []
    is_in_source = source and suffix in TABLE_SUFFIXES and folder.is_relative_to(source.resolve())
    faults = {
        f"its name must end in {' or '.join(suffixes or ())}": suffixes and suffix not in suffixes,
        f"there is no folder {path.parent}": not path.parent.is_dir(),
        "it is a folder, a pipe or a device": path.exists() and not path.is_file(),
        "it is an input file": any(map(path.samefile, inputs)),
        "this command uses that name for another file": path.resolve() in map(Path.resolve, others),
        f"a model is no table, so name it like {path.stem}.be": (
            not suffixes and suffix in TABLE_SUFFIXES
        ),
        f"it would be read as a part of {source} next time": is_in_source,
        "its folder is read-only": not os.access(folder, os.W_OK),
    }
    if fault := next(filter(faults.get, faults), None):
        raise ValueError(f"Cannot write {path}: {fault}.")


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """As `atomic_write`, with errors that name `path`, and no draft left by a plain `kill`."""
    heeded = (own for own in _ENDINGS if signal.getsignal(own) != signal.SIG_IGN)  # as by nohup
    before = {own: signal.signal(own, lambda number, _: sys.exit(128 + number)) for own in heeded}
    try:
        with atomic_write(path) as draft:
            yield draft
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ValueError(f"Cannot write {path}: {cause}.") from error
    finally:
        for own, handler in before.items():
            signal.signal(own, handler)


def plotting() -> ModuleType:
    try:
        from breakeven.cli import plot
    except ModuleNotFoundError as error:
        raise ValueError("--plot needs Matplotlib. Install breakeven's `plot` extra.") from error
    return plot


def write_tables(tables: Iterable[pa.Table], path: Path) -> None:
    """One after another, as one file."""
    is_csv, writer = path.suffix.lower() == ".csv", None
    with writing(path) as draft, ExitStack() as stack:
        for table in map(_for_spreadsheets, tables) if is_csv else tables:
            kind = pyarrow.csv.CSVWriter if is_csv else pq.ParquetWriter
            writer = writer or stack.enter_context(kind(draft, table.schema))
            writer.write_table(table)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    for field in table.schema:
        if pa.types.is_nested(field.type):
            raise ValueError(f"CSV cannot hold the {field.type} of {field.name!r}. Write Parquet.")
    columns = [_inert(column) if is_text(column.type) else column for column in table.columns]
    return pa.table(columns, _inert(pa.array(table.column_names)).to_pylist())


def _inert(texts: pa.Array) -> pa.Array:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. -1 is none."""
    marked = pc.replace_substring_regex(texts, r"^( *[-+=@\t\r])", r"'\1")
    return pc.if_else(
        pc.match_substring_regex(texts, r"^-\d+([.,]\d+)?([eE][-+]?\d+)?$"), texts, marked
    )
