"""Whether time and memory grow no faster than the job, from some rows to ten times as many.

The work grows tenfold for PCA and boosting, a quarter more for a forest, whose trees deepen, and a
hundredfold for an SVM. A time may exceed that by 30%, since caches hold less of more data.
The error is how far the larger fit's score falls short of the smaller's.
"""

from functools import lru_cache, partial

from sklearn.base import clone

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import DEVICE_NAMES, OURS, Case, gpu_gigabytes, has_gpu, host_gigabytes

TENTH, ALLOWANCE = "a tenth of the rows", 1.3
_BOOSTER = be.HistGradientBoostingClassifier(max_iter=25, early_stopping=False, random_state=0)
_TABLE = partial(workloads.decaying, n_cols=28)
# The model, its data, the smaller number of rows on a CPU and a GPU, and the growth of its work.
FAMILIES = {
    "PCA": (be.PCA(10), partial(workloads.decaying, n_cols=200), 100_000, 500_000, 10),
    "boosting": (_BOOSTER, _TABLE, 500_000, 3_000_000, 10),
    "forest": (be.RandomForestClassifier(16, random_state=0), _TABLE, 100_000, 1_000_000, 12.5),
    "SVC": (be.SVC(), workloads.clusters, 5000, 20_000, 100),
}


def cases():
    for device in ("cuda", "cpu")[not has_gpu() :]:
        for family in FAMILIES:
            yield case(family, device)


def case(family, device):
    model, make, *sizes, growth = FAMILIES[family]
    n_rows = sizes[device == "cuda"]
    small, large = (partial(fit, model, device, make, count) for count in (n_rows, 10 * n_rows))
    gigabytes = gpu_gigabytes if device == "cuda" else host_gigabytes

    def shortfall(found):
        X, y = make(5000, seed=1)
        reference = small().score(X, y)
        return (reference - found.score(X, y)) / abs(reference)

    return Case(
        f"{DEVICE_NAMES[device]} {family}, {10 * n_rows:,} rows",
        {OURS: large, TENTH: small},
        shortfall,
        0.005,
        lambda seconds: ALLOWANCE * growth * seconds[TENTH],
        bounds={"growth of memory": (lambda: gigabytes(large) / gigabytes(small), 1.1 * growth)},
    )


def fit(model, device, make, n_rows):
    return clone(model).set_params(device=device).fit(*_made(make, n_rows))


@lru_cache(2)
def _made(make, n_rows):
    return make(n_rows)
