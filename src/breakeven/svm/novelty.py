from breakeven.svm.estimators.one_class import OneClassSVM  # noqa: F401  # MOVED
