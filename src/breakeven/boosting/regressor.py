from breakeven.boosting.estimators.regressor import HistGradientBoostingRegressor  # noqa: F401  # MOVED
