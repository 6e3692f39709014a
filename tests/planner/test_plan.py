"""The contents of `explain`'s plans and of `report_`."""

import math
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be
from breakeven.planner.cards import CATALOGUE
from tests.oracles import with_spectrum

Booster = be.HistGradientBoostingClassifier
ESTIMATORS = [
    be.PCA(2),
    be.PCA(),
    Booster(max_iter=3),
    be.HistGradientBoostingRegressor(max_iter=3),
    *(cls(3) for cls in (be.RandomForestClassifier, be.RandomForestRegressor)),
    *(cls(3) for cls in (be.ExtraTreesClassifier, be.ExtraTreesRegressor)),
    *(cls() for cls in (be.SVC, be.NuSVC, be.SVR, be.NuSVR, be.OneClassSVM)),
]
SEARCHES = [
    be.GridSearchCV(be.SVC(), {"C": [1, 10], "gamma": [0.1, 1]}, cv=2),
    be.RandomizedSearchCV(
        Booster(max_iter=2),
        {"max_depth": [1, 2, 3]},
        n_iter=2,
        cv=2,
        random_state=np.random.RandomState(0),
    ),
]
X = with_spectrum(120, 6)
Y = np.arange(len(X)) % 3


def name_of(model):
    return type(model).__name__


@pytest.mark.usefixtures("cold_gpu")
@pytest.mark.parametrize("model", ESTIMATORS + SEARCHES, ids=name_of)
def test_the_choice_changes_at_the_break_even_rows(model):
    def devices_around(n_rows):
        margin = 2 * (model in SEARCHES)  # The sizes of folds are rounded.
        sizes = n_rows - 1 - margin, n_rows + margin
        return [be.explain(model, (size, 40), range(3)).device for size in sizes]

    cold = be.explain(model, (5000, 40), range(3))
    assert devices_around(cold.break_even_rows) == ["cpu", "cuda"]
    be.warm_up()
    warm = be.explain(model, (5000, 40), range(3))
    assert warm.break_even_rows == cold.warm_break_even_rows < cold.break_even_rows
    if warm.break_even_rows > 1:
        assert devices_around(warm.break_even_rows) == ["cpu", "cuda"]


@pytest.mark.usefixtures("cold_gpu")
@pytest.mark.parametrize("model", ESTIMATORS + SEARCHES, ids=name_of)
def test_data_and_its_shape_give_the_same_plan(model):
    plan = be.explain(model, X.astype(np.float32), Y)
    assert plan.phases == be.explain(model, X.shape, range(3), dtype="float32").phases
    assert all(0 < size < 1e9 for size in plan.memory.values())


@pytest.mark.parametrize("model", ESTIMATORS + SEARCHES, ids=name_of)
def test_a_report_has_predicted_and_measured_phases(model, device):
    model = clone(model).set_params(device=device)
    plan = be.explain(model, X, Y)
    report = model.fit(X, Y).report_
    assert set(report.phases) <= set(report.predicted)
    assert set(report.phases) <= set(plan.phases[device])
    if not hasattr(model, "cv"):
        assert report.predicted == pytest.approx(plan.phases[device])
    assert repr(report).splitlines()[1].split() == ["measured", "predicted"]
    assert pickle.loads(pickle.dumps(model)).report_ == report


def test_a_report_has_phases_and_bytes_moved(device):
    X = with_spectrum(2000, 10)
    report = be.PCA(2, device=device).fit(X).report_
    assert {"load", "solve"} <= set(report.phases)
    assert 0 < sum(report.phases.values()) <= report.seconds
    assert report.bytes_moved == pytest.approx(X.nbytes * (device == "cuda"), rel=0.05)
    assert f"Ran on {device}" in repr(report)
    assert "start-up" in repr(report)
    assert "<td>solve</td>" in report._repr_html_()


@pytest.mark.usefixtures("cold_gpu")
@pytest.mark.parametrize("model", ESTIMATORS, ids=name_of)
def test_predictions_are_planned_too(model):
    model, method = clone(model).fit(X, Y), "transform" if hasattr(model, "whiten") else "predict"
    be.warm_up()
    few, many = (be.explain(model, (n, 6), method=method) for n in (10, 10**8))
    assert few.device == "cpu"
    assert many.phases["cpu"][method] > 100 * few.phases["cpu"][method]
    assert be.explain(model, X, method=method).phases["cuda"][method] > 0
    with pytest.raises(ValueError, match="7 columns, and the model takes 6"):
        be.explain(model, (10, 7), method=method)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (Booster(), {"max_iter": 1000}),
        (Booster(), {"max_leaf_nodes": 255}),
        (be.RandomForestRegressor(max_depth=4), {"max_depth": None}),
        (be.RandomForestClassifier(), {"max_features": None}),
        (be.RandomForestClassifier(max_samples=0.1), {"max_samples": None}),
        (be.SVC(), {"probability": True}),
        (be.SVC(max_iter=10), {"max_iter": -1}),
        (Booster(max_iter=10_000), {"learning_rate": 0.01}),
        (be.PCA(2), {"n_components": None}),
        (SEARCHES[0], {"cv": 10}),
        (SEARCHES[0], {"cv": GroupKFold(10)}),
        (SEARCHES[0], {"cv": ShuffleSplit(2, test_size=0.3)}),
        (SEARCHES[1], {"n_iter": 3}),
    ],
)
def test_more_work_takes_longer(model, params):
    less = be.explain(model, (50_000, 1000), gpu="T4").seconds
    more = be.explain(clone(model).set_params(**params), (50_000, 1000), gpu="T4").seconds
    assert more["cpu"] > less["cpu"] and more["cuda"] > less["cuda"]


@pytest.mark.parametrize(
    "model", [Booster(max_iter=1), ESTIMATORS[4], be.SVC(), be.PCA(2)], ids=name_of
)
def test_predicted_memory_is_near_the_peak(model, emulated_card):
    X = np.random.default_rng(0).normal(size=(1500 if hasattr(model, "C") else 6000, 40))
    model = clone(model).set_params(device="cuda")
    expected = be.explain(model, X).memory["cuda"]
    model.fit(X, X[:, 0] > 0)
    assert 0.5 < expected / emulated_card.heap.peak < 2


@pytest.mark.usefixtures("cold_gpu")
def test_the_bottleneck_is_named():
    assert "is start-up" in be.explain(be.PCA(2), (100, 5)).bottleneck
    assert "uploading, set by the bus" in be.explain(be.PCA(2), (10**6, 5000)).bottleneck
    plan = be.explain(Booster(device="cpu"), (10**6, 500))
    assert plan.bottleneck.endswith("summing histograms, set by the speed of 8 CPU threads.")
    assert plan.bottleneck in repr(plan)
    assert f"<p>{plan.bottleneck}</p>" in plan._repr_html_()


@pytest.mark.usefixtures("no_gpu")
def test_a_named_card_is_estimated_from_its_data_sheet():
    plans = {card.name: be.explain(Booster(), (10**7, 100), gpu=card.name) for card in CATALOGUE}
    assert all("an estimate from" in repr(plan) for plan in plans.values())
    assert not any(plan.is_calibrated for plan in plans.values())
    seconds = [plans[name].seconds["cuda"] for name in ("H100", "A100", "T4")]
    assert seconds == sorted(set(seconds))
    assert be.explain(Booster(), (10**7, 100), gpu="NVIDIA GeForce rtx-4090") == plans["RTX 4090"]
    assert be.explain(Booster(), (10**9, 100), gpu="T4").seconds["cuda"] == math.inf


def test_the_plot_draws_curves_that_cross_where_the_plan_says():
    plan = be.explain(Booster(), (30_000, 50), gpu="A10")
    axes = plan.plot(Figure().add_subplot())
    lines = {line.get_label(): line.get_xydata() for line in axes.lines}
    assert dict(lines["CPU"])[30_000] == plan.seconds["cpu"]
    for label, break_even in [
        ("A10", plan.break_even_rows),
        ("A10, once started", plan.warm_break_even_rows),
    ]:
        rows, seconds = lines[label].T
        assert ((seconds < lines["CPU"][:, 1]) == (rows >= break_even)).all()
    assert "estimate" in axes.get_ylabel()


def test_a_search_over_a_pipeline_counts_its_last_step():
    pipeline = be.GridSearchCV(make_pipeline(StandardScaler(), be.SVC()), {"svc__C": [1, 10]})
    bare = be.GridSearchCV(be.SVC(), {"C": [1, 10]})
    assert be.explain(pipeline, X, Y).seconds == be.explain(bare, X, Y).seconds
    assert "Only the pipeline's last step" in repr(be.explain(pipeline, X, Y))


def test_a_search_is_planned_without_its_invalid_candidates():
    plans = [be.explain(be.GridSearchCV(be.SVC(), {"C": Cs}), X, Y) for Cs in ([-1, 2], [2])]
    assert plans[0] == plans[1]


def test_a_large_search_costs_the_sum_of_its_parts():
    def seconds(grid):
        search = be.GridSearchCV(Booster(early_stopping=False), grid)
        with be.config(n_threads=1):
            return be.explain(search, (10**5, 30)).phases["cpu"]["fit"]

    rates = {"learning_rate": np.linspace(0.05, 0.2, 5)}
    parts = [seconds(rates | {"max_iter": [n]}) for n in range(100, 900, 100)]
    whole = seconds(rates | {"max_iter": range(100, 900, 100)})
    assert whole == pytest.approx(sum(parts), rel=0.3)


@pytest.mark.parametrize(
    ("model", "size"), [(ESTIMATORS[2], "max_iter"), (ESTIMATORS[4], "n_estimators")]
)
def test_a_warm_start_is_planned_for_its_new_trees(model, size):
    warm = clone(model).fit(X, Y).set_params(warm_start=True, **{size: 6})
    assert be.explain(warm, X, Y).phases == be.explain(model, X, Y).phases


@pytest.mark.parametrize("integer", [np.uint8, np.int16, np.uint64])
@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (Booster(), {"max_depth": 20, "max_leaf_nodes": 200, "min_samples_leaf": 100}),
        (be.RandomForestRegressor(), {"max_depth": 20, "max_features": 200, "max_samples": 200}),
        (be.PCA(), {"n_components": 200}),
        (be.PCA(100, svd_solver="randomized"), {"iterated_power": 255, "n_oversamples": 200}),
        (be.SVC(), {"max_iter": 200, "C": 200}),
    ],
)
def test_numpy_integers_are_planned_like_python_integers(model, sizes, integer):
    plans = [
        be.explain(clone(model).set_params(**{k: cls(v) for k, v in sizes.items()}), (1e6, 2000))
        for cls in (int, integer)
    ]
    assert plans[0] == plans[1]


@pytest.mark.parametrize(
    ("model", "shape", "options", "message"),
    [
        (be.PCA(5), (10, 3), {}, "n_components=5"),
        (be.PCA(5), (0, 9), {}, "0 sample"),
        (be.PCA(5), (-3, 9), {}, "-3 sample"),
        (Booster(max_iter=0), (10, 3), {}, "max_iter"),
        (be.PCA(), (10, 3), {"gpu": "Z9"}, "no estimate for a GPU named 'Z9'.* T4,"),
        (be.PCA(), (10, 3), {"method": "score"}, "method must be"),
        (be.PCA(), (10, 3), {"method": "predict"}, "PCA has no predict"),
        (be.PCA(), (10, 3), {"method": "transform"}, "not fitted"),
        (be.PCA(), (10, 3), {"dtype": str}, "dtype must be"),
        (be.PCA(), (10.5, 3), {}, "two whole numbers"),
        (be.PCA(), [10, 3, 2], {}, "two whole numbers"),
        (be.SVC(), (10, 3), {"y": 3}, r"pass range\(3\)"),
        (be.ExtraTreesRegressor(oob_score=True), (10, 3), {}, "bootstrap=True"),
        (make_pipeline(be.SVC()), (10, 3), {}, "Pass its last step"),
        (be.GridSearchCV(be.SVC(), {"C": [-1]}), (10, 3), {}, "'C' parameter"),
        (be.GridSearchCV(be.SVC(), {}, cv=LeaveOneGroupOut()), (10, 3), {}, "Pass its splits"),
        (be.PCA, (10, 3), {}, "needs a breakeven estimator"),
        (LogisticRegression(), (10, 3), {}, "needs a breakeven estimator"),
        (be.GridSearchCV(LogisticRegression(), {}), (10, 3), {}, "over breakeven's estimators"),
        (be.GridSearchCV(be.SVC(), {}, cv=iter([])), (10, 3), {}, "would use up"),
    ],
)
def test_explain_refuses_what_fit_would(model, shape, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        be.explain(model, shape, **options)
