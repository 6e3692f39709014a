"""Five kinds of SVM as one problem. With K the kernel matrix, and b a target for each variable:

    minimise  c'Kc / 2 - b'c   over the coefficients c,

where each coefficient lies between 0 and C times its signed weight, and their sum keeps its
starting value. The nu kinds keep the sums of the positive and of the negative ones apart.

    kind          positive variables     negative variables     sums at the start
    C-SVC         one class, b = 1       another, b = -1        0
    nu-SVC        one class, b = 0       another, b = 0         +-nu / 2 of the weight
    one-class     all rows, b = 0                               nu of the weight
    epsilon-SVR   all, b = y - epsilon   all, b = y + epsilon   0
    nu-SVR        all, b = y             all, b = y             +-C nu / 2 of the weight

A variable's pull is b - Kc. At the optimum the free ones share one pull, which is the intercept.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from breakeven.cpu.jit import compiled
from breakeven.svm.similarity import Kernel
from breakeven.utils.arrays import HostArray


class Kind(Enum):
    C_SVC = auto()
    NU_SVC = auto()
    ONE_CLASS = auto()
    EPSILON_SVR = auto()
    NU_SVR = auto()

    @property
    def classifies(self) -> bool:
        return self in (Kind.C_SVC, Kind.NU_SVC)

    @property
    def regresses(self) -> bool:
        return self in (Kind.EPSILON_SVR, Kind.NU_SVR)

    @property
    def starts_at_zero(self) -> bool:
        return self in (Kind.C_SVC, Kind.EPSILON_SVR)

    @property
    def n_sides(self) -> int:
        return 2 if self in (Kind.NU_SVC, Kind.NU_SVR) else 1


@dataclass(frozen=True, eq=False)
class Sample:
    """The examples that one model learns from: by class, and within it by row. All have weight."""

    rows: HostArray  # in the data
    origins: HostArray  # in the model's own training set
    class_starts: HostArray  # and the last class's end
    weights: HostArray
    targets: HostArray | None = None

    @classmethod
    def of(
        cls,
        rows: HostArray,
        weights: HostArray | None,
        classes: HostArray | None = None,
        n_classes: int = 1,
        targets: HostArray | None = None,
    ) -> "Sample":
        """From a training set in any order. The other arrays have an entry for each of `rows`."""
        weights = np.ones(len(rows)) if weights is None else weights
        classes = np.zeros(len(rows), np.int32) if classes is None else classes
        kept, starts = _by_class(np.argsort(rows, kind="stable"), classes, weights, n_classes)
        if not len(kept):
            raise ValueError("sample_weight is zero in every training row.")
        return cls(
            rows[kept], kept, starts, weights[kept], None if targets is None else targets[kept]
        )

    @property
    def n_classes(self) -> int:
        return len(self.class_starts) - 1

    @cached_property
    def class_weights(self) -> HostArray:
        return np.array([part.sum() for part in np.split(self.weights, self.class_starts[1:-1])])

    @property
    def classes(self) -> HostArray:
        """Of each example."""
        return np.repeat(np.arange(self.n_classes), np.diff(self.class_starts))

    def subset(self, is_kept: HostArray) -> "Sample":
        kept = np.flatnonzero(is_kept)
        starts = np.searchsorted(kept, self.class_starts)
        return Sample(self.rows[kept], self.origins[kept], starts, self.weights[kept])


@compiled
def _by_class(
    order: HostArray, classes: HostArray, weights: HostArray, n_classes: int
) -> tuple[HostArray, HostArray]:
    """A stable counting sort of those in `order` that have weight, and where each class starts."""
    starts = np.zeros(n_classes + 2, np.int64)
    for i in order:
        starts[classes[i] + 2] += weights[i] != 0
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    kept = np.empty(starts[-1], np.int64)
    for i in order:
        if weights[i]:
            kept[starts[classes[i] + 1]] = i
            starts[classes[i] + 1] += 1
    return kept, starts[:-1]


class Sides(NamedTuple):
    """For some problems, each one's positive and then its negative variables."""

    starts: HostArray  # among the sample's examples
    sizes: HostArray
    coefficient_rows: HostArray  # in LIBSVM's layout of `dual_coef_`

    def gather(self, positive: HostArray, negative: HostArray) -> HostArray:
        """Values by example as values by variable."""
        spans = enumerate(zip(self.starts.tolist(), self.sizes.tolist(), strict=True))
        return np.concatenate(
            [(negative if i % 2 else positive)[start : start + size] for i, (start, size) in spans]
        )


@dataclass(frozen=True, eq=False)
class Task:
    """One model to train."""

    kind: Kind
    sample: Sample
    kernel: Kernel
    tolerance: float
    most_steps: int | None
    C: float = 1.0
    nu: float = 0.0
    epsilon: float = 0.0

    @cached_property
    def pairs(self) -> HostArray:
        """The two classes of each binary problem."""
        if not self.kind.classifies:
            return np.zeros((1, 2), np.int64)
        return np.column_stack(np.triu_indices(self.sample.n_classes, 1))

    @property
    def family(self) -> object:
        """Within a family, one task's solution is a fair start for the next larger C."""
        if not (self.kind.starts_at_zero and self.kernel.is_convex and self.most_steps is None):
            return self
        return self.kind, self.sample, self.kernel, self.tolerance, self.epsilon

    def sides(self, problems: HostArray | slice) -> Sides:
        pairs, bounds = self.pairs[problems], self.sample.class_starts
        sizes = np.diff(bounds)[pairs]
        sizes[:, 1] *= self.kind != Kind.ONE_CLASS
        rows = pairs[:, ::-1] - [self.kind.classifies, 0]
        return Sides(bounds[pairs].ravel(), sizes.ravel(), rows.ravel())

    def targets(self, sides: Sides) -> HostArray:
        if (y := self.sample.targets) is not None:
            return sides.gather(y - self.epsilon, y + self.epsilon)
        margins = np.full(len(self.sample.rows), float(self.kind == Kind.C_SVC))
        return sides.gather(margins, -margins)

    def start(self, sides: Sides, weights: HostArray) -> HostArray:
        """Each side's first variables at their bounds, until they reach its sum."""
        bounds = np.split(self.C * weights, np.cumsum(sides.sizes)[:-1])
        totals = np.abs([side.sum() for side in bounds]).reshape(-1, 2)
        sums = self.nu * totals.sum(axis=1) / self.kind.n_sides
        if self.kind == Kind.NU_SVC:  # What is feasible on all rows may not be on a fold of them.
            sums = np.minimum(sums, totals.min(axis=1))
        elif self.kind == Kind.NU_SVR:
            sums /= 2
        return np.concatenate(list(map(_fill, bounds, np.repeat(sums, 2))))

    def read_levels(self, levels: HostArray) -> tuple[HostArray, HostArray]:
        """For solved problems, the intercepts and the factors on the coefficients."""
        if self.kind != Kind.NU_SVC:
            return levels[:, : self.kind.n_sides].mean(axis=1), np.ones(len(levels))
        with np.errstate(all="ignore"):
            factors = 2 / (levels[:, 1] - levels[:, 0])  # to a margin of 1
            return levels.mean(axis=1) * factors, factors


def _fill(bounds: HostArray, total: float) -> HostArray:
    sizes = np.abs(bounds)
    return np.copysign(np.clip(total - (np.cumsum(sizes) - sizes), 0, sizes), bounds)
