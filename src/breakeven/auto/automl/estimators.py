"""`AutoClassifier` and `AutoRegressor`."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from breakeven.auto.automl.blend import blend
from breakeven.auto.automl.fitting import BatchFitter
from breakeven.auto.automl.folds import Dataset, make_folds, shuffled_splits
from breakeven.auto.automl.inputs import named_column, read_inputs
from breakeven.auto.automl.portfolio import PortfolioSearch, held_out_rows
from breakeven.auto.automl.recipes import choose_portfolio
from breakeven.auto.category_statistics import CategoryStatistics
from breakeven.auto.encoding import TableEncoder
from breakeven.auto.importance import column_importances
from breakeven.auto.metrics import USUAL_METRICS, Metric
from breakeven.auto.model import TableModel
from breakeven.auto.splits import OrderedSplitter
from breakeven.auto.training import TrainingTable
from breakeven.base.mixins import ClassifierMixin, RegressorMixin
from breakeven.compat.sklearn import Interval, StrOptions, validate_parameters
from breakeven.data.inputs import as_source
from breakeven.data.table import Table
from breakeven.planner.choice import requested_device
from breakeven.planner.report import Report
from breakeven.search.report import ReportBuilder
from breakeven.trees.link import probabilities
from breakeven.trees.model import TreeModel
from breakeven.utils.arrays import HostArray
from breakeven.utils.config import config, override_settings
from breakeven.utils.docstrings import with_sections

# The search ends this long before the time limit, to leave time for building the model.
_RESERVED_SECONDS, _RESERVED_FRACTION = 0.4, 0.03
_CUT_SHORT = "the search ended during its first batch of fits."
_IMPORTANCE_WORK = 1e8  # as in `column_importances`

_with_shared_sections = with_sections(
    parameters="""
effort : {"fast", "best"}, default="fast"
    "fast" fits a few boosters on each fold. "best" goes on to other boosters, to forests
    and, on small data, to SVMs, and blends those that help.
time_limit : float or None, default=None
    The seconds after which `fit` returns the best model so far. So does Ctrl-C, once one fold has
    a model.
cv : int, default=5
    The number of folds.
use_svms : bool, default=True
    False keeps the model to trees, which have SHAP values.
keep : str or list of str, default=()
    Numeric columns to learn from, though they look like IDs.
text, na_values, strip_units : default=()
    How to read a frame's text, as in `read`. A CSV or Excel file takes them there instead.
random_state : int, RandomState or None, default=0
    Without `time_limit`, this fixes the result.
device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
    "auto" runs each batch of fits on the device that is expected to finish first.
""",
    attributes="""
leaderboard_ : list of dict
    For each recipe that was tried: its "name", its out-of-fold "score" on "n_folds" folds, its
    "weight" in the blend, the "seconds" of its fits, its "estimator" and its "parameters".
scores_ : dict
    The blend's out-of-fold scores.
feature_names_in_, feature_importances_ : ndarray
    The columns that it reads, and each one's fraction of the importance.
n_features_in_, n_rows_ : int
    The size of the training data.
report_ : Report
    Where the fits ran, why, and where the time went.
""",
)


class AutoModel(TableModel):
    """A blend of models that were chosen by cross-validation, with the encoding of their table."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "effort": [StrOptions({"fast", "best"})],
        "time_limit": [Interval(Real, 0, None, closed="neither"), None],
        "cv": [Interval(Integral, 2, None, closed="left")],
        "use_svms": ["boolean"],
        "keep": [str, "array-like"],
        "text": [str, "array-like"],
        "na_values": [str, Real, "array-like"],
        "strip_units": [str, "array-like"],
        "random_state": ["random_state"],
        "device": [str],
    }
    _default_metric: ClassVar[Metric]
    _statistics: list[tuple[Any, ...]]  # Each is a `CategoryStatistics`, stored as a plain tuple.

    def __init__(
        self,
        effort: str = "fast",
        *,
        time_limit: float | None = None,
        metric: str | None = None,
        cv: int = 5,
        use_svms: bool = True,
        keep: str | Iterable[str] = (),
        text: str | Iterable[str] = (),
        na_values: str | float | Iterable[str | float] = (),
        strip_units: str | Iterable[str] = (),
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, times: Any = None
    ) -> Self:
        """Choose and fit the models.

        Parameters
        ----------
        X : frame, Table or array
            Its columns may hold numbers, text, dates and missing values.
        y, sample_weight : array-like of shape (n_samples,), or the name of a column of X
        groups : array-like or name, optional
            No group is divided between folds. A named column is no feature, unless it is in `keep`.
        times : array-like or name, optional
            Dates or numbers. Each fold is scored on rows later than those that it is fitted on.
        """
        started = time.perf_counter()
        validate_parameters(self)
        inputs = read_inputs(self, X, y, sample_weight, groups, times)
        self._fit_encoded(inputs.examples, inputs.weights, inputs.splitter, started)
        self.n_features_in_ = inputs.n_columns
        return self

    @property
    def report_(self) -> Report:
        return self.estimator_.report_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _fit_encoded(
        self,
        examples: TrainingTable,
        weights: HostArray | None,
        splitter: OrderedSplitter | None,
        started: float,
    ) -> None:
        """Fit on an encoded table. The time limit counts from `started`."""
        report = ReportBuilder()
        report.started = started
        seed = int(check_random_state(self.random_state).randint(2**31))
        metric = self._metric
        data = Dataset.from_table(examples, weights, balances=metric == Metric.balanced_accuracy)
        splits = splitter.folds(self.cv) if splitter else shuffled_splits(data, self.cv, seed)
        fitter = BatchFitter(data, seed, report)
        is_time_ordered = bool(splitter and splitter.is_time)
        search = PortfolioSearch(fitter, make_folds(data, splits), metric, refits=is_time_ordered)
        with override_settings(device=requested_device(self.device), client=None):
            portfolio = choose_portfolio(
                data, metric, self.effort == "best", self.use_svms, is_time_ordered
            )
            search.run(portfolio, self._deadline(started))
        with report.phase("blend"):
            fitted = _fitted_attributes(search, fitter, examples, weights)
        booster = getattr(fitted["estimator_"], "booster_", fitted["estimator_"])
        booster.report_ = report.build(otherwise=replace(booster.report_, reason=_CUT_SHORT))
        self.__dict__.update(fitted)

    @property
    def _metric(self) -> Metric:
        return Metric[self.metric] if self.metric else self._default_metric

    def _deadline(self, started: float) -> float | None:
        if (limit := self.time_limit) is None:
            return None
        return started + limit - min(_RESERVED_SECONDS + _RESERVED_FRACTION * limit, limit / 2)

    @property
    def _encoder(self) -> TableEncoder:
        check_is_fitted(self, "estimator_")
        statistics = [CategoryStatistics(*fields) for fields in self._statistics]
        return super()._encoder._replace(statistics=statistics)

    def _predict_in_batches(self, X: Any, predict: Callable[[HostArray], HostArray]) -> HostArray:
        check_is_fitted(self)
        if not isinstance(X, Table):
            source = as_source(X)
            if source.names is None and source.n_columns != self.n_features_in_:
                raise ValueError(
                    f"X has {source.n_columns} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            if source.names is None and not all(map(_is_positional, self.feature_names_in_)):
                raise ValueError(
                    "The model finds its columns by name, and X has none. Pass a frame."
                )
            X = Table(source)
        with config(device=requested_device(self.device)):
            return super()._predict_in_batches(X, predict)


@_with_shared_sections
class AutoClassifier(ClassifierMixin, AutoModel):
    """A classifier that chooses its own models, for a table as it is.

    Parameters
    ----------
    metric : {"log_loss", "auc", "average_precision", "accuracy", "balanced_accuracy"} or None
        What the blend is chosen by. The default is "log_loss". With "balanced_accuracy", every
        class gets the same total weight, and the probabilities follow that.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    oof_predictions_ : ndarray of shape (n_samples, n_classes)
        Each row's probabilities by the models that did not see it, or NaN if it was not held out.
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> import pyarrow as pa
    >>> table = pa.table({"town": ["Oslo", "Lima"] * 50, "coat": ["yes", "no"] * 50})
    >>> be.AutoClassifier().fit(table, "coat").predict(table[:2]).tolist()
    ['yes', 'no']
    """

    _default_metric = Metric.log_loss
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **AutoModel._parameter_constraints,
        "metric": [StrOptions({own.name for own in Metric if own.is_for_classes}), None],
    }

    def predict_proba(self, X: Any) -> HostArray:
        """Predict probabilities, with one column for each of `classes_`."""
        check_is_fitted(self)
        return self._predict_in_batches(X, self.estimator_.predict_proba)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. As in `fit`, y and the weights may be names of columns."""
        return super().score(X, named_column(X, y), named_column(X, sample_weight))


@_with_shared_sections
class AutoRegressor(RegressorMixin, AutoModel):
    """A regressor that chooses its own models, for a table as it is.

    Parameters
    ----------
    metric : {"rmse", "r2", "mae"} or None
        What the blend is chosen by. The default is "rmse". With "mae", boosters fit the median.
    {parameters}

    Attributes
    ----------
    oof_predictions_ : ndarray of shape (n_samples,)
        Each row's prediction by the models that did not see it, or NaN if it was not held out.
    {attributes}
    """

    _default_metric = Metric.rmse
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **AutoModel._parameter_constraints,
        "metric": [StrOptions({own.name for own in Metric if not own.is_for_classes}), None],
    }

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R². As in `fit`, y and the weights may be names of columns."""
        return super().score(X, named_column(X, y), named_column(X, sample_weight))


def _is_positional(name: str) -> bool:
    """Whether this is a name that a `Table` gives to a column of an array."""
    return name.startswith("x") and name[1:].isdigit()


def _fitted_attributes(
    search: PortfolioSearch, fitter: BatchFitter, examples: TrainingTable, weights: HostArray | None
) -> dict[str, Any]:
    estimator, statistics = blend(search.members(), fitter)
    folds, target = search.scored_folds, examples.target
    raw, rows = search.raw(folds), held_out_rows(folds)
    # The scores go by the user's own weights, and not by those that balance the classes.
    scorer = search.scorer(folds)._replace(weights=None if weights is None else weights[rows])
    metrics = [*USUAL_METRICS[examples.is_classification], scorer.metric]
    scores = {metric.label: scorer._replace(metric=metric).measure(raw) for metric in metrics}
    predicted = probabilities(raw) if examples.is_classification else raw[:, 0]
    out_of_fold = np.full((len(examples.y), *predicted.shape[1:]), np.nan)
    out_of_fold[rows] = predicted
    return {
        "estimator_": estimator,
        "target_": target.name,
        **({} if target.classes is None else {"classes_": target.classes}),
        "n_rows_": len(examples.y),
        "n_features_in_": len(examples.encoder.columns),
        "scores_": {label: value for label, value in scores.items() if not np.isnan(value)},
        "leaderboard_": search.leaderboard(),
        "oof_predictions_": out_of_fold,
        "feature_importances_": _importances(search, examples.encoder),
        "_columns": [tuple(column) for column in examples.encoder.columns],
        "_statistics": list(map(tuple, statistics)),
        "_target_scaling": (0.0, 1.0),
    }


def _importances(search: PortfolioSearch, encoder: TableEncoder) -> HostArray:
    """Explain the trees that weigh most, on one fold's held-out rows. That gives a ranking."""
    fold = search.scored_folds[-1]
    of_trees = (own for own in search.candidates if isinstance(own.models.get(fold), TreeModel))
    main = max(of_trees, key=lambda own: search.weights.get(own, 0.0))
    uses_statistics = main.recipe.uses_statistics
    X, statistics = fold.held_out(uses_statistics).X, fold.statistics(uses_statistics)
    encoder = encoder._replace(statistics=statistics)
    return column_importances(main.models[fold], X, encoder, _IMPORTANCE_WORK)
