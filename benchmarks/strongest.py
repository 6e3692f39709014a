"""GPU cases beside the strongest peers, in the configurations that suit those best.

A booster's error is its log loss on new rows, as a fraction above XGBoost's on the same GPU. A
fitted SVM's is the largest violation of the optimality conditions on some training rows. A
prediction's is its largest difference from that of the model exported to LightGBM or scikit-learn,
or from a plain float64 evaluation.
"""

from functools import cache, lru_cache, partial

import lightgbm
import numpy as np
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

import breakeven as be
from benchmarks import workloads
from benchmarks.boosting import falcata, fit_fastest, has_xgboost_cuda, xgboost_cuda
from benchmarks.harness import OURS, Case, SlowPeer, has_gpu, speedup

TEST_ROWS, CHECKED_ROWS, TOLERANCE, GAMMA = 20_000, 500, 0.01, 1 / 156
LARGE, WIDE, MANY_CLASSES = (1_000_000, 28), (400_000, 2000), (60_000, 784, 10)
# Each of many classes has few rows in a deep leaf, so the loss then depends on the regularisation.
XGBOOST_PENALTIES = {"l2_regularization": 1, "min_child_weight": 1, "min_samples_leaf": 1}
XGBOOST, CUML = "XGBoost, GPU", "cuML, recorded"


def cases():
    if not (has_gpu() and has_xgboost_cuda()):
        return
    yield fit_case(LARGE, 8, None, 0.065, is_resident=True)
    yield fit_case(LARGE, 8, None, speedup(1), recorded={"CatBoost, recorded": 1.49})
    yield fit_case(LARGE, 10, 1023, 0.13, recorded=falcata(0.214, 0.21))
    yield fit_case(WIDE, None, 31, 0.5, recorded=falcata(0.91, 2.91))
    yield fit_case(WIDE, 10, 1023, 1.3, recorded=falcata(2.03, 2.91))
    yield fit_case(MANY_CLASSES, 8, None, speedup(4), is_resident=True)
    yield prediction_case(100, 6, 0.0008, 0.0012)
    yield prediction_case(1000, 8, 0.006, 0.0128)
    yield forest_prediction_case(LARGE, None, speedup(1), recorded={CUML: 0.0166})
    yield forest_prediction_case((116_000, 74), 8, 0.0007)
    yield from svm_cases(200_000, (0.3, 0.004), (0.93, 0.0059))
    yield from svm_cases(1_000_000, (3, 0.01), (11.9, 0.0145))


@lru_cache(maxsize=1)
def table(shape, is_resident):
    arrays = workloads.table(*shape, seed=5)
    return [be.to_device(array, "cuda") for array in arrays] if is_resident else arrays


def booster(depth, n_leaves, n_rounds=100):
    limits = {"max_iter": n_rounds, "max_depth": depth, "max_leaf_nodes": n_leaves}
    return be.HistGradientBoostingClassifier(
        **limits, early_stopping=False, random_state=0, device="cuda"
    )


def fit_case(shape, depth, n_leaves, target, is_resident=False, **options):
    def loss(model):
        X, y = workloads.table(TEST_ROWS, *shape[1:], seed=1)
        return log_loss(y, model.predict_proba(X))

    theirs = xgboost_cuda(n_leaves or 2**depth)
    if depth:
        theirs.set_params(max_depth=depth)
    limits = [f"depth {depth}"] * bool(depth) + [f"{n_leaves} leaves"] * bool(n_leaves)
    name = ", ".join([f"GPU fit, table{shape}", *limits, *["resident"] * is_resident])
    data, penalties = partial(table, shape, is_resident), XGBOOST_PENALTIES if shape[2:] else {}
    peer = SlowPeer(
        name, lambda: fit_fastest(theirs, *data()), loss, partial(warm_up, theirs, data)
    )
    return Case(
        name,
        {OURS: lambda: booster(depth, n_leaves).set_params(**penalties).fit(*data())},
        lambda model: loss(model) / peer.summary() - 1,
        TOLERANCE,
        target,
        slow_peers={XGBOOST: peer},
        **options,
    )


def warm_up(model, data):
    fit_fastest(clone(model).set_params(n_estimators=1), *data())


def prediction_case(n_rounds, depth, target, recorded):
    model = cache(lambda: booster(depth, None, n_rounds).fit(*table(LARGE, True)))

    def error(found):
        X = be.to_host(table(LARGE, True)[0][:CHECKED_ROWS])
        expected = lightgbm.Booster(model_str=model().to_lightgbm()).predict(X)
        return abs(be.to_host(found[:CHECKED_ROWS])[:, 1] - expected).max()

    name = f"GPU predict, table{LARGE}, resident, {n_rounds} trees of depth {depth}"
    calls = {OURS: lambda: model().predict_proba(table(LARGE, True)[0])}
    return Case(name, calls, error, 1e-9, target, recorded={"nvForest, recorded": recorded})


def forest_prediction_case(shape, depth, target, **options):
    forest = be.RandomForestClassifier(max_depth=depth, random_state=0, device="cuda")
    model = cache(lambda: forest.fit(*table(shape, True)))

    def error(found):
        X = be.to_host(table(shape, True)[0][:CHECKED_ROWS])
        return abs(be.to_host(found[:CHECKED_ROWS]) - model().to_sklearn().predict_proba(X)).max()

    name = f"GPU predict, RandomForestClassifier, table{shape}, resident"
    name += f", depth {depth}" if depth else ""
    calls = {OURS: lambda: model().predict_proba(table(shape, True)[0])}
    return Case(name, calls, error, 1e-6, target, **options)


def svm_cases(n_rows, targets, recorded):
    model, data = (
        be.SVC(gamma=GAMMA, device="cuda"),
        cache(partial(workloads.clusters, n_rows, seed=5)),
    )
    queries = workloads.clusters(5000, seed=1)[0]

    def decide(X):
        kernel = rbf_kernel(X[:CHECKED_ROWS].astype(float), model.support_vectors_, gamma=GAMMA)
        return kernel @ model.dual_coef_[0] + model.intercept_

    def violation(model):
        (X, y), alpha = data(), np.zeros(n_rows)
        alpha[model.support_] = abs(model.dual_coef_[0])
        slack = 1 - decide(X) * (2 * (y[:CHECKED_ROWS] % 2) - 1)
        return np.r_[slack[alpha[:CHECKED_ROWS] < model.C], -slack[alpha[:CHECKED_ROWS] > 0]].max()

    name = f"binary SVC, clusters({n_rows})"
    calls = {OURS: lambda: model.fit(data()[0], data()[1] % 2)}
    yield Case(
        f"GPU fit, {name}",
        calls,
        violation,
        2 * model.tol,
        targets[0],
        recorded={CUML: recorded[0]},
    )
    yield Case(
        f"GPU predict, {name}, 5,000 rows",
        {OURS: partial(model.decision_function, queries)},
        lambda found: abs(found[:CHECKED_ROWS] - decide(queries)).max(),
        model.tol / 10,
        targets[1],
        recorded={CUML: recorded[1]},
    )
