"""How time and memory grow when the rows grow tenfold.

The work grows tenfold for PCA and boosting, a quarter more for a forest, whose trees deepen, and a
hundredfold for an SVM. A time may exceed that by 30%, since caches hold less of more data.
The error is how far the larger fit's score falls short of the smaller's.
"""

from functools import lru_cache, partial

from sklearn.base import clone

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import (
    DEVICE_NAMES,
    OURS,
    Case,
    Metric,
    available_devices,
    peak_gpu_gigabytes,
    peak_host_gigabytes,
)

TENTH, ALLOWANCE = "a tenth of the rows", 1.3
_BOOSTER = be.HistGradientBoostingClassifier(max_iter=25, early_stopping=False, random_state=0)
_TABLE = partial(workloads.decaying, n_cols=28)
# Each has a model, its data, the smaller number of rows on the CPU and on a GPU, and the factor by
# which its work grows.
FAMILIES = {
    "PCA": (be.PCA(10), partial(workloads.decaying, n_cols=200), 100_000, 500_000, 10),
    "boosting": (_BOOSTER, _TABLE, 500_000, 3_000_000, 10),
    "forest": (be.RandomForestClassifier(16, random_state=0), _TABLE, 100_000, 1_000_000, 12.5),
    "SVC": (be.SVC(), workloads.clusters, 5000, 20_000, 100),
}


def cases():
    for device in available_devices():
        for family in FAMILIES:
            yield growth_case(family, device)


def growth_case(family, device):
    model, workload, *sizes, growth = FAMILIES[family]
    n_rows = sizes[device == "cuda"]
    small, large = (partial(fit, model, device, workload, count) for count in (n_rows, 10 * n_rows))
    peak = peak_gpu_gigabytes if device == "cuda" else peak_host_gigabytes

    def shortfall(large_model):
        X, y = workload(5000, seed=1)
        reference = small().score(X, y)
        return (reference - large_model.score(X, y)) / abs(reference)

    return Case(
        f"{DEVICE_NAMES[device]} {family}, {10 * n_rows:,} rows",
        {OURS: large, TENTH: small},
        shortfall,
        tolerance=0.005,
        target=lambda seconds: ALLOWANCE * growth * seconds[TENTH],
        metrics={"growth of memory": Metric(lambda: peak(large) / peak(small), 1.1 * growth)},
    )


def fit(model, device, workload, n_rows):
    return clone(model).set_params(device=device).fit(*_generate(workload, n_rows))


@lru_cache(2)
def _generate(workload, n_rows):
    return workload(n_rows)
