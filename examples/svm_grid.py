"""Tune an SVM over 25 candidates and 5 folds. The 125 fits run as one batch.

Usage: python svm_grid.py [ROWS]
"""

import sys

from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be

n_rows = int(sys.argv[1]) if sys.argv[1:] else 10_000
X, y = make_classification(n_rows, 40, n_informative=10, n_classes=5, class_sep=2, random_state=0)

grid = {"svc__C": [1, 3, 10, 30, 100], "svc__gamma": [0.003, 0.006, 0.0125, 0.025, 0.05]}
search = be.GridSearchCV(make_pipeline(StandardScaler(), be.SVC()), grid).fit(X, y)

print(search.report_, search.best_params_, f"accuracy: {search.best_score_:.3f}", sep="\n")
