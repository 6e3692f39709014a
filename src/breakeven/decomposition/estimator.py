from breakeven.decomposition.estimators import PCA  # noqa: F401  # MOVED
