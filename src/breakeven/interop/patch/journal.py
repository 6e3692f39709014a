"""The journal of patched fits: which ran where, and why.

It is a file with one line of JSON per fit, so that fits in joblib's worker processes count too.
They find its path in an environment variable.
"""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from breakeven.planner.display import Tabular
from breakeven.utils.units import format_seconds

PATH_VARIABLE = "BREAKEVEN_JOURNAL"
SCIKIT_LEARN = "scikit-learn"
# There is no O_CREAT, because a worker that outlives the journal must not create it again.
_APPEND = os.O_WRONLY | os.O_APPEND


class JournalEntry(NamedTuple):
    """One fit of a patched class, or one call of a patched function."""

    class_name: str
    ran_on: str  # a device, or the library that it fell back to
    seconds: float
    reason: str


def append(entry: JournalEntry) -> None:
    if path := os.environ.get(PATH_VARIABLE):
        with suppress(FileNotFoundError), os.fdopen(os.open(path, _APPEND), "w") as file:
            file.write(json.dumps(entry) + "\n")


def read(path: Path) -> list[JournalEntry]:
    """Read all entries, except a last line that a worker is still writing."""
    return [JournalEntry(*json.loads(line)) for line in path.read_text().split("\n")[:-1]]


class PatchSummary(Tabular):
    """A table of the fits, grouped by class and by where they ran, followed by the reasons."""

    def __init__(self, entries: list[JournalEntry]) -> None:
        self._groups: dict[tuple[str, str], list[JournalEntry]] = defaultdict(list)
        for entry in entries:
            self._groups[entry.class_name, entry.ran_on].append(entry)

    def _table(self) -> tuple[str, list[list[str]]]:
        if not self._groups:
            return "breakeven: none of its estimators was fitted.", []
        rows = [
            [name, ran_on, str(len(fits)), format_seconds(sum(fit.seconds for fit in fits))]
            for (name, ran_on), fits in self._groups.items()
        ]
        return "breakeven: what ran where", [["", "on", "fits", "time"], *rows]

    def _notes(self) -> list[str]:
        notes = []
        for (name, ran_on), fits in self._groups.items():
            # The planner's reasons differ only in their figures, so the first is enough.
            shown = fits if ran_on in (SCIKIT_LEARN, "lightgbm", "xgboost", "shap") else fits[:1]
            notes += [f"{name} on {ran_on}: {fit.reason}" for fit in shown]
        return list(dict.fromkeys(notes))
