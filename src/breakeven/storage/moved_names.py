"""The modules that older pickles name, and the import hook that serves their classes.

Early pickles name each class by the private module that defined it, such as
`breakeven.pca.estimator`. Unpickling imports that module and looks the class up in it. The hook
supplies an empty module where the old one is gone, and answers the lookup from `MOVED_NAMES`.
"""

import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from breakeven.utils.class_names import PATCHED_PREFIX, find_class

_SKLEARN_NAMES = {
    "breakeven.boosting.classifier": ["HistGradientBoostingClassifier"],
    "breakeven.boosting.regressor": ["HistGradientBoostingRegressor"],
    "breakeven.forest.classifiers": ["ExtraTreesClassifier", "RandomForestClassifier"],
    "breakeven.forest.regressors": ["ExtraTreesRegressor", "RandomForestRegressor"],
    "breakeven.pca.estimator": ["PCA"],
    "breakeven.search.estimator": ["GridSearchCV", "RandomizedSearchCV"],
    "breakeven.svm.classifiers": ["NuSVC", "SVC"],
    "breakeven.svm.novelty": ["OneClassSVM"],
    "breakeven.svm.regressors": ["NuSVR", "SVR"],
}
# The stable names of each old module's classes. The part after the last dot is the old class name.
MOVED_NAMES = _SKLEARN_NAMES | {
    "breakeven.dropin.stand_ins": [
        PATCHED_PREFIX + name for names in _SKLEARN_NAMES.values() for name in names
    ],
    "breakeven.forest.export": ["forest.Trees"],
    "breakeven.importers.model": ["ImportedClassifier", "ImportedRegressor"],
    "breakeven.lightgbm.booster": ["lightgbm.Booster", "LGBMTrees"],
    "breakeven.lightgbm.callbacks": [
        *("lightgbm.CallbackEnv", "lightgbm.EarlyStopException", "lightgbm.EvalResult"),
        *("lightgbm.early_stopping", "lightgbm.log_evaluation", "lightgbm.record_evaluation"),
    ],
    "breakeven.lightgbm.dataset": ["lightgbm.Dataset"],
    "breakeven.lightgbm.estimators": ["LGBMClassifier", "LGBMRegressor"],
    "breakeven.planner.plan": ["Plan", "Plan.Curves"],
    "breakeven.planner.report": ["Report"],
    "breakeven.tabular.model": ["TableModel"],
}
_OLD_PACKAGES = {module.rpartition(".")[0] for module in MOVED_NAMES}


class MovedNameFinder(MetaPathFinder, Loader):
    """Imports an old module: the real module of that name if there is one, or else an empty one."""

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        if name in _OLD_PACKAGES and PathFinder.find_spec(name, path) is None:
            return ModuleSpec(name, None, is_package=True)
        if name not in MOVED_NAMES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader, spec.loader_state = self, spec.loader
        return spec

    def exec_module(self, module: Any) -> None:
        if real_loader := module.__spec__.loader_state:
            real_loader.exec_module(module)
        _add_moved_names(module)


def install_finder() -> None:
    sys.meta_path.insert(0, MovedNameFinder())
    for name in MOVED_NAMES.keys() & sys.modules.keys():
        _add_moved_names(sys.modules[name])


def _add_moved_names(module: ModuleType) -> None:
    """Give the module a `__getattr__`, which Python calls only for names that the module lacks."""
    stable_names = {name.rpartition(".")[2]: name for name in MOVED_NAMES[module.__name__]}

    def find_moved_class(name: str) -> type[Any]:
        if name not in stable_names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return find_class(stable_names[name])

    vars(module)["__getattr__"] = find_moved_class
