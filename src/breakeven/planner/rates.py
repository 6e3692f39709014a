"""The seconds that each operation takes here: the reference machine's, scaled and calibrated."""

from functools import cache

from breakeven.cuda.nvml import Specs
from breakeven.planner.cards import slowness
from breakeven.planner.profile import ALL_OTHERS, Factors, load_profile
from breakeven.planner.work import Limit, Operation


class Rates(dict[Operation, tuple[float, float]]):
    """For a call on `card`, or on the CPU: a unit's seconds that threads share, and the rest."""

    def __init__(self, card: Specs | None, factors: Factors) -> None:
        self.card, self.factors = card, factors

    def __missing__(self, operation: Operation) -> tuple[float, float]:
        sides = self.by_side(operation)
        self[operation] = sides.pop("shared", 0.0), sum(sides.values())
        return self[operation]

    def by_side(self, operation: Operation) -> dict[str, float]:
        seconds = {"shared": operation.shared, "serial": operation.serial}
        if self.card and operation.limit:
            own = {"gpu": operation.gpu * slowness(self.card, operation.limit)}
            seconds = seconds | own if operation.limit == Limit.BUS else own
        return {side: value * self._factor(side, operation) for side, value in seconds.items()}

    def _factor(self, side: str, operation: Operation) -> float:
        by_name = self.factors.get(side, {})
        return by_name.get(operation.name, by_name.get(ALL_OTHERS, 1.0))


@cache
def rates_for(card: Specs | None, is_present: bool = True) -> Rates:
    measured = load_profile(card.name) if card and is_present else {}
    return Rates(card, load_profile(None) | measured)
