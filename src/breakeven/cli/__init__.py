"""The `breakeven` command, built on Typer.

`commands/` has one file per subcommand. The modules beside it hold what the commands share. Only
the subcommand that runs is imported, since the libraries that it needs take a second or two.
"""

import ast
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from breakeven import __version__
from breakeven.cli.terminal import brief_errors, escape

_COMMANDS = (
    *("train", "tune", "predict", "inspect", "export", "pca"),
    *("explain", "calibrate", "doctor", "demo", "run"),
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"breakeven {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, help="Show the version and exit.")


def _program(version: Annotated[bool, _VERSION] = False) -> None:
    """Fit scikit-learn's estimators on the GPU or the CPU, whichever is faster.

    Run `breakeven COMMAND --help` to see a command's options.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line, and exit with its status."""
    arguments = (sys.argv[1:] if arguments is None else list(arguments)) or ["--help"]
    app = _make_app(next((word for word in arguments if not word.startswith("-")), ""))
    try:
        # A script keeps its own tracebacks and warnings.
        with nullcontext() if arguments[0] == "run" else brief_errors():
            sys.exit(app(arguments, prog_name="breakeven", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message = " ".join(error.format_message().split()).replace("Value error, ", "")
        if "extra argument" in message:  # The shell turns a pattern into many arguments.
            message += '. To read several files, quote their pattern, as in "part*.csv".'
        command = getattr(getattr(error, "ctx", None), "command_path", "breakeven")
        print(f"Error: {escape(message)}\nSee `{command} --help`.", file=sys.stderr)
        sys.exit(2)


def _make_app(chosen: str) -> typer.Typer:
    """Build the application with one working subcommand. The others are there to be listed."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_program)
    for name in _COMMANDS:
        app.command(
            name,
            # Without `short_help`, Typer cuts a summary to fit one line of the list of commands.
            short_help=_read_summary(name),
            # The options after a script's name belong to the script.
            context_settings={"allow_interspersed_args": name != "run"},
        )(_import_command(name) if name == chosen else lambda: None)
    return app


def _read_summary(name: str) -> str:
    """The first line of a subcommand's docstring, read without importing its module."""
    source = (Path(__file__).with_name("commands") / f"{name}.py").read_bytes()
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    function = next(node for node in functions if node.name == name)
    return (ast.get_docstring(function) or "").partition("\n")[0]


def _import_command(name: str) -> Callable[..., None]:
    # Ctrl-C inside a library's import would print a traceback. Nothing needs cleaning up yet, so
    # let the signal end the process. A background job ignores the signal, and must go on doing so.
    if handles_ctrl_c := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return getattr(import_module(f"breakeven.cli.commands.{name}"), name)
    finally:
        if handles_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)
