"""Cross-validate our tree models and their peers on Parquet files whose last column is the target.

python -m benchmarks.accuracy adult.parquet letter.parquet diamonds.parquet
"""

import sys
from pathlib import Path

import lightgbm
import pandas as pd
import sklearn.ensemble
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, cross_val_score

import breakeven as be

MAX_EXCESS_LOSS, MAX_SHORTFALL = 0.01, 0.003
FOLDS = KFold(5, shuffle=True, random_state=0)


def boosters(y):
    if pd.api.types.is_numeric_dtype(y):
        ours, theirs = be.HistGradientBoostingRegressor, lightgbm.LGBMRegressor
    else:
        ours, theirs = be.HistGradientBoostingClassifier, lightgbm.LGBMClassifier
    return ours(early_stopping=False, random_state=0), theirs(verbose=-1)


def cross_validated_loss(model, X, y):
    scoring = "neg_log_loss" if is_classifier(model) else "neg_mean_squared_error"
    return -cross_val_score(model, X, y, scoring=scoring, cv=FOLDS, error_score="raise").mean()


def forest_score(cls, X, y):
    return cross_val_score(cls(random_state=0, n_jobs=-1), X, y, cv=FOLDS).mean()


def compare_boosters(name, X, y):
    ours, theirs = (cross_validated_loss(model, X, y) for model in boosters(y))
    excess = ours / theirs - 1
    status = "met" if excess <= MAX_EXCESS_LOSS else "MISSED"
    print(f"{name}, boosting: breakeven {ours:.6g}, LightGBM {theirs:.6g}, {excess:+.2%}, {status}")


def compare_forests(name, X, y):
    """Compare accuracy or R2. scikit-learn gets categories as codes, with NaN for missing ones."""
    coded = X.apply(lambda c: c.cat.codes.where(c.notna()) if c.dtype == "category" else c)
    task = "Regressor" if pd.api.types.is_numeric_dtype(y) else "Classifier"
    for class_name in (f"RandomForest{task}", f"ExtraTrees{task}"):
        ours = forest_score(getattr(be, class_name), X, y)
        theirs = forest_score(getattr(sklearn.ensemble, class_name), coded, y)
        status = "met" if theirs - ours <= MAX_SHORTFALL else "MISSED"
        print(f"{name}, {class_name}: breakeven {ours:.4f}, scikit-learn {theirs:.4f}, {status}")


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        X = pd.read_parquet(path)
        y = X.pop(X.columns[-1])
        compare_boosters(path.stem, X, y)
        compare_forests(path.stem, X, y)
