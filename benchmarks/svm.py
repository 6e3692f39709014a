"""An RBF `SVC.fit` on `clusters`, with gamma = 1/156.

The error is the accuracy on 5,000 new rows, as its distance from LIBSVM's.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial

import sklearn.svm

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, SlowPeer, gpu_gigabytes, has_gpu

GAMMA, TEST_ROWS, TOLERANCE = 1 / 156, 5000, 0.001
# ThunderSVM (5c6a056) on an H200. It has no wheel for a current CUDA.
THUNDER = "ThunderSVM, recorded"
ACCURACY_AT_36_000, BINARY_ACCURACY_AT_200_000 = 0.9106, 0.9586
MEMORY_LIMIT_GB = 8

clusters = cache(workloads.clusters)
_two_threads = ThreadPoolExecutor(2)


def cases():
    if has_gpu():
        one = partial(fit, be.SVC, 36_000, C=10, device="cuda")
        error = partial(shortfall, lambda: ACCURACY_AT_36_000)
        name = "GPU fit, clusters(36_000), C=10"
        yield Case(name, {OURS: one}, error, TOLERANCE, lambda _: 0.2, recorded={THUNDER: 3.6})
        yield Case(
            "GPU, two such fits from two threads",
            {OURS: partial(twice_at_once, one), "one fit": one, "two processes": in_two_processes},
            error,
            TOLERANCE,
            lambda seconds: 1.5 * seconds["one fit"],
        )
        yield Case(
            f"GPU fit, clusters(200_000), binary, C=1, {MEMORY_LIMIT_GB} GB",
            {OURS: fit_large},
            partial(shortfall, lambda: BINARY_ACCURACY_AT_200_000),
            TOLERANCE,
            lambda _: 1.5,
            bounds={"GPU memory, GB": (partial(gpu_gigabytes, fit_large), MEMORY_LIMIT_GB)},
            recorded={THUNDER: 4.4},
        )
    theirs = SlowPeer(
        "SVC, clusters(12_000)", partial(fit, sklearn.svm.SVC, 12_000, C=10), accuracy
    )
    yield Case(
        "CPU fit, clusters(12_000), C=10",
        {OURS: partial(fit, be.SVC, 12_000, C=10, device="cpu")},
        partial(shortfall, theirs.summary),
        TOLERANCE,
        lambda seconds: seconds["scikit-learn"] / 5,
        slow={"scikit-learn": theirs},
    )


def fit(kind, n_rows, **parameters):
    return kind(gamma=GAMMA, **parameters).fit(*clusters(n_rows))


def twice_at_once(call):
    return [future.result() for future in [_two_threads.submit(call) for _ in range(2)]][-1]


def in_two_processes():
    for future in [process.submit(fit_and_forget) for process in _processes()]:
        future.result()


@cache
def _processes():
    return [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(2)]


def fit_and_forget():
    """Sending the model back would be no part of the fit."""
    fit(be.SVC, 36_000, C=10, device="cuda")


def fit_large():
    X, y = clusters(200_000)
    with be.config(gpu_memory_limit=f"{MEMORY_LIMIT_GB}GB"):
        return be.SVC(gamma=GAMMA, device="cuda").fit(X, y % 2)


@cache
def accuracy(model):
    X, y = clusters(TEST_ROWS, seed=1)
    return model.score(X, y % len(model.classes_))


def shortfall(expected, model):
    return abs(accuracy(model) - expected())
