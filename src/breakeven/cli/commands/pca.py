"""The `breakeven pca` command."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from typer import Option

from breakeven.auto.passthrough import read_labels
from breakeven.cli import options
from breakeven.cli.output import TABLE_SUFFIXES, check_destination, import_plot, write_tables
from breakeven.cli.terminal import brief_errors, reword, show_table, show_written
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import Table, open_table, require_applied
from breakeven.decomposition.estimators import PCA

_MAX_COMPONENTS_SHOWN = 10
_REWORDINGS = {
    "missing='mean'": "--missing mean",
    "n_components=": "-k ",
    "between 0 and min(n_samples, n_features)=": "between 1 and ",
    " with svd_solver='auto'": "",
}


@options.with_csv_options
@brief_errors(_REWORDINGS)
def pca(
    file: options.DataFile,
    *,
    components: Annotated[
        int, Option("-k", "--components", min=1, metavar="N", help="Keep N components.")
    ] = 2,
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
        Literal["error", "mean"], Option(help="Refuse missing values, or use the column's mean.")
    ] = "error",
    plot: Annotated[Path | None, Option(help="Plot PC1 and PC2 as .png, .svg or .pdf.")] = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    csv_options: CsvOptions,
) -> None:
    """Find a file's principal components and each row's scores.

    \b
    Example:
      breakeven pca genotypes.parquet -k 2 -o scores.parquet \\
        --missing mean --color population --plot pcs.png
    """
    table = require_applied(open_table(file, csv_options), csv_options)
    if output:
        check_destination(output, TABLE_SUFFIXES, file)
    if plot:
        check_destination(plot, import_plot().SUFFIXES, file)
    colors = None if color is None else _read_colors(table, color)
    features = table.drop([*(drop or ()), *(colors.column_names if colors else ())])
    if features._source.is_sparse and "label" in features.columns:
        warnings.warn("LIBSVM's label counts as a feature. See --drop and --color.", stacklevel=1)
    names = [f"PC{number}" for number in range(1, min(components, len(features.columns)) + 1)]
    if output and color in names:
        raise ValueError(f"--color {color} would clash with the scores' own {color} in {output}.")

    model = PCA(components, scale=scale, missing=missing, device=device)
    with options.use_scheduler(scheduler):
        scores = model.fit_transform(features)

    if output:
        result = pa.table(list(scores.T), names)
        write_tables([result.append_column(color, colors[0]) if colors else result], output)
    if plot:  # A single component is plotted against the row number.
        titles = [*map("{} ({:.1%})".format, names, model.explained_variance_ratio_), "row"]
        points = np.column_stack([scores[:, :2], np.arange(1, len(scores) + 1)])[:, :2]
        import_plot().save_scatter(plot, points, titles, colors, file.name)

    _show_variances(model, names, f"{file}: {len(scores):,} rows, {model.n_features_in_:,} columns")
    caption, rows = model.report_._table()
    show_table(reword(caption, _REWORDINGS), rows)
    show_written(output, plot)


def _read_colors(table: Table, name: str) -> pa.Table:
    """Read the column that `--color` names, as a table of one column."""
    values = read_labels(table, name, allow_mixed=True)
    try:
        values.cast(pa.large_string())
    except pa.ArrowException:
        raise ValueError(
            f"--color needs numbers, dates or UTF-8 text, and column {name!r} is {values.type}."
        ) from None
    return pa.table({name: values})


def _show_variances(model: PCA, names: list[str], caption: str) -> None:
    variances, ratios = model.explained_variance_, model.explained_variance_ratio_
    columns = zip(names, variances, ratios, ratios.cumsum(), strict=True)
    rows = [
        [name, f"{variance:.6g}", f"{ratio:.2%}", f"{cumulative:.2%}"]
        for name, variance, ratio, cumulative in columns
    ]
    if len(rows) > _MAX_COMPONENTS_SHOWN:
        rows[_MAX_COMPONENTS_SHOWN - 2 : -1] = [["...", "", "", ""]]
    show_table(caption, [["", "variance", "fraction", "cumulative"], *rows])
