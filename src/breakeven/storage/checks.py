"""What each family's fitted state must be, for its kernels to stay within their arrays."""

import re
from functools import singledispatch
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier

from breakeven.auto.model import TableModel
from breakeven.boosting.estimator import Booster
from breakeven.decomposition.estimator import PCA
from breakeven.forest.estimator import Forest
from breakeven.interop.importers.model import Imported
from breakeven.lightgbm.booster import LGBMTrees
from breakeven.lightgbm.estimators import LGBMModel
from breakeven.svm.estimator import SupportVectorMachine
from breakeven.svm.similarity import Shape
from breakeven.trees.link import FUNCTIONS
from breakeven.trees.model import TreeModel
from breakeven.trees.soundness import check_ensemble
from breakeven.utils.arrays import FLOAT32, FLOAT64
from breakeven.utils.validation import (
    check_array,
    check_number,
    check_offsets,
    check_range,
    require,
)

_FITTED_PARTS = {"_ensemble", "_model", "_trees"}


def check_model(model: Any) -> None:
    missing = set(model._get_param_names()) - set(vars(model))
    require(not missing, f"it lacks the parameters {sorted(missing)}")
    if any(key.endswith("_") or key in _FITTED_PARTS for key in vars(model)):
        model._validate_params()
        _check_fitted(model)


@singledispatch
def _check_fitted(search: Any) -> None:
    """A search's estimators are checked on their own."""
    require(isinstance(search.cv_results_, dict), "cv_results_ is no dictionary")


@_check_fitted.register
def _(model: PCA) -> None:
    n_columns, count = _check_columns(model), check_number(model.n_components_, "n_components_")
    check_number(model.n_samples_, "n_samples_", 2, 2**63 - 1)
    real = check_array(model.components_, "components_", None, count, n_columns).dtype
    require(real in (FLOAT32, FLOAT64), "components_ does not hold floats")
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
        check_array(getattr(model, name), name, real, count)
    require(isinstance(model.noise_variance_, float | np.floating), "noise_variance_ is no number")
    check_array(model.mean_, "mean_", real, n_columns)
    if model.scale_ is not None:
        check_array(model.scale_, "scale_", real, n_columns)
    check_array(model._moments, "_moments", FLOAT64, 3, n_columns)
    if model._summary is not None:
        shift, factor = model._summary
        check_array(shift, "_summary", FLOAT64, n_columns)
        width = check_array(factor, "_summary", FLOAT64, None, None).shape[1]
        require(width - 1 in (n_columns, 2 * n_columns), "_summary has another width")


@_check_fitted.register
def _(model: SupportVectorMachine) -> None:
    own, expansion = model._model, model._model.expansion
    n_columns, (n_rows, width) = _check_columns(model), model.shape_fit_
    require(width == n_columns, "shape_fit_ has other columns")
    n_vectors = len(check_array(model.support_, "support_", np.int32, None))
    check_array(own.support, "support", np.int64, n_vectors)
    check_range(own.support, "support", 0, check_number(n_rows, "the number of training rows", 1))
    require((own.support == model.support_).all(), "support_ has other rows")
    n_classes = _check_classes(model.classes_, 2) if is_classifier(model) else 1
    n_problems = max(n_classes * (n_classes - 1) // 2, 1)
    check_offsets(expansion.class_starts, "class_starts", n_vectors, 0)
    sizes = check_array(model.n_support_, "n_support_", np.int32, n_classes)
    require(np.array_equal(sizes, np.diff(expansion.class_starts)), "n_support_ has other counts")
    for coefficients in (expansion.coefficients, model.dual_coef_):
        _check_matrix(coefficients, "dual_coef_", max(n_classes - 1, 1), n_vectors)
    check_array(expansion.coefficients, "coefficients", FLOAT64, None, None)
    for intercepts in (expansion.intercepts, model.intercept_):
        check_array(intercepts, "intercept_", FLOAT64, n_problems)
    if is_classifier(model):
        n_sigmoids = n_problems * bool(len(model.probA_))
        check_array(model.probA_, "probA_", FLOAT64, n_sigmoids)
        check_array(model.probB_, "probB_", FLOAT64, n_sigmoids)
    elif hasattr(model, "score_samples"):
        check_array(model.offset_, "offset_", FLOAT64, 1)
    shape, degree, *numbers = expansion.kernel
    check_number(shape, "the kernel", 0, max(Shape))
    check_number(degree, "degree")
    require(all(type(n) is float for n in (*numbers, own.tolerance)), "the kernel lacks numbers")
    require((own.vectors is None) == model._is_precomputed, "kernel has changed since the fit")
    if own.vectors is None:
        require(n_rows == n_columns and shape == Shape.LINEAR, "its kernel is not precomputed")
    else:
        _check_matrix(own.vectors, "vectors", n_problems if own.is_linear else n_vectors, n_columns)
        _check_matrix(model.support_vectors_, "support_vectors_", n_vectors, n_columns)


@_check_fitted.register
def _(model: Booster) -> None:
    n_outputs, trees = _check_trees(model), model._ensemble
    require(trees.n_trees % n_outputs == 0, "its last round is not whole")
    if is_classifier(model):
        n_classes = _check_classes(model.classes_, 1)
        require(n_outputs == (n_classes if n_classes > 2 else 1), "classes_ has other classes")
    check_number(model._seed, "the seed", 0, 2**32)
    _check_objective(model._objective)
    for name in ("train_score_", "validation_score_"):
        check_array(getattr(model, name), name, FLOAT64, None)


@_check_fitted.register
def _(model: Forest) -> None:
    check_number(model.n_outputs_, "n_outputs_", 1, len(model._ensemble.baseline))
    if is_classifier(model):
        n_targets = len([_check_classes(own, 1) for own in model._classes])
        require(n_targets == model.n_outputs_, "classes_ has other outputs")
    _check_trees(model)
    for column in model._merged_in_float32:
        check_number(column, "a merged column", 0, model.n_features_in_ - 1)
    seed, n_rows, n_draws, chances = model._bags
    for own in (seed, model._seed):
        check_number(own, "the seed", 0, 2**32)
    check_number(n_rows, "the number of training rows", 1)
    check_number(n_draws, "the number of draws")
    require(type(model._bag_weight) is float, "the bags' weight is no number")
    if len(check_array(chances, "the rows' chances", FLOAT64, None)):
        is_rising = np.isfinite(chances).all() and (chances[:-1] <= chances[1:]).all()
        require(len(chances) == n_rows and is_rising and chances[-1] >= 1, "bags cannot be drawn")


@_check_fitted.register
def _(model: Imported) -> None:
    n_outputs, link = _check_trees(model), model._link
    require(link.name in FUNCTIONS and type(link.slope) is float, "its link is unknown")
    require(link.is_joint or model._ensemble.n_trees >= n_outputs, "an output has no trees")
    if isinstance(model, LGBMTrees):
        _check_objective(model._objective)
    require(type(model.library_) is str, "its library has no name")
    require(type(model._absent_is_missing) is bool, "its sparse input has no meaning")
    if is_classifier(model):
        sizes = [_check_classes(own, 2) for own in model._classes]
        require(sizes == [max(width, 2) for width in link.widths], "classes_ has other classes")


@_check_fitted.register
def _(model: LGBMModel) -> None:
    require(isinstance(model._trees, LGBMTrees), "it has no trees")
    check_number(model.best_iteration_, "best_iteration_")
    require(isinstance(model.best_score_, dict), "best_score_ is no dictionary")
    if is_classifier(model):
        n_outputs = len(model._trees._ensemble.baseline)
        require(_check_classes(model.classes_, 1) <= max(n_outputs, 2), "it has too many classes")


@_check_fitted.register
def _(model: TableModel) -> None:
    inner, encoding = model.estimator_, model._encoding
    require(isinstance(inner, Booster | Forest | SupportVectorMachine), "it has no estimator")
    for column in encoding.columns:
        column.check()
    require(encoding.width == _check_columns(inner), "its estimator has other columns")
    check_array(model.feature_importances_, "importances", FLOAT64, len(encoding.columns))
    check_number(model.n_rows_, "n_rows_", 1)
    numbers = *model._target_scaling, *model.scores_.values()
    require(all(type(number) is float for number in numbers), "a score or a scale is no number")
    require(all(type(text) is str for text in (model.target_, *model.scores_)), "a name is no text")
    require(hasattr(model, "classes_") == is_classifier(inner), "its estimator has another task")
    if is_classifier(inner):
        places = np.arange(_check_classes(model.classes_, 2))
        own = check_array(inner.classes_, "classes_", np.int32, None)
        require(np.array_equal(own, places), "its estimator has other classes")


def _check_trees(model: TreeModel) -> int:
    """Returns the number of outputs."""
    n_columns, trees = _check_columns(model), model._ensemble
    check_ensemble(trees, n_columns)
    widths = [check_number(width, "a target's width", 1) for width in model._link.widths]
    require(sum(widths) == len(trees.baseline), "its trees have other outputs")
    marked = []
    if model.is_categorical_ is not None:
        marks = check_array(model.is_categorical_, "is_categorical_", bool, n_columns)
        marked = np.flatnonzero(marks).tolist()
    require(marked == sorted(trees.categories), "is_categorical_ has other columns")
    require(model._frame_kinds.keys() <= set(marked), "a numeric column has labels")
    require(all(type(own) is str for own in model._frame_kinds.values()), "labels have no kind")
    return len(trees.baseline)


def _check_objective(objective: Any) -> None:
    """Its words are written into LightGBM's text as they are."""
    words = [*objective, *objective.values()]
    require(all(re.fullmatch(r"[-+.\w]+", word) for word in words), "its objective is malformed")


def _check_columns(model: Any) -> int:
    n_columns = check_number(model.n_features_in_, "n_features_in_", 1)
    if hasattr(model, "feature_names_in_"):
        names = check_array(model.feature_names_in_, "feature_names_in_", object, n_columns)
        require(all(isinstance(name, str) for name in names), "a column's name is not text")
    return n_columns


def _check_classes(classes: Any, least: int) -> int:
    return check_number(len(check_array(classes, "classes_", None, None)), "classes_", least)


def _check_matrix(matrix: Any, name: str, *shape: int) -> None:
    if scipy.sparse.issparse(matrix):
        require(matrix.shape == shape, f"{name} has the shape {matrix.shape}")
    else:
        check_array(matrix, name, FLOAT64, *shape)
