"""`patch_sklearn`, and the IPython extension that calls it."""

import atexit
import os
import sys
import tempfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

from breakeven.interop.patch import journal

# These modules of scikit-learn use private parts of the classes that we replace. They are imported
# first, so that they keep the originals.
_NEED_ORIGINALS = "inspection", "manifold", "neighbors"


def replace_classes(classes: Mapping[str, list[type[Any]]]) -> dict[str, list[type[Any]]]:
    """Put classes into scikit-learn's modules under their own names. Returns the replaced ones."""
    for name in _NEED_ORIGINALS:
        import_module(f"sklearn.{name}")
    replaced = {}
    for name, replacements in classes.items():
        module = import_module(f"sklearn.{name}")
        replaced[name] = [getattr(module, cls.__name__) for cls in replacements]
        vars(module).update({cls.__name__: cls for cls in replacements})
    return replaced


class Patch:
    """The patch that `patch_sklearn` applies. As a context manager, it is undone on exit."""

    _active: ClassVar["Patch | None"] = None

    def __init__(self) -> None:
        # This import loads much of scikit-learn, so it waits until it is needed.
        from breakeven.interop.patch.estimators import PATCHED_CLASSES
        from breakeven.interop.patch.libraries import LibraryPatch

        self._libraries = LibraryPatch()
        self._originals, self._n_printed = replace_classes(PATCHED_CLASSES), 0
        # In the child of a patched process, the parent owns the journal and prints it.
        self._owns_journal = journal.PATH_VARIABLE not in os.environ
        if self._owns_journal:
            descriptor, os.environ[journal.PATH_VARIABLE] = tempfile.mkstemp(".breakeven")
            os.close(descriptor)
        self._path = Path(os.environ[journal.PATH_VARIABLE])
        self._entries: list[journal.JournalEntry] = []
        atexit.register(self.undo)

    def summary(self) -> journal.PatchSummary:
        """Return where the fits so far ran, and why. The result prints as a small table."""
        return journal.PatchSummary(self._read_journal())

    def undo(self) -> None:
        """Put the libraries' own code back, and print the summary on standard error."""
        if Patch._active is not self:
            return
        replace_classes(self._originals)
        self._libraries.undo()
        if self._owns_journal:
            print(self.summary(), file=sys.stderr)
            del os.environ[journal.PATH_VARIABLE]
            self._path.unlink(missing_ok=True)
        Patch._active = None
        atexit.unregister(self.undo)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<scikit-learn is {'patched' if Patch._active is self else 'no longer patched'}>"

    def _read_journal(self) -> list[journal.JournalEntry]:
        """Read the entries, or return those last read if `undo` has deleted the file."""
        if self._path.exists():
            self._entries = journal.read(self._path)
        return self._entries

    def _print_new_fits(self, *cell_result: object) -> None:
        if entries := self._read_journal()[self._n_printed :]:
            print(journal.PatchSummary(entries))
        self._n_printed += len(entries)


def patch_sklearn() -> Patch:
    """Replace scikit-learn's classes with breakeven's, for all code that imports them afterwards.

    So are the training of LightGBM and XGBoost, and `shap.TreeExplainer`. A call that breakeven
    refuses falls back to its own library. A summary of what ran where, and why, is printed when the
    process ends or when the result's `undo()` is called. Its `summary()` returns that at any time.
    """
    Patch._active = Patch._active or Patch()
    return Patch._active


def load_ipython_extension(shell: Any) -> None:
    """Handle `%load_ext breakeven`: patch, and print a summary after each cell that fits."""
    shell.events.register("post_run_cell", patch_sklearn()._print_new_fits)


def unload_ipython_extension(shell: Any) -> None:
    if patch := Patch._active:
        shell.events.unregister("post_run_cell", patch._print_new_fits)
        patch.undo()
