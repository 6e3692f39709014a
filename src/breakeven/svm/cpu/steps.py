"""The second stage of a round: SMO within the working set."""

from typing import Any, NamedTuple

import numpy as np

from breakeven.cpu.floats import argmax_key
from breakeven.cpu.jit import Integer, compiled_helper, compiled_inline
from breakeven.cpu.simd import where
from breakeven.svm.cpu.similarity import evaluate
from breakeven.svm.layout import (
    GAP_SHARE,
    LEAST_CURVATURE,
    NOBODY,
    PLACE_MASK,
    SEEDING,
    STEPS_A_PLACE,
    Batch,
    Products,
)
from breakeven.utils.arrays import DType, HostArray, aligned_empty

_LOWEST_KEY = np.iinfo(np.int32).min


class Bench(NamedTuple):
    """One thread's copy of a working set, by place."""

    matrix: HostArray  # A row is gathered when a step first needs it.
    has_row: HostArray
    columns: HostArray
    dots: HostArray
    norms: HostArray
    diagonal: HostArray
    pulls: HostArray  # from their level, in units of the gap
    # Zero where a variable can move that way. Else infinite, so that adding it rules a pull out.
    rise_bars: HostArray
    fall_bars: HostArray
    values: HostArray
    bounds: HostArray

    @classmethod
    def empty(cls, size: int, real: DType) -> "Bench":
        dots, norms, diagonal, pulls, rise_bars, fall_bars = aligned_empty((6, size), real)
        return cls(
            *(aligned_empty((size, size), real), np.empty(size, bool), np.empty(size, np.uint32)),
            *(dots, norms, diagonal, pulls, rise_bars, fall_bars, np.empty(size), np.empty(size)),
        )


@compiled_helper
def solve(batch: Batch, products: Products, index: int, bench: Bench) -> None:
    problem, members = batch.problems[index], batch.members[index]
    if problem.status != SEEDING:
        _load(batch, products, index, bench)
        _take_steps(problem, products, batch.member_slots[index], bench)
    problem.n_changed = 0
    for place, member in enumerate(members):
        if member != NOBODY:
            change = batch.coefficients[problem.first + member]
            if problem.status != SEEDING:
                change = bench.values[place] - change
                batch.coefficients[problem.first + member] = bench.values[place]
            if change:
                batch.changed[index, problem.n_changed] = place
                batch.changes[index, problem.n_changed] = change
                problem.n_changed += 1


@compiled_helper
def _load(batch: Batch, products: Products, index: int, bench: Bench) -> None:
    problem, slots = batch.problems[index], batch.member_slots[index]
    for place, member in enumerate(batch.members[index]):
        row = max(batch.member_rows[index, place], 0)
        bench.has_row[place], bench.columns[place] = False, row
        bench.norms[place] = products.norms[row]
        bench.dots[place] = bench.pulls[place] = bench.values[place] = bench.bounds[place] = 0
        if member != NOBODY:
            variable, side = problem.first + member, place * problem.n_sides // batch.set_size
            bench.dots[place] = products.values[slots[place], row]
            bench.pulls[place] = (batch.pulls[variable] - problem.levels[side]) / problem.gap
            bench.values[place] = batch.coefficients[variable]
            bench.bounds[place] = problem.C * batch.weights[variable]
        _set_bars(bench, place)
    for place in range(batch.set_size):
        own = slice(place, place + 1)
        evaluate(
            problem, bench.dots[own], bench.norms[place], bench.norms[own], bench.diagonal[own]
        )


@compiled_helper
def _take_steps(problem: Any, products: Products, slots: HostArray, bench: Bench) -> None:
    """Two sides take turns, until neither has a step left to take."""
    size, pulls = len(slots), bench.pulls
    target = max(GAP_SHARE, problem.tolerance / 2 / problem.gap)
    limit = min(STEPS_A_PLACE * size, problem.most_steps - problem.n_steps)
    n_steps = n_idle = start = 0
    while n_steps < limit and n_idle < problem.n_sides:
        start = (start + size // problem.n_sides) % size
        side = slice(start, start + size // problem.n_sides)
        riser, gap = _find_riser(pulls[side], bench.rise_bars[side], bench.fall_bars[side])
        if not gap >= target:
            n_idle += 1
            continue
        riser += start
        _gather_row(problem, products, slots, bench, riser)
        faller = start + _find_faller(bench, riser, side)
        _gather_row(problem, products, slots, bench, faller)
        rising, falling = bench.matrix[riser], bench.matrix[faller]
        curvature = _curvature(bench.diagonal[riser], bench.diagonal[faller], rising[faller])
        step = _move(bench, riser, faller, problem.gap * (pulls[riser] - pulls[faller]) / curvature)
        scaled = pulls.dtype.type(step / problem.gap)
        for place in range(size):
            pulls[place] -= scaled * (rising[place] - falling[place])
        n_steps, n_idle = n_steps + 1, 0
    problem.n_steps += max(n_steps, 1)


@compiled_inline
def _find_riser(
    pulls: HostArray, rise_bars: HostArray, fall_bars: HostArray
) -> tuple[Integer, float]:
    highest = lowest = np.int32(_LOWEST_KEY)
    for place in range(len(pulls)):
        highest = max(highest, argmax_key(pulls[place] - rise_bars[place], place, PLACE_MASK))
        lowest = max(lowest, argmax_key(-pulls[place] - fall_bars[place], place, PLACE_MASK))
    riser, faller = highest & PLACE_MASK, lowest & PLACE_MASK
    return riser, pulls[riser] - rise_bars[riser] - pulls[faller] - fall_bars[faller]


@compiled_inline
def _find_faller(bench: Bench, riser: int, side: slice) -> Integer:
    """The partner with which a step, if no bound cut it short, would gain most."""
    pulls, bars, diagonal = bench.pulls[side], bench.fall_bars[side], bench.diagonal[side]
    row, top, own = bench.matrix[riser][side], bench.pulls[riser], bench.diagonal[riser]
    best, none = np.int32(_LOWEST_KEY), pulls.dtype.type(-1)
    for place in range(len(pulls)):
        lead = top - pulls[place] - bars[place]
        gain = lead * lead / _curvature(own, diagonal[place], row[place])
        best = max(best, argmax_key(where(lead > 0, gain, none), place, PLACE_MASK))
    return best & PLACE_MASK


@compiled_inline
def _curvature(first: Any, second: Any, mixed: Any) -> Any:
    curvature, least = (first - mixed) + (second - mixed), np.float32(LEAST_CURVATURE)
    return where(curvature > 0, curvature, least)


@compiled_inline
def _move(bench: Bench, riser: int, faller: int, wanted: float) -> float:
    """A variable that reaches its bound lands on it exactly."""
    values = bench.values
    ceiling, floor = max(bench.bounds[riser], 0.0), min(bench.bounds[faller], 0.0)
    headroom, legroom = ceiling - values[riser], values[faller] - floor
    step = min(wanted, headroom, legroom)
    values[riser] = ceiling if step == headroom else min(values[riser] + step, ceiling)
    values[faller] = floor if step == legroom else max(values[faller] - step, floor)
    _set_bars(bench, riser)
    _set_bars(bench, faller)
    return step


@compiled_inline
def _set_bars(bench: Bench, place: int) -> None:
    value, bound = bench.values[place], bench.bounds[place]
    bench.rise_bars[place] = where(value < max(bound, 0.0), 0.0, np.inf)
    bench.fall_bars[place] = where(value > min(bound, 0.0), 0.0, np.inf)


@compiled_inline
def _gather_row(
    problem: Any, products: Products, slots: HostArray, bench: Bench, place: int
) -> None:
    if not bench.has_row[place]:
        bench.has_row[place] = True
        dots, source, columns = bench.dots, products.values[slots[place]], bench.columns
        for other in range(len(dots)):
            dots[other] = source[columns[other]]
        evaluate(problem, dots, bench.norms[place], bench.norms, bench.matrix[place])
