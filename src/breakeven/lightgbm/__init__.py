"""LightGBM's Python API on breakeven's gradient boosting: `import breakeven.lightgbm as lgb`.

The names in `__all__` are public. A parameter that changes the model is honoured or refused by
name. `training.train` is the place to start reading: it drives a `Booster`, whose `Session` runs
the fit that `spec` has translated.
"""

from typing import NoReturn

from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import (
    CallbackEnv,
    EarlyStopException,
    EvalResult,
    early_stopping,
    log_evaluation,
    record_evaluation,
    register_logger,
    reset_parameter,
)
from breakeven.lightgbm.cross_validation import CVBooster, cv
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.errors import LightGBMError
from breakeven.lightgbm.estimators import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor
from breakeven.lightgbm.plotting import (
    create_tree_digraph,
    plot_importance,
    plot_metric,
    plot_split_value_histogram,
    plot_tree,
)
from breakeven.lightgbm.training import train
from breakeven.translation.submodules import add_submodules

__all__ = [
    "Booster",
    "CVBooster",
    "CallbackEnv",
    "Dataset",
    "EarlyStopException",
    "EvalResult",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
    "LightGBMError",
    "create_tree_digraph",
    "cv",
    "early_stopping",
    "log_evaluation",
    "plot_importance",
    "plot_metric",
    "plot_split_value_histogram",
    "plot_tree",
    "record_evaluation",
    "register_logger",
    "reset_parameter",
    "train",
]
__version__ = "4.7.0"  # of the API that this follows

add_submodules(__name__, "basic", "callback", "engine", "sklearn")


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"breakeven.lightgbm does not support {name}. It has {__all__}.")
