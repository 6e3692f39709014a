"""`breakeven explain`."""

import re
from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from breakeven.auto.encoding import Encoding
from breakeven.auto.families import Family, with_parameters
from breakeven.auto.reading import whole_features
from breakeven.auto.target import read_target
from breakeven.auto.verbatim import labels
from breakeven.cli import options
from breakeven.cli.output import check_destination, plotting
from breakeven.cli.scheduler import Scheduler, on_cluster
from breakeven.cli.terminal import brief_errors, printable, show, show_written
from breakeven.data.files.csv.options import CsvOptions
from breakeven.decomposition.estimator import PCA
from breakeven.execution.explain import explain as explain_call
from breakeven.planner.cards import CATALOGUE
from breakeven.utils.config import config

_SIZE = r"(\d[\d_,]*(?:\.\d+)?(?:e\d\d?)?)\s*([km]?)"
_SHAPE = re.compile(rf"{_SIZE}\s*x\s*{_SIZE}", re.IGNORECASE)
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6}
_MOST_CLASSES, _MOST_WORKERS = 10_000, 1024
_AS_OPTIONS = {"--task regression": "--classes 0", "--task classification": "--classes N"}


class Model(StrEnum):
    boosting = "boosting"
    forest = "forest"
    svm = "svm"
    pca = "pca"


class Float(StrEnum):
    float32 = "float32"
    float64 = "float64"


@options.reads_files
@brief_errors(_AS_OPTIONS)
def explain(
    data: Annotated[str, Argument(metavar="DATA", help="A file, or a shape such as 2Mx100.")],
    *,
    model: Annotated[Model, Option(help="What to fit.")] = Model.boosting,
    target: Annotated[
        str | None, Option(metavar="COL", help="The file's column to predict.")
    ] = None,
    classes: Annotated[
        int | None,
        Option(min=0, max=_MOST_CLASSES, help="0 for regression. By default the target's, or 2."),
    ] = None,
    drop: options.Drop = None,
    settings: options.Settings = None,
    dtype: Annotated[Float, Option(help="The type of a shape's values.")] = Float.float64,
    threads: Annotated[int | None, Option(min=1, help="By default, every allowed core.")] = None,
    gpu: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Estimate for another card: {', '.join(card.name for card in CATALOGUE)}.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Plot the crossing curves as .png, .svg or .pdf.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, max=_MOST_WORKERS, help="Estimate for so many such machines.")
    ] = None,
    scheduler: Scheduler = None,
    reading: CsvOptions,
) -> None:
    """Predict a fit's time on each device, and the rows from which the GPU pays off.

    \b
    Examples:
      breakeven explain loans.parquet --target default --model forest
      breakeven explain 2Mx100 --set max_iter=500 --gpu T4 --plot curves.png
    """
    if plot:
        check_destination(plot, plotting().SUFFIXES)
    X: Any = _shape(data)
    if X is None:
        table = options.open_table(Path(data), reading)
        X = table.drop([*(drop or ()), *([target] if target else ())])
        if target and classes is None and model != Model.pca:
            values = labels(table, target, may_be_mixed=False)
            found = read_target(values, target, None, target in reading.text).classes
            classes = 0 if found is None else len(found)
        if model != Model.pca and any(own.kind not in "biuf" for own in X.dtypes.values()):
            X = (
                len(X),
                Encoding.learn(whole_features(X, reading), reading.text, model == Model.svm).width,
            )
    elif target or drop:
        raise ValueError(f"--target and --drop name a file's columns, and {data} is a shape.")
    classes = 2 if classes is None else classes
    estimator = PCA() if model == Model.pca else Family(model).estimator(classes > 0)
    with_parameters(estimator, options.parse_settings(settings))
    with config(n_threads=threads), on_cluster(scheduler):
        y = range(max(classes, 1))
        plan = explain_call(estimator, X, y, dtype=dtype.value, gpu=gpu, n_workers=workers)

    n_rows, n_columns = getattr(X, "shape", X)
    task = f", {classes:,} classes" * (classes > 0 and model != Model.pca)
    caption = f"{type(estimator).__name__} on {n_rows:,} x {n_columns:,}{task}"
    print(printable(caption + f", with a GPU: {plan.gpu}" * bool(plan.gpu)), end="\n\n")
    show(*plan._table())
    print(*map(printable, plan._notes()), sep="\n")
    if plot:
        plotting().curves(plot, plan, caption)
    show_written(plot)


def _shape(text: str) -> tuple[int, int] | None:
    if not (match := _SHAPE.fullmatch(text.strip())) or Path(text).exists():
        return None
    rows, row_unit, columns, column_unit = match.groups()
    return _number(rows, row_unit), _number(columns, column_unit)


def _number(digits: str, unit: str) -> int:
    return round(Fraction(re.sub("[_,]", "", digits)) * _MULTIPLES[unit.lower()])
