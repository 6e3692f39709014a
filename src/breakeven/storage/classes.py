"""The classes that model files and pickles can name. Their names are part of the format."""

from typing import Any

from sklearn import model_selection, preprocessing
from sklearn.pipeline import Pipeline

from breakeven import lightgbm
from breakeven.auto.model import TableModel
from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier
from breakeven.boosting.estimators.ranker import HistGradientBoostingRanker
from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor
from breakeven.decomposition.estimators import PCA
from breakeven.forest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
from breakeven.forest.export import LazyEstimators
from breakeven.interop.importers.estimators import ImportedClassifier, ImportedRegressor
from breakeven.lightgbm.booster import LGBMTrees
from breakeven.lightgbm.callbacks import CallbackEnv, EvalResult
from breakeven.planner.crossover import Curves
from breakeven.planner.plan import Plan
from breakeven.planner.report import Report
from breakeven.search.estimators import GridSearchCV, RandomizedSearchCV
from breakeven.svm.estimators.classifiers import SVC, NuSVC
from breakeven.svm.estimators.one_class import OneClassSVM
from breakeven.svm.estimators.regressors import SVR, NuSVR


def _by_name(*classes: type[Any]) -> dict[str, type[Any]]:
    return {cls.__name__: cls for cls in classes}


# Our estimators, under the module of scikit-learn that has a class of the same name.
REPLACEMENTS: dict[str, list[type[Any]]] = {
    "decomposition": [PCA],
    "ensemble": [
        *(HistGradientBoostingClassifier, HistGradientBoostingRegressor),
        *(RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor),
    ],
    "svm": [SVC, NuSVC, SVR, NuSVR, OneClassSVM],
    "model_selection": [GridSearchCV, RandomizedSearchCV],
}
ESTIMATORS = _by_name(
    *(cls for classes in REPLACEMENTS.values() for cls in classes),
    *(HistGradientBoostingRanker, ImportedClassifier, ImportedRegressor, TableModel),
    *(lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, LGBMTrees),
)
# These pipeline steps are safe to load: their fitted state is all public attributes, and no
# compiled code takes an index from it.
STEPS = _by_name(
    Pipeline,
    *(preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler),
    *(preprocessing.RobustScaler, preprocessing.Normalizer),
)
SPLITTERS = {
    name: getattr(model_selection, name)
    for name in model_selection.__all__
    if name.endswith(("KFold", "Split", "Out")) and not name.startswith("Base")
}
# A pickle can also hold the other objects that users are given. These have no migrations, so their
# attributes must keep their names.
PICKLED_CLASSES: dict[str, type[Any]] = ESTIMATORS | {
    "Plan": Plan,
    "Plan.Curves": Curves,
    "Report": Report,
    "forest.Trees": LazyEstimators,
    "lightgbm.Booster": lightgbm.Booster,
    "lightgbm.CallbackEnv": CallbackEnv,
    "lightgbm.Dataset": lightgbm.Dataset,
    "lightgbm.EarlyStopException": lightgbm.EarlyStopException,
    "lightgbm.EvalResult": EvalResult,
    "lightgbm.early_stopping": lightgbm.early_stopping,
    "lightgbm.log_evaluation": lightgbm.log_evaluation,
    "lightgbm.record_evaluation": lightgbm.record_evaluation,
}
