"""Candidates that share all but their last step's settings, run as sweeps of that step.

A bare estimator's folds are all one sweep. A pipeline's earlier steps are fitted once a fold, on
its training rows alone, and each fold is then a sweep.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params

from breakeven.compat.sklearn import num_samples, safe_indexing
from breakeven.execution.sweep import EvalSet, FitResult, Fold, Sweep, Trial
from breakeven.search.grading import Cell, Grader, Paper
from breakeven.search.ledger import Ledger
from breakeven.utils.arrays import HostArray


def with_settings(estimator: Any, settings: dict[str, Any]) -> Any:
    return clone(estimator).set_params(**clone(settings, safe=False))


def last_step(model: Any) -> Any:
    return model.steps[-1][1] if type(model) is Pipeline and model.steps else model


@dataclass
class _Sitting:
    """One split, as its scorers see it."""

    split: int
    fold: Fold
    train: HostArray
    parts: dict[str, HostArray]  # the rows to score on, by name
    earlier_steps: list[tuple[str, Any]]


class Batch:
    def __init__(self, grader: Grader, ledger: Ledger, models: dict[int, Any]) -> None:
        self._grader, self._ledger, self._models = grader, ledger, models
        self._candidates = defaultdict[int, list[int]](list)  # by split
        for candidate, split in grader.wanted:
            if candidate in models:
                self._candidates[split].append(candidate)
        self._first = first = next(iter(models.values()))
        self._params = dict(grader.routed.estimator.fit)
        prefix = "" if last_step(first) is first else f"{first.steps[-1][0]}__"
        self._weights = self._params.pop(f"{prefix}sample_weight", None)

    def run(self) -> None:
        grader, splits = self._grader, list(self._candidates)
        if last_step(self._first) is self._first or len(self._first) == 1:
            self._sweep(grader.X, grader.y, self._weights, [self._as_given(i) for i in splits])
            return
        for split in splits:
            try:
                with self._ledger.phase("earlier steps"):
                    transformed = self._transform(split)
            except Exception as error:
                for candidate in self._candidates[split]:
                    grader.fail(Cell(candidate, split), error)
            else:
                self._sweep(*transformed)

    def _as_given(self, split: int) -> _Sitting:
        train, parts = self._rows(split)
        eval_sets = [EvalSet(None, rows) for rows in parts.values() if self._grader.only_predicts]
        return _Sitting(split, Fold(train, eval_sets), train, parts, [])

    def _transform(self, split: int) -> tuple[Any, Any, Any, list[_Sitting]]:
        grader, (train, parts) = self._grader, self._rows(split)
        X, y = _safe_split(self._first, grader.X, grader.y, train)
        params = _check_method_params(grader.X, self._params | {"": self._weights}, train)
        weights, earlier = params.pop(""), clone(self._first[:-1])
        X = earlier.fit_transform(X, y, **params)
        self._ledger.count("earlier steps", earlier)
        eval_sets = []
        if grader.only_predicts:
            with suppress(Exception):  # Scorers then meet it themselves, in the whole pipeline.
                eval_sets = [EvalSet(self._through(earlier, rows), None) for rows in parts.values()]
        fold = Fold(np.arange(len(train)), eval_sets)
        return X, y, weights, [_Sitting(split, fold, train, parts, earlier.steps)]

    def _through(self, earlier: Pipeline, rows: HostArray) -> Any:
        """Step by step: `Pipeline.transform` takes a stateless last step for an unfitted one."""
        X = safe_indexing(self._grader.X, rows)
        for _, step in earlier.steps:
            X = X if step in (None, "passthrough") else step.transform(X)
        return X

    def _rows(self, split: int) -> tuple[HostArray, dict[str, HostArray]]:
        """A splitter may give masks, lists, or numbers that count from the end."""
        grader = self._grader
        numbers = np.arange(num_samples(grader.X))
        train, test = (numbers[np.asarray(rows)] for rows in grader.splits[split])
        return train, {"test": test} | (
            {"train": train} if grader.search.return_train_score else {}
        )

    def _papers(self, sitting: _Sitting, n_cached: int) -> Iterator[Paper]:
        """Made anew for each model, since a scorer or a step may change what it is given."""
        grader, eval_sets = self._grader, sitting.fold.eval_sets
        for place, (name, rows) in enumerate(sitting.parts.items()):
            if place < n_cached:
                X = eval_sets[place]
            elif eval_sets and eval_sets[place].rows is None:
                X = eval_sets[place].X
            else:
                X = _safe_split(self._first, grader.X, None, rows, sitting.train)[0]
            yield Paper(name, rows, X, None if grader.y is None else safe_indexing(grader.y, rows))

    def _sweep(self, X: Any, y: Any, weights: Any, sittings: list[_Sitting]) -> None:
        grader = self._grader
        seats = {
            Trial(last_step(self._models[i]), sitting.fold): (Cell(i, sitting.split), sitting)
            for sitting in sittings
            for i in self._candidates[sitting.split]
        }
        examining = False

        def on_result(verdict: FitResult) -> None:
            nonlocal examining
            (cell, sitting), examining = seats[verdict.trial], True
            if isinstance(verdict.fitted, Exception):
                grader.fail(cell, verdict.fitted)
            else:
                model = self._whole(cell, sitting, verdict.fitted)
                papers = self._papers(sitting, verdict.n_cached)
                grader.grade(cell, model, papers, verdict.seconds)
            examining = False

        work = Sweep(X=X, y=y, weights=weights, trials=list(seats), on_result=on_result)
        cells = [cell for cell, _ in seats.values()]
        try:
            report = last_step(self._first)._sweep(work)
        except (TypeError, ValueError) as error:
            if examining:
                raise
            for cell in cells:
                grader.fail(cell, error)
        else:
            self._ledger.add(report)
            grader.share_time(cells, report.seconds)

    def _whole(self, cell: Cell, sitting: _Sitting, fitted: Any) -> Any:
        """What the scorer is shown."""
        model = self._models[cell.candidate]
        if sitting.fold.eval_sets or last_step(model) is model:
            return fitted
        pipeline = copy(model)
        pipeline.steps = [*sitting.earlier_steps, (model.steps[-1][0], fitted)]
        return pipeline
