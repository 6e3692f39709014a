"""Calling an objective from compiled code, given its id. The losses are in ../objectives/."""

from collections.abc import Callable

from breakeven.boosting.objectives import OBJECTIVES
from breakeven.boosting.structs import ObjectiveId
from breakeven.cpu.jit import compiled_helper
from breakeven.utils.arrays import HostArray

TILE_ROWS = 1024


@compiled_helper
def _unknown(objective: int, y: HostArray, raw: HostArray, alpha: float, out: HostArray) -> None:
    """End the chain. No fit gets here, since every `ObjectiveId` has its branch."""


def _chain(first: ObjectiveId, *others: ObjectiveId) -> Callable[..., None]:
    """Generate `if objective == first: ... elif ...`, since Numba has no virtual calls.

    Each branch has its own loops, which then have no branch inside and so vectorise.
    """
    evaluate, otherwise = OBJECTIVES[first].evaluate, _chain(*others) if others else _unknown

    @compiled_helper
    def dispatch(
        objective: int, y: HostArray, raw: HostArray, alpha: float, out: HostArray
    ) -> None:
        if objective != first:
            otherwise(objective, y, raw, alpha, out)
        elif len(out) == TILE_ROWS:
            for row in range(len(raw)):
                out[row] = evaluate(y[row], raw[row], alpha)[0]
        else:
            for row in range(len(raw)):
                _, out[row], out[TILE_ROWS + row] = evaluate(y[row], raw[row], alpha)

    return dispatch


# evaluate_tile(objective, y, raw, alpha, out) takes up to TILE_ROWS rows. An `out` of that length
# gets their losses. One of twice that length gets their gradients, and then their hessians.
evaluate_tile = _chain(*ObjectiveId)
