from breakeven.forest.estimators.regressors import ExtraTreesRegressor  # noqa: F401  # MOVED
from breakeven.forest.estimators.regressors import RandomForestRegressor  # noqa: F401  # MOVED
