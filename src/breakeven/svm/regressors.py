from breakeven.svm.estimators.regressors import SVR  # noqa: F401  # MOVED
from breakeven.svm.estimators.regressors import NuSVR  # noqa: F401  # MOVED
