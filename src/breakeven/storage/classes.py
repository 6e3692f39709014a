"""The only classes that a file can name. These names are part of the format."""

from typing import Any

from sklearn import model_selection, preprocessing
from sklearn.pipeline import Pipeline

from breakeven.auto.model import TableModel
from breakeven.boosting.classifier import HistGradientBoostingClassifier
from breakeven.boosting.regressor import HistGradientBoostingRegressor
from breakeven.decomposition.estimator import PCA
from breakeven.forest.classifiers import ExtraTreesClassifier, RandomForestClassifier
from breakeven.forest.regressors import ExtraTreesRegressor, RandomForestRegressor
from breakeven.interop.importers.model import ImportedClassifier, ImportedRegressor
from breakeven.lightgbm.booster import LGBMTrees
from breakeven.lightgbm.estimators import LGBMClassifier, LGBMRegressor
from breakeven.search.estimator import GridSearchCV, RandomizedSearchCV
from breakeven.svm.classifiers import SVC, NuSVC
from breakeven.svm.novelty import OneClassSVM
from breakeven.svm.regressors import SVR, NuSVR


def _by_name(*classes: type[Any]) -> dict[str, type[Any]]:
    return {kind.__name__: kind for kind in classes}


# By the module of scikit-learn that has a class of the same name.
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
    *(kind for kinds in REPLACEMENTS.values() for kind in kinds),
    *(ImportedClassifier, ImportedRegressor, LGBMClassifier, LGBMRegressor, LGBMTrees),
    TableModel,
)
# Their fitted state is all public attributes, and no compiled code takes an index from it.
STEPS = _by_name(
    Pipeline,
    *(preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler),
    *(preprocessing.RobustScaler, preprocessing.Normalizer),
)
SPLITTERS = _by_name(
    *(
        getattr(model_selection, name)
        for name in model_selection.__all__
        if name.endswith(("KFold", "Split", "Out")) and not name.startswith("Base")
    )
)
