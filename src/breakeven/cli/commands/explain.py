"""The `breakeven explain` command."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from breakeven.auto.encoding import TableEncoder
from breakeven.auto.families import ModelFamily, set_checked_params
from breakeven.auto.passthrough import read_labels
from breakeven.auto.reading import read_features
from breakeven.auto.target import read_target
from breakeven.cli import options
from breakeven.cli.output import check_destination, import_plot
from breakeven.cli.terminal import brief_errors, escape, show_table, show_written
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import open_table
from breakeven.decomposition.estimators.pca import PCA
from breakeven.execution.explain import explain as explain_call
from breakeven.planner.cards import CATALOGUE
from breakeven.utils.config import config

_SIZE = r"(\d[\d_,]*(?:\.\d+)?(?:e\d\d?)?)\s*([km]?)"
_SHAPE = re.compile(rf"{_SIZE}\s*x\s*{_SIZE}", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6}
_GPU_HELP = f"Estimate for one of these GPUs: {', '.join(card.name for card in CATALOGUE)}."
_CLASSES_HELP = "Assume N classes, or regression for 0. The default is the target's count, or 2."
_REWORDINGS = {"--task regression": "--classes 0", "--task classification": "--classes N"}


@options.with_csv_options
@brief_errors(_REWORDINGS)
def explain(
    data: Annotated[str, Argument(metavar="DATA", help="Use a file, or a shape such as 2Mx100.")],
    *,
    model: Annotated[
        Literal["boosting", "forest", "svm", "pca"], Option(help="Plan for this type of model.")
    ] = "boosting",
    target: Annotated[str | None, Option(metavar="COL", help="Predict this column.")] = None,
    classes: Annotated[
        int | None, Option(min=0, max=10_000, metavar="N", help=_CLASSES_HELP)
    ] = None,
    drop: options.Drop = None,
    assignments: options.Set = None,
    dtype: Annotated[
        Literal["float32", "float64"], Option(help="Assume that a shape has values of this type.")
    ] = "float64",
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="Assume N threads instead of all cores.")
    ] = None,
    gpu: Annotated[str | None, Option(metavar="NAME", help=_GPU_HELP)] = None,
    plot: Annotated[Path | None, Option(help="Plot time by rows as .png, .svg or .pdf.")] = None,
    workers: Annotated[
        int | None, Option(min=1, max=1024, metavar="N", help="Estimate for up to N such machines.")
    ] = None,
    scheduler: options.Scheduler = None,
    csv_options: CsvOptions,
) -> None:
    """Predict how long a fit would take on each device.

    The plan also shows the number of rows from which the GPU is faster. Nothing is fitted.

    \b
    Examples:
      breakeven explain loans.parquet --target default --model forest
      breakeven explain 2Mx100 --set max_iter=500 --gpu T4 --plot curves.png
    """
    if plot:
        check_destination(plot, import_plot().SUFFIXES)
    X: Any = _parse_shape(data)
    if X is None:
        table = open_table(Path(data), csv_options)
        X = table.drop([*(drop or ()), *([target] if target else ())])
        if target and classes is None and model != "pca":
            raw_y = read_labels(table, target, allow_mixed=False)
            y = read_target(raw_y, target, None, target in csv_options.text)
            classes = 0 if y.classes is None else len(y.classes)
        if model != "pca" and any(column.kind not in "biuf" for column in X.dtypes.values()):
            # `train` would encode text and dates, which can change the number of columns.
            features = read_features(X, csv_options)
            X = len(X), TableEncoder.fit(features, csv_options.text, model == "svm").n_features
    elif target or drop:
        raise ValueError(f"--target and --drop name a file's columns, and {data} is a shape.")
    classes = 2 if classes is None else classes
    estimator = PCA() if model == "pca" else ModelFamily(model).make_estimator(classes > 0)
    set_checked_params(estimator, options.parse_set(assignments))
    with config(n_threads=threads), options.use_scheduler(scheduler):
        class_labels = range(max(classes, 1))
        plan = explain_call(estimator, X, class_labels, dtype=dtype, gpu=gpu, n_workers=workers)

    n_rows, n_columns = getattr(X, "shape", X)
    caption = f"{type(estimator).__name__} on {n_rows:,} x {n_columns:,}"
    caption += f", {classes:,} classes" if classes and model != "pca" else ""
    print(escape(f"{caption}, with a GPU: {plan.gpu}" if plan.gpu else caption), end="\n\n")
    show_table(*plan._table())
    print(*map(escape, plan._notes()), sep="\n")
    if plot:
        import_plot().save_curves(plot, plan, caption)
    show_written(plot)


def _parse_shape(text: str) -> tuple[int, int] | None:
    """Parse a shape such as 2Mx100, 1.5e6x0.1k or 1,000x28. Return None for a file's name."""
    if not (match := _SHAPE.fullmatch(text.strip())) or Path(text).exists():
        return None
    return _parse_size(*match.group(1, 2)), _parse_size(*match.group(3, 4))


def _parse_size(digits: str, suffix: str) -> int:
    return round(Fraction(re.sub("[_,]", "", digits)) * _MULTIPLIERS[suffix.lower()])
