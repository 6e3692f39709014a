"""Boosting's cross-validated loss beside LightGBM's, on Parquet files whose last column is y.

python -m benchmarks.accuracy adult.parquet letter.parquet diamonds.parquet
"""

import sys
from pathlib import Path

import lightgbm
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, cross_val_score

import breakeven as be

MOST_EXCESS = 0.01
FOLDS = KFold(5, shuffle=True, random_state=0)


def contenders(y):
    if pd.api.types.is_numeric_dtype(y):
        ours, theirs = be.HistGradientBoostingRegressor, lightgbm.LGBMRegressor
    else:
        ours, theirs = be.HistGradientBoostingClassifier, lightgbm.LGBMClassifier
    return ours(early_stopping=False, random_state=0), theirs(verbose=-1)


def loss(model, X, y):
    scoring = "neg_log_loss" if is_classifier(model) else "neg_mean_squared_error"
    return -cross_val_score(model, X, y, scoring=scoring, cv=FOLDS, error_score="raise").mean()


def compare(path):
    X = pd.read_parquet(path)
    y = X.pop(X.columns[-1])
    ours, theirs = (loss(model, X, y) for model in contenders(y))
    excess = ours / theirs - 1
    verdict = "met" if excess <= MOST_EXCESS else "MISSED"
    print(f"{path.stem}: breakeven {ours:.6g}, LightGBM {theirs:.6g}, {excess:+.2%}, {verdict}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        compare(Path(argument))
