"""Forests of 100 trees at their defaults. A regressor's target is the label.

The error is how far accuracy or R2 on 100,000 new rows falls short of scikit-learn's.
"""

from functools import cache, lru_cache, partial

import sklearn.ensemble

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import DEVICE_NAMES, OURS, Case, SlowPeer, gpu_gigabytes, has_gpu

CLASSIFIER, REGRESSOR = "RandomForestClassifier", "RandomForestRegressor"
TEST_ROWS, TOLERANCE, MEMORY_LIMIT_GB = 100_000, 0.003, 16
MEDIUM, LARGE, HUGE, WIDE = (100_000, 28), (1_000_000, 28), (10_000_000, 28), (195_000, 128)
# scikit-learn 1.9 takes minutes on these, so its seconds on 16 cores and its scores are recorded.
RECORDED = "scikit-learn, recorded"
ACCURACY_ON_LARGE, R2_ON_200_000 = 0.8289, 0.4829

table = lru_cache(maxsize=2)(workloads.table)


def cases():
    if has_gpu():
        yield from gpu_cases()
    for kind, lead in ((CLASSIFIER, 5), (REGRESSOR, 5), ("ExtraTreesClassifier", 1)):
        yield beside_scikit_learn("cpu", kind, MEDIUM, lead)
    ours = partial(predict, be, CLASSIFIER, MEDIUM, device="cpu")
    yield Case(
        f"CPU predict_proba, table{MEDIUM}",
        {OURS: ours, "scikit-learn": partial(predict, sklearn.ensemble, CLASSIFIER, MEDIUM)},
        partial(shortfall, lambda: score(fitted(sklearn.ensemble, CLASSIFIER, MEDIUM))),
        TOLERANCE,
        lambda seconds: seconds["scikit-learn"] / 2,
    )


def gpu_cases():
    def case(name, calls, expected, target, **options):
        error = partial(shortfall, lambda: expected)
        return Case(f"GPU {name}", calls, error, TOLERANCE, target, **options)

    large = partial(fit, be, CLASSIFIER, LARGE, device="cuda")
    name, calls = f"fit, {CLASSIFIER}, table{LARGE}", {OURS: large}
    yield case(name, calls, ACCURACY_ON_LARGE, lambda _: 1.0, recorded={RECORDED: 97})
    name = f"predict_proba, table{LARGE}"
    calls = {OURS: partial(predict, be, CLASSIFIER, LARGE, device="cuda")}
    yield case(name, calls, ACCURACY_ON_LARGE, lambda _: 0.08, recorded={RECORDED: 4.7})
    name = f"fit, {REGRESSOR}, table(200000, 28)"
    calls = {OURS: partial(fit, be, REGRESSOR, (200_000, 28), device="cuda")}
    yield case(name, calls, R2_ON_200_000, lambda _: 0.6, recorded={RECORDED: 60})
    yield case(
        f"fit, {CLASSIFIER}, table{HUGE}, {MEMORY_LIMIT_GB} GB",
        {OURS: fit_huge, "a tenth of the rows": large},
        ACCURACY_ON_LARGE,
        lambda seconds: 13 * seconds["a tenth of the rows"],
        bounds={"GPU memory, GB": (partial(gpu_gigabytes, fit_huge), MEMORY_LIMIT_GB)},
    )
    # As NVIDIA reports it, on other data of this shape.
    yield beside_scikit_learn("cuda", CLASSIFIER, WIDE, 1, recorded={"cuML, RTX PRO 6000": 0.40})


def beside_scikit_learn(device, kind, shape, lead, **options):
    name = f"{kind}, table{shape}"
    theirs = SlowPeer(name, partial(fitted, sklearn.ensemble, kind, shape), score)
    return Case(
        f"{DEVICE_NAMES[device]} fit, {name}",
        {OURS: partial(fit, be, kind, shape, device=device)},
        partial(shortfall, theirs.summary),
        TOLERANCE,
        lambda seconds: seconds["scikit-learn"] / lead,
        slow={"scikit-learn": theirs},
        **options,
    )


def fit(library, kind, shape, **options):
    return getattr(library, kind)(random_state=0, n_jobs=-1, **options).fit(*table(*shape))


fitted = cache(fit)


def fit_huge():
    with be.config(gpu_memory_limit=f"{MEMORY_LIMIT_GB}GB"):
        return fit(be, CLASSIFIER, HUGE, device="cuda")


def predict(library, kind, shape, **options):
    model = fitted(library, kind, shape, **options)
    model.predict_proba(table(*shape)[0])
    return model


def score(model):
    return model.score(*workloads.table(TEST_ROWS, model.n_features_in_, seed=1))


def shortfall(expected, model):
    return expected() - score(model)
