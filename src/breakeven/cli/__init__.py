"""The `breakeven` command, built on Typer.

`commands/` has one file per subcommand. The modules beside it hold what the commands share.
"""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from breakeven import __version__
from breakeven.cli.commands.calibrate import calibrate
from breakeven.cli.commands.demo import demo
from breakeven.cli.commands.doctor import doctor
from breakeven.cli.commands.explain import explain
from breakeven.cli.commands.inspect import inspect
from breakeven.cli.commands.pca import pca
from breakeven.cli.commands.predict import predict
from breakeven.cli.commands.run import run
from breakeven.cli.commands.train import train
from breakeven.cli.commands.tune import tune
from breakeven.cli.terminal import brief_errors, escape

_app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in train, tune, predict, inspect, pca, explain, calibrate, doctor, demo, run:
    _app.command(
        # Without `short_help`, Typer cuts a summary to fit one line of the list of commands.
        short_help=(_command.__doc__ or "").partition("\n")[0],
        # The options after a script's name belong to the script.
        context_settings={"allow_interspersed_args": _command is not run},
    )(_command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"breakeven {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, help="Show the version and exit.")


@_app.callback()
def _program(version: Annotated[bool, _VERSION] = False) -> None:
    """Fit scikit-learn's estimators on the GPU or the CPU, whichever is faster.

    Run `breakeven COMMAND --help` to see a command's options.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line, and exit with its status."""
    arguments = (sys.argv[1:] if arguments is None else list(arguments)) or ["--help"]
    try:
        # A script keeps its own tracebacks and warnings.
        with nullcontext() if arguments[0] == "run" else brief_errors():
            sys.exit(_app(arguments, prog_name="breakeven", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message = " ".join(error.format_message().split()).replace("Value error, ", "")
        command = getattr(getattr(error, "ctx", None), "command_path", "breakeven")
        print(f"Error: {escape(message)}\nSee `{command} --help`.", file=sys.stderr)
        sys.exit(2)
