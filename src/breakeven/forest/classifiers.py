from breakeven.forest.estimators.classifiers import ExtraTreesClassifier  # noqa: F401  # MOVED
from breakeven.forest.estimators.classifiers import RandomForestClassifier  # noqa: F401  # MOVED
