"""What happens between rounds: early stopping, the callback, and printing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from breakeven.data.memory import Memory
from breakeven.trees.ensemble import Ensemble
from breakeven.utils.arrays import Array, HostArray

# A loss or a score of the training rows, and of the validation rows if there are any.
MetricPair: TypeAlias = tuple[float, float | None]


class ScoredRows(NamedTuple):
    """Rows that are scored after each round."""

    take_X: Callable[[], Any]
    y: HostArray
    weights: HostArray | None
    query_starts: HostArray | None


# Takes some rows' raw predictions, as [output, row], and a function that gives the trees so far.
ScoreFunction: TypeAlias = Callable[[Array, Callable[[], Ensemble]], float]
# Prepares to score some rows, whose raw predictions will be in this memory.
Scorer: TypeAlias = Callable[[ScoredRows, Memory], ScoreFunction]


class RoundResult(NamedTuple):
    """What the driver knows after a round."""

    n_iter: int
    losses: MetricPair
    scores: MetricPair
    metrics: list[dict[str, float]]  # for each validation set
    build: Callable[[], Ensemble]


@dataclass(frozen=True)
class Round:
    """The argument of `fit`'s callback. Validation figures are None without validation rows.

    Attributes
    ----------
    n_iter : int
        The number of rounds so far.
    train_loss, validation_loss : float
        The mean loss.
    train_score, validation_score : float
        The score by the estimator's `scoring`. Higher is better.
    metrics : list of dict
        For each validation set, its scores by `eval_metric`.
    model : estimator
        The model so far, which can predict. It is built when it is first read, so read it within
        the callback.
    """

    n_iter: int
    train_loss: float
    validation_loss: float | None
    train_score: float
    validation_score: float | None
    metrics: list[dict[str, float]]
    _builders: list[Callable[[], Any]] = field(repr=False, compare=False)  # until the round ends

    @cached_property
    def model(self) -> Any:
        if not self._builders:
            raise RuntimeError("A round's model must be read within the callback.")
        return self._builders[0]()

    def __str__(self) -> str:
        figures = {
            name: value for name, value in vars(self).items() if isinstance(value, int | float)
        }
        for number, scores in enumerate(self.metrics):
            figures |= {f"{name} {number}": score for name, score in scores.items()}
        return ", ".join(f"{name}: {value:.6g}" for name, value in figures.items())


@dataclass(kw_only=True)
class Monitor:
    """Records each round's scores, and decides when the fit stops."""

    patience: int | None = None  # None without early stopping
    tolerance: float = 0.0
    callback: Callable[[Round], object] | None = None
    prints_rounds: bool = False
    scorer: Scorer | None = None  # Without one, the score is the negative loss.
    metrics: dict[str, Scorer] = field(default_factory=dict)  # These only are recorded.
    make_model: Callable[[Ensemble, "Monitor"], Any] = lambda trees, monitor: None
    metric_history: list[list[dict[str, float]]] = field(default_factory=list)  # [round, set]
    # With early stopping, these hold the scores before the first round, and after each.
    train_scores: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)

    @property
    def needs_losses(self) -> bool:
        """Whether the back end must sum the losses after each round."""
        is_reported = self.callback is not None or self.prints_rounds or self.metrics
        return bool(is_reported or (self.patience and not self.scorer))

    def min_rounds_left(self) -> float:
        """The number of further rounds that will run, whatever their scores."""
        if self.callback is not None or self.prints_rounds:
            return 1
        if not self.patience:
            return np.inf
        recent = self._deciding_scores[-self.patience :]
        # The fit can stop no sooner than `patience` rounds after the earliest unbeaten score.
        unbeaten = next(start for start in range(len(recent)) if not self._improves(recent[start:]))
        return self.patience - (len(recent) - 1 - unbeaten)

    def start(self, scores: MetricPair) -> None:
        """Record the scores before the first round.

        A warm start keeps its history, unless the scores show that the data or the scorer changed.
        """
        last = self.train_scores[-1:] + self.validation_scores[-1:]
        if last != [score for score in scores if score is not None]:
            self.train_scores, self.validation_scores = [], []
            self._record(scores)

    def _record(self, scores: MetricPair) -> None:
        if self.patience:
            self.train_scores.append(scores[0])
            self.validation_scores += [] if scores[1] is None else [scores[1]]

    def should_stop(self, result: RoundResult) -> bool:
        """Record and report one round, and return whether it is the last."""
        n_iter, losses, scores, metrics, build = result
        self._record(scores)
        self.metric_history.append(metrics)
        builders = [lambda: self.make_model(build(), self)]
        state = Round(n_iter, *losses, *scores, metrics, builders)
        if self.prints_rounds:
            print(state)
        # Only a boolean counts, or a callback that ends in `log.write(...)` would stop the fit.
        answer = None if self.callback is None else self.callback(state)
        builders.clear()
        if answer is True or answer is np.True_:
            return True
        if not self.patience or len(self._deciding_scores) <= self.patience:
            return False
        return not self._improves(self._deciding_scores[-self.patience - 1 :])

    def best_round(self, n_iter: int) -> int:
        """The round, counted from 1, with the best score. Without scores, it is the last."""
        after_rounds = self._deciding_scores[1:]
        if not after_rounds:
            return n_iter
        return n_iter - len(after_rounds) + 1 + int(np.argmax(after_rounds))

    @property
    def _deciding_scores(self) -> list[float]:
        return self.validation_scores or self.train_scores

    def _improves(self, scores: list[float]) -> bool:
        """Whether a later score beats the first by more than the tolerance."""
        return any(score > scores[0] + self.tolerance for score in scores[1:])
