"""The options that several commands share."""

import ast
import inspect
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

from breakeven.auto.families import Family
from breakeven.auto.target import Task
from breakeven.data.files.csv.options import CsvOptions
from breakeven.data.table import Table, read

File: TypeAlias = Annotated[
    Path,
    Argument(
        metavar="FILE", help="Parquet, Arrow, CSV, JSON Lines, .npy or LIBSVM; or a folder or glob."
    ),
]
ModelFile: TypeAlias = Annotated[
    Path, Argument(metavar="MODEL", help="From train, tune or breakeven.save.")
]
ModelOutput: TypeAlias = Annotated[
    Path, Option("-o", "--output", metavar="MODEL", help="Where to save the model.")
]
Target: TypeAlias = Annotated[str, Option(metavar="COL", help="The column to predict.")]
Model: TypeAlias = Annotated[Family, Option(help="What to fit.")]
GivenTask: TypeAlias = Annotated[Task | None, Option(help="By default, as the target suggests.")]
Drop: TypeAlias = Annotated[
    list[str] | None, Option(metavar="COL", help="Leave a column out. Can be repeated.")
]
Settings: TypeAlias = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A parameter of the model. Can be repeated."),
]
Device: TypeAlias = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Json: TypeAlias = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options for reading, which it receives together as `reading`."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        reading = _reading(**{name: given.pop(name) for name in added})
        command(**given, reading=reading)

    added, own = inspect.signature(_reading).parameters, inspect.signature(command).parameters
    parameters = [*(own[name] for name in own if name != "reading"), *added.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return with_options


def _reading(
    *,
    text: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Its values are labels, whatever they look like. Repeatable."),
    ] = None,
    no_header: Annotated[
        bool, Option("--no-header", help="CSV's first row is data. Columns are x0, x1, ...")
    ] = False,
    encoding: Annotated[str, Option(metavar="NAME", help="Of CSV, such as cp1252.")] = "utf-8",
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help=r"Between CSV cells; \t or tab for a tab.")
    ] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="CSV's decimal mark.")] = None,
    skip_rows: Annotated[
        int | None, Option(metavar="N", help="The lines above a CSV file's header.")
    ] = None,
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Of CSV dates, such as %d/%m/%Y.")
    ] = None,
) -> CsvOptions:
    delimiter = "\t" if delimiter in (r"\t", "tab") else delimiter
    return CsvOptions(
        encoding, delimiter, decimal, skip_rows, date_format, tuple(text or ()), not no_header
    )


def open_table(path: Path, reading: CsvOptions) -> Table:
    return read(path, **asdict(reading))


def parse_settings(texts: Iterable[str] | None) -> dict[str, Any]:
    return {name: _value(text) for name, text in _pairs(texts, "--set", "NAME=VALUE").items()}


def parse_grid(texts: Iterable[str]) -> dict[str, list[Any]]:
    grid = {}
    for name, text in _pairs(texts, "--grid", "NAME=VALUE,VALUE,...").items():
        values = (_value(part) for part in map(str.strip, text.split(",")) if part)
        grid[name] = list({str(value): value for value in values}.values())
    return grid


def _pairs(texts: Iterable[str] | None, option: str, form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value.strip(",")):
            raise ValueError(f"{option} takes {form}; got {text!r}.")
        if name in pairs:
            raise ValueError(f"{option} has {name} twice.")
        pairs[name] = value
    return pairs


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return _WORDS.get(text.lower(), text)
