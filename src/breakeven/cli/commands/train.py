"""The `breakeven train` command."""

import warnings
from typing import Annotated

from typer import Option

from breakeven.auto.examples import ColumnRoles
from breakeven.auto.families import ModelFamily
from breakeven.auto.scoring import choose_metric, evaluate
from breakeven.auto.training import Evaluation
from breakeven.cli import options
from breakeven.cli.summary import show_model, show_scores
from breakeven.cli.terminal import show_json
from breakeven.cli.training import TrainingRun
from breakeven.data.files.csv.options import CsvOptions


@options.with_csv_options
def train(
    file: options.DataFile,
    *,
    target: options.TargetColumn,
    output: options.ModelOutput,
    model: options.Model = ModelFamily.boosting,
    task: options.TaskOverride = None,
    assignments: options.Set = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    group: options.Group = None,
    time: options.Time = None,
    metric: options.MainMetric = None,
    holdout: Annotated[
        float,
        Option(min=0, max=0.9, metavar="FRACTION", help="Score on this fraction of the rows."),
    ] = 0.2,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    csv_options: CsvOptions,
) -> None:
    """Fit a model to a file, score it and save it.

    The score comes from a first fit that holds some rows out. The saved model is then fitted on
    all rows. With --holdout 0 there is one fit and no score.

    \b
    Examples:
      breakeven train loans.csv --target default -o loans.be
      breakeven train houses.parquet --target price --drop id \\
        --model forest --set n_estimators=300 -o houses.be
    """
    parameters, run = options.parse_set(assignments), TrainingRun(file, output, csv_options)
    roles = ColumnRoles(target, task, drop or (), keep or (), group, time)
    with run.use_device(device, scheduler):
        examples, splitter = run.read_examples(roles, model)
        split, evaluation = splitter.holdout(holdout), Evaluation({})
        metric = metric and choose_metric(examples, metric)
        if n_held_out := len(split.held_out):
            with run.time_step("fit and score"):
                evaluation = evaluate(examples, parameters, [split], metric)
        elif holdout:
            warnings.warn("There are too few rows to hold any out for a score.", stacklevel=1)
        fitted = run.fit_and_save(examples, parameters, evaluation)

    summary = run.summarize(fitted) | {"held_out_rows": n_held_out}
    if as_json:
        show_json(summary)
        return
    show_model(summary)
    show_scores(f"On {n_held_out:,} held-out rows", summary)
    run.show_results(fitted)
