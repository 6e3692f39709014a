"""Fitting a calibration profile to timed calls, by robust regression.

A call's time is a sum over its operations, so the model is

    seconds = sum over terms of (default seconds of the term) * exp(a[part] + b[part, operation])

where a term is one part of one operation's time: parallel, serial or GPU. The fit minimises the
logarithm of predicted over measured time, with a soft L1 loss to resist outliers. Priors pull `a`
weakly and `b` strongly towards 0, so an operation that the calls say little about follows the
others of its part.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from breakeven.planner.machine import Machine
from breakeven.planner.profile import DEFAULT_KEY, Factors
from breakeven.planner.work import Amount, Phases
from breakeven.utils.arrays import HostArray

# These are the standard deviations of a timing's logarithm, and of the priors on `a` and `b`.
_TIMING_STD, _PART_STD, _OPERATION_STD = 0.15, 2.0, 0.4
# An offset is added to both times of a ratio, so that very short calls and phases count for little.
_OFFSET_SECONDS, _OFFSET_FRACTION_OF_CALL = 3e-4, 0.2
_MAX_LOG_FACTOR = 3.0

# The default seconds of each term, by part and operation name.
_Terms: TypeAlias = dict[tuple[str, str], float]


class TimedCall(NamedTuple):
    """The counted work of one call, and the time that it really took."""

    machine: Machine
    amounts: Phases
    seconds: float
    phases: dict[str, float]  # These are the measured seconds of any phases that were timed.


def fit_factors(calls: list[TimedCall]) -> Factors:
    """Find the factors on the machines' rates that best explain the measured times."""
    from scipy.optimize import least_squares

    observations = (observation for call in calls for observation in _observations(call))
    all_terms, measured, offsets = zip(*observations, strict=True)
    keys = sorted({key for terms in all_terms for key in terms})
    parts = sorted({part for part, _ in keys})
    design = np.array([[terms.get(key, 0.0) for key in keys] for terms in all_terms])
    # The unknowns are each key's `b` and then each part's `a`. This matrix adds them, key by key.
    to_keys = np.hstack([np.eye(len(keys)), [[key[0] == part for part in parts] for key in keys]])
    prior_weights = np.repeat([1 / _OPERATION_STD, 1 / _PART_STD], [len(keys), len(parts)])

    def residuals(logs: HostArray) -> HostArray:
        ratios = (design @ np.exp(to_keys @ logs) + offsets) / np.add(measured, offsets)
        return np.concatenate([np.log(ratios) / _TIMING_STD, prior_weights * logs])

    def jacobian(logs: HostArray) -> HostArray:
        seconds = design * np.exp(to_keys @ logs)
        fractions = seconds / (seconds.sum(axis=1) + offsets)[:, None]
        return np.vstack([fractions @ to_keys / _TIMING_STD, np.diag(prior_weights)])

    start, bounds = np.zeros(len(prior_weights)), (-_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)
    logs = least_squares(residuals, start, jacobian, bounds, loss="soft_l1").x
    part_factors = np.exp(logs[len(keys) :]).tolist()
    factors = {part: {DEFAULT_KEY: value} for part, value in zip(parts, part_factors, strict=True)}
    for (part, name), value in zip(keys, np.exp(to_keys @ logs).tolist(), strict=True):
        factors[part][name] = value
    return factors


def _observations(call: TimedCall) -> Iterator[tuple[_Terms, float, float]]:
    """Yield the terms, measured seconds and offset of the whole call, and of each timed phase."""
    whole = [amount for amounts in call.amounts.values() for amount in amounts]
    yield _terms(whole, call.machine), call.seconds, _OFFSET_SECONDS
    offset = _OFFSET_SECONDS + _OFFSET_FRACTION_OF_CALL * call.seconds
    for name in call.amounts.keys() & call.phases:
        yield _terms(call.amounts[name], call.machine), call.phases[name], offset


def _terms(amounts: list[Amount], machine: Machine) -> _Terms:
    """Split `machine.seconds(amounts)` into its terms."""
    terms: _Terms = defaultdict(float)
    for operation, n_units, max_threads in amounts:
        threads = max(min(machine.threads, max_threads), 1)
        for part, rate in machine.rates.by_part(operation).items():
            if seconds := n_units * rate:
                terms[part, operation.name] += seconds / threads if part == "parallel" else seconds
    return terms
