"""What compiled CPU code depends on besides its source, and whether the wheel's code can run."""

import json
import platform
import sys
from functools import cache
from typing import NamedTuple

import llvmlite
import numba
from numba.core.registry import cpu_target

from breakeven.utils.code_cache import PRECOMPILED

TARGET_FILE = "target.json"
_V3 = {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3 |= {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
# The instructions of LLVM's processors that stand for many, the fastest first.
LEVELS = {
    "x86-64-v4": _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
    "x86-64-v3": _V3,
    "generic": set(),
}


class Target(NamedTuple):
    """The software and the processor that code is compiled for."""

    software: str
    processor: str
    features: str  # as in "+avx,-avx2"

    @property
    def instructions(self) -> set[str]:
        return {name[1:] for name in self.features.split(",") if name.startswith("+")}


@cache
def own_target() -> Target:
    """What this process compiles for. That is its own processor, unless Numba is told otherwise."""
    _, processor, features = cpu_target.target_context.codegen().magic_tuple()
    software = (
        f"{sys.implementation.cache_tag} on {sys.platform} {platform.machine()}, "
        f"Numba {numba.__version__} and llvmlite {llvmlite.__version__}"
    )
    return Target(
        software + " with bounds checks" * bool(numba.config.BOUNDSCHECK), processor, features
    )


def portable_target(highest: str = "x86-64-v4") -> Target:
    """The target of this processor's level, or of `highest` if that is lower."""
    own = own_target()
    level = next(name for name in LEVELS if LEVELS[name] <= own.instructions & LEVELS[highest])
    features = [f"+{name}" for name in sorted(LEVELS[level])]
    # LLVM uses 512-bit vectors for AMD's processors alone. There they speed SVMs and PCA up by 17%.
    if level == "x86-64-v4" and own.processor.startswith("znver"):
        features.append("-prefer-256-bit")
    return Target(own.software, level, ",".join(features))


@cache
def precompiled_target() -> Target | None:
    """What the wheel's code was compiled for, or None if this installation has none."""
    path = PRECOMPILED / TARGET_FILE
    return Target(*json.loads(path.read_bytes())) if path.exists() else None


def why_not_precompiled() -> str | None:
    """Why the wheel's code cannot run in this process, or None if it can."""
    if (built := precompiled_target()) is None:
        return "this installation is editable, or was built without them"
    if built.software != (own := own_target()).software:
        return f"they are for {built.software}, and this is {own.software}"
    if missing := sorted(built.instructions - own.instructions):
        return f"they are for {built.processor}, and this processor lacks {', '.join(missing)}"
    return None


@cache
def loadable_targets() -> list[Target]:
    """The targets whose code this process may load, in order of preference."""
    built = None if why_not_precompiled() else precompiled_target()
    return list(dict.fromkeys(filter(None, [built, own_target()])))
