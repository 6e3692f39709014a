"""The `breakeven train` command."""

import warnings
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from breakeven.auto.examples import ColumnRoles
from breakeven.auto.families import ModelFamily
from breakeven.auto.metrics import Metric
from breakeven.auto.model import TableModel
from breakeven.auto.scoring import choose_metric, evaluate
from breakeven.auto.training import Evaluation
from breakeven.cli import options
from breakeven.cli.auto_training import Effort, auto_parameters, fit_auto
from breakeven.cli.summary import show_leaderboard, show_model, show_scores
from breakeven.cli.terminal import show_json
from breakeven.cli.training import TrainingRun
from breakeven.data.files.csv.options import CsvOptions

_DEFAULT_HOLDOUT = 0.2


class TrainedModel(StrEnum):
    """The values of `--model`: each `ModelFamily`, and the automatic blend of them."""

    boosting = "boosting"
    forest = "forest"
    svm = "svm"
    auto = "auto"


@options.with_csv_options
def train(
    file: options.DataFile,
    *,
    target: options.TargetColumn,
    output: options.ModelOutput,
    model: Annotated[TrainedModel, Option(help="Fit this type of model.")] = TrainedModel.boosting,
    effort: Annotated[Effort | None, Option(help="Search this hard for --model auto.")] = None,
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="End --model auto after a time such as 30s.")
    ] = None,
    task: options.TaskOverride = None,
    assignments: options.Set = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    group: options.Group = None,
    time: options.Time = None,
    metric: options.MainMetric = None,
    holdout: Annotated[
        float | None,
        Option(
            min=0,
            max=0.9,
            metavar="FRACTION",
            help="Score on this fraction of the rows.",
            show_default=str(_DEFAULT_HOLDOUT),
        ),
    ] = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    csv_options: CsvOptions,
) -> None:
    """Fit a model to a file, score it and save it.

    The score comes from a first fit that holds some rows out. The saved model is then fitted on
    all rows. With --holdout 0 there is one fit and no score. --model auto chooses and blends
    models by cross-validation, which also gives its score.

    \b
    Examples:
      breakeven train loans.csv --target default -o loans.be
      breakeven train loans.csv --target default --model auto \\
        --effort best --time-limit 30s -o loans.be
      breakeven train houses.parquet --target price --drop id \\
        --model forest --set n_estimators=300 -o houses.be
    """
    parameters, run = options.parse_set(assignments), TrainingRun(file, output, csv_options)
    roles = ColumnRoles(target, task, drop or (), keep or (), group, time)
    if model == TrainedModel.auto:
        if holdout is not None or scheduler:
            raise ValueError(
                "--model auto scores on folds in one process: drop --holdout and --scheduler."
            )
        parameters = auto_parameters(parameters, effort, time_limit)
        with run.use_device(device, None):
            fitted = fit_auto(run, roles, parameters, metric)
        summary, caption = run.summarize(fitted), "Out of fold"
    elif effort or time_limit:
        raise ValueError("--effort and --time-limit need --model auto.")
    else:
        fraction = _DEFAULT_HOLDOUT if holdout is None else holdout
        with run.use_device(device, scheduler):
            fitted, n_rows = _fit_family(
                run, roles, ModelFamily(model), parameters, metric, fraction
            )
        summary = run.summarize(fitted) | {"held_out_rows": n_rows}
        caption = f"On {n_rows:,} held-out rows"

    if as_json:
        show_json(summary)
        return
    show_model(summary)
    show_leaderboard(summary)
    show_scores(caption, summary)
    run.show_results(fitted)


def _fit_family(
    run: TrainingRun,
    roles: ColumnRoles,
    family: ModelFamily,
    parameters: dict[str, Any],
    metric: Metric | None,
    holdout: float,
) -> tuple[TableModel, int]:
    """Score, fit and save. Returns the model and the number of held-out rows."""
    examples, splitter = run.read_examples(roles, family)
    split, evaluation = splitter.holdout(holdout), Evaluation({})
    metric = metric and choose_metric(examples, metric)
    if n_held_out := len(split.held_out):
        with run.time_step("fit and score"):
            evaluation = evaluate(examples, parameters, [split], metric)
    elif holdout:
        warnings.warn("There are too few rows to hold any out for a score.", stacklevel=1)
    return run.fit_and_save(examples, parameters, evaluation), n_held_out
