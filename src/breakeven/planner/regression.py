"""From timed calls to a factor on each operation's expected time.

A call's time is the sum of its operations' times, so this is a regression, on relative errors. A
factor is one for its whole side, times one of its own that is drawn towards 1. An operation that
the calls say little about therefore follows the others.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from breakeven.planner.machine import Machine
from breakeven.planner.profile import ALL_OTHERS, Factors
from breakeven.planner.work import Amount, Phases
from breakeven.utils.arrays import HostArray

# As standard deviations of logarithms.
_TIMING_ERROR, _SIDE_SPREAD, _OWN_SPREAD = 0.15, 2.0, 0.4
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_SECONDS = 0.2, 3e-4
_MOST_LOG = 3.0


class Timing(NamedTuple):
    machine: Machine
    amounts: Phases
    seconds: float
    phases: dict[str, float]  # measured, where they are known


def fit_factors(timings: list[Timing]) -> Factors:
    from scipy.optimize import least_squares

    rows, measured, floors = zip(*(row for timing in timings for row in _rows(timing)), strict=True)
    keys = sorted({key for row in rows for key in row})
    sides = sorted({side for side, _ in keys})
    expected = np.array([[row.get(key, 0.0) for key in keys] for row in rows])
    to_keys = np.hstack([np.eye(len(keys)), [[own == side for side in sides] for own, _ in keys]])
    pulls = np.repeat([1 / _OWN_SPREAD, 1 / _SIDE_SPREAD], [len(keys), len(sides)])

    def residuals(logs: HostArray) -> HostArray:
        ratios = (expected @ np.exp(to_keys @ logs) + floors) / np.add(measured, floors)
        return np.concatenate([np.log(ratios) / _TIMING_ERROR, pulls * logs])

    def slopes(logs: HostArray) -> HostArray:
        terms = expected * np.exp(to_keys @ logs)
        shares = terms / (terms.sum(axis=1) + floors)[:, None]
        return np.vstack([shares @ to_keys / _TIMING_ERROR, np.diag(pulls)])

    start, bounds = np.zeros(len(pulls)), (-_MOST_LOG, _MOST_LOG)
    logs = least_squares(residuals, start, slopes, bounds, loss="soft_l1").x
    factors = {
        side: {ALL_OTHERS: float(np.exp(log))}
        for side, log in zip(sides, logs[len(keys) :], strict=True)
    }
    for (side, name), log in zip(keys, to_keys @ logs, strict=True):
        factors[side][name] = float(np.exp(log))
    return factors


def _rows(timing: Timing) -> list[tuple[dict[tuple[str, str], float], float, float]]:
    """For the call and for each phase: the expected terms, the time, and what is negligible."""
    whole = [amount for own in timing.amounts.values() for amount in own]
    rows = [(_terms(whole, timing.machine), timing.seconds, _NEGLIGIBLE_SECONDS)]
    floor = _NEGLIGIBLE_SECONDS + _NEGLIGIBLE_SHARE * timing.seconds
    for name in timing.amounts.keys() & timing.phases:
        rows.append((_terms(timing.amounts[name], timing.machine), timing.phases[name], floor))
    return rows


def _terms(amounts: list[Amount], machine: Machine) -> dict[tuple[str, str], float]:
    terms: dict[tuple[str, str], float] = defaultdict(float)
    for operation, count, most_threads in amounts:
        threads = max(min(machine.threads, most_threads), 1)
        for side, seconds in machine.rates.by_side(operation).items():
            if count * seconds:
                terms[side, operation.name] += (
                    count * seconds / (threads if side == "shared" else 1)
                )
    return terms
