"""Calibration profiles: the measured corrections to the default rates, kept on disk.

The host has one profile, and each model of GPU has one. A profile holds only for the processor
and the build of breakeven that measured it.
"""

import hashlib
import json
import os
import platform
from functools import cache
from pathlib import Path
from typing import TypeAlias

from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.code_cache import cache_root
from breakeven.utils.source_digest import source_digest

# Each factor is a measured time over the default one. The keys are a part of `Operation`'s time,
# and then an operation's name: `factors["serial"]["binning"]`.
Factors: TypeAlias = dict[str, dict[str, float]]
# The factor under this name applies to every operation that has none of its own.
DEFAULT_KEY = ""
_MAX_FACTOR = 1e3


def profile_parts(card_name: str | None) -> tuple[str, ...]:
    """Name the parts of `Operation`'s time that this GPU's profile corrects, or the host's."""
    return ("gpu",) if card_name else ("parallel", "serial")


@cache
def load_profile(card_name: str | None) -> Factors:
    """Read this GPU's factors, or the host's. A missing, stale or corrupt profile gives none."""
    if not (cache_root() / "profiles").exists():  # Naming the file would read all the source.
        return {}
    try:
        saved = json.loads(profile_path(card_name).read_bytes())
        factors = {
            part: {name: float(factor) for name, factor in saved["factors"][part].items()}
            for part in profile_parts(card_name)
        }
        values = (value for by_name in factors.values() for value in by_name.values())
        is_plausible = all(1 / _MAX_FACTOR <= value <= _MAX_FACTOR for value in values)
        return factors if is_plausible and saved["key"] == _key(card_name) else {}
    except Exception:  # A bad file must never make a fit fail.
        return {}


def save_profile(card_name: str | None, factors: Factors) -> Path:
    path = profile_path(card_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as draft:
        draft.write_text(json.dumps({"key": _key(card_name), "factors": factors}, indent=1))
    load_profile.cache_clear()
    return path


def profile_path(card_name: str | None) -> Path:
    """Name the file by a hash of the hardware, so that machines can share a home folder."""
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
        return platform.processor() or platform.machine()
