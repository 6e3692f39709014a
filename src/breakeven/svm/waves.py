"""Binary problems that share a store and fit in memory together, solved as one batch.

A chain is a list of tasks that differ only in a rising C. Each starts from the last one's solution,
which is still feasible and whose pulls are still right.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from breakeven.svm.duals import Sides, Task
from breakeven.svm.layout import PROBLEM, RUNNING, SEEDING, TOO_NOISY, Batch
from breakeven.svm.smo import optimise
from breakeven.svm.store import Store
from breakeven.utils.arrays import FLOAT32, FLOAT64, HostArray

# Without `max_iter`, a problem gets this many steps, or this many a variable if that is more.
MOST_STEPS, MOST_STEPS_A_VARIABLE = 50_000_000, 100
_NOISE_SHARE = 0.5  # of the tolerance
_BYTES_A_VARIABLE = 48


class Track(NamedTuple):
    """Some of a chain's binary problems."""

    chain: list[Task]
    problems: HostArray

    @property
    def sides(self) -> Sides:
        return self.chain[0].sides(self.problems)

    @property
    def sizes(self) -> HostArray:
        return self.sides.sizes.reshape(-1, 2).sum(axis=1)


class Entries(NamedTuple):
    """Nonzero coefficients."""

    problems: HostArray
    examples: HostArray
    coefficient_rows: HostArray
    values: HostArray

    def of_problems(self, is_wanted: HostArray) -> "Entries":
        return self if is_wanted.all() else Entries(*(a[is_wanted[self.problems]] for a in self))


class Piece(NamedTuple):
    """What a wave found for some of a task's problems."""

    task: Task
    problems: HostArray
    ends: HostArray  # as `PROBLEM`
    entries: Entries


def divide(
    tracks: list[Track], most_bytes: int, bytes_a_problem: int, most_problems: int
) -> Iterator[list[Track]]:
    """Waves, in order, so that few tasks are ever partly solved."""
    waves: list[list[Track]] = [[]]
    n_bytes = n_problems = 0
    for track in tracks:
        (chain, problems), first = track, 0
        for i, size in enumerate((track.sizes * _BYTES_A_VARIABLE + bytes_a_problem).tolist()):
            if n_problems and (n_bytes + size > most_bytes or n_problems == most_problems):
                waves[-1].append(Track(chain, problems[first:i]))
                waves.append([])
                n_bytes, n_problems, first = 0, 0, i
            n_bytes, n_problems = n_bytes + size, n_problems + 1
        waves[-1].append(Track(chain, problems[first:]))
    return ([track for track in wave if len(track.problems)] for wave in waves)


def solve(tracks: list[Track], store: Store, places: HostArray, set_size: int) -> Iterator[Piece]:
    """`places` says where each row of the data is among the store's points."""
    memory = store.points.memory
    problems = np.concatenate([_pose(track, store) for track in tracks])
    problems["first"] = np.cumsum(problems["n_variables"]) - problems["n_variables"]
    bounds = np.cumsum([0, *(len(track.problems) for track in tracks)])
    spans = list(map(slice, bounds, bounds[1:]))
    batch = _empty_batch(problems, set_size, store)
    for track, span in zip(tracks, spans, strict=True):
        _load(track, int(problems["first"][span.start]), batch, store, places)
    for step in range(max(len(track.chain) for track in tracks)):
        due = [
            (track, span) for track, span in zip(tracks, spans, strict=True) if track.chain[step:]
        ]
        for track, span in due if step else ():
            own = problems[span]
            own["C"], own["n_steps"] = track.chain[step].C, 0
            own["status"][own["status"] != TOO_NOISY] = RUNNING
        problems = optimise(batch, problems, store)
        nonzero = memory.xp.flatnonzero(batch.coefficients)
        variables, values = memory.fetch(nonzero), memory.fetch(batch.coefficients[nonzero])
        for track, span in due:
            yield _piece(track, step, problems[span].copy(), variables, values)


def _pose(track: Track, store: Store) -> HostArray:
    task, points = track.chain[0], store.points
    problems = np.zeros(len(track.problems), PROBLEM)
    for name, value in task.kernel._asdict().items():
        problems[name] = value
    problems["n_variables"], problems["n_positive"] = track.sizes, track.sides.sizes[::2]
    problems["n_sides"], problems["is_mirrored"] = task.kind.n_sides, task.kind.regresses
    problems["C"], problems["tolerance"] = task.C, task.tolerance
    default = np.maximum(MOST_STEPS_A_VARIABLE * problems["n_variables"], MOST_STEPS)
    problems["most_steps"] = default if task.most_steps is None else task.most_steps
    problems["most_squares"] = np.inf
    if points.real == FLOAT32:  # Rounding errors in a pull add up like a random walk.
        noise = task.kernel.noise(points.reach, points.real)
        problems["most_squares"] = (_NOISE_SHARE * task.tolerance / noise) ** 2
    problems["status"] = SEEDING
    problems["n_seeded"] = problems["n_variables"] * task.kind.starts_at_zero
    return problems


def _empty_batch(problems: HostArray, set_size: int, store: Store) -> Batch:
    xp, n_variables = store.points.memory.xp, int(problems["n_variables"].sum())
    members, member_rows, member_slots, changed = xp.empty((4, len(problems), set_size), np.int32)
    return Batch(
        problems,
        rows=xp.empty(n_variables, np.int32),
        weights=xp.empty(n_variables, FLOAT64),
        coefficients=xp.zeros(n_variables, FLOAT64),
        pulls=xp.empty(n_variables, FLOAT64),
        set_size=set_size,
        members=members,
        member_rows=member_rows,
        member_slots=member_slots,
        changed=changed,
        changes=xp.empty((len(problems), set_size), FLOAT64),
    )


def _load(track: Track, first: int, batch: Batch, store: Store, places: HostArray) -> None:
    task, sides, memory = track.chain[0], track.sides, store.points.memory
    rows, weights = places[task.sample.rows], task.sample.weights
    rows, weights = sides.gather(rows, rows), sides.gather(weights, -weights)
    targets = task.targets(sides)
    span = slice(first, first + len(weights))
    memory.place(rows, batch.rows[span])
    memory.place(weights, batch.weights[span])
    memory.place(targets, batch.pulls[span])
    if not task.kind.starts_at_zero:
        memory.place(task.start(sides, weights), batch.coefficients[span])


def _piece(
    track: Track, step: int, ends: HostArray, variables: HostArray, values: HostArray
) -> Piece:
    sides = track.sides
    bounds = ends["first"][0] + np.cumsum([0, *sides.sizes.tolist()])
    cuts = np.searchsorted(variables, bounds)
    own, counts = slice(cuts[0], cuts[-1]), np.diff(cuts)
    entries = Entries(
        problems=np.repeat(np.repeat(track.problems, 2), counts),
        examples=variables[own] + np.repeat(sides.starts - bounds[:-1], counts),
        coefficient_rows=np.repeat(sides.coefficient_rows, counts),
        values=values[own],
    )
    return Piece(track.chain[step], track.problems, ends, entries)
