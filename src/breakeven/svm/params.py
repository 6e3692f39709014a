"""An SVM's checked data and parameters."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from breakeven.base.fit import Input
from breakeven.data.remote import apply_whole
from breakeven.svm.kernel_functions import KernelParams
from breakeven.utils.arrays import HostArray


class SvmType(Enum):
    """LIBSVM's `svm_type`. dual.py states the problem that each type solves."""

    C_SVC = auto()
    NU_SVC = auto()
    ONE_CLASS = auto()
    EPSILON_SVR = auto()
    NU_SVR = auto()

    @property
    def is_classifier(self) -> bool:
        return self in (SvmType.C_SVC, SvmType.NU_SVC)

    @property
    def starts_at_zero(self) -> bool:
        """Whether alpha = 0 is feasible."""
        return self in (SvmType.C_SVC, SvmType.EPSILON_SVR)

    @property
    def n_constraints(self) -> int:
        """The number of equality constraints in the dual."""
        return 2 if self in (SvmType.NU_SVC, SvmType.NU_SVR) else 1


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The samples that one model learns from, sorted by class and then by row.

    Samples of zero weight are left out. Regression and one-class problems have a single class.
    """

    rows: HostArray  # in the loaded input, which a search's folds share
    indices: HostArray  # in the model's own training rows, as `support_` reports them
    class_starts: HostArray  # where each class starts, and where the last one ends
    weights: HostArray
    targets: HostArray | None = None  # for regression

    @classmethod
    def from_rows(
        cls,
        rows: HostArray,
        weights: HostArray | None,
        classes: HostArray | None = None,
        n_classes: int = 1,
        targets: HostArray | None = None,
    ) -> "TrainingSet":
        """Sort rows that come in any order. The other arrays have an entry for each of `rows`."""
        weights = np.ones(len(rows)) if weights is None else weights
        classes = np.zeros(len(rows), np.int32) if classes is None else classes
        order = np.argsort(rows, kind="stable")
        if not len(order := order[weights[order] != 0]):
            raise ValueError("sample_weight is zero in every training row.")
        # NumPy sorts integers of up to 16 bits by radix, which is twice as fast.
        keys = classes[order].astype(np.min_scalar_type(n_classes))
        kept = order[np.argsort(keys, kind="stable")]
        starts = np.searchsorted(classes[kept], np.arange(n_classes + 1))
        targets = None if targets is None else targets[kept]
        return cls(rows[kept], kept, starts, weights[kept], targets)

    @property
    def n_classes(self) -> int:
        return len(self.class_starts) - 1

    @cached_property
    def weight_per_class(self) -> HostArray:
        return np.array([part.sum() for part in np.split(self.weights, self.class_starts[1:-1])])

    @property
    def classes(self) -> HostArray:
        """Each sample's class index."""
        return np.repeat(np.arange(self.n_classes), np.diff(self.class_starts))

    def subset(self, is_kept: HostArray) -> "TrainingSet":
        """The marked samples of a classifier's training set."""
        kept = np.flatnonzero(is_kept)
        starts = np.searchsorted(kept, self.class_starts)
        return TrainingSet(self.rows[kept], self.indices[kept], starts, self.weights[kept])


class SvmProblem(NamedTuple):
    """The checked arguments of one call to `fit`. On a cluster, all but X may be remote."""

    inputs: list[Input]  # An SVM has only one: the training rows.
    y: HostArray
    sample_weight: HostArray | None
    training_set: TrainingSet

    @property
    def n_classes(self) -> int:
        return apply_whole(attrgetter("n_classes"), self.training_set)


@dataclass(frozen=True, eq=False)
class SvmTask:
    """One model to train: its samples and its parameters, with gamma resolved to a number."""

    svm_type: SvmType
    training_set: TrainingSet
    kernel: KernelParams
    tolerance: float
    max_steps: int | None  # None for the default limit
    # A worker solves only these binary problems, and leaves zeros for the others. None means all.
    problems: range | None = None
    C: float = 1.0
    nu: float = 0.0
    epsilon: float = 0.0

    @cached_property
    def class_pairs(self) -> HostArray:
        """The positive and the negative class of each binary problem, in one-vs-one order."""
        if not self.svm_type.is_classifier:
            return np.zeros((1, 2), np.int64)
        return np.column_stack(np.triu_indices(self.training_set.n_classes, 1))

    @property
    def warm_start_key(self) -> object:
        """A value that is equal for tasks which differ only in C and may start from each other.

        With a step limit or an indefinite kernel, a warm start would change the model. For the
        types that have a nu, a solution for one C is not feasible for another.
        """
        is_start_free = self.kernel.is_positive_semidefinite and self.max_steps is None
        if not (self.svm_type.starts_at_zero and is_start_free):
            return self
        return self.svm_type, self.training_set, self.kernel, self.tolerance, self.epsilon
