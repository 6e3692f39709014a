"""The `breakeven tune` command."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from breakeven.auto.examples import ColumnRoles
from breakeven.auto.families import ModelFamily
from breakeven.auto.scoring import GridResult, choose_metric, evaluate, search_grid
from breakeven.cli import options
from breakeven.cli.output import HeatMap, check_destination, import_plot
from breakeven.cli.summary import format_score, show_model, show_scores
from breakeven.cli.terminal import show_json, show_table
from breakeven.cli.training import TrainingRun
from breakeven.data.files.csv.options import CsvOptions

_MAX_TRIALS_SHOWN = 30


@options.with_csv_options
def tune(
    file: options.DataFile,
    *,
    target: options.TargetColumn,
    output: options.ModelOutput,
    grid: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,...", help="Try a parameter's values. Repeat for more."),
    ] = None,
    model: options.Model = ModelFamily.boosting,
    task: options.TaskOverride = None,
    assignments: options.Set = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    group: options.Group = None,
    time: options.Time = None,
    metric: options.MainMetric = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="Cross-validate in N folds.")] = 5,
    plot: Annotated[Path | None, Option(help="Draw a heat map as .png, .svg or .pdf.")] = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    csv_options: CsvOptions,
) -> None:
    """Search a grid of parameters and save the best model.

    Every combination is cross-validated, and the best is then fitted on all rows. Without
    --grid, each model has a default one.

    \b
    Examples:
      breakeven tune loans.csv --target default --metric auc -o loans.be
      breakeven tune loans.csv --target default --model svm \\
        --grid C=1,10,100 --grid gamma=0.01,0.1 -o loans.be --plot grid.png
    """
    fixed, param_grid = options.parse_set(assignments), options.parse_grid(grid or ())
    if in_both := fixed.keys() & param_grid.keys():
        raise ValueError(f"{min(in_both)} is in both --set and --grid.")
    run = TrainingRun(file, output, csv_options)
    if plot:
        check_destination(plot, import_plot().SUFFIXES, file, reserved=[output])
    roles = ColumnRoles(target, task, drop or (), keep or (), group, time)
    with run.use_device(device, scheduler):
        examples, splitter = run.read_examples(roles, model)
        metric, splits = choose_metric(examples, metric), splitter.folds(folds)
        usual = model.default_grid(examples.X.shape[1]).items()
        param_grid = param_grid or {name: values for name, values in usual if name not in fixed}
        if not param_grid:
            raise ValueError("--set has fixed all of the default grid. Pass --grid, or use train.")
        with run.time_step("search"):
            trials, report = search_grid(examples, fixed, param_grid, splits, metric)
        with run.time_step("score the best"):
            evaluation = evaluate(examples, best := fixed | trials[0].parameters, splits, metric)
        fitted = run.fit_and_save(examples, best, evaluation)

    title = f"{metric.label} over {folds} folds"
    heat_map = _make_heat_map(trials, param_grid, title)._replace(is_loss=metric.is_loss)
    if plot:
        import_plot().save_heat_map(plot, heat_map)
    summary = run.summarize(fitted)
    if as_json:
        search = {"metric": metric.label, "folds": folds, "device": report.device}
        show_json(summary | {"search": search | {"trials": [trial._asdict() for trial in trials]}})
        return
    show_model(summary)
    _show_trials(trials, list(param_grid), metric.label, report.device)
    _show_heat_map(heat_map)
    show_scores(f"The best, over {folds} folds", summary)
    run.show_results(fitted, plot)


def _show_trials(trials: list[GridResult], names: list[str], metric: str, device: str) -> None:
    rows = [["rank", *names, metric, "spread"]]
    for trial in trials[:_MAX_TRIALS_SHOWN]:
        values = [str(trial.parameters[name]) for name in names]
        rows.append([str(trial.rank), *values, *map(format_score, (trial.score, trial.spread))])
    caption = f"Ranked: {len(trials):,} tried on {device}"
    if len(trials) > _MAX_TRIALS_SHOWN:
        caption += f"; --json lists those below the first {_MAX_TRIALS_SHOWN}"
    show_table(caption, rows)


def _show_heat_map(heat_map: HeatMap) -> None:
    title, row_name, row_labels, column_name, column_labels, scores, _ = heat_map
    if row_name is not None:  # With one parameter, the ranking already shows every score.
        rows = [[label, *map(format_score, scores[row])] for row, label in enumerate(row_labels)]
        show_table(title, [[f"{row_name} \\ {column_name}", *column_labels], *rows])


def _make_heat_map(trials: list[GridResult], grid: dict[str, list[Any]], title: str) -> HeatMap:
    """Tabulate scores by the first two parameters that vary, at the best values of any others."""
    varied = [name for name, values in grid.items() if len(values) > 1] or [next(iter(grid))]
    axes = {name: [str(value) for value in grid[name]] for name in varied[:2]}
    scores = np.full([len(labels) for labels in axes.values()], np.nan)
    for trial in reversed(trials):  # The best trial of each cell is written last.
        cell = tuple(labels.index(str(trial.parameters[name])) for name, labels in axes.items())
        scores[cell] = trial.score
    if len(varied) == 1:
        return HeatMap(title, None, [""], varied[0], axes[varied[0]], scores[None])
    row_name, column_name, *others = varied
    title += f", at the best {', '.join(others)}" if others else ""
    return HeatMap(title, row_name, axes[row_name], column_name, axes[column_name], scores)
