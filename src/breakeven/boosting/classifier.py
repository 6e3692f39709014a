from breakeven.boosting.estimators.classifier import HistGradientBoostingClassifier  # noqa: F401  # MOVED
