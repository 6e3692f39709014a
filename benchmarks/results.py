"""One machine's results in a JSON file, which is rewritten after every case."""

import json
import platform
from datetime import date

from benchmarks import harness
from breakeven.cli.doctor import versions
from breakeven.cuda.gpu import start_gpu, why_no_gpu
from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.config import n_threads


class Record:
    def __init__(self, path):
        self._path, self.machine = path, describe_machine()
        earlier = json.loads(path.read_text()) if path and path.exists() else {}
        for part in ("gpu", "cpu"):
            if earlier and earlier["machine"][part] != self.machine[part]:
                raise SystemExit(f"{path} is from another machine: {earlier['machine'][part]}.")
        self._suites = earlier.get("suites", {})
        harness.slow_outcomes.update(earlier.get("slow peers", {}))

    def has(self, suite, case):
        return case in self._suites.get(suite, {})

    def add(self, suite, case, result):
        self._suites.setdefault(suite, {})[case] = result | {"date": str(date.today())}
        if self._path:
            whole = {"machine": self.machine, "suites": self._suites}
            with atomic_write(self._path) as draft:
                draft.write_text(_as_lines(whole | {"slow peers": harness.slow_outcomes}))


def describe_machine():
    return {
        "gpu": "none" if why_no_gpu() else start_gpu().cuda.name,
        "cpu": f"{n_threads()} threads, {platform.machine()}",
        "versions": versions("torch", "lightgbm", "xgboost", "xgboost-cpu", "dask"),
    }


def _as_lines(value, depth=3):
    """A case a line, so that a change shows which were measured again."""
    if not depth or not isinstance(value, dict):
        return json.dumps(value).replace("Infinity", "1e999")  # JSON has no word for it.
    lines = (f"{json.dumps(key)}: {_as_lines(item, depth - 1)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + "\n}"
