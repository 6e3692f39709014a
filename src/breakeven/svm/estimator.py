from breakeven.svm.estimators.base import SupportVectorMachine  # noqa: F401  # MOVED
