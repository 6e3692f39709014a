"""Workers read a table's files themselves, and the model is that of one process."""

from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import feather
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

import breakeven as be
from breakeven.data.files.csv.fragment import CsvFragment
from breakeven.data.files.file_set import FileSet
from breakeven.distributed.sharding import _ClientSlices
from tests.distributed.clusters import assert_same_trees, mixed_frame, on_all, sample, started

FRAME, LABELS = mixed_frame(600)
X, Y = sample(600, 5)
FILLED = np.nan_to_num(X)
BOOSTER = be.HistGradientBoostingClassifier(max_iter=3, max_leaf_nodes=6, random_state=0)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "arrow": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.fixture(scope="module")
def client():
    with started("cpu") as client:
        yield client


@pytest.fixture
def client_sends_nothing(monkeypatch):
    monkeypatch.setattr(_ClientSlices, "__init__", mock.Mock(side_effect=AssertionError))


def write_in_parts(frame, folder, suffix, n_files):
    """Each file is in a folder whose name adds a column."""
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), n_files)):
        (part := folder / f"year={2020 + number}").mkdir()
        WRITERS[suffix](frame.iloc[rows], part / f"part.{suffix}")
    return be.read(folder)


def assert_fits_as_one_process(client, table, y, n_workers=3):
    with on_all(client):
        model = clone(BOOSTER).fit(table, y)
    expected = clone(BOOSTER).fit(table, y)
    assert model.report_.workers == n_workers
    assert_same_trees(model, expected)
    assert_array_equal(*(getattr(own, "feature_names_in_", ()) for own in (model, expected)))


@pytest.mark.parametrize("n_files", [1, 2, 4])
@pytest.mark.parametrize("suffix", WRITERS)
def test_tables_with_text(client, client_sends_nothing, tmp_path, suffix, n_files):
    table = write_in_parts(FRAME, tmp_path, suffix, n_files)
    assert_fits_as_one_process(client, table.drop("rooms"), LABELS)


@pytest.mark.parametrize("form", ["npy", "libsvm", "csv"])
def test_every_family_on_numbers(client, client_sends_nothing, tmp_path, form):
    path = tmp_path / f"rows.{form}"
    if form == "npy":
        np.save(path, np.c_[Y, FILLED])
    elif form == "libsvm":
        dump_svmlight_file(FILLED, Y, str(path))
    else:
        pd.DataFrame(np.c_[Y, FILLED]).add_prefix("c").to_csv(path, index=False)
    table = (whole := be.read(path)).drop(whole.columns[0])
    assert_fits_as_one_process(client, table, Y > 0)
    models = be.LinearSVR(tol=1e-8), be.SVR(), be.GridSearchCV(be.SVR(), {"C": [1, 3]}, cv=2)
    for model in *models, be.RandomForestRegressor(3, random_state=0):
        with on_all(client):
            fitted = clone(model).fit(table, Y)
        assert_allclose(fitted.predict(table), clone(model).fit(table, Y).predict(table), atol=1e-3)
        assert hasattr(fitted, "feature_names_in_") == (form != "npy")
    with on_all(client):
        scores = be.PCA(2).fit_transform(table)
    assert_allclose(scores, be.PCA(2).fit_transform(table), atol=1e-6)


@pytest.mark.parametrize("n_files", [1, 2])
def test_text_that_is_stored_in_several_ways(client, client_sends_nothing, tmp_path, n_files):
    """Polars writes text as views."""
    towns = pa.array(FRAME["town"].tolist())
    for number, text in enumerate(
        [towns.cast(pa.string_view()), towns.dictionary_encode()][:n_files]
    ):
        feather.write_feather(pa.table({"town": text, "y": Y}), tmp_path / f"{number}.arrow")
    table, labels = be.read(tmp_path), np.tile(LABELS, n_files)
    assert_fits_as_one_process(client, table, labels)
    search = be.GridSearchCV(BOOSTER, {"max_depth": [1, 3]}, cv=2)
    with on_all(client):
        scores = clone(search).fit(table, labels).cv_results_["mean_test_score"]
    assert_array_equal(scores, search.fit(table, labels).cv_results_["mean_test_score"])


def test_the_client_parses_no_column(client, tmp_path, monkeypatch):
    table = write_in_parts(FRAME, tmp_path, "csv", 2)
    monkeypatch.setattr(CsvFragment, "_read_raw", mock.Mock(side_effect=AssertionError))
    with on_all(client):
        assert clone(BOOSTER).fit(table, LABELS).n_features_in_ == 6


def test_a_file_that_the_workers_lack_is_sent_by_the_client(client, tmp_path):
    table = write_in_parts(FRAME, tmp_path, "csv", 1)
    (file,) = table._files.files
    table._files = table._files._replace(files=[file._replace(path=tmp_path / "absent.csv")])
    assert_fits_as_one_process(client, table, LABELS)


def test_some_rows_of_a_file_are_sent_by_the_client(client, tmp_path):
    table = write_in_parts(FRAME, tmp_path, "csv", 1)
    assert_fits_as_one_process(client, table[100:].drop("rooms"), LABELS[100:])


def test_a_changed_file_is_not_present(tmp_path):
    files = write_in_parts(FRAME, tmp_path, "csv", 1)._files
    assert isinstance(files, FileSet) and files.are_present()
    files.files[0].path.write_text("a\n1\n")
    assert not files.are_present()


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (("1", "x"), {}, r"The files differ: column 'a' is int64 in .*0\.csv"),
        (("True", "2"), {}, "The files differ: column 'a' is bool"),
        (("x", "y"), {}, r"Expected numbers, but column 'a' of .*test_files"),
        (("$1", "€1"), {"strip_units": "a"}, "another file"),
    ],
)
def test_files_that_are_unfit_give_the_usual_error(client, tmp_path, cells, options, message):
    for number, cell in enumerate(cells):
        (tmp_path / f"{number}.csv").write_text("a,b\n" + f"{cell},1\n" * 3, "utf-8")
    with on_all(client), pytest.raises(ValueError, match=message):
        be.LinearSVC().fit(be.read(tmp_path, **options), [0, 1] * 3)


def test_a_readers_warning_reaches_the_user(client, client_sends_nothing, tmp_path):
    rows = "".join(f"shop {i % 3},{i},{2 * i}\n" for i in range(30))
    (tmp_path / "rows.csv").write_text(f"shop,a,b\n{rows}Total,435,870\n")
    table = be.read(tmp_path / "rows.csv")
    with on_all(client), pytest.warns(UserWarning, match="[Tt]otal"):
        clone(BOOSTER).fit(table, np.arange(30) % 2)
