"""The stable names of our classes in model files and pickles, and the modules that define them.

The names are part of the format. A class is imported only when a stored model names it.
"""

from typing import Any

from breakeven.utils.lazy_import import import_submodule

PATCHED_PREFIX = "patched."

ESTIMATOR_MODULES = {
    "AutoClassifier": "auto.automl.estimators",
    "AutoRegressor": "auto.automl.estimators",
    "ExtraTreesClassifier": "forest.estimators.classifiers",
    "ExtraTreesRegressor": "forest.estimators.regressors",
    "GridSearchCV": "search.estimators",
    "HalvingGridSearchCV": "search.halving",
    "HalvingRandomSearchCV": "search.halving",
    "HistGradientBoostingClassifier": "boosting.estimators.classifier",
    "HistGradientBoostingRanker": "boosting.estimators.ranker",
    "HistGradientBoostingRegressor": "boosting.estimators.regressor",
    "ImportedClassifier": "interop.importers.estimators",
    "ImportedRegressor": "interop.importers.estimators",
    "LGBMClassifier": "lightgbm.estimators",
    "LGBMModel": "lightgbm.estimators",
    "LGBMRanker": "lightgbm.estimators",
    "LGBMRegressor": "lightgbm.estimators",
    "LGBMTrees": "lightgbm.trees",
    "LinearSVC": "svm.linear.estimators",
    "LinearSVR": "svm.linear.estimators",
    "NuSVC": "svm.estimators.classifiers",
    "NuSVR": "svm.estimators.regressors",
    "OneClassSVM": "svm.estimators.one_class",
    "PCA": "decomposition.estimators.pca",
    "RandomForestClassifier": "forest.estimators.classifiers",
    "RandomForestRegressor": "forest.estimators.regressors",
    "RandomizedSearchCV": "search.estimators",
    "SVC": "svm.estimators.classifiers",
    "SVR": "svm.estimators.regressors",
    "SvmBlend": "auto.automl.svm_blend",
    "TableModel": "auto.model",
    "TruncatedSVD": "decomposition.estimators.truncated_svd",
    "XGBClassifier": "xgboost.estimators",
    "XGBModel": "xgboost.base",
    "XGBRFClassifier": "xgboost.estimators",
    "XGBRFRegressor": "xgboost.estimators",
    "XGBRanker": "xgboost.estimators",
    "XGBRegressor": "xgboost.estimators",
}
# A pickle can also hold the other objects that users are given. These have no migrations, so their
# attributes must keep their names.
CLASS_PATHS = {name: f"{module}.{name}" for name, module in ESTIMATOR_MODULES.items()} | {
    "Plan": "planner.plan.Plan",
    "Plan.Curves": "planner.crossover.Curves",
    "Report": "planner.report.Report",
    "TreeExplainer": "explainer.tree_explainer.TreeExplainer",
    "forest.Trees": "forest.export.LazyEstimators",
    "lightgbm.Booster": "lightgbm.booster.Booster",
    "lightgbm.CVBooster": "lightgbm.cross_validation.CVBooster",
    "lightgbm.CallbackEnv": "lightgbm.callbacks.CallbackEnv",
    "lightgbm.Dataset": "lightgbm.dataset.Dataset",
    "lightgbm.EarlyStopException": "lightgbm.callbacks.EarlyStopException",
    "lightgbm.EvalResult": "lightgbm.callbacks.EvalResult",
    "lightgbm.early_stopping": "lightgbm.callbacks.early_stopping",
    "lightgbm.log_evaluation": "lightgbm.callbacks.log_evaluation",
    "lightgbm.record_evaluation": "lightgbm.callbacks.record_evaluation",
    "lightgbm.reset_parameter": "lightgbm.callbacks.reset_parameter",
    "xgboost.Booster": "xgboost.booster.Booster",
    "xgboost.DMatrix": "xgboost.dmatrix.DMatrix",
    "xgboost.ExtMemQuantileDMatrix": "xgboost.dmatrix.ExtMemQuantileDMatrix",
    "xgboost.QuantileDMatrix": "xgboost.dmatrix.QuantileDMatrix",
    "xgboost.EarlyStopping": "xgboost.callback.EarlyStopping",
    "xgboost.EvaluationMonitor": "xgboost.callback.EvaluationMonitor",
    "xgboost.LearningRateScheduler": "xgboost.callback.LearningRateScheduler",
    "xgboost.TrainingCheckPoint": "xgboost.callback.TrainingCheckPoint",
}
# A model file can hold these too. Each checks its own state, in `_from_stored`.
BOOSTERS = "lightgbm.Booster", "xgboost.Booster"
# These replace scikit-learn's classes of the same names, in these modules of it.
REPLACEMENTS = {
    "decomposition": ["PCA", "TruncatedSVD"],
    "ensemble": [
        *("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
        *("RandomForestClassifier", "RandomForestRegressor"),
        *("ExtraTreesClassifier", "ExtraTreesRegressor"),
    ],
    "svm": ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"],
    "model_selection": [
        *("GridSearchCV", "RandomizedSearchCV"),
        *("HalvingGridSearchCV", "HalvingRandomSearchCV"),
    ],
}
CLASS_PATHS |= {
    PATCHED_PREFIX + name: f"interop.patch.estimators.{name}"
    for names in REPLACEMENTS.values()
    for name in names
}
_NAMES = {f"breakeven.{path}": name for name, path in CLASS_PATHS.items()}


def find_class(name: str) -> type[Any]:
    """Import the class that has this stable name."""
    if name not in CLASS_PATHS:
        raise ValueError(f"This {name} was pickled by a newer breakeven. Upgrade breakeven.")
    module, _, attribute = CLASS_PATHS[name].rpartition(".")
    return getattr(import_submodule(module), attribute)


def stable_name(cls: type[Any]) -> str | None:
    """The stable name of a class, or None if it has none, as a user's subclass does."""
    return _NAMES.get(f"{cls.__module__}.{cls.__qualname__}")
