"""The seconds that one unit of each operation takes on a device."""

from functools import cache

from breakeven.cuda.nvml import GpuSpecs
from breakeven.planner.cards import slowdown
from breakeven.planner.profile import DEFAULT_KEY, Factors, load_profile
from breakeven.planner.work import Bound, Operation


class Rates(dict[Operation, tuple[float, float]]):
    """The seconds per unit of each operation, in a call on `card`, or on the CPU if that is None.

    A value is a pair: the seconds that CPU threads divide, and the seconds that they do not. It is
    computed at first use, from the reference machine's time, the card's data sheet and the
    calibration factors.
    """

    def __init__(self, card: GpuSpecs | None, factors: Factors) -> None:
        self.card, self.factors = card, factors

    def __missing__(self, operation: Operation) -> tuple[float, float]:
        parts = self.by_part(operation)
        self[operation] = parts.pop("parallel", 0.0), sum(parts.values())
        return self[operation]

    def by_part(self, operation: Operation) -> dict[str, float]:
        """Give a unit's seconds in each part of `Operation` that applies on this device."""
        parts = {"parallel": operation.parallel, "serial": operation.serial}
        if self.card and operation.bound:
            on_gpu = {"gpu": operation.gpu * slowdown(self.card, operation.bound)}
            parts = parts | on_gpu if operation.bound == Bound.BUS else on_gpu
        return {part: seconds * self._factor(part, operation) for part, seconds in parts.items()}

    def _factor(self, part: str, operation: Operation) -> float:
        by_name = self.factors.get(part, {})
        return by_name.get(operation.name, by_name.get(DEFAULT_KEY, 1.0))


@cache
def rates_for(card: GpuSpecs | None, is_present: bool = True) -> Rates:
    """Load the calibrated rates. A card that is not in this host has no profile of its own."""
    gpu_factors = load_profile(card.name) if card and is_present else {}
    return Rates(card, load_profile(None) | gpu_factors)
