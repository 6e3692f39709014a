"""The `breakeven` command."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

import typer

from breakeven.cli import calibrate, demo, doctor, explain, inspect, pca, predict, run, train, tune
from breakeven.cli.terminal import brief_errors, printable

_app = typer.Typer(
    help="scikit-learn's estimators on the GPU or the CPU, whichever ends first.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(train.train, tune.tune, predict.predict, inspect.inspect, pca.pca),
    *(explain.explain, calibrate.calibrate, doctor.doctor, demo.demo),
):
    _app.command()(_command)
_app.command(context_settings=run.SETTINGS)(run.run)


def main(arguments: Sequence[str] | None = None) -> None:
    words = (sys.argv[1:] if arguments is None else list(arguments)) or ["--help"]
    try:
        with nullcontext() if words[0] == "run" else brief_errors():  # A script's are its own.
            sys.exit(_app(words, prog_name="breakeven", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message = " ".join(error.format_message().split()).replace("Value error, ", "")
        command = getattr(getattr(error, "ctx", None), "command_path", "breakeven")
        print(f"Error: {printable(message)}\nSee `{command} --help`.", file=sys.stderr)
        sys.exit(2)
