"""Files and folders that other programs wrote: indexes, partitions, totals and other formats."""

import bz2
import pickle
from datetime import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
from breakeven.data.files.csv import parser

FRAME = pd.DataFrame(
    {
        "size": np.arange(12) / 4,
        "region": ["a b", "c/d", None] * 4,
        "year": np.repeat([2023, 2024], 6),
    }
)


def write_file(path, content):
    """Write text or bytes, creating any folders, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_stored_index_is_hidden_but_can_be_selected(tmp_path, writer):
    frame = FRAME.assign(id=np.arange(12)[::-1]).set_index(["id", "year"])
    getattr(frame, writer)(tmp_path / "file")
    table = be.read(tmp_path / "file")
    assert (table.columns, table.shape) == (["size", "region"], (12, 2))
    assert table.drop("id").columns == table.columns
    assert_array_equal(table.drop("region")[3:5]["id"], [8, 7])
    assert_array_equal(table.select(["year", "size"]).to_numpy(), FRAME[["year", "size"]])


def test_no_index_becomes_a_feature(tmp_path):
    frame = FRAME[["size"]].set_axis(np.arange(12) ** 2)
    dd.from_pandas(frame, 3).to_parquet(tmp_path / "dask")
    frame.to_parquet(write_file(tmp_path / "mixed" / "1.parquet", ""))
    frame.reset_index(drop=True).to_parquet(tmp_path / "mixed" / "2.parquet")
    for X in (*map(be.read, tmp_path.iterdir()), pa.Table.from_pandas(frame)):
        assert be.PCA().fit(X).feature_names_in_.tolist() == ["size"]


@pytest.mark.parametrize("file_format", ["parquet", "csv", "ipc"])
def test_partition_folders_are_columns(tmp_path, file_format):
    arrow, keys = pa.Table.from_pandas(FRAME), ["year", "region"]
    pyarrow.dataset.write_dataset(
        arrow, tmp_path, format=file_format, partitioning=keys, partitioning_flavor="hive"
    )
    for table in (be.read(tmp_path), be.read(tmp_path / "*/*/*")):
        assert table.columns == ["size", *keys]
        order = np.argsort(table["size"])
        assert table["region"][order].tolist() == arrow["region"].to_pylist()
        assert_array_equal(table.drop("region").to_numpy()[order], FRAME[["size", "year"]])
        assert table.select("year").to_numpy().sum() == FRAME["year"].sum()
    assert be.read(tmp_path / "year=2023").columns == ["size", "region"]
    model = be.HistGradientBoostingRegressor(max_iter=1).fit(table, np.arange(12))
    assert model.is_categorical_.tolist() == [False, True, True]
    if file_format == "parquet":  # A cluster's worker receives the table as a pickle.
        copy = pickle.loads(pickle.dumps(table))
        assert_array_equal(copy["year"], table["year"])


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_delta_iceberg_and_hudi_tables_are_refused(tmp_path, log, name):
    write_file(tmp_path / "sales" / log, "{}")
    FRAME.to_parquet(part := write_file(tmp_path / "sales" / "k=1" / "part.parquet", ""))
    for location in (tmp_path, part.parents[1], part.parent, tmp_path / "sales/*/*.parquet"):
        with pytest.raises(ValueError, match=f"sales is a table in the {name}.* Read it with"):
            be.read(location)
    assert len(be.read(part)) == 12


def test_int96_times_keep_their_date(tmp_path):
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2300, 1, 1, 2, 3, 4, 5)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"at": times}), tmp_path / "x.parquet", **options)
    assert be.read(tmp_path / "x.parquet")["at"].tolist() == times


def test_folder_of_text_files_skips_only_known_non_data_files(tmp_path):
    for number, name in enumerate(["a.csv", "b.txt", "part-00002"]):
        write_file(tmp_path / name, f"x,y\n{number},1\n")
    write_file(tmp_path / "README.md", "Three rows.")
    write_file(tmp_path / "schema.json", '{"x": "int"}')
    assert_array_equal(be.read(tmp_path)["x"], [0, 1, 2])
    write_file(tmp_path / "notes.txt", "Ask about y\n")
    with pytest.raises(ValueError, match=r"notes\.txt"):
        be.read(tmp_path)


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (pa.array([1, 2**53]), pa.array([0.5]), np.float64),
        (pa.array([2**24 + 1], pa.int32()), pa.array([0.5], pa.float32()), np.float64),
        (pa.array([1], pa.int8()), pa.array([2**40]), np.int64),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us")), "M8[us]"),
    ],
)
def test_files_are_promoted_to_a_common_type(tmp_path, first, second, dtype):
    for name, values in (("1", first), ("2", second)):
        pq.write_table(pa.table({"a": values}), tmp_path / f"{name}.parquet")
    expected = np.concatenate([np.asarray(part).astype(dtype) for part in (first, second)])
    assert_array_equal(be.read(tmp_path)["a"], expected, strict=True)


def test_a_common_type_that_would_change_a_value_is_refused(tmp_path):
    for name, values in (("1", [0.5]), ("2", [2**53 + 1])):
        pq.write_table(pa.table({"a": values}), tmp_path / f"{name}.parquet")
    with pytest.raises(ValueError, match=r"'a' is int64 in .*2\.parquet.*would change a value"):
        be.read(tmp_path)


ROWS = [(f"shop {i % 3}", i * 7 % 11, i * 5 % 13 + 0.25) for i in range(300)]
SUMS = [sum(row[column] for row in ROWS) for column in (1, 2)]


@pytest.mark.parametrize(
    "ending",
    [
        "Total,{0},{1}",
        'Grand total:,"{0:,}","{1:,.1f}"\n,,',
        "TOTAL,,{1}\nAverage,{2:.2f},{3:.1f}",
        ",{0},{1}",
    ],
)
@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
@pytest.mark.filterwarnings("ignore:Skipped rows")
def test_last_rows_of_totals_are_left_out(tmp_path, ending, block_bytes, monkeypatch):
    monkeypatch.setattr(parser, "_MIN_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(parser, "_BLOCK_BYTES_PER_COLUMN", 1)
    body = "".join("{},{},{}\n".format(*row) for row in ROWS)
    last = ending.format(*SUMS, *(total / len(ROWS) for total in SUMS))
    table = be.read(write_file(tmp_path / "x.csv", f"shop,count,price\n{body}{last}\n"))
    with pytest.warns(UserWarning, match="Left out the last .* totals"):
        assert_array_equal(table["price"], [row[2] for row in ROWS])
    assert_array_equal(table.drop("shop").to_numpy(), [row[1:] for row in ROWS])


def test_totals_with_decimal_commas_and_a_label_among_numbers(tmp_path):
    path = write_file(tmp_path / "x.csv", "id;price\n1;1,5\n2;2,25\nSumme;3,75\n")
    with pytest.warns(UserWarning, match="totals"):
        assert be.read(path).to_numpy().tolist() == [[1, 1.5], [2, 2.25]]


@pytest.mark.parametrize("rows", ["Shell,4\nBP,9\nTotal,5", "a,1\nb,2\nc,3", "x,1\n" * 20 + "y,99"])
@pytest.mark.filterwarnings("error")
def test_last_row_that_is_not_a_sum_is_kept(tmp_path, rows):
    table = be.read(write_file(tmp_path / "x.csv", f"firm,price\n{rows}\n"))
    assert len(table["price"]) == len(rows.splitlines())


@pytest.mark.parametrize(
    "content",
    [
        "5.1,3.5\n4.9,3.0\n4.7,3.2\n",
        "0,1\n1,0\n1,1\n",
        "1,2,3,4,5,6\n2,3,5,7,8,9\n1,4,5,6,7,8\n0,1,2,3,4,5\n",
        "2019,2020\n2018,2021\n2020,2022\n",
        "a,x\na,x\nb,y\n",
        "GDP,10,20,30,40,50,60\nGDP,1,2,3,4,5,6\nGNI,2,3,4,5,6,7\n",
        "low,red\nhigh,red\nlow,blue\n",
        "2024-01-01,a\n2024-01-02,a\n2024-01-03,b\n",
        "\ufeff1,2,\r\n\r\n3,4,\r\n5,1,\r\n",
    ],
)
def test_a_first_line_that_may_be_data_is_never_lost(tmp_path, content):
    path = write_file(tmp_path / "x.csv", content)
    with pytest.raises(ValueError, match=r"Line 1 .*header=False.*skip_rows=0"):
        be.read(path)
    table, expected = be.read(path, header=False), pd.read_csv(path, header=None).dropna(axis=1)
    assert table.columns == [f"x{index}" for index in expected]
    assert_array_equal(table["x1"], expected[1])
    assert str(table["x0"][0]) == str(expected[0][0])


def test_numbered_columns_over_other_numbers_are_a_header(tmp_path):
    pd.DataFrame(np.random.default_rng(0).random((9, 2))).to_csv(tmp_path / "x.csv", index=False)
    assert be.read(tmp_path / "x.csv").shape == (9, 2)


@pytest.mark.parametrize("name", ["x.jsonl", "x.json", "x.txt", "x.ndjson.gz"])
def test_json_lines(tmp_path, name):
    FRAME.to_json(tmp_path / name, orient="records", lines=True)
    for table in (be.read(tmp_path / name), be.read(tmp_path)):
        assert table.columns == list(FRAME)
        assert_array_equal(table.drop("region").to_numpy(), FRAME[["size", "year"]])
        assert table["region"][:3].tolist() == ["a b", "c/d", None]


@pytest.mark.parametrize("options", [{}, {"orient": "records"}, {"orient": "split", "indent": 2}])
def test_other_json_is_refused_with_advice(tmp_path, options):
    FRAME.to_json(tmp_path / "x.json", **options)
    with pytest.raises(ValueError, match="JSON Lines"):
        be.read(tmp_path / "x.json")


@pytest.mark.parametrize("name", ["x.bz2", "x.svm.zst", "x.gz", "x"])
def test_libsvm_that_is_compressed_or_starts_without_features(tmp_path, name):
    with pa.output_stream(tmp_path / name) as file:
        file.write(b"# made by hand\n1\n-1 \n1 2:0.5\n")
    table = be.read(tmp_path / name)
    assert table.to_numpy().tolist() == [[1, 0, 0], [-1, 0, 0], [1, 0, 0.5]]


@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.parametrize("model", [be.SVR(), be.RandomForestRegressor(3), be.PCA(2)], ids=type)
@pytest.mark.filterwarnings("ignore:X has feature names", "ignore:X does not have valid")
def test_libsvm_file_is_resized_to_the_models_features(tmp_path, model, has_names):
    rows = "".join(f"{i % 3} 1:{i % 3} 2:{i % 2} 4:{i % 5}\n" for i in range(30))
    table = be.read(write_file(tmp_path / "old.svm", rows))
    model.fit(table.drop("label") if has_names else table.drop("label").to_numpy(), table["label"])
    method = getattr(model, "transform", None) or model.predict
    for content in ("0 2:1\n", "0 2:1 9:7\n"):
        new = be.read(write_file(tmp_path / "new.svm", content)).drop("label")
        assert_allclose(method(new), method(np.array([[0.0, 1, 0, 0]])))
    with pytest.raises(ValueError, match="feature"):
        method(new.drop("f2"))


def test_error_names_an_unsupported_format(tmp_path):
    be.save(be.PCA(), tmp_path / "model.be")
    np.savez(tmp_path / "arrays.npz", np.eye(2))
    FRAME.to_pickle(tmp_path / "frame.pkl")
    FRAME[["size"]].to_stata(tmp_path / "frame.dta", version=118)
    write_file(tmp_path / "old.xls", b"\xd0\xcf\x11\xe0\xa1\xb1")
    write_file(tmp_path / "calls.vcf.bz2", bz2.compress(b"##fileformat=VCFv4.2\n"))
    names = {"old.xls": "Excel", "model.be": "breakeven model"}
    names |= {"arrays.npz": ".npz", "frame.pkl": "pickle"}
    for file, name in (names | {"frame.dta": "Stata", "calls.vcf.bz2": "VCF"}).items():
        with pytest.raises(ValueError, match=f"{file} is .*{name}"):
            be.read(tmp_path / file)


@pytest.mark.parametrize(
    "layout", ["Total,{}\n{}", "{1}Total,{0}\n\nSource: the shops,,\n* Prices in euros,,\n"]
)
@pytest.mark.filterwarnings("ignore:Skipped rows")
def test_totals_in_the_first_row_or_above_notes_are_left_out(tmp_path, layout):
    body = "".join("{},{},{}\n".format(*row) for row in ROWS)
    content = "shop,count,price\n" + layout.format("{},{}".format(*SUMS), body)
    with pytest.warns(UserWarning, match="Left out the .* totals"):
        prices = be.read(write_file(tmp_path / "x.csv", content))["price"]
    assert_array_equal(prices, [row[2] for row in ROWS])


def test_unnamed_0_column_is_treated_as_an_index(tmp_path):
    FRAME.to_csv(path := tmp_path / "x.csv")
    for _ in range(2):
        pd.read_csv(path).to_csv(path)
    pd.read_csv(path).to_parquet(tmp_path / "x.parquet")
    assert be.read(path).columns == be.read(tmp_path / "x.parquet").columns == list(FRAME)


@pytest.mark.filterwarnings("error")
def test_category_named_average_is_not_a_summary(tmp_path):
    rows = "average,3,3\n" + "poor,1,2\ngood,5,4\naverage,3,3\n" * 10
    assert len(be.read(write_file(tmp_path / "x.csv", "grade,a,b\n" + rows))) == 31
