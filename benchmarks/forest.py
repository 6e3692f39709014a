"""Forests of 100 trees at their defaults. A regressor learns the class label as a number.

The error is how far accuracy or R2 on 100,000 new rows falls short of scikit-learn's.
"""

from functools import cache, lru_cache, partial

import sklearn.ensemble

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import (
    OURS,
    Case,
    Metric,
    SlowPeer,
    has_gpu,
    peak_gpu_gigabytes,
    speedup,
)

CLASSIFIER, REGRESSOR = "RandomForestClassifier", "RandomForestRegressor"
TEST_ROWS, TOLERANCE, MEMORY_LIMIT_GB = 100_000, 0.003, 16
MEDIUM, LARGE, HUGE = (100_000, 28), (1_000_000, 28), (10_000_000, 28)
# scikit-learn 1.9 takes minutes on the GPU's cases, so its scores and its seconds on 16 cores are
# recorded.
RECORDED, SKLEARN, TENTH = "scikit-learn, recorded", "scikit-learn", "a tenth of the rows"
CUML = "cuML, recorded"
ACCURACY_ON_LARGE, R2_ON_200_000 = 0.8289, 0.4829

table = lru_cache(maxsize=2)(workloads.table)


def cases():
    if has_gpu():
        yield from gpu_cases()
    for class_name, factor in ((CLASSIFIER, 5), (REGRESSOR, 5), ("ExtraTreesClassifier", 1)):
        yield cpu_fit_case(class_name, MEDIUM, factor)
    calls = {
        OURS: partial(predict, be, CLASSIFIER, MEDIUM, device="cpu"),
        SKLEARN: partial(predict, sklearn.ensemble, CLASSIFIER, MEDIUM),
    }
    error = partial(shortfall, lambda: score(fitted(sklearn.ensemble, CLASSIFIER, MEDIUM)))
    yield Case(f"CPU predict_proba, table{MEDIUM}", calls, error, TOLERANCE, speedup(2))


def gpu_cases():
    def case(name, calls, expected_score, target, **options):
        error = partial(shortfall, lambda: expected_score)
        return Case(f"GPU {name}", calls, error, TOLERANCE, target, **options)

    fit_large = partial(fit, be, CLASSIFIER, LARGE, device="cuda")
    name = f"fit, {CLASSIFIER}, table{LARGE}"
    yield case(name, {OURS: fit_large}, ACCURACY_ON_LARGE, 1.0, recorded={CUML: 23.3, RECORDED: 97})

    name = f"predict_proba, table{LARGE}"
    calls = {OURS: partial(predict, be, CLASSIFIER, LARGE, device="cuda")}
    yield case(name, calls, ACCURACY_ON_LARGE, 0.08, recorded={RECORDED: 4.7})

    name = f"fit, {REGRESSOR}, table(200000, 28)"
    calls = {OURS: partial(fit, be, REGRESSOR, (200_000, 28), device="cuda")}
    yield case(name, calls, R2_ON_200_000, 0.6, recorded={CUML: 2.45, RECORDED: 60})

    name = f"fit, {CLASSIFIER}, table{HUGE}, {MEMORY_LIMIT_GB} GB"
    calls = {OURS: fit_huge, TENTH: fit_large}
    memory = {"GPU memory, GB": Metric(partial(peak_gpu_gigabytes, fit_huge), MEMORY_LIMIT_GB)}
    yield case(name, calls, ACCURACY_ON_LARGE, lambda seconds: 13 * seconds[TENTH], metrics=memory)


def cpu_fit_case(class_name, shape, factor):
    """Make a case whose target is to be `factor` times as fast as scikit-learn."""
    key = f"{class_name}, table{shape}"
    peer = SlowPeer(key, partial(fitted, sklearn.ensemble, class_name, shape), score)
    name = f"CPU fit, {key}"
    calls = {OURS: partial(fit, be, class_name, shape, device="cpu")}
    error, target = partial(shortfall, peer.summary), speedup(factor, over=SKLEARN)
    return Case(name, calls, error, TOLERANCE, target, slow_peers={SKLEARN: peer})


def fit(library, class_name, shape, **options):
    return getattr(library, class_name)(random_state=0, n_jobs=-1, **options).fit(*table(*shape))


fitted = cache(fit)


def fit_huge():
    with be.config(gpu_memory_limit=f"{MEMORY_LIMIT_GB}GB"):
        return fit(be, CLASSIFIER, HUGE, device="cuda")


def predict(library, class_name, shape, **options):
    model = fitted(library, class_name, shape, **options)
    model.predict_proba(table(*shape)[0])
    return model


def score(model):
    return model.score(*workloads.table(TEST_ROWS, model.n_features_in_, seed=1))


def shortfall(get_expected_score, model):
    return get_expected_score() - score(model)
