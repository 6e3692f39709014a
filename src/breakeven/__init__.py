"""scikit-learn's estimators on the GPU or the CPU, whichever ends first.

The names in `__all__` are the public interface. Every submodule but `lightgbm` is private.
"""

from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
from breakeven.boosting.estimators.ranker import HistGradientBoostingRanker
from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
from breakeven.data.table import Table, read
from breakeven.data.transfer import pinned_empty, to_device, to_host
from breakeven.decomposition.estimators import PCA
from breakeven.distributed.local import local_cluster
from breakeven.execution.explain import explain
from breakeven.execution.warm_up import warm_up
from breakeven.forest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
from breakeven.interop.importers.loading import import_model
from breakeven.interop.patch.patch import load_ipython_extension as load_ipython_extension
from breakeven.interop.patch.patch import patch_sklearn
from breakeven.interop.patch.patch import unload_ipython_extension as unload_ipython_extension
from breakeven.planner.plan import Plan
from breakeven.planner.report import Report
from breakeven.search.estimators import GridSearchCV, RandomizedSearchCV
from breakeven.storage import moved_names
from breakeven.storage.files import load, save
from breakeven.storage.pickling import _new_instance as _new_instance  # Pickles call it.
from breakeven.svm.estimators.classifiers import SVC, NuSVC
from breakeven.svm.estimators.one_class import OneClassSVM
from breakeven.svm.estimators.regressors import SVR, NuSVR
from breakeven.utils.config import config

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "SVC",
    "SVR",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GridSearchCV",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRanker",
    "HistGradientBoostingRegressor",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "Plan",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomizedSearchCV",
    "Report",
    "Table",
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

moved_names.install_finder()
