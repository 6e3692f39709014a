"""`breakeven predict`."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import pyarrow as pa
from typer import Option

from breakeven.auto.prediction import Predictor
from breakeven.auto.reading import count_rows_quickly, in_parts
from breakeven.auto.verbatim import lossless_type
from breakeven.cli import options
from breakeven.cli.output import TABLE_SUFFIXES, check_destination, write_tables
from breakeven.cli.terminal import printable, show_json
from breakeven.data.files.csv.cells import Kind, Wanted
from breakeven.data.files.csv.options import CsvOptions
from breakeven.storage.files import load
from breakeven.utils.config import config
from breakeven.utils.progress import progress
from breakeven.utils.units import format_seconds


@options.reads_files
def predict(
    model: options.ModelFile,
    file: options.File,
    *,
    output: Annotated[Path, Option("-o", "--output", help="A .parquet or .csv file to write.")],
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy a column, such as an ID. Repeatable.")
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
    reading: CsvOptions,
) -> None:
    """Write a prediction for each row of a file of any size, in order.

    \b
    Example:
      breakeven predict loans.be new.csv -o scored.csv --proba --keep id
    """
    start, kept = time.perf_counter(), list(dict.fromkeys(keep or ()))
    fitted, table = load(model), options.open_table(file, reading)
    check_destination(output, TABLE_SUFFIXES, file, others=[model])
    predictor = Predictor(fitted, table, kept, proba, reading.header)
    names = [*kept, *predictor.names]
    if (clash := Counter(names).most_common(1)[0])[1] > 1:
        raise ValueError(f"--keep {clash[0]} would clash with the column that predict writes.")
    types, n_rows = [lossless_type(table, name) for name in kept], 0

    def results() -> Iterator[pa.Table]:
        nonlocal n_rows
        wanted = [*(Wanted(name, Kind.TEXT) for name in kept), *predictor.wanted]
        with progress("Predicting", count_rows_quickly(table)) as advance:
            for part in in_parts(predictor.table, wanted, predictor.rows_a_part, reading):
                copies = [part[place].cast(own) for place, own in enumerate(types)]
                features = part.select(range(len(kept), len(wanted)))
                yield pa.table([*copies, *predictor.predict(features, n_rows + 1)], names)
                n_rows += part.num_rows
                advance(part.num_rows)
        if not n_rows:
            raise ValueError(f"{file} has no rows to predict for.")

    with config(device=device):
        write_tables(results(), output)
    predictor.drift.warn()
    seconds = time.perf_counter() - start
    if as_json:
        show_json({"rows": n_rows, "columns": names, "seconds": seconds, "output": str(output)})
    else:
        print(printable(f"Wrote {n_rows:,} rows to {output} in {format_seconds(seconds)}"))
