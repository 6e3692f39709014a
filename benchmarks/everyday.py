"""A day's ordinary work: every estimator, on every ordinary kind of input.

`python -m benchmarks.everyday DEVICE` runs it. Its time shows what is compiled at run time.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import is_classifier

import breakeven as be

N_ROWS = 500


def numeric_inputs(folder):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 12))
    yield from (X, X.astype(np.float32), np.asfortranarray(X), X[:, ::2], X > 0)
    yield from ((3 * abs(X)).astype(dtype) for dtype in ("int8", "uint8", "int32", "int64"))
    np.save(folder / "X.npy", X)
    yield np.load(folder / "X.npy", mmap_mode="r")
    sparse = scipy.sparse.csr_array(X * (X > 1.4))
    yield from (sparse, sparse.astype(np.float32).tocsc(), sparse.astype(np.int64), sparse != 0)
    yield pd.DataFrame(X).add_prefix("x")
    frame = pd.DataFrame({"size": X[:, 0], "ratio": X[:, 1].astype("f4"), "flag": X[:, 2] > 0})
    yield from with_files(frame.assign(count=rng.poisson(3, N_ROWS)), folder / "numbers")


def mixed_inputs(folder):
    rng = np.random.default_rng(1)
    columns = {
        "size": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(size=N_ROWS)),
        "age": pd.Series(rng.integers(90, size=N_ROWS), dtype="Int16").mask(lambda age: age < 9),
        "kind": pd.Categorical(rng.choice(list("abc"), N_ROWS)),
        "postcode": [f"N{row % 260}" for row in range(N_ROWS)],
    }
    yield from with_files(pd.DataFrame(columns), folder / "mixed")


def with_files(frame, stem):
    frame.to_parquet(stem.with_suffix(".parquet"))
    frame.to_csv(stem.with_suffix(".csv"), index=False)
    yield from (frame, be.read(stem.with_suffix(".parquet")), be.read(stem.with_suffix(".csv")))


def tree_models():
    yield be.HistGradientBoostingClassifier(max_iter=3, early_stopping=True)
    yield be.HistGradientBoostingRegressor(max_iter=3, subsample=0.8)
    yield be.HistGradientBoostingRanker(max_iter=3)
    yield from (be.RandomForestClassifier(2), be.RandomForestRegressor(2))
    yield from (be.ExtraTreesClassifier(2), be.ExtraTreesRegressor(2))


def other_models():
    yield from (be.PCA(2), be.SVC(), be.NuSVC(nu=0.2), be.SVR(), be.NuSVR(), be.OneClassSVM())
    yield from (be.TruncatedSVD(2), be.LinearSVC(), be.LinearSVR())
    yield be.GridSearchCV(be.SVC(), {"C": [1, 2]}, cv=2)


def fit_and_predict(model, X):
    y = np.arange(N_ROWS) % 3 if is_classifier(model) else np.arange(N_ROWS) % 7 / 2
    is_ranker = isinstance(model, be.HistGradientBoostingRanker)
    model.fit(X, y, **({"groups": np.arange(N_ROWS) // 10} if is_ranker else {}))
    return model.transform(X) if isinstance(model, be.PCA | be.TruncatedSVD) else model.predict(X)


def run(device):
    """Return how many results are not finite."""
    results = []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        be.config(device=device),
        warnings.catch_warnings(action="ignore"),
    ):
        for X in numeric_inputs(Path(folder)):
            results += [fit_and_predict(m, X) for m in (*tree_models(), *other_models())]
        for X in mixed_inputs(Path(folder)):
            results += [fit_and_predict(model, X) for model in tree_models()]
    return sum(not np.isfinite(result).all() for result in results)


if __name__ == "__main__":
    print(run(sys.argv[1]))
