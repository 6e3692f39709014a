"""scikit-learn's estimators on the GPU or the CPU, whichever ends first.

The names in `__all__` are the public interface. Every submodule but `lightgbm` is private.
Each name's module is imported when the name is first used, so importing the package is quick.
"""

from typing import TYPE_CHECKING, Any

from breakeven.storage import moved_names
from breakeven.utils.class_names import ESTIMATOR_MODULES
from breakeven.utils.lazy_import import import_submodule
from breakeven.utils.pickling import _new_instance as _new_instance  # Pickles call it.

if TYPE_CHECKING:
    from breakeven.auto.automl.estimators import AutoClassifier, AutoRegressor
    from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
    from breakeven.boosting.estimators.ranker import HistGradientBoostingRanker
    from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
    from breakeven.data.table import Table, read
    from breakeven.data.transfer import pinned_empty, to_device, to_host
    from breakeven.decomposition.estimators.pca import PCA
    from breakeven.decomposition.estimators.truncated_svd import TruncatedSVD
    from breakeven.distributed.local import local_cluster
    from breakeven.execution.explain import explain
    from breakeven.execution.warm_up import warm_up
    from breakeven.explainer.tree_explainer import TreeExplainer
    from breakeven.forest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
    from breakeven.forest.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
    from breakeven.interop.importers.loading import import_model
    from breakeven.interop.patch.patch import patch_sklearn
    from breakeven.planner.plan import Plan
    from breakeven.planner.report import Report
    from breakeven.search.cross_validator import CrossValidator
    from breakeven.search.estimators import GridSearchCV, RandomizedSearchCV
    from breakeven.search.halving import HalvingGridSearchCV, HalvingRandomSearchCV
    from breakeven.storage.files import load, save
    from breakeven.svm.estimators.classifiers import SVC, NuSVC
    from breakeven.svm.estimators.one_class import OneClassSVM
    from breakeven.svm.estimators.regressors import SVR, NuSVR
    from breakeven.svm.linear.estimators import LinearSVC, LinearSVR
    from breakeven.utils.config import config

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "SVC",
    "SVR",
    "AutoClassifier",
    "AutoRegressor",
    "CrossValidator",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GridSearchCV",
    "HalvingGridSearchCV",
    "HalvingRandomSearchCV",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRanker",
    "HistGradientBoostingRegressor",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "Plan",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomizedSearchCV",
    "Report",
    "Table",
    "TreeExplainer",
    "TruncatedSVD",
    "config",
    "explain",
    "import_model",
    "load",
    "local_cluster",
    "patch_sklearn",
    "pinned_empty",
    "read",
    "save",
    "to_device",
    "to_host",
    "warm_up",
]

_MODULES = {name: ESTIMATOR_MODULES[name] for name in __all__ if name in ESTIMATOR_MODULES} | {
    "CrossValidator": "search.cross_validator",
    "Plan": "planner.plan",
    "Report": "planner.report",
    "Table": "data.table",
    "TreeExplainer": "explainer.tree_explainer",
    "config": "utils.config",
    "explain": "execution.explain",
    "import_model": "interop.importers.loading",
    "load": "storage.files",
    "load_ipython_extension": "interop.patch.patch",
    "local_cluster": "distributed.local",
    "patch_sklearn": "interop.patch.patch",
    "pinned_empty": "data.transfer",
    "read": "data.table",
    "save": "storage.files",
    "to_device": "data.transfer",
    "to_host": "data.transfer",
    "unload_ipython_extension": "interop.patch.patch",
    "warm_up": "execution.warm_up",
}


def __getattr__(name: str) -> Any:
    if name == "lightgbm":
        return import_submodule(name)
    if name not in _MODULES:
        raise AttributeError(f"module 'breakeven' has no attribute {name!r}")
    globals()[name] = value = getattr(import_submodule(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


moved_names.install_finder()
