"""`patch_sklearn`, and the IPython extension."""

import atexit
import os
import sys
import tempfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

from breakeven.interop.patch import journal

# These use the classes' private parts, so they must import them before they are replaced.
_INSIDERS = "inspection", "manifold", "neighbors"


def replace(classes: Mapping[str, list[type[Any]]]) -> dict[str, list[type[Any]]]:
    """Put classes, by module, in place of scikit-learn's of the same names. Returns those."""
    for name in _INSIDERS:
        import_module(f"sklearn.{name}")
    replaced = {}
    for name, kinds in classes.items():
        module = import_module(f"sklearn.{name}")
        replaced[name] = [getattr(module, kind.__name__) for kind in kinds]
        vars(module).update({kind.__name__: kind for kind in kinds})
    return replaced


class Patch:
    """What `patch_sklearn` returns. As a context manager, it is undone at the block's end."""

    _active: ClassVar["Patch | None"] = None

    def __init__(self) -> None:
        from breakeven.interop.patch.stand_ins import STAND_INS

        self._originals, self._n_shown = replace(STAND_INS), 0
        # In a child of a patched process, the parent keeps the journal and prints it.
        self._is_keeper = journal.VARIABLE not in os.environ
        if self._is_keeper:
            descriptor, os.environ[journal.VARIABLE] = tempfile.mkstemp(".breakeven")
            os.close(descriptor)
        self._path = Path(os.environ[journal.VARIABLE])
        self._entries: list[journal.Entry] = []
        atexit.register(self.undo)

    def summary(self) -> journal.Summary:
        """The fits so far: where they ran, and why. It prints as a small table."""
        return journal.Summary(self._read())

    def undo(self) -> None:
        """Put scikit-learn's classes back, and print the summary on standard error."""
        if Patch._active is not self:
            return
        replace(self._originals)
        if self._is_keeper:
            print(self.summary(), file=sys.stderr)
            del os.environ[journal.VARIABLE]
            self._path.unlink(missing_ok=True)
        Patch._active = None
        atexit.unregister(self.undo)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<scikit-learn is {'patched' if Patch._active is self else 'no longer patched'}>"

    def _read(self) -> list[journal.Entry]:
        if self._path.exists():
            self._entries = journal.read(self._path)
        return self._entries

    def _show_news(self, *cell: object) -> None:
        if news := self._read()[self._n_shown :]:
            print(journal.Summary(news))
        self._n_shown += len(news)


def patch_sklearn() -> Patch:
    """Put breakeven's classes in place of scikit-learn's, for all that imports them afterwards.

    A fit that ours refuses goes to scikit-learn. When the process ends, or at the result's
    `undo()`, a summary says what ran where and why. Its `summary()` gives that at any time.
    """
    Patch._active = Patch._active or Patch()
    return Patch._active


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext breakeven`. Each cell that fits something ends with its summary."""
    shell.events.register("post_run_cell", patch_sklearn()._show_news)


def unload_ipython_extension(shell: Any) -> None:
    if patch := Patch._active:
        shell.events.unregister("post_run_cell", patch._show_news)
        patch.undo()
