"""The JSON files under docs/results/, each of which holds the results of one kind of machine."""

import json
import platform
from datetime import date

from benchmarks import harness
from breakeven.cli.commands.doctor import package_versions
from breakeven.cuda.gpu import start_gpu
from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.config import n_threads


class ResultsFile:
    """One machine's results, saved after every case so that a run can resume.

    If `path` is None, nothing is read or saved.
    """

    def __init__(self, path):
        self._path, self.machine = path, describe_machine()
        saved = json.loads(path.read_text()) if path and path.exists() else {}
        if saved and _kind(saved["machine"]) != _kind(self.machine):
            raise SystemExit(f"{path} is from another kind of machine: {_kind(saved['machine'])}.")
        self._suites = saved.get("suites", {})
        harness.slow_peer_cache.update(saved.get("slow peers", {}))

    def has(self, suite, case):
        return case in self._suites.get(suite, {})

    def add(self, suite, case, result):
        self._suites.setdefault(suite, {})[case] = result | {
            "date": str(date.today()),
            "gpu": self.machine["gpu"],
        }
        if self._path:
            content = {"machine": self.machine, "suites": self._suites}
            with atomic_write(self._path) as draft:
                draft.write_text(_to_json(content | {"slow peers": harness.slow_peer_cache}))


def describe_machine():
    return {
        "gpu": start_gpu().cuda.name if harness.has_gpu() else "none",
        "cpu": f"{n_threads()} threads, {platform.machine()}",
        "versions": package_versions("torch", "lightgbm", "xgboost", "xgboost-cpu", "dask"),
    }


def _kind(machine):
    """One file may hold results from several cards, since each case names its own."""
    return machine["cpu"], "no GPU" if machine["gpu"] == "none" else "a GPU"


def _to_json(value, depth=3):
    """Write one case on each line, so that a diff shows which cases were measured again."""
    if not depth or not isinstance(value, dict):
        return json.dumps(value).replace("Infinity", "1e999")  # Strict JSON has no infinity.
    lines = (f"{json.dumps(key)}: {_to_json(item, depth - 1)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + "\n}"
