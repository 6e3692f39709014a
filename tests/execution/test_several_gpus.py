"""Several GPUs in one process give one device's results. On a real card, the ranks share it."""

import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import breakeven as be
from breakeven import cli
from breakeven.cuda import gpu, nvml
from breakeven.cuda.errors import CudaError
from breakeven.planner.cards import find_card
from tests.distributed.clusters import assert_same_trees, mixed_frame, on_cpu, sample
from tests.genotypes import populations, write_bed

X, Y = sample(400, 6)
FILLED, CLASSES = np.nan_to_num(X), np.digitize(Y, [-0.5, 0.5])


TREES = {
    "booster": be.HistGradientBoostingClassifier(max_iter=2, max_leaf_nodes=6, subsample=0.8),
    "median": be.HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=6, loss="absolute_error"),
    "quantiles": be.HistGradientBoostingRegressor(
        max_iter=1, max_leaf_nodes=4, loss="quantile", quantile=[0.2, 0.7], subsample=0.8
    ),
    "forest": be.RandomForestClassifier(16, max_depth=3, oob_score=True),
}


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("name", TREES)
def test_trees_are_bit_identical(gpus, name, count):
    model = clone(TREES[name]).set_params(random_state=0)
    with gpus(count):
        model.fit(X, CLASSES)
    expected = on_cpu(model, X, CLASSES)
    assert model.report_.workers == model.report_.gpus == count and expected.report_.gpus == 0
    assert_same_trees(model, expected)
    assert getattr(model, "oob_score_", None) == getattr(expected, "oob_score_", None)


@pytest.mark.parametrize("form", ["frame", "parquet", "csv"])
def test_text_columns_are_fitted_predicted_and_explained(gpus, form, tmp_path):
    frame, labels = mixed_frame(300)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=70)
    frame.to_csv(tmp_path / "a.csv", index=False)
    rows = frame if form == "frame" else be.read(tmp_path / f"a.{form}")
    model = be.RandomForestClassifier(3, max_depth=3, random_state=0)
    with gpus(3):
        explainer = be.TreeExplainer(model.fit(rows, labels))
        found = model.predict_proba(rows), model.apply(rows), explainer.shap_values(rows)
    assert model.report_.workers == explainer.report_.workers == 3
    expected = on_cpu(model, rows, labels)
    assert_array_equal(found[0], expected.predict_proba(rows))
    assert_array_equal(found[1], expected.apply(rows))
    assert_allclose(found[2], be.TreeExplainer(expected, device="cpu").shap_values(rows), atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_pca_and_linear_svms(gpus, form):
    rows, pca, svm = form(FILLED), be.PCA(3), be.LinearSVC(tol=1e-8)
    with gpus(3):
        found = pca.fit_transform(rows), pca.transform(rows), svm.fit(rows, Y > 0).predict(rows)
    assert pca.report_.workers == svm.report_.workers == 3
    assert_allclose(found[:2], [on_cpu(pca, FILLED).transform(FILLED)] * 2, atol=1e-8)
    assert_array_equal(found[2], on_cpu(svm, FILLED, Y > 0).predict(FILLED))


@pytest.mark.parametrize(
    "form", [np.asarray, np.float32, np.asfortranarray, np.int16, pd.DataFrame, be.to_device]
)
def test_the_gpus_find_the_bins_though_one_has_no_sampled_row(gpus, form, monkeypatch):
    model = be.HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=4, max_bins=20)
    rows, weights = FILLED * 30, 1.0 * (np.arange(len(Y)) > 150)
    expected = on_cpu(model.set_params(random_state=0), form(rows), Y, weights)
    monkeypatch.setattr("breakeven.trees.bin_thresholds.MIN_GPU_CELLS", 0)
    monkeypatch.delattr("breakeven.trees.bin_thresholds._sort_and_bin")
    with gpus(3):
        assert_same_trees(model.fit(form(rows), Y, weights), expected)


def test_genotypes_stay_packed(gpus, tmp_path, monkeypatch):
    table = be.read(write_bed(tmp_path / "a.bed", populations(101, 60)))
    model = be.PCA(2, scale="allele", svd_solver="randomized", random_state=0)
    expected = clone(model).set_params(device="cpu").fit_transform(table)
    monkeypatch.delattr("breakeven.data.files.plink.packing.decode")
    with gpus(3):
        assert_allclose(
            [model.fit_transform(table), model.transform(table)], [expected] * 2, atol=1e-3
        )
    assert model.report_.workers == 3


def test_a_binary_svm_is_fitted_on_one_and_predicts_on_all(gpus):
    with gpus(2):
        model = be.SVC().fit(FILLED[:90], Y[:90] > 0)
        found = model.decision_function(FILLED)
    assert "only one GPU can have work" in model.report_.reason
    assert_allclose(found, model.set_params(device="cpu").decision_function(FILLED), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "form", "count"),
    [
        (be.SVC(probability=True, random_state=0), np.asarray, 2),
        (be.SVC(kernel="linear", class_weight="balanced"), scipy.sparse.csr_matrix, 3),
        (be.NuSVC(nu=0.3), scipy.sparse.csr_matrix, 8),
    ],
)
def test_an_svm_divides_its_pairs_of_classes(gpus, model, form, count):
    rows, y, weights = form(FILLED[:100]), np.digitize(Y[:100], [-0.7, 0, 0.7]), np.arange(100) % 5
    model = clone(model).set_params(tol=1e-6)
    expected = on_cpu(model, rows, y, weights)
    with gpus(count):
        model.fit(rows, y, weights)
    assert model.report_.workers == min(count, 6) and model.n_iter_.all()
    assert_array_equal(model.support_, expected.support_)
    assert_array_equal(model.n_support_, expected.n_support_)
    assert abs(model.support_vectors_ - expected.support_vectors_).max() == 0
    method = "predict_proba" if model.probability is True else "decision_function"
    outputs = (getattr(own.set_params(device="cpu"), method)(rows) for own in (model, expected))
    assert_allclose(*outputs, atol=1e-4)


def test_an_automatic_model_divides_its_fits(gpus, monkeypatch):
    monkeypatch.setattr("breakeven.auto.automl.recipes._MAX_ROUNDS", 2)
    model, rows = be.AutoRegressor(cv=2), X[:50, :2]
    expected = on_cpu(model, rows, Y[:50])
    with gpus(2):
        model.fit(rows, Y[:50])
    assert model.report_.workers == 2
    assert_array_equal(model.oof_predictions_, expected.oof_predictions_)
    assert_array_equal(model.set_params(device="cpu").predict(rows), expected.predict(rows))


def test_input_on_a_gpu_gives_output_there(gpus):
    with gpus(2):
        scores = (model := be.PCA(2)).fit_transform(be.to_device(FILLED))
        again = model.transform(be.to_device(FILLED))
    assert model.report_.workers == 2 and scores.device.id == again.device.id == 0
    assert_allclose(be.to_host(scores), on_cpu(model, FILLED).transform(FILLED), atol=1e-8)


SEARCHES = {
    "svm": (make_pipeline(StandardScaler(), be.SVC()), {"svc__C": [1, 4]}),
    "forest": (be.RandomForestClassifier(2, random_state=0), {"max_depth": [1, 2]}),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_divides_its_fits(gpus, name):
    model, grid = SEARCHES[name]
    with gpus(2):
        search = be.GridSearchCV(model, grid, cv=2).fit(FILLED[:80], Y[:80] > 0)
    expected = be.GridSearchCV(model, grid, cv=2, device="cpu").fit(FILLED[:80], Y[:80] > 0)
    assert search.report_.workers == 2
    assert_allclose(*(own.cv_results_["mean_test_score"] for own in (search, expected)))


def test_a_searchs_unbatched_fits_stay_on_the_listed_gpus(four_cards):
    def on_listed_gpu(model, X, y):
        with lock:
            return float(model.report_.device in ("cuda:2", "cuda:3"))

    model, lock = be.HistGradientBoostingRegressor(max_iter=1, max_depth=1), threading.Lock()
    search = be.GridSearchCV(model, {"max_bins": [3, 4]}, cv=2, scoring=on_listed_gpu)
    with be.config(device="cuda:2,3", n_workers=2):
        search.fit(X[:60], Y[:60], offset=Y[:60] / 2)
    assert search.report_.workers == 2 and search.cv_results_["mean_test_score"].tolist() == [1, 1]


@pytest.mark.parametrize("device", ["cuda:0,1", "cuda:0", "auto"])
def test_input_on_the_second_gpu(four_cards, device):
    rows, y = be.to_device(FILLED[:80], "cuda:1"), Y[:80] > 0
    for model in (be.LinearSVC(device=device), be.RandomForestClassifier(2, device=device)):
        labels = model.fit(rows, y).predict(rows)
        assert labels.device.id == 1
        assert_array_equal(be.to_host(labels), model.set_params(device="cpu").predict(FILLED[:80]))


def test_a_search_stays_with_input_that_is_on_a_gpu(gpus):
    with gpus(2):
        search = be.GridSearchCV(be.LinearSVC(), {"C": [1, 2]}, cv=2, refit=False)
        search.fit(be.to_device(FILLED[:80]), Y[:80] > 0)
    assert search.report_.workers == 1 and search.cv_results_["mean_test_score"].min() > 0.5


def test_a_custom_loss_is_not_shared_between_threads(gpus):
    def loss(y, raw):
        return raw - y, raw * 0 + 1

    with gpus(2):
        assert (
            be.HistGradientBoostingRegressor(loss=loss, max_iter=1).fit(X, Y).report_.workers == 1
        )


def test_a_bad_value_is_named_by_its_row_in_the_whole_input(gpus):
    model, bad = be.SVC(device="cpu").fit(FILLED[:50], CLASSES[:50]), FILLED[:90].copy()
    bad[80, 2] = np.nan
    with gpus(2), pytest.raises(ValueError, match="row 80"):
        model.set_params(device="auto").predict(bad)


def test_a_full_gpu_is_passed_over(four_cards):
    heap = gpu.start_gpu(0).cuda.heap
    heap.used = heap.capacity - 2000
    assert (
        be.RandomForestClassifier(2, device="cuda:all").fit(X, CLASSES).report_.device == "cuda:1"
    )


def test_more_gpus_are_used_for_a_short_call_only_once_they_have_started(four_cards):
    plan = partial(be.explain, be.PCA(2, device="cuda:all"), (200_000, 5000), dtype="f4")
    with be.config(n_threads=64):
        assert plan().workers == 1 and not gpu._process.gpus
        be.warm_up("cuda:all")
        assert plan().workers > 1


def test_a_model_predicts_where_one_of_its_gpus_is_absent(emulated_card):
    model = be.PCA(2, device="cpu").fit(FILLED)
    expected = model.transform(FILLED)
    with pytest.warns(UserWarning, match="no GPU 7.* on the CPU instead"):
        assert_array_equal(model.set_params(device="cuda:0,7").transform(FILLED), expected)


def test_train_takes_a_list_of_gpus(four_cards, tmp_path):
    frame, labels = mixed_frame(120)
    frame.assign(label=labels).to_csv(tmp_path / "a.csv", index=False)
    options = "--target label --model forest --set n_estimators=2 --holdout 0 --device cuda:1,1"
    with pytest.raises(SystemExit, match="0"):
        cli.main(["train", str(tmp_path / "a.csv"), "-o", str(tmp_path / "a.be"), *options.split()])
    assert be.load(tmp_path / "a.be").estimator_.report_.gpus == 2


def test_a_repeated_gpu_is_that_many_ranks_and_the_model_is_saved(card, tmp_path):
    model = be.PCA(2, device="cuda:0,0").fit(FILLED)
    be.save(model, tmp_path / "a.be")
    report = be.load(tmp_path / "a.be").report_
    assert (report.workers, report.reason) == (2, "device='cuda:0,0' was asked for.")


def test_a_small_fit_takes_one_gpu_and_leaves_the_others_alone(four_cards):
    report = be.PCA(2, device="cuda:2,1").fit(FILLED).report_
    assert (report.device, report.workers) == ("cuda:2", 1)
    assert report.reason.startswith("one GPU should take") and list(gpu._process.gpus) == [2]


def test_a_faster_card_is_preferred_and_gets_more_trees(four_cards, monkeypatch):
    monkeypatch.setattr(nvml, "read_specs", lambda index, *_: find_card("H100" if index else "T4"))
    model = be.RandomForestClassifier(1000, max_depth=12, device="cuda:0,1")
    with be.config(n_workers=2):
        plan = be.explain(model, (10**6, 50))
    assert plan.device == "cuda:1,0"
    assert plan.seconds_by_gpus[2] < be.explain(model, (10**6, 50), gpu="T4").seconds["cuda"] / 3


def test_auto_stays_on_one_and_says_when_more_would_help(four_cards):
    search = be.GridSearchCV(be.RandomForestClassifier(500), {"max_depth": [12, 14, 16, 18]})
    plan = be.explain(search, (200_000, 100))
    assert (plan.device, plan.workers) == ("cuda", 1) and not gpu._process.gpus
    assert "With device='cuda:all', 4 GPUs should take" in str(plan)
    assert "cuda:all" not in str(be.explain(be.PCA(2), (1000, 10)))


def test_an_estimate_for_cards_that_are_absent(no_gpu):
    search = be.GridSearchCV(be.RandomForestClassifier(500), {"max_depth": [12, 14, 16, 18]})
    seconds = be.explain(search, (200_000, 100), gpu="H100", n_gpus=4).seconds_by_gpus
    assert list(seconds) == [1, 2, 3, 4] and seconds[1] / 4 < seconds[4] < seconds[1] / 2
    with pytest.raises(ValueError, match="n_gpus needs a card"):
        be.explain(search, (200_000, 100), n_gpus=4)


def test_a_gpu_that_is_absent_is_named(four_cards):
    with pytest.raises(RuntimeError, match="no GPU 4; CUDA sees 4"):
        be.PCA(2, device="cuda:0,4").fit(FILLED)
    with pytest.raises(ValueError, match="'cuda' or 'cuda:N' here"):
        be.to_device(FILLED, "cuda:all")


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [(MemoryError, MemoryError, "GPU 1 ran out"), (CudaError, RuntimeError, "GPU 1 failed")],
)
def test_a_gpu_that_fails_is_named_and_the_others_stop(four_cards, fault, error, message):
    def charge(array):
        if heap.used > 4000:
            raise fault("an injected fault")
        type(heap).charge(heap, array)

    heap = gpu.start_gpu(1).cuda.heap
    heap.charge = charge
    with be.config(device="cuda:all", n_workers=3), pytest.raises(error, match=message):
        clone(TREES["booster"]).fit(X, CLASSES)
    assert "breakeven-gpu" not in [thread.name for thread in threading.enumerate()]


def test_a_gpu_that_fails_while_the_first_issues_its_work_is_named(four_cards):
    def lost(*arguments):
        raise CudaError("an injected fault")

    be.warm_up("cuda:all")
    gpu.start_gpu(2).cuda.bind = lambda function: lost
    with be.config(device="cuda:all", n_workers=3), pytest.raises(RuntimeError, match="GPU 2 fail"):
        clone(TREES["booster"]).fit(X, CLASSES)


def test_ctrl_c_stops_every_rank_and_frees_its_memory(four_cards):
    def interrupt(state):
        raise KeyboardInterrupt

    with be.config(device="cuda:0,1", n_workers=2), pytest.raises(KeyboardInterrupt):
        be.HistGradientBoostingRegressor().fit(X, Y, callback=interrupt)
    assert "breakeven-gpu" not in [thread.name for thread in threading.enumerate()]
    assert gpu.start_gpu(1).cuda.heap.used < gpu.start_gpu(1).cuda.heap.peak / 100


def test_emulated_gpus_refuse_each_others_arrays(four_cards):
    on_first, second = be.to_device(FILLED), gpu.start_gpu(1)
    with second.cuda.activate(), pytest.raises(RuntimeError, match="GPU 0 was used while GPU 1"):
        second.xp.add(on_first, on_first)
