"""The `breakeven inspect` command."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from breakeven.auto.prediction import TablePredictor
from breakeven.auto.reading import read_batches
from breakeven.cli import options
from breakeven.cli.contributions import Contributions, ShapSample
from breakeven.cli.output import check_destination, import_plot
from breakeven.cli.summary import (
    final_estimator,
    show_features,
    show_leaderboard,
    show_model,
    show_scores,
    summarize,
)
from breakeven.cli.terminal import escape, reword, show_json, show_table, show_written
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import open_table
from breakeven.execution.explain import explain
from breakeven.storage.files import load
from breakeven.utils.config import config
from breakeven.utils.units import format_seconds

_ESTIMATE_ROWS, _MAX_EXPLAINED_ROWS = 1_000_000, 2000


@options.with_csv_options
def inspect(
    model: options.ModelFile,
    *,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Rank the features by SHAP values on this file.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot those values as .png, .svg or .pdf.")
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
    csv_options: CsvOptions,
) -> None:
    """Describe a saved model and estimate its prediction speed.

    \b
    Examples:
      breakeven inspect loans.be
      breakeven inspect loans.be --data new.csv --plot why.png
    """
    if plot:
        if not data:
            raise ValueError("--plot needs the rows to explain. Give their file with --data.")
        check_destination(plot, import_plot().SUFFIXES, data, reserved=[model])
    fitted = load(model)
    summary, estimator = summarize(fitted), final_estimator(fitted)
    if data:
        with config(device=device):
            sample = _explain_sample(fitted, data, csv_options)
        summary |= {
            "columns": _ranked(summary["columns"], sample),
            "explained_rows": len(sample.rows),
        }
        if plot:
            from breakeven.cli.shap_plot import save_summary

            save_summary(
                plot, sample, escape(f"{model.name} on {len(sample.rows):,} rows of {data.name}")
            )
    # The planner cannot estimate scikit-learn's own steps, such as a scaler.
    with config(device=device), suppress(TypeError, AttributeError):
        method = "predict" if hasattr(estimator, "predict") else "transform"
        plan = explain(estimator, (_ESTIMATE_ROWS, estimator.n_features_in_), method=method)
        seconds = {name: time for name, time in plan.seconds.items() if math.isfinite(time)}
        summary["estimate"] = {"rows": _ESTIMATE_ROWS, "device": plan.device, "seconds": seconds}
    if as_json:
        show_json(summary)
        return
    show_model(summary)
    show_leaderboard(summary)
    held_out = "On rows held out from a fit with the same parameters"
    show_scores("Out of fold" if "leaderboard" in summary else held_out, summary)
    show_features(summary, max_features=100)
    if "estimate" in summary:
        rows = [[name, format_seconds(time)] for name, time in seconds.items()]
        show_table(f"Estimated for {_ESTIMATE_ROWS:,} rows, which would run on {plan.device}", rows)
    if "device" in summary:
        print(reword(f"It was fitted on {summary['device']}: {summary['reason']}"))
    if plot:
        show_written(plot)


def _explain_sample(model: Any, file: Path, csv_options: CsvOptions) -> ShapSample:
    table = open_table(file, csv_options)
    predictor = TablePredictor(model, table, (), False, csv_options.header)
    contributions = Contributions(model, predictor)
    batches = read_batches(
        predictor.table, predictor.column_specs, predictor.batch_rows, csv_options
    )
    return contributions.sample(batches, _MAX_EXPLAINED_ROWS)


def _ranked(columns: list[dict[str, Any]], sample: ShapSample) -> list[dict[str, Any]]:
    """Describe the sample's columns, by their fraction of the mean absolute SHAP value."""
    known, means = {own["name"]: own for own in columns}, np.abs(sample.values).mean(axis=(0, 2))
    entries = [
        known.get(name, {"name": name}) | {"importance": float(mean / (means.sum() or 1))}
        for name, mean in zip(sample.rows.column_names, means, strict=True)
    ]
    return sorted(entries, key=lambda entry: -entry["importance"])
