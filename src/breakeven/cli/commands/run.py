"""The `breakeven run` command."""

import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Annotated

from typer import Argument

from breakeven.cli import options
from breakeven.cli.terminal import brief_errors
from breakeven.interop.patch.patch import patch_sklearn
from breakeven.utils.config import config


def run(
    script: Annotated[Path, Argument(help="Run this Python file.", exists=True, dir_okay=False)],
    arguments: Annotated[list[str] | None, Argument(help="Pass these to the script.")] = None,
    device: options.Device = "auto",
) -> None:
    """Run a scikit-learn, LightGBM or XGBoost script on breakeven.

    The script needs no changes. A fit that breakeven does not support goes to its library, and a
    summary on standard error says what ran where.

    \b
    Example:
      breakeven run train.py --epochs 3
    """
    with brief_errors():
        device_config = config(device=device)
    sys.argv[:] = str(script), *(arguments or ())
    sys.path.insert(0, str(script.resolve().parent))
    # The patch and `__main__` are never restored, since the script's threads may outlive this call.
    patch_sklearn()
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(script.absolute())
    try:
        with device_config:
            exec(compile(script.read_bytes(), module.__file__, "exec"), vars(module))
    except Exception as error:
        script_frames = error.__traceback__ and error.__traceback__.tb_next
        traceback.print_exception(type(error), error, script_frames)
        sys.exit(1)
