"""Print a hash of the trees and leaves of some fits, which every platform must share.

The data needs only integer draws and single arithmetic operations, which are exact everywhere.
"""

import hashlib

import numpy as np

import breakeven as be

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(1000, size=(30_000, 8)) / 7
X[:, 0], X[:, 1] = RANDOM.integers(9, size=len(X)), RANDOM.integers(400, size=len(X))
Y = X[:, 0] % 3 * 40 + X[:, 1] % 7 * 9 + X[:, 2] * X[:, 3] / 99 + RANDOM.integers(50, size=len(X))
X[::17, 2] = np.nan
CLASSES = np.digitize(Y, [110, 170])
WEIGHTS = 1 + np.arange(len(X)) // 50 % 7 / 3
COMMON = {"categorical_features": [0, 1], "random_state": 0, "device": "cpu"}
BOOSTING = {"max_iter": 8, "subsample": 0.8, "max_features": 0.7, **COMMON}
FITS = {
    "softmax": (be.HistGradientBoostingClassifier(**BOOSTING), CLASSES),
    "logistic": (be.HistGradientBoostingClassifier(**BOOSTING), CLASSES > 1),
    "tweedie": (be.HistGradientBoostingRegressor("tweedie", **BOOSTING), Y),
    "quantile": (be.HistGradientBoostingRegressor("quantile", quantile=0.9, **BOOSTING), Y),
    "cox": (be.HistGradientBoostingRegressor("cox", **BOOSTING), np.where(CLASSES, Y, -Y - 1)),
    "dart": (be.HistGradientBoostingRegressor(boosting_type="dart", **BOOSTING), Y),
    "vectors": (
        be.HistGradientBoostingClassifier(multi_strategy="multi_output_tree", **BOOSTING),
        CLASSES,
    ),
    "ranker": (be.HistGradientBoostingRanker(**BOOSTING), CLASSES),
    "forest": (be.RandomForestClassifier(3, criterion="entropy", **COMMON), CLASSES),
    "extra trees": (be.ExtraTreesRegressor(3, **COMMON), Y),
}

if __name__ == "__main__":
    for name, (model, y) in FITS.items():
        groups = {"groups": np.arange(len(X)) // 50} if name == "ranker" else {}
        trees = model.fit(X, y, sample_weight=WEIGHTS, **groups)._ensemble
        parts = trees.baseline, trees.columns, trees.thresholds, trees.values, model.apply(X)
        print(name, hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest())
