"""`BatchFitter`, which fits candidates on folds as one job, and makes each model predict raw."""

import time
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np

from breakeven.auto.automl.candidates import Candidate
from breakeven.auto.automl.folds import Dataset, FoldData
from breakeven.auto.automl.recipes import Recipe
from breakeven.auto.automl.svm_blend import svm_raw
from breakeven.auto.automl.svm_features import SvmFeatures
from breakeven.auto.automl.trees import first_rounds, forest_as_raw, with_trees
from breakeven.auto.columns import mean_and_scale
from breakeven.auto.families import ModelFamily
from breakeven.execution.divided_fits import fit_on_listed_gpus
from breakeven.execution.sweep import FitArguments, FitResult, Fold, Sweep, Trial
from breakeven.planner.choice import requested_device
from breakeven.search.report import ReportBuilder
from breakeven.utils.arrays import HostArray

_LARGE = 1e37  # Two of these still add up in float32.
_MAX_CROSS_FITTED_ROWS = 5000  # held out in a fold


class BatchFitter:
    """Fits models, and stores them in their candidates. The first must be a booster.

    A stored model is an SVM, or else a booster whose trees give raw predictions.
    """

    first_booster: Any = None

    def __init__(self, data: Dataset, seed: int, report: ReportBuilder) -> None:
        self.data, self._seed, self._report = data, seed, report

    @cached_property
    def svm_features(self) -> SvmFeatures:
        return SvmFeatures.fit(self.data.rows.with_weight().X, self.data.n_levels)

    @cached_property
    def svm_target_scaling(self) -> tuple[float, float]:
        """An SVM predicts (raw - mean) / scale, so that its C and epsilon suit any unit."""
        return (0.0, 1.0) if self.data.n_classes else mean_and_scale(self.data.rows.with_weight().y)

    def fit(
        self,
        candidates: Iterable[Candidate],
        folds: list[FoldData],
        on_fit: Callable[[], None],
        deadline: float | None = None,
    ) -> None:
        """Fit each candidate on those folds that it lacks. Boosters stop growing at a deadline.

        The last fold comes first, since in time order it has the most rows and the latest.
        """
        for _, group in groupby(candidates, lambda candidate: candidate.recipe.estimator):
            batch = list(group)
            jobs = [(own, fold) for fold in folds[::-1] for own in batch if fold not in own.models]
            if jobs:
                self._sweep(jobs, on_fit, deadline)

    def cross_fit_rounds(self, candidate: Candidate) -> None:
        """Cut each of a candidate's boosters at the round that was best in the other folds.

        A fold's own best round flatters its predictions, unless it holds out many rows.
        """
        boosters, candidate.uncut = candidate.uncut, {}
        if len(boosters) < 2:
            return
        length = max(len(own.validation_score_) for own in boosters.values())
        curves = {
            fold: np.pad(own.validation_score_, (0, length - len(own.validation_score_)), "edge")
            for fold, own in sorted(boosters.items(), key=lambda item: item[0].number)
        }
        for fold, booster in boosters.items():
            others = np.sum([curves[own][1:] for own in curves if own is not fold], axis=0)
            self._keep(candidate, fold, first_rounds(booster, int(others.argmax()) + 1))

    def _sweep(
        self,
        jobs: list[tuple[Candidate, FoldData]],
        on_fit: Callable[[], None],
        deadline: float | None,
    ) -> None:
        folds, trials = dict[tuple[FoldData, bool], Fold](), {}
        for candidate, fold in jobs:
            arguments = partial(self._arguments, candidate.recipe, fold, deadline)
            key = fold, candidate.recipe.uses_statistics and bool(self.data.n_levels)
            shared = folds.setdefault(key, Fold(fold.split.training, [], make_arguments=arguments))
            trials[Trial(self._make_model(candidate, fold), shared)] = candidate, fold

        def on_result(result: FitResult) -> None:
            if isinstance(result.fitted, Exception):
                raise result.fitted
            self._store(*trials[result.trial], result)
            on_fit()

        X, y, _ = self.data.rows
        sweep = Sweep(X=X, y=y, weights=None, trials=list(trials), on_result=on_result)
        self._report.add_sweep(fit_on_listed_gpus(sweep))

    def _make_model(self, candidate: Candidate, fold: FoldData) -> Any:
        recipe = candidate.recipe
        model = recipe.estimator(**recipe.parameters)
        if recipe.family == ModelFamily.svm:
            # An SVM differs a little between devices, so the planner's choice must not decide.
            model.device = "cpu" if requested_device("auto") == "auto" else "auto"
        else:
            model.categorical_features = None if recipe.uses_statistics else [*self.data.n_levels]
        if recipe.family == ModelFamily.boosting and not len(fold.split.held_out):
            n_rounds = max(own.best_iteration_ for own in candidate.models.values())
            model.set_params(max_iter=n_rounds, early_stopping=False)
        if hasattr(model, "random_state"):
            model.random_state = (self._seed + fold.number) % 2**32
        return model

    def _arguments(self, recipe: Recipe, fold: FoldData, deadline: float | None) -> FitArguments:
        family, (X, y, weights) = recipe.family, fold.training(recipe.uses_statistics)
        options: dict[str, Any] = {"sample_weight": weights}
        if family == ModelFamily.svm:
            mean, scale = self.svm_target_scaling
            X, y = self.svm_features.transform(X), y if self.data.n_classes else (y - mean) / scale
        if family == ModelFamily.forest:  # It refuses infinity.
            X = X.clip(-_LARGE, _LARGE)
        if family == ModelFamily.boosting and len(fold.split.held_out):
            held_out = fold.held_out(recipe.uses_statistics)
            options |= dict(zip(("X_val", "y_val", "sample_weight_val"), held_out, strict=True))
        if deadline is not None:
            options["callback"] = lambda _: time.perf_counter() > deadline
        return FitArguments(X, y, options)

    def _store(self, candidate: Candidate, fold: FoldData, result: FitResult) -> None:
        model, family = result.fitted, candidate.recipe.family
        self.first_booster = self.first_booster or model
        if family == ModelFamily.boosting:
            if 0 < len(fold.split.held_out) <= _MAX_CROSS_FITTED_ROWS:
                candidate.uncut[fold] = model
            model = first_rounds(model, model.best_iteration_)
        elif family == ModelFamily.forest:
            trees = forest_as_raw(model, fold.training(False))
            model = with_trees(self.first_booster, trees, model.n_features_in_)
        self._keep(candidate, fold, model)
        candidate.seconds += result.seconds or 0.0

    def _keep(self, candidate: Candidate, fold: FoldData, model: Any) -> None:
        if len(fold.split.held_out):
            predict = cache(partial(self._predict, model, candidate.recipe, fold))
            if fold not in candidate.uncut:  # Otherwise another cut may replace it unread.
                predict()
            candidate.predictions[fold] = predict
        candidate.models[fold] = model

    def _predict(self, model: Any, recipe: Recipe, fold: FoldData) -> HostArray:
        X = fold.held_out(recipe.uses_statistics).X
        if recipe.family != ModelFamily.svm:
            return model._sum_trees(X)
        mean, scale = self.svm_target_scaling
        return mean + scale * svm_raw(model, self.svm_features.transform(X))
