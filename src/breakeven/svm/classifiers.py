from breakeven.svm.estimators.classifiers import SVC  # noqa: F401  # MOVED
from breakeven.svm.estimators.classifiers import NuSVC  # noqa: F401  # MOVED
