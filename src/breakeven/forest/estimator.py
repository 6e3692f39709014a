from breakeven.forest.estimators.base import BaseForest as Forest  # noqa: F401  # MOVED
