"""Grow a random forest of 100 unpruned trees, save it, and load it to predict on the CPU.

Usage: python deep_forest.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification

import breakeven as be

n_rows = int(sys.argv[1]) if sys.argv[1:] else 200_000
X, y = make_classification(n_rows, 28, n_informative=12, flip_y=0.1, random_state=0)
forest = be.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)

tree = forest.estimators_[0]
print(forest.report_, f"accuracy: {forest.oob_score_:.3f}, out of bag", sep="\n")
print(f"the first tree has {tree.get_n_leaves():,} leaves, down to depth {tree.get_depth()}")

with tempfile.TemporaryDirectory() as folder, be.config(device="cpu"):
    be.save(forest, path := Path(folder, "forest.be"))
    reloaded = be.load(path).predict_proba(X[:1000])
print(f"unchanged: {np.array_equal(reloaded, forest.predict_proba(X[:1000]))}")
