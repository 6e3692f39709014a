"""Check that an RBF SVC agrees with scikit-learn's on real data, on each device.

python -m benchmarks.agreement letter.parquet heart_scale

The label is a Parquet file's last column, and a LIBSVM file's first. Models learn from 80% of the
shuffled rows, and predict all of them.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import sklearn.svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import train_test_split

import breakeven as be
from benchmarks.harness import available_devices, timed

MIN_AGREEMENT, MAX_OBJECTIVE_ERROR = 0.999, 1e-4


def dual_objectives(model):
    """Yield the dual objective of each pair of classes, computed in float64."""
    by_class = np.split(np.arange(len(model.support_)), np.cumsum(model.n_support_)[:-1])
    for i, j in combinations(range(len(by_class)), 2):
        first, second = by_class[i], by_class[j]
        c = np.concatenate([model.dual_coef_[j - 1, first], model.dual_coef_[i, second]])
        vectors = model.support_vectors_[np.concatenate([first, second])]
        yield c @ rbf_kernel(vectors, gamma=model.gamma) @ c / 2 - np.abs(c).sum()


def compare(path, C):
    table = be.read(path)
    label = table.columns[-1 if path.suffix == ".parquet" else 0]
    X = table.drop(label).to_numpy().astype(float)
    X_train, _, y, _ = train_test_split(X, table[label], test_size=0.2, random_state=0)
    params = {"C": C, "gamma": 1 / (X_train.shape[1] * X_train.var())}
    theirs, their_seconds = timed(sklearn.svm.SVC(**params).fit, X_train, y)
    predictions, expected = theirs.predict(X), np.array(list(dual_objectives(theirs)))
    for device in available_devices():
        warm = be.SVC(device=device, **params).fit(X_train, y)
        ours, seconds = timed(warm.fit, X_train, y)
        agreement = (ours.predict(X) == predictions).mean()
        error = np.abs(list(dual_objectives(ours)) / expected - 1).max()
        is_met = agreement >= MIN_AGREEMENT and error <= MAX_OBJECTIVE_ERROR
        print(
            f"{path.stem}, C={C}, {device}: {agreement:.3%} equal, objective within {error:.1e}, "
            f"{seconds:.3g} s against {their_seconds:.3g} s, {'met' if is_met else 'MISSED'}"
        )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        for C in (1, 1000):
            compare(Path(argument), C)
