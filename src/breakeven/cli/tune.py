"""`breakeven tune`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from breakeven.auto.families import Family
from breakeven.auto.scoring import Trial, try_grid
from breakeven.cli import options, summary
from breakeven.cli.learning import Learning
from breakeven.cli.output import HeatMap, check_destination, plotting
from breakeven.cli.scheduler import Scheduler
from breakeven.cli.terminal import show, show_json
from breakeven.data.files.csv.options import CsvOptions

_MOST_TRIALS_SHOWN = 30


@options.reads_files
def tune(
    file: options.File,
    *,
    target: options.Target,
    grid: Annotated[
        list[str],
        Option(metavar="NAME=A,B,...", help="A parameter's values to try. Can be repeated."),
    ],
    output: options.ModelOutput,
    model: options.Model = Family.boosting,
    task: options.GivenTask = None,
    settings: options.Settings = None,
    drop: options.Drop = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="For cross-validation.")] = 5,
    plot: Annotated[Path | None, Option(help="Draw a heat map as .png, .svg or .pdf.")] = None,
    device: options.Device = "auto",
    scheduler: Scheduler = None,
    as_json: options.Json = False,
    reading: CsvOptions,
) -> None:
    """Cross-validate every combination as one job, then fit the best on all rows and save it.

    \b
    Example:
      breakeven tune loans.csv --target default --model svm \\
        --grid C=1,10,100 --grid gamma=0.01,0.1 -o loans.be --plot grid.png
    """
    fixed, choices = options.parse_settings(settings), options.parse_grid(grid)
    if both := fixed.keys() & choices.keys():
        raise ValueError(f"{min(both)} is in both --set and --grid.")
    run = Learning(file, output, reading)
    if plot:
        check_destination(plot, plotting().SUFFIXES, file, others=[output])
    with run.on(device, scheduler):
        examples = run.examples(target, task, drop, model)
        with run.step("search"):
            trials, report = try_grid(examples, fixed, choices, folds)
        metric, best = "accuracy" if examples.classifies else "R2", trials[0]
        fitted = run.finish(examples, fixed | best.parameters, {metric: best.score})

    heat = _heat_map(trials, choices, f"{metric} over {folds} folds")
    if plot:
        plotting().heat_map(plot, heat)
    facts = run.facts(fitted)
    if as_json:
        search = {"metric": metric, "folds": folds, "device": report.device}
        show_json(facts | {"search": search | {"trials": [trial._asdict() for trial in trials]}})
        return
    summary.show_model(facts)
    _show_trials(trials, list(choices), metric, f"{len(trials):,} tried on {report.device}")
    if heat.down is not None:
        rows = zip(heat.row_labels, heat.scores, strict=True)
        cells = ([label, *map(summary.format_score, scores)] for label, scores in rows)
        show(heat.title, [[f"{heat.down} \\ {heat.across}", *heat.column_labels], *cells])
    run.show_ending(fitted, plot)


def _show_trials(trials: list[Trial], names: list[str], metric: str, caption: str) -> None:
    rows = [
        [
            str(trial.rank),
            *(str(trial.parameters[name]) for name in names),
            *map(summary.format_score, (trial.score, trial.spread)),
        ]
        for trial in trials[:_MOST_TRIALS_SHOWN]
    ]
    rest = f"; --json lists those below the first {len(rows)}" * (len(rows) < len(trials))
    show(f"Ranked: {caption}{rest}", [["rank", *names, metric, "spread"], *rows])


def _heat_map(trials: list[Trial], choices: dict[str, list[Any]], title: str) -> HeatMap:
    """Over the first two parameters that vary. A cell has its best score over any others."""
    varied = [name for name, values in choices.items() if len(values) > 1] or [next(iter(choices))]
    axes = varied[:2]
    labels = [[str(value) for value in choices[name]] for name in axes]
    scores = np.full([len(own) for own in labels], np.nan)
    for trial in reversed(trials):
        places = (own.index(str(trial.parameters[n])) for n, own in zip(axes, labels, strict=True))
        scores[tuple(places)] = trial.score
    title += f", at the best {', '.join(varied[2:])}" * (len(varied) > 2)
    if len(axes) == 1:
        return HeatMap(title, None, [""], axes[0], labels[0], scores[None])
    return HeatMap(title, axes[0], labels[0], axes[1], labels[1], scores)
