"""`breakeven train`."""

import warnings
from typing import Annotated

from typer import Option

from breakeven.auto.families import Family
from breakeven.auto.scoring import held_out_scores, hold_out
from breakeven.cli import options, summary
from breakeven.cli.learning import Learning
from breakeven.cli.scheduler import Scheduler
from breakeven.cli.terminal import show_json
from breakeven.data.files.csv.options import CsvOptions


@options.reads_files
def train(
    file: options.File,
    *,
    target: options.Target,
    output: options.ModelOutput,
    model: options.Model = Family.boosting,
    task: options.GivenTask = None,
    settings: options.Settings = None,
    drop: options.Drop = None,
    holdout: Annotated[
        float,
        Option(min=0, max=0.9, metavar="SHARE", help="The rows to score on; 0 for no score."),
    ] = 0.2,
    device: options.Device = "auto",
    scheduler: Scheduler = None,
    as_json: options.Json = False,
    reading: CsvOptions,
) -> None:
    """Score a model on held-out rows, then fit it on all rows and save it.

    \b
    Examples:
      breakeven train loans.csv --target default -o loans.be
      breakeven train houses.parquet --target price --drop id \\
        --model forest --set n_estimators=300 -o houses.be
    """
    parameters, run = options.parse_settings(settings), Learning(file, output, reading)
    with run.on(device, scheduler):
        examples = run.examples(target, task, drop, model)
        is_held, scores = hold_out(examples, holdout), {}
        if is_held.any():
            with run.step("fit and score"):
                scores = held_out_scores(examples, parameters, is_held)
        elif holdout:
            warnings.warn("There are too few rows to hold any out for a score.", stacklevel=1)
        fitted = run.finish(examples, parameters, scores)

    facts = run.facts(fitted) | {"held_out_rows": int(is_held.sum())}
    if as_json:
        show_json(facts)
        return
    summary.show_model(facts)
    summary.show_scores(f"On {is_held.sum():,} held-out rows", facts)
    run.show_ending(fitted)
