"""The data sheets of common GPUs, and their speed relative to the reference card."""

import re

from breakeven.cuda.nvml import GpuSpecs
from breakeven.planner.work import Bound

# The default rates of all operations were measured on this card.
REFERENCE = GpuSpecs("H100", 90, 16_896, 1.98, 80, 3350, 5)
# The columns are name, architecture, cores, GHz, GB of memory, its GB/s, and PCIe generation.
CATALOGUE = (
    GpuSpecs("GTX 1080 Ti", 61, 3584, 1.58, 11, 484, 3),
    GpuSpecs("V100", 70, 5120, 1.53, 16, 900, 3),
    GpuSpecs("T4", 75, 2560, 1.59, 16, 320, 3),
    GpuSpecs("L4", 89, 7424, 2.04, 24, 300, 4),
    GpuSpecs("A10", 86, 9216, 1.70, 24, 600, 4),
    GpuSpecs("L40S", 89, 18_176, 2.52, 48, 864, 4),
    GpuSpecs("A100", 80, 6912, 1.41, 80, 2039, 4),
    REFERENCE,
    GpuSpecs("H200", 90, 16_896, 1.98, 141, 4800, 5),
    GpuSpecs("RTX 3060", 86, 3584, 1.78, 12, 360, 4),
    GpuSpecs("RTX 3090", 86, 10_496, 1.70, 24, 936, 4),
    GpuSpecs("RTX 4090", 89, 16_384, 2.52, 24, 1008, 4),
    GpuSpecs("RTX 5090", 120, 21_760, 2.41, 32, 1792, 5),
)
# A mid-range card stands in for a GPU that NVML cannot describe.
UNKNOWN = GpuSpecs("unknown GPU", 86, 9216, 1.70, 16, 600, 4)
_FAST_FLOAT64_ARCHITECTURES = 60, 70, 80, 90, 100


def find_card(name: str) -> GpuSpecs:
    """Look a card up in the catalogue, ignoring case, spaces and brand names."""
    for card in CATALOGUE:
        if _normalize(card.name) == _normalize(name):
            return card
    names = ", ".join(card.name for card in CATALOGUE)
    raise ValueError(f"There is no estimate for a GPU named {name!r}. The known ones are {names}.")


def has_fast_float64(card: GpuSpecs) -> bool:
    return card.architecture in _FAST_FLOAT64_ARCHITECTURES


def slowdown(card: GpuSpecs, bound: Bound) -> float:
    """Estimate an operation's time on `card`, as a multiple of its time on the reference card."""
    return _throughput(REFERENCE, bound) / _throughput(card, bound)


def _throughput(card: GpuSpecs, bound: Bound) -> float:
    """Rate one resource of the card, in a unit that matters only in ratios."""
    match bound:
        case Bound.ARITHMETIC:
            return card.cores * card.gigahertz
        case Bound.FLOAT64:
            return card.cores * card.gigahertz / (1 if has_fast_float64(card) else 32)
        case Bound.MIXED:  # If float64 is a tenth of the time, 0.9 + 0.1 * 32 is about 4.
            return card.cores * card.gigahertz / (1 if has_fast_float64(card) else 4)
        case Bound.MEMORY:
            return card.memory_gb_per_second
        case Bound.LATENCY:
            return card.gigahertz
        case Bound.BUS:
            return 2**card.pcie_generation * card.pcie_lanes


def _normalize(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|[gr]tx|[\s_-]", "", name.lower())
