"""LightGBM's Python API on breakeven's gradient boosting: `import breakeven.lightgbm as lgb`.

The names in `__all__` are public. A parameter that changes the model is honoured or refused by
name. `training.train` is the place to start reading: the estimators call it, and it translates
LightGBM's parameters into a `learner.Learner`, which does the boosting.
"""

from typing import NoReturn

from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
)
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.estimators import LGBMClassifier, LGBMRegressor
from breakeven.lightgbm.training import train

__all__ = [
    "Booster",
    "Dataset",
    "EarlyStopException",
    "LGBMClassifier",
    "LGBMRegressor",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "train",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"breakeven.lightgbm does not support {name}. It has {__all__}.")
