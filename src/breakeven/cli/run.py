"""`breakeven run`."""

import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from breakeven.cli import options
from breakeven.cli.terminal import brief_errors
from breakeven.interop.patch.patch import patch_sklearn
from breakeven.utils.config import config

# Whatever follows the script's name is the script's.
SETTINGS = {"allow_interspersed_args": False}


def run(
    script: Annotated[Path, typer.Argument(help="A Python file.", exists=True, dir_okay=False)],
    arguments: Annotated[list[str] | None, typer.Argument(help="For the script.")] = None,
    device: options.Device = "auto",
) -> None:
    """Run a scikit-learn script, unchanged, on breakeven's estimators.

    A fit that they refuse goes to scikit-learn. A summary on standard error says what ran where.

    \b
    Example:
      breakeven run train.py --epochs 3
    """
    with brief_errors():
        settings = config(device=device)
    sys.argv[:] = str(script), *(arguments or ())
    sys.path.insert(0, str(script.resolve().parent))
    patch_sklearn()  # It lasts, like the script's module, until the script's last thread ends.
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(script.absolute())
    try:
        with settings:
            exec(compile(script.read_bytes(), module.__file__, "exec"), vars(module))
    except Exception as error:
        own_frames = error.__traceback__ and error.__traceback__.tb_next
        traceback.print_exception(type(error), error, own_frames)
        sys.exit(1)
