"""The log losses: of classes, of labels, and of targets between 0 and 1."""

from typing import Any

import numpy as np

from breakeven.boosting.objectives.base import (
    LOOSE_MAX_STEP,
    MAX_UPDATE,
    TIGHT_MAX_STEP,
    Evaluation,
    Objective,
)
from breakeven.boosting.structs import ObjectiveId
from breakeven.cpu.jit import compiled_inline
from breakeven.data.distributed_array import map_rows
from breakeven.data.remote import apply_whole
from breakeven.data.sums import mean
from breakeven.data.targets import columns_of, count_classes
from breakeven.trees.arithmetic import exp, log, portable_exp, portable_log
from breakeven.utils.arrays import HostArray

_MIN_PROBABILITY = 10 * np.finfo(np.float64).eps
_FITTING_STEPS = 8


class _LogLoss(Objective):
    """A cross-entropy."""

    is_classification = True

    def auto_max_step(self, learning_rate: float) -> float:
        # With K classes, a pure leaf's first step is about K. The loose bound leaves that alone up
        # to 30 classes. With more, such steps overshoot from the start, as with a log link.
        bound = LOOSE_MAX_STEP if self.n_outputs <= LOOSE_MAX_STEP else TIGHT_MAX_STEP
        return min(bound, MAX_UPDATE / learning_rate)


def _log_priors(sizes: HostArray) -> HostArray:
    return portable_log(np.maximum(sizes / sizes.sum(), _MIN_PROBABILITY))


def _match_priors(log_priors: HostArray, weights: HostArray | None, offset: HostArray) -> HostArray:
    """Find scores whose softmax, with the offsets, has these priors: by proportional fitting."""
    scores = log_priors - np.average(offset, axis=0, weights=weights)
    for _ in range(_FITTING_STEPS):
        raw = offset + scores
        odds = portable_exp(raw - raw.max(axis=1, keepdims=True))
        predicted = np.average(odds / odds.sum(axis=1, keepdims=True), axis=0, weights=weights)
        scores = scores + log_priors - _log_priors(predicted)
    return scores


class Binomial(_LogLoss, objective_id=ObjectiveId.BINOMIAL):
    """The log loss of two classes, or of each of several labels. A raw prediction is log-odds."""

    lightgbm_name, link = "binary", "sigmoid"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        loss = log(1 + exp(-abs(raw))) + (max(raw, 0.0) - y * raw)
        probability = 1 / (1 + exp(-raw))
        return loss, probability - y, probability * max(1 - probability, 0.0)

    def initial_score(self, y: HostArray, weights: Any, offset: Any, alpha: float) -> float:
        if y.dtype == np.int32:
            scores = _log_priors(count_classes(y, 2, weights))
        else:
            scores = _log_priors(np.array([1 - (positive := mean(y, weights)), positive]))
        if np.ndim(offset):
            by_class = map_rows(lambda own: np.c_[np.zeros(len(own)), own], offset)
            scores = apply_whole(_match_priors, scores, weights, by_class)
        return scores[1] - scores[0]


class OneVsRest(Binomial):
    """For each class, the log loss of whether a row has it."""

    lightgbm_name, link = "multiclassova", "multiclass_ova"

    def targets_of(self, output: int, y: HostArray) -> HostArray:
        return y == output

    def kernel_targets(self, y: HostArray) -> HostArray:
        return y == np.arange(self.n_outputs)[:, None]


class CrossEntropy(Binomial):
    """The log loss of targets from 0 to 1, such as rates."""

    lightgbm_name, is_classification = "cross_entropy", False

    def check_targets(self, y: HostArray, name: str) -> None:
        if y.min() < 0 or y.max() > 1:
            raise ValueError(
                f"loss='cross_entropy' requires y from 0 to 1, but {name} runs from {y.min()} to "
                f"{y.max()}."
            )

    def typical_hessian(self, y: HostArray, weights: HostArray | None) -> float:
        rates = np.array([mean(column, weights) for column in columns_of(y)])
        return 4 * (rates * (1 - rates)).min()


class Multinomial(_LogLoss, objective_id=ObjectiveId.MULTINOMIAL):
    """The log loss of a softmax, with one output for each class. y holds the classes' indices.

    The kernels evaluate one class at a time. They pass `y` as 1 for the row's class and 0 for any
    other, and `raw` as the class's log-probability. They take the loss from the row's class only.
    """

    lightgbm_name, link = "multiclass", "softmax"

    @staticmethod
    @compiled_inline
    def evaluate(y: float, raw: float, alpha: float) -> Evaluation:
        probability = exp(raw)
        return -raw, probability - y, probability * max(1 - probability, 0.0)

    def baseline(
        self, y: HostArray, weights: HostArray | None, offset: HostArray | None = None
    ) -> HostArray:
        scores = _log_priors(count_classes(y, self.n_outputs, weights))
        if offset is not None:
            scores = apply_whole(_match_priors, scores, weights, offset)
        return scores - scores.mean()
