"""`breakeven pca`."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from typer import Option

from breakeven.auto.verbatim import labels
from breakeven.cli import options
from breakeven.cli.output import TABLE_SUFFIXES, check_destination, plotting, write_tables
from breakeven.cli.scheduler import Scheduler, on_cluster
from breakeven.cli.terminal import brief_errors, in_options, show, show_written
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import Table
from breakeven.decomposition.estimator import PCA

_MOST_COMPONENTS_SHOWN = 10
_AS_OPTIONS = {
    "missing='mean'": "--missing mean",
    "n_components=": "-k ",
    "between 0 and min(n_samples, n_features)=": "between 1 and ",
    " with svd_solver='auto'": "",
}


class Missing(StrEnum):
    error = "error"
    mean = "mean"


@options.reads_files
@brief_errors(_AS_OPTIONS)
def pca(
    file: options.File,
    *,
    components: Annotated[int, Option("-k", "--components", min=1, help="How many to keep.")] = 2,
    output: Annotated[
        Path | None, Option("-o", "--output", help="Write the scores as .parquet or .csv.")
    ] = None,
    drop: options.Drop = None,
    color: Annotated[
        str | None,
        Option(metavar="COL", help="Leave a column out, colour the plot by it, and write it too."),
    ] = None,
    scale: Annotated[bool, Option("--scale", help="Give each column unit variance.")] = False,
    missing: Annotated[
        Missing, Option(help="Refuse missing values, or fill them with their column's mean.")
    ] = Missing.error,
    plot: Annotated[
        Path | None, Option(help="Plot the first two components as .png, .svg or .pdf.")
    ] = None,
    device: options.Device = "auto",
    scheduler: Scheduler = None,
    reading: CsvOptions,
) -> None:
    """Find the principal components of a file, and each row's scores.

    \b
    Example:
      breakeven pca genotypes.parquet -k 2 -o scores.parquet \\
        --missing mean --color population --plot pcs.png
    """
    table = options.open_table(file, reading)
    if output:
        check_destination(output, TABLE_SUFFIXES, file)
    if plot:
        check_destination(plot, plotting().SUFFIXES, file)
    colors = None if color is None else _colors(table, color)
    features = table.drop([*(drop or ()), *(colors.column_names if colors else ())])
    if features._source.is_sparse and "label" in features.columns:
        warnings.warn("LIBSVM's label counts as a feature. See --drop and --color.", stacklevel=1)
    names = [f"PC{number}" for number in range(1, min(components, len(features.columns)) + 1)]
    if output and color in names:
        raise ValueError(f"--color {color} would clash with the scores' own {color} in {output}.")

    model = PCA(components, scale=scale, missing=missing.value, device=device)
    with on_cluster(scheduler):
        scores = model.fit_transform(features)

    if output:
        result = pa.table(list(scores.T), names)
        write_tables([result.append_column(color, colors[0]) if colors else result], output)
    if plot:
        titles = [*map("{} ({:.1%})".format, names, model.explained_variance_ratio_), "row"]
        points = np.column_stack([scores[:, :2], np.arange(1, len(scores) + 1)])[:, :2]
        plotting().scatter(plot, points, titles, colors, file.name)

    _show_variances(model, names, f"{file}: {len(scores):,} rows, {model.n_features_in_:,} columns")
    caption, rows = model.report_._table()
    show(in_options(caption, _AS_OPTIONS), rows)
    show_written(output, plot)


def _colors(table: Table, name: str) -> pa.Table:
    values = labels(table, name, may_be_mixed=True)
    try:
        values.cast(pa.large_string())
    except pa.ArrowException:
        raise ValueError(
            f"--color needs numbers, dates or UTF-8 text, and column {name!r} is {values.type}."
        ) from None
    return pa.table({name: values})


def _show_variances(model: PCA, names: list[str], caption: str) -> None:
    shares = model.explained_variance_ratio_
    rows = [
        [name, f"{variance:.6g}", f"{share:.2%}", f"{so_far:.2%}"]
        for name, variance, share, so_far in zip(
            names, model.explained_variance_, shares, shares.cumsum(), strict=True
        )
    ]
    if len(rows) > _MOST_COMPONENTS_SHOWN:
        rows[_MOST_COMPONENTS_SHOWN - 2 : -1] = [["...", "", "", ""]]
    show(caption, [["", "variance", "share", "so far"], *rows])
