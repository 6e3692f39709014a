"""`TreeExplainer` as people use it: its input, its plots, its limits and its errors."""

import copy
import pickle
import sys

import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import shap
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import breakeven as be
from breakeven.data.memory import HostMemory
from tests.frames import frame, labels
from tests.shap.samples import CLASSES, NEW, X, Y, assert_close

Regressor, Classifier = be.HistGradientBoostingRegressor, be.HistGradientBoostingClassifier
FRAME, TARGET = frame()
ROWS = FRAME[:30]


@pytest.fixture(scope="module")
def booster():
    return Regressor(max_iter=5, device="cpu").fit(X, Y)


@pytest.fixture(scope="module")
def named():
    return be.TreeExplainer(Regressor(max_iter=5, device="cpu").fit(FRAME, TARGET))


@pytest.mark.parametrize("form", ["pandas", "Arrow", "Polars", "file", "records"])
def test_every_kind_of_table_gives_one_explanation(named, form, tmp_path):
    ROWS.to_parquet(tmp_path / "x.parquet")
    forms = {
        "pandas": lambda: ROWS,
        "Arrow": lambda: pa.table(ROWS),
        "Polars": lambda: pytest.importorskip("polars").from_pandas(ROWS),
        "file": lambda: be.read(tmp_path / "x.parquet"),
        "records": lambda: pa.table(ROWS).to_pylist(),
    }
    explanation = named(forms[form]())
    assert_close(explanation.values, named.shap_values(ROWS), "cpu")
    assert_allclose(explanation.values.sum(1) + explanation.base_values, named.model.predict(ROWS))
    assert explanation.feature_names == list(ROWS)
    is_known = ROWS["city"].notna()
    assert_array_equal(explanation.data[is_known, 1], ROWS["city"][is_known])


def test_one_row_gives_one_vector(named, booster):
    assert_close(named.shap_values(ROWS.iloc[3]), named.shap_values(ROWS)[3], "cpu")
    explainer = be.TreeExplainer(booster)
    assert_close(explainer.shap_values(NEW[3]), explainer.shap_values(NEW)[3], "cpu")
    assert explainer(NEW[3]).shape == named(ROWS.iloc[3]).shape == (5,)
    assert explainer.shap_interaction_values(NEW[3]).shape == (5, 5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shaps_plots_draw(n_classes):
    plt.switch_backend("agg")
    explainer = be.TreeExplainer(Classifier(max_iter=5).fit(FRAME, labels(TARGET, n_classes)))
    explanation = explainer(ROWS) if n_classes == 2 else explainer(ROWS)[..., 1]
    plots = [(shap.plots.beeswarm, explanation), (shap.plots.bar, explanation)]
    for plot, shown in [*plots, (shap.plots.waterfall, explanation[0])]:
        plot(shown, show=False)
        assert any("city" in label.get_text() for label in plt.gcf().axes[0].get_yticklabels())
        plt.close("all")
    assert explainer(ROWS, interactions=True).shape[:3] == (30, 5, 5)


def test_only_an_explanation_needs_shap(booster, monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    assert be.TreeExplainer(booster).shap_values(NEW).shape == NEW.shape
    with pytest.raises(ImportError, match="needs the shap package"):
        be.TreeExplainer(booster)(NEW)


def test_sparse_and_integer_input(booster, device):
    rows, explainer = np.nan_to_num(NEW).round(), be.TreeExplainer(booster, device=device)
    for other in (scipy.sparse.csr_array(rows), rows.astype(np.int8), rows.tolist()):
        assert_close(explainer.shap_values(other), explainer.shap_values(rows), "cpu")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_gpu_input_gives_gpu_values(booster, card, device):
    explainer = be.TreeExplainer(booster, be.to_device(X[:9]), device=device)
    values = explainer.shap_values(be.to_device(NEW))
    assert hasattr(values, "__cuda_array_interface__")
    assert_close(be.to_host(values), be.TreeExplainer(booster, X[:9]).shap_values(NEW), "cuda")
    assert_array_equal(explainer(be.to_device(NEW)).data, NEW)


def test_dask_input_stays_lazy(named):
    explainer = be.TreeExplainer(Classifier(max_iter=2).fit(X, CLASSES))
    for method in (explainer.shap_values, explainer.shap_interaction_values):
        lazy = method(da.from_array(NEW, (10, 2)))
        assert isinstance(lazy, da.Array) and lazy.shape == method(NEW).shape
        assert_close(lazy.compute(), method(NEW), "cpu")
    lazy = named.shap_values(dd.from_pandas(ROWS, 3), check_additivity=False)
    assert_close(lazy.compute(), named.shap_values(ROWS), "cpu")


def test_an_offset_is_part_of_the_base_value():
    model = Regressor(loss="poisson", max_iter=3).fit(X, np.exp(Y), offset=X[:, 2])
    explanation = be.TreeExplainer(model)(NEW, offset=NEW[:, 2])
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(np.exp(total), model.predict(NEW, offset=NEW[:, 2]))
    with pytest.raises(ValueError, match="fitted with an offset"):
        be.TreeExplainer(model)(NEW)


def test_a_search_is_explained_by_its_best_model():
    search = be.GridSearchCV(Regressor(), {"max_iter": [1, 4]}, cv=2).fit(X, Y)
    explainer = be.TreeExplainer(search)
    assert_allclose(
        explainer.shap_values(NEW).sum(1) + explainer.expected_value, search.predict(NEW)
    )


def test_copies_and_pickles_survive_a_later_fit():
    model = Regressor(max_iter=3).fit(X, Y)
    explainer = be.TreeExplainer(model, X[:9], feature_names=list("abcde"))
    expected = explainer.shap_values(NEW)
    model.fit(X, -Y)
    for other in (explainer, copy.deepcopy(explainer), pickle.loads(pickle.dumps(explainer))):
        assert_array_equal(other(NEW).values, expected)
        assert other(NEW).feature_names == list("abcde")
    assert b"explainer." not in pickle.dumps(explainer)


def test_the_planner_takes_the_gpu_only_for_much_work(booster, cold_gpu):
    explainer = be.TreeExplainer(be.RandomForestRegressor(device="cpu").fit(X, Y))
    assert be.explain(explainer, (100, 5)).device == "cpu"
    assert be.explain(explainer, (10**6, 5)).device.startswith("cuda")
    explainer.shap_values(X)
    assert explainer.report_.device == "cpu" and explainer.report_.phases["explain"] > 0


def test_a_result_too_large_for_memory_is_refused_with_its_size(booster, monkeypatch):
    monkeypatch.setattr(HostMemory, "capacity", 10**8)
    with pytest.raises(MemoryError, match=r"1,000,000 rows would take 200 MB.* up to 499,99"):
        be.TreeExplainer(booster).shap_interaction_values(np.broadcast_to(NEW[0], (10**6, 5)))


@pytest.mark.parametrize("data", [None, X], ids=["path-dependent", "interventional"])
def test_ctrl_c_ends_a_call_within_a_second(data, device, ctrl_c, request):
    if "emulated" in request.node.name:
        pytest.skip("The emulator takes minutes for the batch that a card takes in a moment.")
    model = be.RandomForestRegressor(300, device="cpu").fit(X, Y)
    explainer = be.TreeExplainer(model, data, device=device)
    explainer.shap_values(X)
    with ctrl_c():
        explainer.shap_values(np.tile(X, (10_000, 1)))


def test_a_long_call_shows_a_progress_bar(booster, monkeypatch, capsys):
    monkeypatch.setattr("breakeven.utils.progress._BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr("rich.console.Console.is_terminal", True)
    monkeypatch.setenv("TERM", "xterm")
    be.TreeExplainer(booster, X[:9]).shap_values(np.tile(X, (20, 1)))
    shown = capsys.readouterr().err
    assert "Explaining" in shown and "100%" in shown


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: be.TreeExplainer(Regressor()), NotFittedError, "not fitted"),
        (
            lambda m: be.TreeExplainer(be.SVC().fit(X[:, 2:3], Y > 0)),
            TypeError,
            "forest of breakeven.*got SVC",
        ),
        (lambda m: be.TreeExplainer(make_pipeline(m)), TypeError, r"pipeline\[-1\]"),
        (lambda m: be.TreeExplainer(print), TypeError, "TreeExplainer takes a fitted"),
        (lambda m: be.TreeExplainer(be.GridSearchCV(m, {})), NotFittedError, "not fitted"),
        (lambda m: be.TreeExplainer(m, feature_names=["a"]), ValueError, "1 names for 5"),
        (lambda m: be.TreeExplainer(m, X[:, :2]), ValueError, "2 features"),
        (lambda m: be.TreeExplainer(m, X[:0]), ValueError, "`data`.*0 sample"),
        (lambda m: be.TreeExplainer(m, None, "log_loss"), ValueError, "model_output must"),
        (lambda m: be.TreeExplainer(m, None, "probability"), ValueError, "needs interventional"),
        (lambda m: be.TreeExplainer(m, X, "probability"), ValueError, "two classes"),
        (lambda m: be.TreeExplainer(m, None, "raw", "interventional"), ValueError, "as `data`"),
        (lambda m: be.TreeExplainer(m, None, "raw", "true"), ValueError, "feature_perturbation"),
        (lambda m: be.TreeExplainer(m, device="tpu"), ValueError, "device"),
        (lambda m: be.TreeExplainer(m).shap_values(X[:, :4]), ValueError, "4 features"),
        (lambda m: be.TreeExplainer(m).shap_values(X, tree_limit=2), ValueError, "tree_limit"),
        (lambda m: be.TreeExplainer(m)(X, approximate=True), ValueError, "approximate"),
        (lambda m: be.TreeExplainer(m, X).shap_interaction_values(X), ValueError, "tree_path"),
        (lambda m: be.explain(be.TreeExplainer(m), (9, 4)), ValueError, "4 columns"),
    ],
)
def test_bad_input_is_named(booster, call, error, message):
    with pytest.raises(error, match=message):
        call(booster)
