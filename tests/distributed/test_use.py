"""What a user sees: lazy results, plans, reports, errors and the command line."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, Event
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import breakeven as be
from breakeven import cli
from breakeven.cuda.errors import GpuUnavailableError
from breakeven.distributed import link
from breakeven.distributed.workers import list_workers
from tests.distributed.clusters import (
    assert_same_trees,
    mixed_frame,
    on_all,
    sample,
    spread,
    started,
)

X, Y = sample(600)
FILLED = np.nan_to_num(X)
BOOSTER = be.HistGradientBoostingRegressor(max_iter=3, random_state=0)


@pytest.fixture(scope="module")
def pair():
    with started("cpu", 2) as client:
        yield client


def test_the_link_between_hosts_is_measured_once(pair, monkeypatch):
    workers = list_workers(pair)
    assert link.with_measured_link(pair, workers) == workers
    apart = [worker._replace(host=worker.address) for worker in workers]
    first, second = link.with_measured_link(pair, apart)
    assert first.link == second.link and min(first.link) > 0
    monkeypatch.delattr(link, "DaskGroup")
    assert link.with_measured_link(pair, apart) == [first, second]


def refuse_to_compute(*arguments, **options):
    raise AssertionError("It was computed.")


@pytest.mark.parametrize(
    ("model", "y", "methods"),
    [
        (be.PCA(11), None, ["transform", "inverse_transform", "score_samples"]),
        (BOOSTER, Y, ["predict", "apply"]),
        (
            be.HistGradientBoostingClassifier(max_iter=2),
            np.where(Y > 0, "up", "down"),
            ["predict", "predict_proba", "decision_function"],
        ),
        (be.RandomForestClassifier(3), Y > 0, ["predict", "predict_proba", "apply"]),
        (be.SVR(), Y, ["predict"]),
        (be.OneClassSVM(), None, ["predict", "decision_function", "score_samples"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_results_stay_lazy(pair, model, y, methods):
    model, rows = clone(model).fit(FILLED, y), da.from_array(FILLED, ((250, 0, 350), (5, 6)))
    for method in methods:
        with dask.config.set(scheduler=refuse_to_compute):
            lazy = getattr(model, method)(rows)
        expected, found = getattr(model, method)(FILLED), lazy.compute()
        assert (lazy.shape, lazy.dtype, found.dtype) == (expected.shape, *[expected.dtype] * 2)
        assert (
            found == pytest.approx(expected, 1e-9)
            if found.dtype.kind == "f"
            else all((found == expected).flat)
        )
    if hasattr(model, "score"):
        lazy_y = None if y is None else da.from_array(y, 77)
        assert model.score(rows, lazy_y) == pytest.approx(model.score(FILLED, y))


def test_lazy_results_of_a_frame_are_of_the_model_as_it_was(pair):
    frame, labels = mixed_frame()
    outputs = np.c_[labels, np.where(frame["rooms"] > 2, "many", "few")]
    model = be.RandomForestClassifier(3, random_state=0).fit(frame, outputs)
    held, expected = (
        spread(pair, frame, [400, 0, 500]).persist(),
        model.predict_proba(frame),
    )
    lazy = model.predict_proba(held)
    model.fit(frame[:50], outputs[:50])
    np.testing.assert_equal(list(dask.compute(*lazy)), expected)
    with pytest.raises(ValueError, match="rooms"):
        model.predict(held.drop(columns="rooms"))


def test_a_pipeline_on_a_filtered_frame(pair):
    frame = pd.DataFrame(FILLED).add_prefix("x").assign(y=Y)
    lazy = dd.from_pandas(frame, 5)
    lazy, frame = lazy[lazy["x0"] > -0.5], frame[frame["x0"] > -0.5]
    model = make_pipeline(be.PCA(4), BOOSTER)
    expected = clone(model).fit(frame.drop(columns="y"), frame["y"])
    model = clone(model).fit(lazy.drop(columns="y"), lazy["y"])
    np.testing.assert_allclose(
        model.predict(lazy.drop(columns="y")).compute(), expected.predict(frame.drop(columns="y"))
    )


def test_some_columns_of_many_files(pair, tmp_path):
    """Dask fuses such partitions."""
    frame = pd.DataFrame(X).add_prefix("x").assign(y=Y)
    dd.from_pandas(frame, 8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    model = clone(BOOSTER).fit(lazy[["x0", "x1"]], lazy["y"])
    assert_same_trees(model, clone(BOOSTER).fit(frame[["x0", "x1"]], Y))


def test_partitions_whose_types_differ(pair):
    rng, blank = np.random.default_rng(0), np.full(200, np.nan)
    count, word = rng.integers(9, size=(3, 200), dtype=np.int32), rng.choice(["p", "q"], 200)
    parts = [
        pd.DataFrame({"count": count[0], "size": np.float32(Y[:200]), "word": word}),
        pd.DataFrame({"count": count[1] + 0.5, "size": Y[200:400], "word": blank}),
        pd.DataFrame({"count": count[2], "size": pd.array(blank, "string"), "word": word}),
    ]
    whole = pd.concat([*parts[:2], parts[2].assign(size=blank)])
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_delayed([*map(dask.delayed, parts)], parts[0], verify_meta=False)
    for n_workers in (1, 2):
        with be.config(client=pair, n_workers=n_workers):
            model = clone(BOOSTER).fit(lazy, Y + (whole["word"] == "p").to_numpy())
        assert_same_trees(model, clone(BOOSTER).fit(whole, Y + (whole["word"] == "p").to_numpy()))


def test_a_search_over_texts(pair):
    texts = pd.Series(np.where(Y > 0, "good film", "bad film"))
    model = make_pipeline(CountVectorizer(), be.SVC())
    lazy, y = dd.from_pandas(texts, 3), dd.from_pandas(pd.Series(Y > 0), 2)
    search = be.GridSearchCV(model, {"svc__C": [1e-4, 1]}, scoring="f1_macro", cv=2).fit(lazy, y)
    assert (search.best_params_, search.score(lazy, y)) == ({"svc__C": 1}, 1)


@pytest.mark.parametrize("busy", [0, 1])
def test_a_worker_that_just_got_busy_is_passed_over(pair, busy):
    """And the one that just got free is not, whatever their last heartbeats said."""
    began, gate = Event(client=pair), Event(client=pair)
    address = sorted(pair.nthreads())[busy]
    blocker = pair.submit(lambda: (began.set(), gate.wait(30))[1], workers=[address], pure=False)
    assert began.wait(30)
    assert [worker.address for worker in list_workers(pair) if worker.is_busy] == [address]
    with be.config(client=pair):
        be.PCA().fit(FILLED)
    assert not blocker.done()
    gate.set()
    assert blocker.result()


def test_without_a_cluster_a_collection_is_computed_here(monkeypatch):
    monkeypatch.setattr("breakeven.distributed.collections._current_client", lambda: None)
    with dask.config.set(scheduler="threads"):
        model = clone(BOOSTER).fit(da.from_array(X, 100), da.from_array(Y, 70))
        np.testing.assert_equal(model.predict(da.from_array(X, 100)).compute(), model.predict(X))
    assert_same_trees(model, clone(BOOSTER).fit(X, Y))
    assert (model.report_.workers, model.report_.bytes_exchanged) == (1, 0)


def test_small_work_goes_to_one_worker_and_says_so(pair):
    held = spread(pair, X, [300, 300])
    plan, report = be.explain(BOOSTER, held), clone(BOOSTER).fit(held, Y).report_
    assert (plan.workers, report.workers) == (1, 1)
    assert plan.seconds_by_workers[1] < plan.seconds_by_workers[2]
    assert report.reason.startswith("one worker should take")
    assert report.bytes_exchanged > X.nbytes / 2
    assert "on 2 workers" in repr(plan)
    assert "network traffic" in repr(report)


def test_large_work_goes_to_all(pair):
    with be.config(client=pair):
        for model in (BOOSTER.__class__(), be.ExtraTreesClassifier()):
            assert be.explain(model, (5_000_000, 28)).workers == 2
        grid = be.GridSearchCV(be.SVC(), {"C": [1, 10]})
        assert be.explain(grid, (20_000, 28)).workers == 2
        assert "single task" in be.explain(be.SVC(), (20_000, 28)).reason


def test_a_projection_has_a_best_number_of_workers():
    small, large = (
        be.explain(be.HistGradientBoostingRegressor(), (n_rows, 100), gpu="H100", n_workers=64)
        for n_rows in (10**5, 10**9)
    )
    assert small.workers == 1
    assert large.workers > 8
    assert large.seconds_by_workers[64] < large.seconds_by_workers[8]
    assert "estimate, not a measurement" in repr(large)


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_pca_moves_only_summaries(pair):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20_000, 2)) * [5, 3] @ rng.normal(size=(2, 600))
    values += rng.normal(size=values.shape)
    with on_all(pair):
        model = be.PCA(2).fit(spread(pair, values, [5000] * 4))
    assert model.report_.workers == 2
    assert 0 < model.report_.bytes_exchanged < values.nbytes / 100


def test_each_worker_of_a_search_gets_the_data_once(pair):
    rows = np.tile(FILLED, 30)
    with on_all(pair):
        search = be.GridSearchCV(BOOSTER, {"max_depth": [1, 2, 3]}, cv=2).fit(rows, Y)
    assert 2 < search.report_.bytes_exchanged / rows.nbytes < 2.2


def test_a_workers_memory_limit_streams_a_file(tmp_path, monkeypatch):
    def refuse_to_hold(n_bytes):
        from breakeven.data import memory, prepared
        from breakeven.trees import bin_thresholds  # noqa: F401 (It may hold the bin sample.)

        memory._MIN_WORKING_BYTES, prepared.materialize = n_bytes, None

    monkeypatch.setattr("breakeven.distributed.workers._PAUSE_FRACTION", 1e-6)
    rows, y = sample(40_000)
    pq.write_table(pa.table(list(rows.T), list("abcdefghijk")), tmp_path / "x.parquet", 5000)
    table, pca = be.read(tmp_path / "x.parquet"), be.PCA(2, missing="mean")
    with started("cpu", 2) as client, on_all(client):
        client.run(refuse_to_hold, rows.nbytes // 8)
        booster, variances = clone(BOOSTER).fit(table, y), pca.fit(table).explained_variance_
    assert_same_trees(booster, clone(BOOSTER).fit(rows, y))
    np.testing.assert_allclose(variances, pca.fit(rows).explained_variance_, 1e-9)


def test_two_fits_at_once_on_one_thread_workers(pair):
    def fit(seed):
        with on_all(pair):
            return clone(BOOSTER).set_params(subsample=0.5, random_state=seed).fit(X, Y)

    with ThreadPoolExecutor(3) as pool:
        for model in pool.map(fit, range(3)):
            assert_same_trees(model, clone(model).fit(X, Y))


def test_clients_that_go_through_the_scheduler_or_share_their_process(pair, monkeypatch):
    expected = clone(BOOSTER).fit(X, Y)
    with Client(pair.scheduler.address, set_as_default=False) as client, on_all(client):
        assert_same_trees(clone(BOOSTER).fit(spread(client, X, [300, 300]), Y), expected)
    monkeypatch.setattr("distributed.client._global_clients", {})  # There is no default client.
    monkeypatch.setattr("distributed.comm.inproc.global_manager._ip", "127.0.0.1")
    options = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    options["set_as_default"] = False
    with Client(n_workers=2, processes=False, **options) as client, on_all(client):
        assert_same_trees(clone(BOOSTER).fit(spread(client, X, [300, 300]), Y), expected)


def test_a_forest_too_large_for_the_client_is_refused_early(pair, monkeypatch):
    monkeypatch.setattr("breakeven.forest.assembler._MAX_MEMORY_FRACTION", 1e-4)
    heard = []
    monkeypatch.setattr(
        "breakeven.forest.distributed.progress", lambda *_: nullcontext(heard.append)
    )
    with on_all(pair), pytest.raises(MemoryError, match=r"would take about .*Lower n_estimators"):
        be.RandomForestRegressor(20_000).fit(X, Y)
    assert 0 < sum(heard) < 10_000


def test_errors_and_warnings_reach_the_user(pair, tmp_path):
    infinite = np.where(np.arange(600)[:, None] == 450, np.inf, FILLED)
    frames = [pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": ["x", "y"]})]
    clashing = dd.from_delayed([*map(dask.delayed, frames)], frames[0], verify_meta=False)
    with on_all(pair):
        with pytest.raises(ValueError, match="infinity, first in row 450"):
            be.RandomForestRegressor(2).fit(spread(pair, infinite, [200] * 3, 1), Y)
        with pytest.raises(ValueError, match=rf"\({np.isnan(X[:, 0]).sum()} of 600 rows\)"):
            be.PCA().fit(spread(pair, X, [300, 300]))
        with pytest.raises(ValueError, match="X has 600 rows, and y has 599"):
            clone(BOOSTER).fit(spread(pair, X, [300, 300]), spread(pair, Y[1:], [599]))
        with pytest.raises(ValueError, match="0 sample"):
            be.PCA().fit(spread(pair, X[:0], [0, 0]))
        with pytest.raises(ValueError, match=r"'a' of X is int64 in partition 0 but .*string"):
            be.RandomForestRegressor().fit(clashing, np.arange(4))
        with pytest.raises(ValueError, match="set_output cannot"):
            be.PCA().set_output(transform="pandas").fit_transform(da.from_array(FILLED))
        with pytest.raises(ZeroDivisionError):
            be.PCA().fit(da.ones((4, 2)).map_blocks(lambda block: 1 / 0, meta=np.ones((0, 0))))
        with pytest.raises(GpuUnavailableError, match="on every worker"):
            be.PCA(device="cuda").fit(FILLED)
        with pytest.warns(ConvergenceWarning, match="max_iter=3"):
            be.SVR(max_iter=3).fit(FILLED, Y)
        pq.write_table(pa.table({"a": Y, "b": Y}), tmp_path / "gone.parquet")
        table = be.read(tmp_path / "gone.parquet")
        (tmp_path / "gone.parquet").unlink()
        with pytest.raises(FileNotFoundError, match="A worker cannot see"):
            be.PCA().fit(table)
    with pytest.raises(TypeError, match="synchronous distributed"):
        be.config(client="tcp://127.0.0.1:8786")


def test_a_local_cluster_has_a_worker_for_each_gpu(monkeypatch):
    monkeypatch.setattr("breakeven.distributed.local._visible_gpus", lambda: ["3", "GPU-b"])
    with started("cpu", None) as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["3", "GPU-b"]


def test_a_driver_without_a_usable_gpu_gives_cpu_workers(monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")

    monkeypatch.setattr("breakeven.distributed.local.why_no_gpu", lambda: None)
    monkeypatch.setattr("breakeven.cuda.cupy_api.device_count", fail)
    with started("cpu", 1) as client, be.config(client=client):
        assert be.PCA(1).fit(FILLED).report_.device == "cpu"


def test_the_command_line(pair, tmp_path, capsys):
    path, scores = tmp_path / "rows.parquet", tmp_path / "scores.parquet"
    pq.write_table(pa.table(list(FILLED.T), list("abcdefghijk")), path, 100)
    for arguments in (["pca", path, "-o", scores], ["explain", path, "--model", "pca"]):
        with pytest.raises(SystemExit, match="0"):
            cli.main([*map(str, arguments), "--scheduler", pair.scheduler.address])
        assert "one worker should take" in capsys.readouterr().out
    np.testing.assert_allclose(be.read(scores), be.PCA(2).fit_transform(FILLED), atol=1e-9)
    with pytest.raises(SystemExit, match="1"):
        cli.main(["pca", str(path), "--scheduler", "nonsense://here"])
    assert capsys.readouterr().err.startswith("Error: Cannot use --scheduler nonsense://here")


@pytest.mark.large
def test_cupy_blocks_stay_on_the_gpu():
    import cupy

    with started("cuda") as client, on_all(client):
        first = sorted(client.nthreads())[:2]
        parts = [
            client.submit(cupy.asarray, half, workers=[w])
            for half, w in zip(np.split(FILLED, 2), first, strict=True)
        ]
        held = da.concatenate(
            [da.from_delayed(p, (300, 11), meta=cupy.ones((0, 0))) for p in parts]
        )
        with dask.annotate(workers=first):
            booster, pca = clone(BOOSTER).fit(held, Y), be.PCA(3).fit(held)
            forest = be.RandomForestRegressor(4, random_state=0).fit(held, Y)
        scores = client.compute(pca.transform(held).blocks[0], workers=first).result()
    assert (booster.report_.device, booster.report_.workers) == ("cuda", 2)
    assert_same_trees(booster, clone(BOOSTER).fit(FILLED, Y))
    assert_same_trees(forest, clone(forest).fit(FILLED, Y))
    assert isinstance(scores, cupy.ndarray)
    np.testing.assert_allclose(scores.get(), be.PCA(3).fit_transform(FILLED)[:300], atol=1e-6)
