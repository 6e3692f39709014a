"""What calibration measured, kept on disk for this hardware and this build of breakeven."""

import hashlib
import json
import os
import platform
from functools import cache
from pathlib import Path
from typing import TypeAlias

from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.code_cache import cache_root, source_digest

# By an operation's side, and then by its name: measured time over expected time.
Factors: TypeAlias = dict[str, dict[str, float]]
ALL_OTHERS = ""  # in place of a name
_MOST_FACTOR = 1e3


def sides_of(card_name: str | None) -> tuple[str, ...]:
    """As in `Operation`."""
    return ("gpu",) if card_name else ("shared", "serial")


@cache
def load_profile(card_name: str | None) -> Factors:
    """For that GPU, or for the host. Empty if there is none that can be trusted."""
    try:
        saved = json.loads(profile_path(card_name).read_bytes())
        factors = {
            side: {name: float(factor) for name, factor in saved["factors"][side].items()}
            for side in sides_of(card_name)
        }
        is_sane = all(
            1 / _MOST_FACTOR <= factor <= _MOST_FACTOR
            for by_name in factors.values()
            for factor in by_name.values()
        )
        return factors if is_sane and saved["key"] == _key(card_name) else {}
    except Exception:  # Nothing in a file may fail a fit.
        return {}


def save_profile(card_name: str | None, factors: Factors) -> Path:
    path = profile_path(card_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as draft:
        draft.write_text(json.dumps({"key": _key(card_name), "factors": factors}, indent=1))
    load_profile.cache_clear()
    return path


def profile_path(card_name: str | None) -> Path:
    """Machines that share a home folder each get their own."""
    digest = hashlib.sha256(json.dumps(_key(card_name)).encode()).hexdigest()[:16]
    return cache_root() / "profiles" / f"{digest}.json"


def _key(card_name: str | None) -> dict[str, object]:
    return {"build": source_digest(), "cpu": _cpu_name(), "cores": os.cpu_count(), "gpu": card_name}


@cache
def _cpu_name() -> str:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            return next(line for line in lines if "model name" in line).partition(":")[2].strip()
    except (OSError, StopIteration):
        return platform.machine()
