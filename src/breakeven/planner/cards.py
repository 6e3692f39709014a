"""GPUs by their data sheets, and how much slower than the reference card each should be."""

import re

from breakeven.cuda.nvml import Specs
from breakeven.planner.work import Limit

REFERENCE = Specs("H100", 90, 16_896, 1.98, 80, 3350, 5)
CATALOGUE = (
    Specs("T4", 75, 2560, 1.59, 16, 320, 3),
    Specs("L4", 89, 7424, 2.04, 24, 300, 4),
    Specs("A10", 86, 9216, 1.70, 24, 600, 4),
    Specs("L40S", 89, 18_176, 2.52, 48, 864, 4),
    Specs("A100", 80, 6912, 1.41, 80, 2039, 4),
    REFERENCE,
    Specs("H200", 90, 16_896, 1.98, 141, 4800, 5),
    Specs("RTX 3060", 86, 3584, 1.78, 12, 360, 4),
    Specs("RTX 3090", 86, 10_496, 1.70, 24, 936, 4),
    Specs("RTX 4090", 89, 16_384, 2.52, 24, 1008, 4),
    Specs("RTX 5090", 120, 21_760, 2.41, 32, 1792, 5),
)
# For a GPU that NVML cannot describe: one from the middle of the range.
UNKNOWN = Specs("unknown GPU", 86, 9216, 1.70, 16, 600, 4)
_WITH_FAST_FLOAT64 = 60, 70, 80, 90, 100


def card_named(name: str) -> Specs:
    for card in CATALOGUE:
        if _plain(card.name) == _plain(name):
            return card
    names = ", ".join(card.name for card in CATALOGUE)
    raise ValueError(f"There is no estimate for a GPU named {name!r}. The known ones are {names}.")


def has_fast_float64(card: Specs) -> bool:
    return card.architecture in _WITH_FAST_FLOAT64


def slowness(card: Specs, limit: Limit) -> float:
    return _speed(REFERENCE, limit) / _speed(card, limit)


def _speed(card: Specs, limit: Limit) -> float:
    match limit:
        case Limit.ARITHMETIC:
            return card.cores * card.gigahertz
        case Limit.FLOAT64:
            return card.cores * card.gigahertz / (1 if has_fast_float64(card) else 32)
        case Limit.MIXED:  # Taken to be a tenth of the time on the reference card.
            return card.cores * card.gigahertz / (1 if has_fast_float64(card) else 4)
        case Limit.MEMORY:
            return card.memory_gb_a_second
        case Limit.LATENCY:
            return card.gigahertz
        case Limit.BUS:
            return 2**card.pcie_generation * card.pcie_lanes


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|rtx|[\s_-]", "", name.lower())
