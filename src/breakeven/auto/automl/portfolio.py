"""`PortfolioSearch`: fitting recipes in order, so that a good blend is ready at any time."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from threading import TIMEOUT_MAX, Event, Timer
from typing import Any

import numpy as np

from breakeven.auto.automl.blend import Member
from breakeven.auto.automl.candidates import Candidate
from breakeven.auto.automl.fitting import BatchFitter
from breakeven.auto.automl.folds import FoldData
from breakeven.auto.automl.recipes import Portfolio
from breakeven.auto.automl.selection import RowScorer, select_scale, select_weights
from breakeven.auto.metrics import Metric
from breakeven.auto.splits import Split
from breakeven.utils.arrays import HostArray
from breakeven.utils.progress import progress
from breakeven.utils.threads import cancellable, raise_if_cancelled
from breakeven.utils.warnings import warn

_MIN_TRIAL_ROWS = 1000  # A further recipe is tried on enough folds to hold out this many.
_TRIAL_WEIGHT = 0.2
_REFIT_TIME_FRACTION = 0.25


class PortfolioSearch:
    """Fits the main recipes on every fold, and tries further ones on a few folds first.

    A further recipe goes on only if it would improve the blend there. Time-ordered folds never fit
    on the latest rows, so `refits` ends the search with a fit of the blend's recipes on all rows.

    Attributes
    ----------
    weights : dict
        The candidates in the best blend so far.
    scored_folds : list
        The folds that they all have predictions for.
    """

    def __init__(
        self, fitter: BatchFitter, folds: list[FoldData], metric: Metric, refits: bool
    ) -> None:
        self._fitter, self._folds, self._metric = fitter, folds, metric
        all_rows = np.union1d(*folds[-1].split)
        self._whole = FoldData(fitter.data, Split(all_rows, all_rows[:0]), 0) if refits else None
        self.candidates: list[Candidate] = []
        self.weights: dict[Candidate, float] = {}
        self.scored_folds = folds
        self._score: float | None = None

    def run(self, portfolio: Portfolio, deadline: float | None) -> None:
        """Search until the portfolio, the time or the user ends it. Ctrl-C needs a model first."""
        search_deadline = deadline
        if deadline is not None and self._whole:
            search_deadline = deadline - _REFIT_TIME_FRACTION * (deadline - time.perf_counter())
        n_fits = len(self._folds) * (portfolio.n_recipes + (deadline is not None))
        try:
            with progress(self, n_fits) as advance, suppress(CancelledError):
                if search_deadline is not None:
                    self._fit_quickly(portfolio, advance, search_deadline)
                with _cancelled_at(search_deadline):
                    self._search(portfolio, advance)
            self._settle()
            if self._whole:
                with suppress(CancelledError), _cancelled_at(deadline):
                    self._fitter.fit(self.weights, [self._whole], lambda: None)
        except KeyboardInterrupt:
            if not any(candidate.models for candidate in self.candidates):
                raise
            self._settle()
        self._warn_if_unfinished()

    def members(self) -> list[Member]:
        """The fitted models of the best blend."""
        members = []
        for candidate, weight in self.weights.items():
            folds = self.scored_folds
            if self._whole:
                folds = [self._whole if self._whole in candidate.models else folds[-1]]
            share = weight * candidate.scale / len(folds)
            uses_statistics = candidate.recipe.uses_statistics
            members += [Member(share, own, candidate.models[own], uses_statistics) for own in folds]
        return members

    def raw(self, folds: list[FoldData]) -> HostArray:
        """The best blend's out-of-fold predictions."""
        return np.sum([weight * own.raw(folds) for own, weight in self.weights.items()], axis=0)

    def scorer(self, folds: list[FoldData]) -> RowScorer:
        return RowScorer.for_rows(self._fitter.data, held_out_rows(folds), self._metric)

    def leaderboard(self) -> list[dict[str, Any]]:
        """Describe the candidates: first those that have most folds, and of those the best."""
        rows, sign = [], 1 if self._metric.is_loss else -1
        for candidate in filter(lambda own: own.predictions, self.candidates):
            recipe, folds = candidate.recipe, list(candidate.predictions)
            folds.sort(key=lambda fold: fold.number)
            rows.append(
                {
                    "name": recipe.name,
                    "score": self.scorer(folds).measure(candidate.raw(folds)),
                    "n_folds": len(folds),
                    "weight": self.weights.get(candidate, 0.0),
                    "seconds": candidate.seconds,
                    "estimator": recipe.estimator.__name__,
                    "parameters": dict(recipe.parameters),
                }
            )
        return sorted(rows, key=lambda row: (-row["n_folds"], sign * row["score"]))

    def __str__(self) -> str:
        """The label of the progress bar."""
        if self._score is None:
            return "Fitting models"
        return f"Fitting models; best {self._metric.label} {self._score:.5g}"

    def _fit_quickly(
        self, portfolio: Portfolio, advance: Callable[[float], None], deadline: float
    ) -> None:
        """Make sure of one model, which keeps the rounds that it has at the deadline."""

        def on_fit() -> None:
            advance(1)
            if time.perf_counter() > deadline:
                raise CancelledError

        self.candidates.append(Candidate(portfolio.quick))
        self._fitter.fit(self.candidates, self._folds, on_fit, deadline)
        self._select()

    def _search(self, portfolio: Portfolio, advance: Callable[[float], None]) -> None:
        def fit(candidates: list[Candidate], folds: list[FoldData]) -> None:
            raise_if_cancelled()
            self._fitter.fit(candidates, folds, lambda: advance(1))
            for candidate in candidates:
                if candidate.recipe.gives_margins:
                    margins = np.concatenate([candidate.predictions[fold]() for fold in folds])
                    candidate.scale = select_scale(margins, self.scorer(folds))

        self.candidates += (main := list(map(Candidate, portfolio.main)))
        fit(main, self._folds)
        self._select()
        n_trial_folds = -(-_MIN_TRIAL_ROWS // len(self._folds[-1].split.held_out))
        trial_folds = self._folds[-min(n_trial_folds, (len(self._folds) + 1) // 2) :]
        for recipes in portfolio.further:
            self.candidates += (batch := list(map(Candidate, recipes)))
            fit(batch, trial_folds)
            promising = self._promising(batch, trial_folds)
            advance((len(batch) - len(promising)) * (len(self._folds) - len(trial_folds)))
            if promising:
                fit(promising, self._folds)
                self._select()

    def _promising(self, candidates: list[Candidate], folds: list[FoldData]) -> list[Candidate]:
        scorer, blended = self.scorer(folds), self.raw(folds)
        loss, rest = scorer.loss(blended), (1 - _TRIAL_WEIGHT) * blended
        return [c for c in candidates if scorer.loss(rest + _TRIAL_WEIGHT * c.raw(folds)) <= loss]

    def _select(self) -> None:
        complete = [own for own in self.candidates if len(own.predictions) == len(self._folds)]
        for candidate in complete:
            self._fitter.cross_fit_rounds(candidate)
        scorer = self.scorer(self._folds)
        weights = select_weights([own.raw(self._folds) for own in complete], scorer).tolist()
        self.weights = {own: w for own, w in zip(complete, weights, strict=True) if w}
        self._score = scorer.measure(self.raw(self._folds))

    def _settle(self) -> None:
        """If no candidate was finished, make do with the folds of the one that came furthest."""
        if not self.weights:
            furthest = max(self.candidates, key=lambda candidate: len(candidate.models))
            self.weights = {furthest: 1.0}
            self.scored_folds = [fold for fold in self._folds if fold in furthest.models]

    def _warn_if_unfinished(self) -> None:
        if (n_scored := len(self.scored_folds)) < len(self._folds):
            warn(
                f"The search ended after {n_scored} of {len(self._folds)} folds, so the model and "
                "its scores come from those alone."
            )
        if self._whole and not all(self._whole in own.models for own in self.weights):
            n_unseen = len(self._whole.split.training) - len(self.scored_folds[-1].split.training)
            warn(
                "The search ended before the fit on all rows, so the model has not learnt from the "
                f"latest {n_unseen:,}."
            )


def held_out_rows(folds: list[FoldData]) -> HostArray:
    return np.concatenate([fold.split.held_out for fold in folds])


@contextmanager
def _cancelled_at(deadline: float | None) -> Iterator[None]:
    """Make the fits in this block raise `CancelledError` at a time."""
    if deadline is None:
        yield
        return
    cancelled = Event()
    (timer := Timer(min(deadline - time.perf_counter(), TIMEOUT_MAX), cancelled.set)).start()
    try:
        with cancellable(cancelled):
            yield
    finally:
        timer.cancel()
