"""Scoring raw predictions, and choosing the weights of a blend by greedy ensemble selection."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from breakeven.auto.automl.folds import Dataset
from breakeven.auto.metrics import Metric, TargetSummary
from breakeven.trees.link import predicted_classes, probabilities
from breakeven.utils.arrays import HostArray
from breakeven.utils.threads import raise_if_cancelled

_N_STEPS = 12
# A margin of 1 is usually worth about two logits. The prior holds where no row is misclassified.
_USUAL_SCALE, _PRIOR_STRENGTH = 2.0, 2.0
_LOG2_SCALES = np.arange(-8, 17) / 8


class RawOutputs(NamedTuple):
    """Stands for a model in `Metric.measure`, with raw predictions as its X."""

    classes_: HostArray

    def predict(self, raw: HostArray) -> HostArray:
        return (predicted_classes(raw) if len(self.classes_) else raw)[:, 0]

    def predict_proba(self, raw: HostArray) -> HostArray:
        return probabilities(raw)


class RowScorer(NamedTuple):
    """Scores raw predictions for some rows of a data set."""

    metric: Metric
    y: HostArray
    weights: HostArray | None
    target: TargetSummary

    @classmethod
    def for_rows(cls, data: Dataset, rows: HostArray, metric: Metric) -> Self:
        _, y, weights = data.rows
        target = TargetSummary(np.bincount(y) if data.n_classes else np.empty(0))
        return cls(metric, y[rows], None if weights is None else weights[rows], target)

    def measure(self, raw: HostArray) -> float:
        model = RawOutputs(np.arange(len(self.target.class_sizes)))
        return self.metric.measure(model, raw, self.y, self.target, self.weights)

    def loss(self, raw: HostArray) -> float:
        """Lower is better. Where the rows cannot give an area under a curve, this is log loss."""
        value = self.measure(raw)
        if np.isnan(value):
            fallback = Metric.log_loss if self.metric.is_for_classes else Metric.rmse
            return self._replace(metric=fallback).measure(raw)
        return value if self.metric.is_loss else -value


def select_weights(predictions: Sequence[HostArray], scorer: RowScorer) -> HostArray:
    """Add whichever model helps most, again and again, and keep the best blend on the way.

    This is the ensemble selection of Caruana et al. (2004), with replacement. It suits any metric,
    and its few steps leave little room to overfit. A tie goes to the earlier model.
    """
    counts, total = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    best_loss, best_weights = np.inf, np.eye(len(predictions))[0]
    for size in range(1, _N_STEPS + 1 if len(predictions) > 1 else 0):
        raise_if_cancelled()
        losses = [scorer.loss((total + raw) / size) for raw in predictions]
        chosen = int(np.argmin(losses))
        counts[chosen] += 1
        total += predictions[chosen]
        if losses[chosen] < best_loss:
            best_loss, best_weights = losses[chosen], counts / size
    return best_weights


def select_scale(margins: HostArray, scorer: RowScorer) -> float:
    """Find the factor that makes logits of out-of-fold margins, by temperature scaling.

    A grid, unlike a solver, gives the same factor on every processor.
    """
    log_loss = scorer._replace(metric=Metric.log_loss).measure
    scales = (_USUAL_SCALE * 2**_LOG2_SCALES).round(3)
    losses = len(margins) * np.array([log_loss(scale * margins) for scale in scales])
    return float(scales[np.argmin(losses + _PRIOR_STRENGTH * np.log(scales / _USUAL_SCALE) ** 2)])
