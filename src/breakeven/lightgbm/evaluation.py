"""The metrics of `valid_sets`, round by round."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from breakeven.boosting.monitor import Pair, RawPredictions
from breakeven.lightgbm.callbacks import EvalResult
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.metrics import RISING, measure
from breakeven.lightgbm.objectives import FROM_LOSS, Objective
from breakeven.utils.arrays import HostArray


class EvalSet(NamedTuple):
    name: str
    dataset: Dataset
    y: HostArray
    weights: HostArray | None
    rows: HostArray  # in the fit, which numbers its training rows and then the others
    is_training: bool


def set_exams(training: Dataset, sets: list[Dataset], names: Sequence[str]) -> list[EvalSet]:
    """As in LightGBM, the training set comes first if it is among them, and only once."""
    eval_sets: dict[int, EvalSet] = {}
    end = training.num_data()
    for place, own in enumerate(sets):
        is_training = own is training
        name = names[place] if names[place:] else "training" if is_training else f"valid_{place}"
        rows = np.arange(own.num_data()) + (0 if is_training else end)
        end += 0 if is_training else len(rows)
        exam = EvalSet(name, own, own.get_label(), own.get_weight(), rows, is_training)
        eval_sets[-1 if is_training else place] = exam
    return [eval_sets[place] for place in sorted(eval_sets)]


class Judge(NamedTuple):
    objective: Objective
    eval_sets: list[EvalSet]
    custom: list[Callable[..., Any]]
    alpha: float
    weighs_classes: bool  # in the fit's loss, and not in its metrics

    @property
    def needs_only_losses(self) -> bool:
        """A fit sums one loss for its training rows, and one for all others together."""
        n_training = sum(exam.is_training for exam in self.eval_sets)
        return not self.eval_sets or (
            all((self.objective.loss.kind, own) in FROM_LOSS for own in self.objective.metrics)
            and len(self.eval_sets) - n_training <= 1
            and not (self.custom or (n_training and self.weighs_classes))
        )

    def __call__(self, losses: Pair, raw: RawPredictions) -> list[EvalResult]:
        if not self.needs_only_losses:
            return [own for exam in self.eval_sets for own in self._measured(exam, raw(exam.rows))]
        kind, by_place = self.objective.loss.kind, {True: losses[0], False: losses[1] or 0.0}
        return [
            EvalResult(exam.name, own, FROM_LOSS[kind, own](by_place[exam.is_training]), False)
            for exam in self.eval_sets
            for own in self.objective.metrics
        ]

    def _measured(self, exam: EvalSet, raw: HostArray) -> list[EvalResult]:
        predictions = self.objective.link.apply(raw)
        predictions = predictions if raw.shape[1] > 1 else predictions[:, 0]
        found = [
            (own, measure(own, exam.y, predictions, exam.weights, self.alpha), own in RISING)
            for own in self.objective.metrics
        ]
        for answer in (function(predictions, exam.dataset) for function in self.custom):
            found += answer if isinstance(answer, list) else [answer]
        return [EvalResult(exam.name, *own) for own in found]
