"""What happens between rounds: scores, early stopping, the callback, and printing."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import TypeAlias

import numpy as np

from breakeven.utils.arrays import HostArray

# For the training rows, and for the validation rows if there are any.
Pair: TypeAlias = tuple[float, float | None]
# For some rows, as they are after the last batch of rounds.
RawPredictions: TypeAlias = Callable[[HostArray], HostArray]


@dataclass(frozen=True, kw_only=True)
class Round:
    """What `fit`'s callback is given. Validation figures are None without validation rows.

    Attributes
    ----------
    n_iter : int
        The rounds so far.
    train_loss, validation_loss : float
        The mean loss.
    train_score, validation_score : float
        By the estimator's `scoring`; higher is better.
    """

    n_iter: int
    train_loss: float
    validation_loss: float | None
    train_score: float
    validation_score: float | None


@dataclass(kw_only=True)
class Monitor:
    patience: int | None = None  # None without early stopping
    tolerance: float = 0.0
    callback: Callable[[Round], object] | None = None
    prints_rounds: bool = False
    # With early stopping: the scores before the first round, and after each.
    train_scores: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)

    @property
    def is_watching(self) -> bool:
        return bool(self.patience) or self._wants_each_round

    def sure_rounds(self) -> float:
        """How many more rounds will run, whatever their scores."""
        if self._wants_each_round:
            return 1
        if not self.patience:
            return np.inf
        recent = self._deciding_scores[-self.patience :]
        unbeaten = next(place for place in range(len(recent)) if not self._improves(recent[place:]))
        return self.patience - (len(recent) - 1 - unbeaten)

    def begin(self, scores: Pair) -> None:
        """A warm start keeps its history, unless the data or the scorer has changed."""
        last = self.train_scores[-1:] + self.validation_scores[-1:]
        if last != [score for score in scores if score is not None]:
            self.train_scores, self.validation_scores = [], []
            self._record(scores)

    def _record(self, scores: Pair) -> None:
        if self.patience:
            self.train_scores.append(scores[0])
            self.validation_scores += [] if scores[1] is None else [scores[1]]

    def should_stop(self, n_iter: int, losses: Pair, scores: Pair, raw: RawPredictions) -> bool:
        self._record(scores)
        news = Round(
            n_iter=n_iter,
            train_loss=losses[0],
            validation_loss=losses[1],
            train_score=scores[0],
            validation_score=scores[1],
        )
        if self.prints_rounds:
            figures = {name: value for name, value in asdict(news).items() if value is not None}
            print(", ".join(f"{name}: {value:.6g}" for name, value in figures.items()))
        # Only a boolean counts, or a callback that ends in `log.write(...)` would stop the fit.
        answer = None if self.callback is None else self.callback(news)
        if answer is True or answer is np.True_:
            return True
        if not self.patience or len(self._deciding_scores) <= self.patience:
            return False
        return not self._improves(self._deciding_scores[-self.patience - 1 :])

    def best_round(self, n_iter: int) -> int:
        after_rounds = self._deciding_scores[1:]
        if not after_rounds:
            return n_iter
        return n_iter - len(after_rounds) + 1 + int(np.argmax(after_rounds))

    @property
    def _wants_each_round(self) -> bool:
        return self.callback is not None or self.prints_rounds

    @property
    def _deciding_scores(self) -> list[float]:
        return self.validation_scores or self.train_scores

    def _improves(self, scores: list[float]) -> bool:
        """Whether a later score is clearly better than the first."""
        return any(score > scores[0] + self.tolerance for score in scores[1:])
