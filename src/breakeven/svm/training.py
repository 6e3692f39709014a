"""Any number of tasks on one input, each in the cheapest precision that is good enough for it.

A binary problem starts in float32. If its coefficients grow until rounding could outweigh its
tolerance, as they do at large C, it starts again in float64.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.svm.duals import Kind, Task
from breakeven.svm.expansion import Expansion
from breakeven.svm.features import Features
from breakeven.svm.layout import EXHAUSTED, PROBLEM, TOO_NOISY
from breakeven.svm.points import Points
from breakeven.svm.similarity import Shape
from breakeven.svm.space import Space
from breakeven.svm.waves import Entries, Piece, Track
from breakeven.utils.arrays import FLOAT32, FLOAT64, Array, HostArray


class Ground(NamedTuple):
    """What tasks are trained on."""

    features: Features
    order: HostArray  # every row that a task or a query uses: by class, and then ascending
    class_starts: HostArray
    cache_bytes: int


@dataclass(frozen=True, eq=False)
class Solution:
    task: Task
    space: Space
    support: HostArray  # among the sample's examples
    expansion: Expansion  # in the space's coordinates
    n_steps: HostArray
    is_converged: bool

    @property
    def support_rows(self) -> HostArray:
        return self.task.sample.rows[self.support]

    def decide(self, queries: HostArray | Points) -> Array:
        return self.space.decide(self.expansion, self.support_rows, queries)


def train(ground: Ground, tasks: list[Task]) -> Iterator[tuple[Task, Solution | ValueError]]:
    """As they end. A solution decides fastest before the next one is asked for."""
    for is_centred in (True, False):
        drafts = [_Draft(task) for task in tasks if _can_be_centred(task) == is_centred]
        drafts.sort(key=lambda draft: draft.task.C)
        for real in (FLOAT32, FLOAT64):
            if drafts := [draft for draft in drafts if draft.is_open.any()]:
                space = Space(ground.features, ground.order, is_centred, real, ground.cache_bytes)
                yield from _train_in(space, drafts, ground.class_starts)


def _can_be_centred(task: Task) -> bool:
    """Distances do not move with the origin, nor do linear problems whose coefficients sum to 0."""
    shape = task.kernel.shape
    return shape == Shape.RBF or (shape == Shape.LINEAR and task.kind != Kind.ONE_CLASS)


def _train_in(
    space: Space, drafts: list["_Draft"], class_starts: HostArray
) -> Iterator[tuple[Task, Solution | ValueError]]:
    """Those that need more precision are left open."""
    points, families = space.points, defaultdict(list)
    for draft in drafts:
        kernel = draft.task.kernel
        if points.real == FLOAT32 and not kernel.suits_float32(points.reach):
            continue
        if overflow := kernel.overflow(points.reach):
            draft.is_open[:] = False
            yield draft.task, ValueError(overflow)
        else:
            families[draft.task.family].append(draft)
    tracks = []
    for family in families.values():
        is_open = np.any([draft.is_open for draft in family], axis=0)
        tracks.append(Track([draft.task for draft in family], np.flatnonzero(is_open)))
        for draft in family:
            draft.is_open[:] = is_open
    by_task = {draft.task: draft for draft in drafts}
    for piece in space.solve(tracks, class_starts) if tracks else ():
        draft = by_task[piece.task]
        draft.add(piece)
        if not draft.is_open.any():
            yield draft.task, draft.finish(space)


class _Draft:
    """A task's solution so far. A later piece replaces what an earlier one said of its problems."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.is_open = np.ones(len(task.pairs), bool)
        self._ends = np.empty(len(task.pairs), PROBLEM)
        self._pieces: list[Piece] = []
        self._authors = np.empty(len(task.pairs), np.int64)

    def add(self, piece: Piece) -> None:
        self.is_open[piece.problems] = piece.ends["status"] == TOO_NOISY
        self._ends[piece.problems], self._authors[piece.problems] = piece.ends, len(self._pieces)
        self._pieces.append(piece)

    def finish(self, space: Space) -> Solution:
        task, sample, ends = self.task, self.task.sample, self._ends
        entries = [
            piece.entries.of_problems(self._authors == author)
            for author, piece in enumerate(self._pieces)
        ]
        self._pieces.clear()
        intercepts, factors = task.read_levels(ends["levels"])
        whole = (
            Entries(*map(np.concatenate, zip(*entries, strict=True))) if entries[1:] else entries[0]
        )
        support, coefficients = _lay_out(whole, factors, len(sample.rows), sample.n_classes)
        class_starts = np.searchsorted(support, sample.class_starts)
        expansion = Expansion(task.kernel, class_starts, coefficients, intercepts)
        is_converged = not (ends["status"] == EXHAUSTED).any()
        return Solution(task, space, support, expansion, ends["n_steps"].copy(), is_converged)


@compiled
def _lay_out(
    entries: Entries, factors: HostArray, n_examples: int, n_classes: int
) -> tuple[HostArray, HostArray]:
    """The examples with a coefficient, and `dual_coef_`. Compiled, so that other fits can run."""
    columns = np.zeros(n_examples, np.int64)
    for example in entries.examples:
        columns[example] = 1
    support, n_support = np.empty(n_examples, np.int64), 0
    for example in range(n_examples):
        support[n_support], is_support, columns[example] = example, columns[example], n_support
        n_support += is_support
    coefficients = np.zeros((max(n_classes - 1, 1), n_support))
    for i, example in enumerate(entries.examples):
        value = entries.values[i] * factors[entries.problems[i]]
        coefficients[entries.coefficient_rows[i], columns[example]] += value
    return support[:n_support], coefficients
