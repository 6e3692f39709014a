"""The `breakeven predict` command."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from typer import Option

from breakeven.auto.passthrough import lossless_type
from breakeven.auto.prediction import TablePredictor, output_columns, output_names
from breakeven.auto.reading import read_batches
from breakeven.cli import genotypes, options
from breakeven.cli.contributions import Contributions
from breakeven.cli.output import TABLE_SUFFIXES, check_destination, write_tables
from breakeven.cli.terminal import escape, show_json
from breakeven.data.files.csv.converter import ColumnSpec, ColumnType
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import Table, csv_fragments, open_table
from breakeven.storage.files import load
from breakeven.utils.config import config
from breakeven.utils.progress import progress
from breakeven.utils.units import format_seconds


@options.with_csv_options
def predict(
    model: options.ModelFile,
    file: options.DataFile,
    *,
    output: Annotated[Path, Option("-o", "--output", help="Write to this .parquet or .csv file.")],
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    contributions: Annotated[
        bool, Option("--contributions", help="Add each column's SHAP value.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy an input column. Repeat for more.")
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
    csv_options: CsvOptions,
) -> None:
    """Write a saved model's prediction for each row of a file.

    The model may come from train, tune, pca or breakeven.save. The rows keep their order.
    Parquet, Arrow, CSV, .npy and .bed files are streamed, so they may be larger than memory.

    \b
    Example:
      breakeven predict loans.be new.csv -o scored.csv --proba --keep id
    """
    start, kept = time.perf_counter(), list(dict.fromkeys(keep or ()))
    fitted, table = load(model), open_table(file, csv_options)
    check_destination(output, TABLE_SUFFIXES, file, reserved=[model])
    has_variants = genotypes.is_plink(table) and hasattr(fitted, "alleles_")
    if has_variants and contributions:
        raise ValueError("--contributions cannot read a .bed file. Use breakeven.TreeExplainer.")
    with config(device=device):
        if has_variants:
            names, n_rows = _predict_genotypes(fitted, table, output, kept, proba)
        else:
            arguments = kept, proba, contributions, csv_options
            names, n_rows = _predict_in_batches(fitted, table, output, *arguments)
    seconds = time.perf_counter() - start
    if as_json:
        show_json({"rows": n_rows, "columns": names, "seconds": seconds, "output": str(output)})
    else:
        print(escape(f"Wrote {n_rows:,} rows to {output} in {format_seconds(seconds)}"))


def _predict_genotypes(
    fitted: Any, table: Table, output: Path, kept: list[str], proba: bool
) -> tuple[list[str], int]:
    """Let the model read the packed calls and match the variants. Return the output's shape."""
    samples = genotypes.sample_columns(table, kept)
    names = [*samples.column_names, *output_names(fitted, proba)]
    columns = [*samples.columns, *output_columns(fitted, table, proba)]
    write_tables([pa.table(columns, names)], output)
    return names, len(samples)


def _predict_in_batches(
    fitted: Any,
    table: Table,
    output: Path,
    kept: list[str],
    proba: bool,
    contributions: bool,
    csv_options: CsvOptions,
) -> tuple[list[str], int]:
    """Stream the table through the model, and return the output's column names and row count."""
    predictor = TablePredictor(fitted, table, kept, proba, csv_options.header)
    explainer = Contributions(fitted, predictor) if contributions else None
    names = [*kept, *predictor.output_names, *(explainer.output_names if explainer else ())]
    max_rows = (explainer or predictor).batch_rows
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"--keep {repeated[0]} would clash with the column that predict writes.")
    kept_types, n_rows = [lossless_type(table, name) for name in kept], 0

    def predict_batches() -> Iterator[pa.Table]:
        nonlocal n_rows
        # Kept columns are read as text, so that a code such as 007 is copied unchanged.
        columns = [*(ColumnSpec(name, ColumnType.TEXT) for name in kept), *predictor.column_specs]
        total = None if csv_fragments(table) else len(table)  # Counting would mean parsing CSV.
        with progress("Predicting", total) as advance:
            for batch in read_batches(predictor.table, columns, max_rows, csv_options):
                copies = [batch[index].cast(dtype) for index, dtype in enumerate(kept_types)]
                features = batch.select(range(len(kept), len(columns)))
                results = predictor.predict(features, n_rows + 1)
                results += explainer.columns(features, n_rows + 1) if explainer else []
                yield pa.table([*copies, *results], names)
                n_rows += batch.num_rows
                advance(batch.num_rows)
        if not n_rows:
            raise ValueError(f"{table._source.origin} has no rows to predict for.")

    write_tables(predict_batches(), output)
    predictor.drift.warn()
    return names, n_rows
