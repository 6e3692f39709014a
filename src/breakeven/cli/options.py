"""The arguments and options that several commands share, and how their values are read."""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

from breakeven.auto.families import ModelFamily
from breakeven.auto.metrics import Metric
from breakeven.auto.target import TaskType
from breakeven.data.files.csv.options import CsvOptions
from breakeven.distributed.local import import_distributed
from breakeven.utils.config import config

_FILE_HELP = (
    "Read this Parquet, Arrow, CSV, Excel, JSON Lines, .npy, LIBSVM or .bed file or folder."
)
DataFile: TypeAlias = Annotated[Path, Argument(metavar="FILE", help=_FILE_HELP)]
ModelFile: TypeAlias = Annotated[Path, Argument(metavar="MODEL", help="Load this saved model.")]
ModelOutput: TypeAlias = Annotated[
    Path, Option("-o", "--output", metavar="MODEL", help="Save the model to this file.")
]
TargetColumn: TypeAlias = Annotated[str, Option(metavar="COL", help="Predict this column.")]
Model: TypeAlias = Annotated[ModelFamily, Option(help="Fit this type of model.")]
TaskOverride: TypeAlias = Annotated[
    TaskType | None, Option(help="Override the target's implied task.")
]
Drop: TypeAlias = Annotated[
    list[str] | None, Option(metavar="COL", help="Leave a column out. Repeat for more.")
]
Keep: TypeAlias = Annotated[
    list[str] | None, Option(metavar="COL", help="Use a column that looks like an ID.")
]
Group: TypeAlias = Annotated[
    str | None,
    Option(metavar="COL", help="Hold out whole groups, such as all of a customer's rows."),
]
Time: TypeAlias = Annotated[
    str | None, Option(metavar="COL", help="Score only on rows later than those fitted on.")
]
MainMetric: TypeAlias = Annotated[
    Metric | None, Option(metavar="NAME", help=f"Score by {', '.join(Metric)}.")
]
Set: TypeAlias = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Set a model parameter. Repeat for more."),
]
Device: TypeAlias = Annotated[
    str, Option(metavar="NAME", help="Run on auto, cpu, cuda, cuda:N, cuda:0,1 or cuda:all.")
]
Scheduler: TypeAlias = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")
]
Json: TypeAlias = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]

_KEYWORDS = {"true": True, "false": False, "none": None, "null": None}
_CONNECT_TIMEOUT_SECONDS = 10


def with_csv_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `_csv_options` to a command, which receives them as one `csv_options`.

    Typer finds options in a function's signature, so the wrapper's signature joins the two.
    """

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        csv_options = _csv_options(**{name: arguments.pop(name) for name in added})
        command(**arguments, csv_options=csv_options)

    added = inspect.signature(_csv_options).parameters
    parameters = {**inspect.signature(command).parameters, **added}
    del parameters["csv_options"]
    wrapper.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    return wrapper


def _csv_options(
    *,
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as text. Repeat for more.")
    ] = None,
    na_values: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Read this as missing. Repeat for more.")
    ] = None,
    strip_units: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Take a column's currency or unit off. Repeat for more."),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="Read this Excel sheet.")] = None,
    no_header: Annotated[
        bool, Option("--no-header", help="Read the first CSV row as data, in columns x0, x1, etc.")
    ] = False,
    encoding: Annotated[str, Option(metavar="NAME", help="Read CSV in this encoding.")] = "utf-8",
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help=r"Use this CSV delimiter. A tab is \t or tab.")
    ] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="Use this decimal mark.")] = None,
    skip_rows: Annotated[
        int | None, Option(metavar="N", help="Skip N lines above the CSV header.")
    ] = None,
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Read dates in this format, such as %d/%m/%Y.")
    ] = None,
) -> CsvOptions:
    delimiter = "\t" if delimiter in (r"\t", "tab") else delimiter
    layout = encoding, delimiter, decimal, skip_rows, date_format
    texts, missing, stripped = (tuple(given or ()) for given in (text, na_values, strip_units))
    return CsvOptions(*layout, texts, not no_header, missing, stripped, sheet)


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Run the block's fits on the cluster that `--scheduler` names, if it names one."""
    if address is None:
        yield
        return
    try:
        client = import_distributed().Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (ImportError, OSError, ValueError) as error:
        raise ValueError(f"Cannot use --scheduler {address}: {error}") from error
    with client, config(client=client):
        yield


def parse_set(texts: Iterable[str] | None) -> dict[str, Any]:
    """Parse `--set`: `["C=3", "kernel=rbf"]` gives `{"C": 3, "kernel": "rbf"}`."""
    pairs = _split_pairs(texts, "--set", "NAME=VALUE")
    return {name: _parse_value(text) for name, text in pairs.items()}


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Parse `--grid`, dropping repeated values: `["C=1,10,1"]` gives `{"C": [1, 10]}`."""
    grid = {}
    for name, text in _split_pairs(texts, "--grid", "NAME=VALUE,VALUE,...").items():
        values = (_parse_value(part) for part in map(str.strip, text.split(",")) if part)
        # Compare the values as text, because 1 and 1.0 can mean different things to a model.
        grid[name] = list({str(value): value for value in values}.values())
    return grid


def _split_pairs(texts: Iterable[str] | None, option: str, usage: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value.strip(",")):
            raise ValueError(f"{option} takes {usage}; got {text!r}.")
        if name in pairs:
            raise ValueError(f"{option} has {name} twice.")
        pairs[name] = value
    return pairs


def _parse_value(text: str) -> Any:
    """Read a Python literal, or true, false, none or null. Anything else stays a string."""
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return _KEYWORDS.get(text.lower(), text)
