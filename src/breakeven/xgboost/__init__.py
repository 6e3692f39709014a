"""XGBoost's Python API on breakeven's gradient boosting: `import breakeven.xgboost as xgb`.

The names in `__all__` are public. A parameter that changes the model is honoured or refused by
name. `training.train` is the place to start reading: it drives a `Booster`, whose `Session` runs
the fit that `spec` has translated.
"""

from typing import NoReturn

from breakeven.translation.submodules import add_submodules
from breakeven.xgboost import callback, interpret
from breakeven.xgboost.base import XGBModel
from breakeven.xgboost.booster import Booster
from breakeven.xgboost.config import config_context, get_config, set_config
from breakeven.xgboost.cross_validation import cv
from breakeven.xgboost.dmatrix import DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from breakeven.xgboost.errors import XGBoostError
from breakeven.xgboost.estimators import (
    XGBClassifier,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)
from breakeven.xgboost.inputs import DataIter
from breakeven.xgboost.plotting import plot_importance, plot_tree, to_graphviz
from breakeven.xgboost.training import train

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "XGBoostError",
    "callback",
    "config_context",
    "cv",
    "get_config",
    "interpret",
    "plot_importance",
    "plot_tree",
    "set_config",
    "to_graphviz",
    "train",
]
__version__ = "3.4.0"  # of the API that this follows

add_submodules(__name__, "core", "sklearn")


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"breakeven.xgboost does not support {name}. It has {__all__}.")
