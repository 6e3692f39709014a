"""The `breakeven pca` command."""

import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from typer import Option

from breakeven.auto.passthrough import read_labels
from breakeven.cli import genotypes, options
from breakeven.cli.output import (
    TABLE_SUFFIXES,
    atomic_output,
    check_destination,
    import_plot,
    write_tables,
)
from breakeven.cli.terminal import brief_errors, reword, show_table, show_written
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import Table, open_table, require_applied
from breakeven.decomposition.estimators.pca import PCA
from breakeven.storage import files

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
        Path | None, Option("-o", "--output", help="Write scores as .parquet, .csv or .eigenvec.")
    ] = None,
    loadings: Annotated[
        Path | None, Option(help="Write the components as .parquet or .csv.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL", help="Save the model, for predict.")
    ] = None,
    drop: options.Drop = None,
    all_chromosomes: Annotated[
        bool,
        Option("--all-chromosomes", help="Keep a .bed file's X, Y, MT and ignored variants."),
    ] = False,
    color: Annotated[
        str | None,
        Option(metavar="COL", help="Leave a column out, colour the plot by it, and write it too."),
    ] = None,
    scale: Annotated[
        bool | None,
        Option(help="Give each column unit variance. A .bed file is otherwise scaled by allele."),
    ] = None,
    missing: Annotated[
        Literal["error", "mean"],
        Option(help="Refuse missing values, or use the column's mean, as a .bed file always does."),
    ] = "error",
    plot: Annotated[Path | None, Option(help="Plot PC1 and PC2 as .png, .svg or .pdf.")] = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    csv_options: CsvOptions,
) -> None:
    """Find a file's principal components and each row's scores.

    \b
    Examples:
      breakeven pca cohort.bed -k 10 -o cohort.eigenvec --save pcs.be
      breakeven pca genotypes.parquet -k 2 -o scores.parquet \\
        --missing mean --color population --plot pcs.png
    """
    table = require_applied(open_table(file, csv_options), csv_options)
    is_plink = genotypes.is_plink(table)
    written = _check_destinations(file, is_plink, output, loadings, save, plot)
    if is_plink:
        labels = genotypes.sample_columns(table, [color] if color else [])
        features = table.drop(drop or ())
        features = features if all_chromosomes else genotypes.autosomal(features)
    else:
        labels = pa.table({}) if color is None else _read_colors(table, color)
        features = table.drop([*(drop or ()), *labels.column_names])
    if features._source.is_sparse and "label" in features.columns:
        warnings.warn("LIBSVM's label counts as a feature. See --drop and --color.", stacklevel=1)
    names = [f"PC{number}" for number in range(1, min(components, len(features.columns)) + 1)]
    if output and color in names:
        raise ValueError(f"--color {color} would clash with the scores' own {color} in {output}.")

    scaling = "allele" if is_plink and scale is None else bool(scale)
    model = PCA(components, scale=scaling, missing="mean" if is_plink else missing, device=device)
    with options.use_scheduler(scheduler):
        scores = model.fit_transform(features)

    if output and output.suffix.lower() == genotypes.EIGENVEC:
        genotypes.write_eigenvectors(output, labels, scores, model)
    elif output:
        columns = dict(zip(names, scores.T, strict=True))
        named = dict(zip(labels.column_names, labels.columns, strict=True))
        write_tables([pa.table(named | columns if is_plink else columns | named)], output)
    if loadings:
        write_tables([_loadings(model, features, names)], loadings)
    if save:
        with atomic_output(save) as temporary:
            files.save(model.set_params(device="auto"), temporary)
    if plot:  # A single component is plotted against the row number.
        titles = [*map("{} ({:.1%})".format, names, model.explained_variance_ratio_), "row"]
        points = np.column_stack([scores[:, :2], np.arange(1, len(scores) + 1)])[:, :2]
        colors = None if color is None else labels.select([color])
        import_plot().save_scatter(plot, points, titles, colors, file.name)

    _show_variances(model, names, f"{file}: {len(scores):,} rows, {model.n_features_in_:,} columns")
    caption, rows = model.report_._table()
    show_table(reword(caption, _REWORDINGS), rows)
    show_written(*written)


def _check_destinations(
    file: Path,
    is_plink: bool,
    output: Path | None,
    loadings: Path | None,
    save: Path | None,
    plot: Path | None,
) -> list[Path]:
    """Check every file that the command will write, and return them."""
    is_eigenvec = output and output.suffix.lower() == genotypes.EIGENVEC
    choices = [
        (output, (*TABLE_SUFFIXES, *[genotypes.EIGENVEC] * is_plink)),
        (output and is_eigenvec and output.with_suffix(genotypes.EIGENVAL), [genotypes.EIGENVAL]),
        (loadings, TABLE_SUFFIXES),
        (save, None),
        (plot, import_plot().SUFFIXES if plot else ()),
    ]
    written: list[Path] = []
    for path, suffixes in choices:
        if path:
            check_destination(path, suffixes, file, reserved=written)
            written.append(path)
    return written


def _loadings(model: PCA, features: Table, names: list[str]) -> pa.Table:
    """A row for each input column, with what it takes to compute scores by hand."""
    columns: dict[str, Any] = {"column": features.columns}
    if genotypes.is_plink(features):
        counted, other = model.alleles_.T
        columns = {"variant": features.columns, "allele": counted, "other_allele": other}
    columns |= {"mean": model.mean_} | ({} if model.scale_ is None else {"scale": model.scale_})
    return pa.table(columns | dict(zip(names, model.components_, strict=True)))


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
