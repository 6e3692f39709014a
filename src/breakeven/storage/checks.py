"""Checks of each estimator's fitted state, run on saving and on loading.

Kernels do not check their indices, so every shape, type and index that they rely on is checked
here. Each function raises a ValueError that names the fault.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier, is_regressor

from breakeven.base.migrations import class_names
from breakeven.compat.sklearn import parameter_names, validate_parameters
from breakeven.trees.link import LINK_FUNCTIONS
from breakeven.trees.validation import check_ensemble
from breakeven.utils.arrays import FLOAT32, FLOAT64
from breakeven.utils.class_names import stable_name
from breakeven.utils.validation import check_array, check_int, check_offsets, check_range, require

# Checks go by the names of the classes, so that loading one model does not import the others.
if TYPE_CHECKING:
    from breakeven.auto.automl.svm_blend import SvmBlend
    from breakeven.auto.model import TableModel
    from breakeven.boosting.estimators.base import BaseHistGradientBoosting
    from breakeven.decomposition.estimators.base import Decomposition
    from breakeven.decomposition.estimators.pca import PCA
    from breakeven.forest.estimators.base import BaseForest
    from breakeven.interop.importers.estimators import ImportedModel
    from breakeven.lightgbm.estimators import LGBMModel
    from breakeven.svm.estimators.base import SupportVectorMachine
    from breakeven.svm.linear.base import LinearSvm
    from breakeven.trees.model import TreeModel
    from breakeven.xgboost.base import XGBModel

_PRIVATE_FITTED_KEYS = {"_ensemble", "_model", "_trees", "_Booster"}


def check_model(model: Any) -> None:
    """Check that a model has all its parameters, and that any fitted state is consistent."""
    missing = set(parameter_names(type(model))) - set(vars(model))
    require(not missing, f"it lacks the parameters {sorted(missing)}")
    if any(key.endswith("_") or key in _PRIVATE_FITTED_KEYS for key in vars(model)):
        validate_parameters(model)
        (family,) = class_names(type(model)) & _CHECKS.keys()
        _CHECKS[family](model)


def check_csr(data: Any, indices: Any, indptr: Any, n_rows: Any, n_columns: Any) -> None:
    """Check the parts of a CSR matrix before SciPy is given them."""
    n_stored = len(check_array(data, "a sparse matrix's data", np.float64, None))
    check_int(n_rows, "a sparse matrix's height")
    check_int(n_columns, "a sparse matrix's width")
    for array, size in ((indices, n_stored), (indptr, n_rows + 1)):
        dtype = check_array(array, "a sparse index", None, size).dtype
        require(dtype.kind == "i", "a sparse index is not an integer")
    check_range(indices, "a sparse matrix", 0, n_columns)
    if n_rows:
        check_offsets(indptr.astype(np.int64), "a sparse matrix", n_stored, 0)


def _check_search(search: Any) -> None:
    """The estimators inside a search need no check here, since each is checked as it is stored."""
    require(isinstance(search.cv_results_, dict), "cv_results_ is not a dictionary")


def _check_decomposition(model: Decomposition) -> tuple[int, int]:
    """Check what `PCA` and `TruncatedSVD` both have, and return the shape of the components."""
    components = check_array(model.components_, "components_", None, None, _check_columns(model))
    require(components.dtype in (FLOAT32, FLOAT64), "components_ does not hold floats")
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
        check_array(getattr(model, name), name, components.dtype, len(components))
    return components.shape


def _check_pca(model: PCA) -> None:
    (n_components, n_columns), dtype = _check_decomposition(model), model.components_.dtype
    check_int(model.n_components_, "n_components_", n_components, n_components)
    check_int(model.n_samples_, "n_samples_", 2, 2**63 - 1)
    require(isinstance(model.noise_variance_, float | np.floating), "the noise is not a float")
    check_array(model.mean_, "mean_", dtype, n_columns)
    if model.scale_ is not None:
        check_array(model.scale_, "scale_", dtype, n_columns)
    check_array(model._moments, "_moments", FLOAT64, 3, n_columns)
    if model._summary is not None:
        shift, factor = model._summary
        check_array(shift, "_summary", FLOAT64, n_columns)
        width = check_array(factor, "_summary", FLOAT64, None, None).shape[1]
        require(width - 1 in (n_columns, 2 * n_columns), "_summary has the wrong width")


def _check_linear_svm(model: LinearSvm) -> None:
    n_columns, n_problems = _check_columns(model), 1
    if is_classifier(model):
        n_classes = _check_classes(model.classes_, 2)
        n_problems = n_classes if n_classes > 2 else 1
        _check_matrix(model.coef_, "coef_", n_problems, n_columns)
    else:
        check_array(model.coef_, "coef_", FLOAT64, n_columns)
    if not isinstance(model.intercept_, float):
        check_array(model.intercept_, "intercept_", FLOAT64, n_problems)


def _check_svm(model: SupportVectorMachine) -> None:
    from breakeven.svm.kernel_functions import KernelType

    svm, expansion = model._model, model._model.decision_function
    n_columns, (n_rows, width) = _check_columns(model), model.shape_fit_
    require(width == n_columns, "shape_fit_ has the wrong width")

    n_vectors = len(check_array(model.support_, "support_", np.int32, None))
    check_array(svm.support, "support", np.int64, n_vectors)
    check_range(svm.support, "support", 0, check_int(n_rows, "the number of training rows", 1))
    require((svm.support == model.support_).all(), "support_ has the wrong rows")

    # A regressor or a one-class SVM counts as one class, with one problem.
    n_classes = _check_classes(model.classes_, 2) if is_classifier(model) else 1
    n_problems = max(n_classes * (n_classes - 1) // 2, 1)
    check_offsets(expansion.class_starts, "class_starts", n_vectors, 0)
    sizes = check_array(model.n_support_, "n_support_", np.int32, n_classes)
    require(np.array_equal(sizes, np.diff(expansion.class_starts)), "n_support_ has wrong counts")
    for coefficients in (expansion.coefficients, model.dual_coef_):
        _check_matrix(coefficients, "dual_coef_", max(n_classes - 1, 1), n_vectors)
    check_array(expansion.coefficients, "coefficients", FLOAT64, None, None)
    for intercepts in (expansion.intercepts, model.intercept_):
        check_array(intercepts, "intercept_", FLOAT64, n_problems)
    if is_classifier(model):
        n_sigmoids = n_problems if len(model.probA_) else 0
        check_array(model.probA_, "probA_", FLOAT64, n_sigmoids)
        check_array(model.probB_, "probB_", FLOAT64, n_sigmoids)
    elif hasattr(model, "score_samples"):
        check_array(model.offset_, "offset_", FLOAT64, 1)

    kernel_type, degree, gamma, coef0 = expansion.kernel
    check_int(kernel_type, "the kernel", 0, max(KernelType))
    check_int(degree, "degree")
    _check_types([gamma, coef0, svm.tolerance], float, "gamma, coef0 or tol")
    require((svm.vectors is None) == model._is_precomputed, "kernel has changed since the fit")
    if svm.vectors is None:
        is_gram_matrix = n_rows == n_columns and kernel_type == KernelType.LINEAR
        require(is_gram_matrix, "it has no support vectors")
    else:
        _check_matrix(svm.vectors, "vectors", n_problems if svm.is_linear else n_vectors, n_columns)
        _check_matrix(model.support_vectors_, "support_vectors_", n_vectors, n_columns)


def _check_booster(model: BaseHistGradientBoosting) -> None:
    require(model._link_name in LINK_FUNCTIONS, "its link is unknown")
    n_outputs, n_trees = _check_trees(model), model._ensemble.n_trees
    n_own_trees = n_trees - check_int(model._n_initial_trees, "its initial trees", 0, n_trees - 1)
    per_round = check_int(model.n_trees_per_iteration_, "n_trees_per_iteration_", 1)
    require(n_own_trees % per_round == 0, "its last round is not whole")
    _check_types([model._has_offset, model._averages_rounds], bool, "one of its flags")
    if is_classifier(model):
        if isinstance(model.classes_, list):
            for indicators in model.classes_:
                check_array(indicators, "the values of a label", None, 2)
            n_wanted = len(model.classes_)
        else:
            n_wanted = n if (n := _check_classes(model.classes_, 1)) > 2 else 1
        require(n_outputs == n_wanted, "classes_ has the wrong length")
    elif is_regressor(model):
        widths = {"several": n_outputs, "quantiles": len(model._quantiles)}
        require(n_outputs == widths.get(model._target_kind, 1), "it has the wrong outputs")
    check_int(model._seed, "the seed", 0, 2**32)
    _check_objective(model._objective)
    for name in ("train_score_", "validation_score_"):
        check_array(getattr(model, name), name, FLOAT64, None)


def _check_forest(model: BaseForest) -> None:
    check_int(model.n_outputs_, "n_outputs_", 1, len(model._ensemble.baseline))
    if is_classifier(model):
        sizes = [_check_classes(classes, 1) for classes in model._classes]
        require(len(sizes) == model.n_outputs_, "classes_ has the wrong number of outputs")
    _check_trees(model)
    for column in model._merged_in_float32:
        check_int(column, "a merged column", 0, model.n_features_in_ - 1)
    bootstrap_seed, n_rows, n_draws, cdf = model._bags
    for seed in (bootstrap_seed, model._seed):
        check_int(seed, "the seed", 0, 2**32)
    check_int(n_rows, "the number of training rows", 1)
    check_int(n_draws, "the number of draws")
    _check_types([model._bag_weight], float, "the bootstrap samples' weight")
    if len(check_array(cdf, "the rows' distribution", FLOAT64, None)):
        is_rising = np.isfinite(cdf).all() and (cdf[:-1] <= cdf[1:]).all()
        require(len(cdf) == n_rows and is_rising and cdf[-1] >= 1, "its rows cannot be sampled")


def _check_imported_model(model: ImportedModel) -> None:
    n_outputs, link = _check_trees(model), model._link
    require(link.name in LINK_FUNCTIONS and type(link.slope) is float, "its link is unknown")
    covers_outputs = link.has_vector_leaves or model._ensemble.n_trees >= n_outputs
    require(covers_outputs, "an output has no trees")
    if "LGBMTrees" in class_names(type(model)):
        _check_objective(model._objective)
    _check_types([model.library_], str, "library_")
    _check_types([model._absent_is_missing], bool, "_absent_is_missing")
    if is_classifier(model):
        sizes = [_check_classes(classes, 2) for classes in model._classes]
        require(sizes == [max(width, 2) for width in link.widths], "classes_ has the wrong length")


def _check_lightgbm_estimator(model: LGBMModel) -> None:
    require("LGBMTrees" in class_names(type(model._trees)), "it has no trees")
    check_int(model.best_iteration_, "best_iteration_")
    require(isinstance(model.best_score_, dict), "best_score_ is not a dictionary")
    if is_classifier(model):
        n_outputs = len(model._trees._ensemble.baseline)
        require(_check_classes(model.classes_, 1) <= max(n_outputs, 2), "it has too many classes")


def _check_xgboost_estimator(model: XGBModel) -> None:
    """The Booster has checked its own trees."""
    require(stable_name(type(model._Booster)) == "xgboost.Booster", "it has no Booster")
    require(isinstance(model._other_params, dict), "its further parameters are not a dictionary")


def _check_table_model(model: TableModel) -> None:
    inner, encoder = model.estimator_, model._encoder
    families = {"BaseHistGradientBoosting", "BaseForest", "SupportVectorMachine", "SvmBlend"}
    require(bool(families & class_names(type(inner))), "it has no estimator")
    for column in encoder.columns:
        column.check()
    for statistics in encoder.statistics:
        statistics.check(encoder.categorical_features)
    require(encoder.n_features == _check_columns(inner), "its estimator has the wrong columns")
    check_array(model.feature_importances_, "importances", FLOAT64, len(encoder.columns))
    check_int(model.n_rows_, "n_rows_", 1)
    _check_types([*model._target_scaling, *model.scores_.values()], float, "a score or a scale")
    _check_types([model.target_, *model.scores_], str, "the name of the target or of a score")
    require(hasattr(model, "classes_") == is_classifier(inner), "its estimator has another task")
    if is_classifier(inner):
        indices = np.arange(_check_classes(model.classes_, 2))
        check_array(inner.classes_, "classes_", np.int32, None)
        require(np.array_equal(inner.classes_, indices), "its estimator has the wrong classes")


def _check_svm_blend(model: SvmBlend) -> None:
    from breakeven.auto.automl.svm_features import SvmFeatures

    require("BaseHistGradientBoosting" in class_names(type(model.booster_)), "it has no booster")
    (features := SvmFeatures(*model._features)).check(model.n_features_in_)
    classes = getattr(model, "classes_", ())
    for weight, svm in model.svms_:
        _check_types([weight], float, "an SVM's weight")
        families = {"SupportVectorMachine", "LinearSvm"}
        require(bool(families & class_names(type(svm))), "it lacks an SVM")
        require(svm.n_features_in_ == features.n_features, "an SVM has the wrong columns")
        require(np.array_equal(getattr(svm, "classes_", ()), classes), "an SVM has other classes")


_CHECKS: dict[str, Callable[[Any], object]] = {
    "BaseSearch": _check_search,
    "PCA": _check_pca,
    "TruncatedSVD": _check_decomposition,
    "SupportVectorMachine": _check_svm,
    "LinearSvm": _check_linear_svm,
    "BaseHistGradientBoosting": _check_booster,
    "BaseForest": _check_forest,
    "ImportedModel": _check_imported_model,
    "LGBMModel": _check_lightgbm_estimator,
    "XGBModel": _check_xgboost_estimator,
    "SvmBlend": _check_svm_blend,
    "TableModel": _check_table_model,
}


def _check_trees(model: TreeModel) -> int:
    """Check what all tree models have, and return the number of outputs."""
    n_columns, ensemble = _check_columns(model), model._ensemble
    check_ensemble(ensemble, n_columns)
    widths = [check_int(width, "a target's width", 1) for width in model._link.widths]
    require(sum(widths) == len(ensemble.baseline), "its trees have the wrong number of outputs")
    categorical = []
    if model.is_categorical_ is not None:
        mask = check_array(model.is_categorical_, "is_categorical_", bool, n_columns)
        categorical = np.flatnonzero(mask).tolist()
    require(categorical == sorted(ensemble.categories), "is_categorical_ has the wrong columns")
    require(model._frame_kinds.keys() <= set(categorical), "a numeric column has labels")
    _check_types(list(model._frame_kinds.values()), str, "the kind of a column's labels")
    return len(ensemble.baseline)


def _check_objective(objective: Any) -> None:
    """Allow only plain words, because an export copies them into LightGBM's text unescaped."""
    words = [*objective, *objective.values()]
    require(all(re.fullmatch(r"[-+.\w]+", word) for word in words), "its objective is malformed")


def _check_columns(model: Any) -> int:
    """Check the number and the names of the columns, and return the number."""
    n_columns = check_int(model.n_features_in_, "n_features_in_", 1)
    if hasattr(model, "feature_names_in_"):
        names = check_array(model.feature_names_in_, "feature_names_in_", object, n_columns)
        require(all(isinstance(name, str) for name in names), "a column's name is not text")
    if hasattr(model, "alleles_"):
        alleles = check_array(model.alleles_, "alleles_", object, n_columns, 2)
        _check_types(alleles.ravel().tolist(), str, "an allele")
    return n_columns


def _check_classes(classes: Any, min_count: int) -> int:
    """Check an array of class labels, and return its length."""
    return check_int(len(check_array(classes, "classes_", None, None)), "classes_", min_count)


def _check_types(values: list[Any], cls: type[Any], name: str) -> None:
    require(all(type(value) is cls for value in values), f"{name} is not a {cls.__name__}")


def _check_matrix(matrix: Any, name: str, *shape: int) -> None:
    if scipy.sparse.issparse(matrix):
        require(matrix.shape == shape, f"{name} has the shape {matrix.shape}")
    else:
        check_array(matrix, name, FLOAT64, *shape)
