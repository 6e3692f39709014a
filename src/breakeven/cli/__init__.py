"""The `breakeven` command."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

import typer

from breakeven.cli import calibrate, demo, doctor, explain, pca, run
from breakeven.cli.terminal import brief_errors

_app = typer.Typer(
    help="scikit-learn's estimators on the GPU or the CPU, whichever ends first.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (pca.pca, explain.explain, calibrate.calibrate, doctor.doctor, demo.demo):
    _app.command()(_command)
_app.command(context_settings=run.SETTINGS)(run.run)


def main(arguments: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if arguments is None else list(arguments)
    with nullcontext() if words[:1] == ["run"] else brief_errors({}):  # A script's are its own.
        _app(arguments, prog_name="breakeven")
