"""Fit gradient boosting on few rows and then on many. Each fit runs on the faster device.

Usage: python boosting.py [ROWS]
"""

import sys

from sklearn.datasets import make_classification

import breakeven as be

n_rows = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
X, y = make_classification(n_rows + 2000, 28, n_informative=12, random_state=0)
model = be.HistGradientBoostingClassifier(random_state=0)

for size in (min(n_rows // 2, 5000), n_rows):
    print(f"{size:,} rows", be.explain(model, X[:size], y[:size]), sep="\n")
    model.fit(X[:size], y[:size])
    print(model.report_, f"accuracy: {model.score(X[n_rows:], y[n_rows:]):.3f}\n", sep="\n")
