"""Output files: checking a destination early, and writing it whole or not at all."""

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

from breakeven.data.dtypes import is_text
from breakeven.data.files.discovery import find_files
from breakeven.data.files.formats import is_bed
from breakeven.utils.arrays import HostArray
from breakeven.utils.atomic_file import atomic_write

TABLE_SUFFIXES = (".parquet", ".csv")
# Windows has no SIGHUP.
_EXIT_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_NEGATIVE_NUMBER = r"^-\d+([.,]\d+)?([eE][-+]?\d+)?$"


class HeatMap(NamedTuple):
    """A search's scores over one or two parameters, to print or to plot."""

    title: str
    row_name: str | None  # None if there is only one parameter
    row_labels: list[str]
    column_name: str
    column_labels: list[str]
    scores: HostArray
    is_loss: bool = False


def check_destination(
    path: Path,
    suffixes: Collection[str] | None,
    source: Path | None = None,
    reserved: Collection[Path] = (),
) -> None:
    """Refuse, before the work starts, an output path that would fail or do harm at its end.

    Parameters
    ----------
    suffixes
        The allowed suffixes. None is for a model, which may have any suffix but a table's.
    source
        The input file, folder or glob.
    reserved
        Other files that the command reads or writes.
    """
    suffix, folder = path.suffix.lower(), path.resolve().parent
    source, is_table = source and source.expanduser(), suffix in TABLE_SUFFIXES
    inputs = find_files(source) if source and path.exists() else []
    inputs += [bed.with_suffix(own) for bed in filter(is_bed, inputs) for own in (".bim", ".fam")]
    is_in_source = source and is_table and folder.is_relative_to(source.resolve())
    is_reserved = path.resolve() in map(Path.resolve, reserved)
    faults = {
        f"its name must end in {' or '.join(suffixes or ())}": suffixes and suffix not in suffixes,
        f"there is no folder {path.parent}": not path.parent.is_dir(),
        "it is a folder, a pipe or a device": path.exists() and not path.is_file(),
        "it is an input file": any(map(path.samefile, inputs)),
        "this command uses that name for another file": is_reserved,
        f"a model is not a table, so name it like {path.stem}.be": is_table and not suffixes,
        f"it would be read as a part of {source} next time": is_in_source,
        "its folder is read-only": not os.access(folder, os.W_OK),
    }
    if fault := next(filter(faults.get, faults), None):
        raise ValueError(f"Cannot write {path}: {fault}.")


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds.

    This adds two things to `atomic_write`. Errors name `path` rather than the temporary file. And
    SIGTERM and SIGHUP raise `SystemExit`, so that a killed command removes the temporary file.
    """
    old_handlers = {
        number: signal.signal(number, lambda received, _: sys.exit(128 + received))
        for number in _EXIT_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN  # Respect nohup.
    }
    try:
        with atomic_write(path) as temporary:
            yield temporary
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ValueError(f"Cannot write {path}: {cause}.") from error
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


def import_plot() -> ModuleType:
    """Import `cli.plot` on demand, since Matplotlib is optional and slow to import."""
    try:
        from breakeven.cli import plot
    except ModuleNotFoundError as error:
        raise ValueError("--plot needs Matplotlib. Install breakeven's `plot` extra.") from error
    return plot


def write_tables(tables: Iterable[pa.Table], path: Path) -> None:
    """Stream tables of one schema into a single CSV or Parquet file."""
    is_csv, writer = path.suffix.lower() == ".csv", None
    writer_cls = pyarrow.csv.CSVWriter if is_csv else pq.ParquetWriter
    with atomic_output(path) as temporary, ExitStack() as stack:
        # The CSV writer would leave a file of its own open, and Windows cannot rename an open file.
        file = stack.enter_context(pa.OSFile(str(temporary), "wb"))
        for table in map(_prepare_for_csv, tables) if is_csv else tables:
            writer = writer or stack.enter_context(writer_cls(file, table.schema))
            writer.write_table(table)


def _prepare_for_csv(table: pa.Table) -> pa.Table:
    for field in table.schema:
        if pa.types.is_nested(field.type):
            raise ValueError(f"CSV cannot hold the {field.type} of {field.name!r}. Write Parquet.")
    columns = [_escape_formulas(cells) if is_text(cells.type) else cells for cells in table.columns]
    return pa.table(columns, _escape_formulas(pa.array(table.column_names)).to_pylist())


def _escape_formulas(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run, such as "=1+1" but not "-1"."""
    escaped = pc.replace_substring_regex(texts, r"^( *[-+=@\t\r])", r"'\1")
    return pc.if_else(pc.match_substring_regex(texts, _NEGATIVE_NUMBER), texts, escaped)
