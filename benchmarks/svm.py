"""An RBF `SVC.fit` on `clusters`, with gamma = 1/156.

The error is the difference from LIBSVM's accuracy on 5,000 new rows.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial

import sklearn.svm

import breakeven as be
from benchmarks import workloads
from benchmarks.harness import OURS, Case, Metric, SlowPeer, has_gpu, peak_gpu_gigabytes, speedup

GAMMA, TEST_ROWS, TOLERANCE = 1 / 156, 5000, 0.001
# ThunderSVM has no wheel for a current CUDA, so its times (at 5c6a056, on an H200) are recorded.
THUNDERSVM, CUML = "ThunderSVM, recorded", "cuML, recorded"
# These are the reference accuracies on 36,000 rows, and on 200,000 rows of two classes.
ACCURACY, BINARY_ACCURACY = 0.9106, 0.9586
MEMORY_LIMIT_GB = 8

clusters = cache(workloads.clusters)
_two_threads = ThreadPoolExecutor(2)


def cases():
    if has_gpu():
        yield from gpu_cases()
    theirs = partial(fit, sklearn.svm.SVC, 12_000, C=10)
    peer = SlowPeer("SVC, clusters(12_000)", theirs, accuracy)
    name = "CPU fit, clusters(12_000), C=10"
    calls = {OURS: partial(fit, be.SVC, 12_000, C=10, device="cpu")}
    error = partial(accuracy_error, peer.summary)
    yield Case(name, calls, error, TOLERANCE, speedup(5), slow_peers={"scikit-learn": peer})


def gpu_cases():
    name, error = "GPU fit, clusters(36_000), C=10", partial(accuracy_error, lambda: ACCURACY)
    recorded = {CUML: 1.77, THUNDERSVM: 3.6}
    yield Case(name, {OURS: fit_medium}, error, TOLERANCE, 0.2, recorded=recorded)

    calls = {OURS: fit_in_two_threads, "one fit": fit_medium, "two processes": fit_in_two_processes}
    yield Case("GPU, two such fits from two threads", calls, error, TOLERANCE)

    yield Case(
        f"GPU fit, clusters(200_000), binary, C=1, {MEMORY_LIMIT_GB} GB",
        {OURS: fit_large},
        partial(accuracy_error, lambda: BINARY_ACCURACY),
        TOLERANCE,
        target=1.5,
        metrics={"GPU memory, GB": Metric(partial(peak_gpu_gigabytes, fit_large), MEMORY_LIMIT_GB)},
        recorded={CUML: 0.93, THUNDERSVM: 4.4},
    )


def fit(cls, n_rows, **params):
    return cls(gamma=GAMMA, **params).fit(*clusters(n_rows))


def fit_medium():
    return fit(be.SVC, 36_000, C=10, device="cuda")


def fit_in_two_threads():
    futures = [_two_threads.submit(fit_medium) for _ in range(2)]
    return [future.result() for future in futures][-1]


def fit_in_two_processes():
    for future in [process.submit(fit_and_discard) for process in _two_processes()]:
        future.result()


@cache
def _two_processes():
    return [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(2)]


def fit_and_discard():
    """Fit in a child process without sending the model back, which is no part of the fit."""
    fit_medium()


def fit_large():
    X, y = clusters(200_000)
    with be.config(gpu_memory_limit=f"{MEMORY_LIMIT_GB}GB"):
        return be.SVC(gamma=GAMMA, device="cuda").fit(X, y % 2)


@cache
def accuracy(model):
    X, y = clusters(TEST_ROWS, seed=1)
    return model.score(X, y % len(model.classes_))


def accuracy_error(get_expected, model):
    return abs(accuracy(model) - get_expected())
