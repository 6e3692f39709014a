"""The recipes of the automatic models: estimators and their parameters, by the size of the data."""

import math
from functools import partial
from typing import Any, NamedTuple

from breakeven.auto.automl.folds import Dataset
from breakeven.auto.families import ModelFamily
from breakeven.auto.metrics import Metric
from breakeven.forest.estimators.classifiers import ExtraTreesClassifier
from breakeven.forest.estimators.regressors import ExtraTreesRegressor
from breakeven.svm.linear.estimators import LinearSVC, LinearSVR

# Beyond this many rows, the learning rate and the leaves double for every ten times the rows.
_SMALL_ROWS, _MAX_GROWTH = 10_000, 4
_BASE_RATE, _MAX_RATE, _MAX_ROUNDS = 0.06, 0.3, 2000
_PATIENCE_TIMES_RATE = 3
# On separable classes, the log loss never stops falling. Gains count only if they add 1% to the
# joint likelihood of a fold of five. Any tolerance for a regression would depend on its unit.
_TOLERANCE_TIMES_ROWS = 0.05
_MAX_TWO_BOOSTER_ROWS = 50_000  # With more, a second booster gains too little for "fast".
_MAX_SMOOTH_ROWS = 5000
_N_FOREST_TREES, _MAX_FOREST_LEAVES = 60, 2000  # for each fold
_MAX_SVM_ROWS, _MAX_SVM_CLASSES = 5000, 30


class Recipe(NamedTuple):
    """How to make one candidate's models."""

    name: str
    family: ModelFamily
    estimator: type[Any]
    parameters: dict[str, Any]
    # If so, trees read categories as target statistics and as indices, and otherwise as sets.
    uses_statistics: bool = False

    @property
    def gives_margins(self) -> bool:
        """Whether its models rank the classes, on a scale that is not that of logits."""
        return self.estimator is LinearSVC


class Portfolio(NamedTuple):
    """The recipes of one fit, in the order in which they are tried."""

    quick: Recipe  # This comes first if there is a time limit.
    main: list[Recipe]
    further: list[list[Recipe]]  # in batches

    @property
    def n_recipes(self) -> int:
        return len(self.main) + sum(map(len, self.further))


def choose_portfolio(
    data: Dataset, metric: Metric, is_best: bool, use_svms: bool, is_time_ordered: bool
) -> Portfolio:
    """Choose the recipes for `effort="best"`, or else for "fast"."""
    n_rows, booster = len(data.rows.y), _BoosterRecipes(data, metric)
    quick = booster("quick boosting", rate=4, leaves=24, min_samples_leaf=10, max_features=0.4)
    main, further = _first_boosters(booster), _further_boosters(booster, data.n_classes)
    if not data.n_classes:
        further[0].append(main[0])
        main[0] = _booster_for_extremes(booster)
    # Early folds in time order have so few rows that they favour models which underfit the whole.
    if n_rows <= _MAX_SMOOTH_ROWS and not is_time_ordered:
        main[1:] = _smooth_boosters(booster)
    if n_rows > _MAX_TWO_BOOSTER_ROWS:
        further.append(main)
        name = "boosting, for many rows"
        main = [booster(name, leaves=12, statistics=True, min_samples_leaf=20, max_features=0.8)]
    if not is_best:
        return Portfolio(quick, main, [])
    further.append(_forests(data))
    if use_svms and n_rows <= _MAX_SVM_ROWS and data.n_classes <= _MAX_SVM_CLASSES:
        further.insert(1, _kernel_svms(data) + _linear_svms(data))
    return Portfolio(quick, main, further)


class _BoosterRecipes:
    """Makes recipes whose learning rate and number of leaves are scaled to the data."""

    def __init__(self, data: Dataset, metric: Metric) -> None:
        self._estimator = type(ModelFamily.boosting.make_estimator(bool(data.n_classes)))
        self._loss = {"loss": "absolute_error"} if metric == Metric.mae else {}
        self._tolerance = _TOLERANCE_TIMES_ROWS / len(data.rows.y) if data.n_classes else 0.0
        growth = 2 ** math.log10(len(data.rows.y) / _SMALL_ROWS)
        self._growth = round(min(max(growth, 1), _MAX_GROWTH), 1)

    def __call__(
        self, name: str, *, rate: float = 1, leaves: int, statistics: bool = False, **others: Any
    ) -> Recipe:
        learning_rate = min(round(_BASE_RATE * rate * self._growth, 3), _MAX_RATE)
        parameters = self._loss | {
            "learning_rate": learning_rate,
            "max_iter": round(_MAX_ROUNDS / rate / self._growth),
            "n_iter_no_change": round(_PATIENCE_TIMES_RATE / learning_rate),
            "tol": self._tolerance,
            "max_leaf_nodes": round(leaves * self._growth),
            "l2_regularization": 1.0,
            "subsample": 0.8,
        }
        return Recipe(name, ModelFamily.boosting, self._estimator, parameters | others, statistics)


def _first_boosters(booster: _BoosterRecipes) -> list[Recipe]:
    """These two differ in how they split both numbers and categories, and so err differently."""
    return [
        booster("boosting", leaves=24, min_samples_leaf=10, max_features=0.4),
        booster(
            "boosting, random splits",
            leaves=48,
            statistics=True,
            extra_trees=True,
            min_samples_leaf=3,
            max_features=0.8,
            subsample=1.0,
        ),
    ]


def _booster_for_extremes(booster: _BoosterRecipes) -> Recipe:
    """A skewed target's few largest values decide its error, so they need bins and leaves."""
    return booster(
        "boosting, small leaves",
        leaves=16,
        min_samples_leaf=1,
        l2_regularization=3.0,
        max_features=0.3,
        max_bins=1023,
    )


def _smooth_boosters(booster: _BoosterRecipes) -> list[Recipe]:
    """Many small random trees add up to a smooth function, which few rows can fit.

    One such tree gains little beside the noise of a small fold, so two need more patience.
    """
    random = partial(
        booster, statistics=True, extra_trees=True, min_samples_leaf=3, max_iter=_MAX_ROUNDS
    )
    return [
        random("boosting, 16 random leaves", leaves=16, subsample=1.0, n_iter_no_change=100),
        random("boosting, 4 random leaves", rate=2, leaves=4, subsample=1.0, n_iter_no_change=60),
        # Drawing few columns spreads the splits over correlated ones, as a forest does.
        random("boosting, random columns", rate=2, leaves=8, min_samples_leaf=1, max_features=0.1),
    ]


def _further_boosters(booster: _BoosterRecipes, n_classes: int) -> list[list[Recipe]]:
    first = [
        booster("boosting, small trees", leaves=6, min_samples_leaf=10, max_features=0.4),
        booster(
            "boosting, shallow trees",
            leaves=64,
            statistics=True,
            max_depth=6,
            min_samples_leaf=2,
            l2_regularization=5.0,
            max_features=0.25,
        ),
    ]
    second = [
        booster(
            "boosting, short steps",
            rate=0.5,
            leaves=24,
            min_samples_leaf=4,
            l2_regularization=2.0,
            max_features=0.3,
        ),
        booster(
            "boosting, fine bins",
            rate=0.7,
            leaves=24,
            statistics=True,
            min_samples_leaf=20,
            max_features=0.8,
            max_bins=1023,
        ),
    ]
    third = [
        booster("boosting, large trees", leaves=128, min_samples_leaf=2, max_features=0.6),
        booster(
            "boosting, small random trees",
            leaves=10,
            extra_trees=True,
            min_samples_leaf=5,
            max_features=0.6,
        ),
    ]
    if n_classes > 2:
        second.append(
            booster(
                "boosting, vector leaves",
                rate=1.6,
                leaves=48,
                multi_strategy="multi_output_tree",
                min_samples_leaf=3,
                max_features=0.3,
            )
        )
    return [first, second, third]


def _forests(data: Dataset) -> list[Recipe]:
    random_forest = type(ModelFamily.forest.make_estimator(bool(data.n_classes)))
    extra_trees = ExtraTreesClassifier if data.n_classes else ExtraTreesRegressor
    min_leaf = len(data.rows.y) // _MAX_FOREST_LEAVES

    def forest(name: str, estimator: type[Any], leaf: int, max_features: float) -> Recipe:
        parameters = {"n_estimators": _N_FOREST_TREES, "max_features": max_features}
        parameters["min_samples_leaf"] = max(leaf, min_leaf)
        return Recipe(name, ModelFamily.forest, estimator, parameters, uses_statistics=True)

    return [
        forest("random forest", random_forest, 3, 0.35),
        forest("extra trees", extra_trees, 2, 0.6),
    ]


def _kernel_svms(data: Dataset) -> list[Recipe]:
    """A standardised number adds 1 to the variance of a row, and a categorical column up to 1."""
    estimator = type(ModelFamily.svm.make_estimator(bool(data.n_classes)))
    n_features, recipes = data.rows.X.shape[1], []
    for C, width in (2.0, 0.5), (30.0, 0.3):
        parameters = {"C": C, "gamma": width / n_features}
        parameters |= {"probability": True} if data.n_classes else {}
        recipes.append(Recipe(f"SVM, C={C:g}", ModelFamily.svm, estimator, parameters))
    return recipes


def _linear_svms(data: Dataset) -> list[Recipe]:
    """On few rows, trees need many splits to approach a smooth effect of several columns."""
    estimator = LinearSVC if data.n_classes else LinearSVR
    loss = "squared_hinge" if data.n_classes else "squared_epsilon_insensitive"
    n_features, recipes = data.rows.X.shape[1], []
    for C in 1, 100:
        parameters = {"C": C / n_features, "loss": loss}
        recipes.append(Recipe(f"linear SVM, C={C}/d", ModelFamily.svm, estimator, parameters))
    return recipes
