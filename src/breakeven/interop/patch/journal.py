"""What ran where. It is a file, so that fits in joblib's worker processes count too."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from breakeven.planner.display import Tabular
from breakeven.utils.units import format_seconds

VARIABLE = "BREAKEVEN_JOURNAL"
SCIKIT_LEARN = "scikit-learn"
_APPENDING = os.O_WRONLY | os.O_APPEND


class Entry(NamedTuple):
    model: str
    place: str  # a device, or SCIKIT_LEARN
    seconds: float
    reason: str


def note(entry: Entry) -> None:
    if path := os.environ.get(VARIABLE):
        # A worker may outlive the journal, and must not make it anew.
        with suppress(FileNotFoundError), os.fdopen(os.open(path, _APPENDING), "w") as file:
            file.write(json.dumps(entry) + "\n")


def read(path: Path) -> list[Entry]:
    return [Entry(*json.loads(line)) for line in path.read_text().split("\n")[:-1]]


class Summary(Tabular):
    def __init__(self, entries: list[Entry]) -> None:
        self._groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in entries:
            self._groups[entry.model, entry.place].append(entry)

    def _table(self) -> tuple[str, list[list[str]]]:
        if not self._groups:
            return "breakeven: none of its estimators was fitted.", []
        rows = [
            [model, place, str(len(own)), format_seconds(sum(entry.seconds for entry in own))]
            for (model, place), own in self._groups.items()
        ]
        return "breakeven: what ran where", [["", "on", "fits", "time"], *rows]

    def _notes(self) -> list[str]:
        """Every reason for a fallback. A plan's differ only in their figures, so one will do."""
        return [
            f"{model} on {place}: {reason}"
            for (model, place), own in self._groups.items()
            for reason in dict.fromkeys(
                e.reason for e in (own if place == SCIKIT_LEARN else own[:1])
            )
        ]
