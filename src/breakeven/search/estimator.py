from breakeven.search.estimators import GridSearchCV, RandomizedSearchCV  # noqa: F401  # MOVED
