"""Each candidate's scores on each split, with scikit-learn's rules for failures."""

import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sklearn.model_selection._validation import (
    _insert_error_scores,
    _score,
    _warn_or_raise_about_fit_failures,
)
from sklearn.utils.validation import _check_method_params

from breakeven.utils.arrays import HostArray

Outcome = dict[str, Any]  # as from scikit-learn's `_fit_and_score`


class Cell(NamedTuple):
    candidate: int
    split: int


class Paper(NamedTuple):
    """What a scorer is given."""

    name: str  # "test" or "train"
    rows: HostArray
    X: Any
    y: Any


@dataclass
class Grader:
    search: Any
    X: Any
    y: Any
    splits: list[tuple[HostArray, HostArray]]
    candidates: list[dict[str, Any]]
    scorer: Any
    routed: Any  # the fit's parameters, by receiver
    advance: Callable[[float], None]
    wanted: list[Cell]  # in order; on a cluster, a worker has only some
    cells: dict[Cell, Outcome] = field(default_factory=dict)

    @property
    def only_predicts(self) -> bool:
        """Whether all scorers are scikit-learn's, which ask a model for nothing but predictions."""
        scorers = getattr(self.scorer, "_scorers", {"score": self.scorer}).values()
        return all(type(scorer).__module__ == "sklearn.metrics._scorer" for scorer in scorers)

    def grade(self, cell: Cell, model: Any, papers: Iterable[Paper], seconds: float | None) -> None:
        outcome: Outcome = {"fit_error": None, "fit_time": seconds}
        for name, rows, X, y in papers:
            started = time.perf_counter()
            params = _check_method_params(self.X, self.routed.scorer.score, rows)
            scores = _score(model, X, y, self.scorer, params, self.search.error_score)
            outcome[f"{name}_scores"] = scores
            outcome.setdefault("score_time", time.perf_counter() - started)
        self._announce(cell, outcome)

    def fail(self, cell: Cell, error: Exception) -> None:
        if (score := self.search.error_score) == "raise":
            raise error
        outcome: Outcome = {"fit_time": 0.0, "score_time": 0.0}
        outcome["fit_error"] = "".join(traceback.format_exception(error))
        names = getattr(self.scorer, "_scorers", None)
        for part in ("test", "train")[: 1 + self.search.return_train_score]:
            outcome[f"{part}_scores"] = score if names is None else dict.fromkeys(names, score)
        self._announce(cell, outcome)

    def record(self, cell: Cell, outcome: Outcome) -> None:
        self.advance(cell not in self.cells)
        self.cells[cell] = outcome

    def adopt(self, cells: dict[Cell, Outcome]) -> None:
        """Those of another grader, which has reported its progress."""
        self.cells.update(cells)
        for cell, outcome in cells.items():
            self._print(cell, outcome)

    def share_time(self, cells: list[Cell], seconds: float) -> None:
        """Among those of a batch's fits that have no time of their own."""
        for outcome in map(self.cells.__getitem__, cells):
            if outcome["fit_time"] is None:
                outcome["fit_time"] = max(seconds / len(cells) - outcome["score_time"], 0.0)

    def outcomes(self) -> list[Outcome]:
        """By candidate, and then by split."""
        outcomes = [self.cells[cell] for cell in sorted(self.cells)]
        _warn_or_raise_about_fit_failures(outcomes, self.search.error_score)
        if callable(self.search.scoring):
            _insert_error_scores(outcomes, self.search.error_score)
        return outcomes

    def _announce(self, cell: Cell, outcome: Outcome) -> None:
        self.record(cell, outcome)
        self._print(cell, outcome)

    def _print(self, cell: Cell, outcome: Outcome) -> None:
        if self.search.verbose > 1:
            settings = ", ".join(f"{k}={v}" for k, v in self.candidates[cell.candidate].items())
            print(
                f"[CV {cell.split + 1}/{len(self.splits)}] END {settings}; "
                f"score={outcome['test_scores']}"
            )
