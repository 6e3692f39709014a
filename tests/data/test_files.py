"""`read` and `Table`, against PyArrow's own reading of the same files."""

import os
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

import breakeven as be
from breakeven.data.files import parquet
from tests.oracles import assert_same_model, exact_pca, with_spectrum

TABLE = pa.table(
    {
        "integer": pa.array([2**62 + row for row in range(11)]),
        "with_nulls": pa.array([None, 1, 2, 3, 4, None, 6, 7, 8, 9, None], pa.int64()),
        "real": [None if row == 4 else row / 4 for row in range(11)],
        "text": ["None", "b", None, "a", "b", "=1+1", "é", "a", "b", "a", "a,\n"],
    }
)


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=4)


WRITERS = {
    "parquet": lambda table, path: pq.write_table(table, path, row_group_size=4),
    "feather": lambda table, path: pyarrow.feather.write_feather(table, path, chunksize=4),
    "arrows": write_stream,
    "csv": pyarrow.csv.write_csv,
}


def as_matrix(table, device):
    return table.to_numpy() if device == "cpu" else table.to_device().get()


def expected_values(column):
    """Integers without nulls stay exact; decimals and integers with nulls become float64."""
    if pa.types.is_decimal(column.type) or (column.null_count and column.type != pa.string()):
        dtype = column.type.to_pandas_dtype() if pa.types.is_floating(column.type) else float
        return np.array(column.to_pylist(), dtype)
    return column.to_numpy()


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](TABLE, path := tmp_path / f"table.{request.param}")
    return path


def test_columns(path):
    table = be.read(path)
    assert (table.shape, table.columns) == ((11, 4), TABLE.column_names)
    for name in table.columns:
        assert_array_equal(table[name], expected_values(TABLE[name]), strict=True)
        assert table.dtypes[name] == table[name].dtype


def test_matrices(path, device):
    table = be.read(path)
    expected = np.column_stack([expected_values(TABLE[name]) for name in ("real", "with_nulls")])
    assert_array_equal(
        as_matrix(table.select(["real", "with_nulls"]), device), expected, strict=True
    )
    assert_array_equal(as_matrix(table[["integer"]], device)[:, 0], TABLE["integer"], strict=True)
    assert_array_equal(np.asarray(table.drop(["integer", "text"])), expected[:, ::-1])


@pytest.mark.parametrize("rows", [slice(3, 9), [9, 0, 9, 4], np.arange(11) % 3 == 0, slice(0)])
def test_row_subsets(path, rows):
    subset = be.read(path)[rows]
    for name in ("integer", "real", "text"):
        assert_array_equal(subset[name], expected_values(TABLE[name])[rows])
        assert_array_equal(subset[::-1][name], expected_values(TABLE[name])[rows][::-1])


def test_blocks_cover_all_rows_on_every_pass(path):
    source = be.read(path).drop("text")._source
    for _ in range(2):
        rows = [row for block in source.blocks(72) for row in range(11)[block.rows]]
        assert rows == list(range(11))
    assert max(block.values.shape[0] for block in source.blocks(72)) <= 3


@pytest.mark.parametrize("suffix", WRITERS)
def test_folders_and_globs(tmp_path, suffix):
    WRITERS[suffix](TABLE[:6], tmp_path / f"a.{suffix}")
    WRITERS[suffix](TABLE[:0], tmp_path / f"b.{suffix}")
    WRITERS[suffix](TABLE[6:].select([3, 2, 1, 0]), tmp_path / f"c.{suffix}")
    (tmp_path / "_SUCCESS").touch()
    for location in (tmp_path, tmp_path / f"*.{suffix}"):
        for name in TABLE.column_names:
            assert_array_equal(be.read(location)[name], expected_values(TABLE[name]))


def test_one_category_dictionary_across_files(tmp_path):
    for name, words in (("a", ["z", "b", None]), ("b", ["a", "z"])):
        column = pa.array(words).dictionary_encode()
        pq.write_table(pa.table({"word": column}), tmp_path / f"{name}.parquet")
    encoded = be.read(tmp_path)._source.dictionary_encode([0])
    assert encoded.categories == {"word": ["a", "b", "z"]}
    assert encoded.column(0).to_pylist() == [2, 1, None, 0, 2]
    assert encoded.take(np.array([4, 1])).column(0).to_pylist() == [2, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip"},
        {"compression": "zstd", "data_page_version": "2.0", "data_page_size": 64},
        {"compression": "lz4", "use_dictionary": False},
        {"use_dictionary": False, "use_byte_stream_split": ["half", "single"]},
        {"use_dictionary": False, "column_encoding": {"small": "DELTA_BINARY_PACKED"}},
    ],
)
def test_parquet_encodings(device, tmp_path, options, monkeypatch):
    monkeypatch.setattr(parquet, "_MIN_TILE_ROWS", 100)
    rng = np.random.default_rng(0)
    columns = {
        "nested": pa.array([{"a": 1, "b": [2]}] * 500),
        "flag": rng.random(500) < 0.5,
        "small": pa.array(rng.integers(-9, 9, 500, np.int8), mask=np.arange(500) > 450),
        "huge": rng.integers(2**64, size=500, dtype=np.uint64),
        "half": pa.array(rng.random(500).astype(np.float16), mask=rng.random(500) < 0.1),
        "single": rng.random(500, np.float32),
        "money": pa.array([Decimal(cents) / 100 for cents in range(500)], pa.decimal128(25, 2)),
        "void": pa.nulls(500, pa.int32()),
    }
    pq.write_table(pa.table(columns), tmp_path / "x.parquet", row_group_size=70, **options)
    check_numeric_columns(tmp_path / "x.parquet", device)


def check_numeric_columns(path, device):
    """Compare a Parquet file's numeric columns with PyArrow's, one by one and all together."""
    table, expected = be.read(path), pq.read_table(path)
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    names = [field.name for field in expected.schema if any(test(field.type) for test in tests)]
    columns = [expected_values(expected[name]) for name in names]
    for name, values in zip(names, columns, strict=True):
        assert_array_equal(as_matrix(table[[name]], device)[:, 0], values, name, strict=True)
    assert_array_equal(as_matrix(table[names], device), np.column_stack(columns), strict=True)


def test_parquet_from_other_writers(device):
    """Set PARQUET_SAMPLES to a folder of files such as those of apache/parquet-testing."""
    if "PARQUET_SAMPLES" not in os.environ:
        pytest.skip("PARQUET_SAMPLES is not set")
    paths = list(Path(os.environ["PARQUET_SAMPLES"]).glob("*.parquet"))
    assert paths
    for path in paths:
        check_numeric_columns(path, device)


def test_only_selected_columns_are_read(tmp_path):
    pq.write_table(TABLE, path := tmp_path / "x.parquet")
    chunk = pq.read_metadata(path).row_group(0).column(0)
    with path.open("rb+") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    assert_array_equal(be.read(path)["real"], expected_values(TABLE["real"]))
    with pytest.raises(ValueError, match=r"Cannot read .*x\.parquet as Parquet"):
        be.read(path)["integer"]


def test_pandas_index_is_not_a_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3]}, index=[7, 3, 4]).to_parquet(tmp_path / "x.parquet")
    assert be.read(tmp_path / "x.parquet").columns == ["a"]


def test_npy_and_libsvm(device, tmp_path):
    X = with_spectrum(30, 5).round(3)
    X[np.abs(X) < 1] = 0
    np.save(tmp_path / "x.npy", np.column_stack([X[:, :2], np.arange(30), X[:, 2:]]))
    dump_svmlight_file(X, np.arange(30), str(tmp_path / "no_suffix"), zero_based=False)
    for name, label in (("x.npy", "x2"), ("no_suffix", "label")):
        table = be.read(tmp_path / name)
        assert_array_equal(table[label], np.arange(30))
        assert_array_equal(as_matrix(table.drop(label)[5:], device), X[5:])
        assert_same_model(be.PCA(2, device=device).fit(table.drop(label)), exact_pca(X, 2))
    assert table.columns == ["label", "f1", "f2", "f3", "f4", "f5"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.parquet", b"", r"x\.parquet is empty"),
        ("x.parquet", b"a,b\n1,2\n", r"Cannot read .*x\.parquet as Parquet"),
        ("x.npy", b"\x93NUMPY\x01", r"Cannot read .*x\.npy"),
        ("x.svm", b"1 1:2\n1 oops\n", r"Cannot read .*x\.svm as LIBSVM"),
        ("x.csv", b"a,b\n", r"x\.csv has 0 sample"),
        ("x.npz", b"PK\x03\x04", r"x\.npz is a ZIP"),
        ("x.csv", b"a,b\n1,x\n3,y\n", r"'b' of .*x\.csv holds text: 'x' in row 1"),
        ("x.csv", b"a,b\n1,2\n3,\n", r"NaN .* column 'b' of .*x\.csv"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        be.PCA().fit(be.read(tmp_path / name))


@pytest.mark.parametrize("suffix", ["parquet", "feather", "arrows"])
def test_truncated_files(tmp_path, suffix):
    WRITERS[suffix](TABLE, path := tmp_path / f"x.{suffix}")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=rf"Cannot read .*x\.{suffix}"):
        be.read(path)["real"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"a": ["1"]}, r"column 'a' is int64 in .*1\.parquet, but string in .*2\.parquet"),
        ({"a": [1], "b": [2]}, r"2\.parquet has a column 'b', and .*1\.parquet does not"),
    ],
)
def test_files_with_different_schemas_raise(tmp_path, other, message):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table(other), tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=message):
        be.read(tmp_path)


def test_missing_files_and_columns(path):
    with pytest.raises(FileNotFoundError, match=r"absent\.parquet"):
        be.read(path.parent / "absent.parquet")
    with pytest.raises(KeyError, match=r"no column 'rael'\. Did you mean 'real'"):
        be.read(path).drop("rael")


def test_folders_written_by_spark_hive_and_dask(tmp_path):
    folder = tmp_path / "_lake [1]"
    names = ["000001_0", "linked/a.parquet", "part.9.parquet", "part.10.parquet"]
    for directory in (folder / "_temporary", tmp_path / "elsewhere"):
        directory.mkdir(parents=True)
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "_SUCCESS").touch()
    for number, name in enumerate([*names, "_temporary/a.parquet", ".a.parquet"]):
        pq.write_table(pa.table({"a": [number]}), folder / name)
    assert be.read(tmp_path / "_lake*" / "**")["a"].tolist() == [0, 1, 2, 3]
    (folder / "README").write_text("Four rows.")
    assert be.read(folder)["a"].tolist() == [0, 1, 2, 3]


def test_file_rewritten_after_opening_raises(path):
    table = be.read(path)
    WRITERS[path.suffix[1:]](pa.concat_tables([TABLE, TABLE]).select([2, 1, 0, 3]), path)
    with pytest.raises(ValueError, match="has changed since it was opened"):
        table["real"]


def test_stream_truncated_between_batches_warns(tmp_path):
    write_stream(TABLE[:4], path := tmp_path / "x.arrows")
    with warnings.catch_warnings(action="error"):
        assert len(be.read(path)) == 4
    os.truncate(path, path.stat().st_size - 8)
    with pytest.warns(UserWarning, match="no end-of-stream marker"):
        assert len(be.read(path)) == 4
