"""The CSV reader, on the dialects that people really save and on files with errors."""

import csv
import gzip
import io
import subprocess
import sys
import time
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
from breakeven.data.files.csv import layout, lines, parser

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "count": RANDOM.integers(-50, 5000, 300),
        "size, cm": np.where(RANDOM.random(300) < 0.1, np.nan, RANDOM.normal(size=300).round(4)),
        "city": RANDOM.choice(np.array(["Köln", "Rio; Sul", 'a "b" c', "x|y", None]), 300),
        "day": np.datetime64("2024-01-01") + RANDOM.integers(400, size=300).astype("m8[D]"),
        "weight": np.where(RANDOM.random(300) < 0.6, np.nan, RANDOM.random(300).round(3) + 1),
    }
)
MISSING = "", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "?", r"\N", "<NA>"
QUANTITIES = "120 m2", "850 sq ft", "3 bedrooms", "USD 12", "R$ 12", "1\u2019200", "12-", "5 €"
QUANTITIES += "$46/month", "46 EUR / month", "9 miles per hour", "5.6 l/100km", "46,- kr", "4_663"
QUANTITIES += '"46"""', '"5\'11"""', "46\u2033"
TITLES = (
    "",
    "Sales report",
    "Sales report{d}{d}{d}{d}",
    "Made on May 3, 2024",
    "# a\n\n# b",
    "sep={d}",
)


@pytest.fixture
def read(tmp_path):
    """A function that writes text or bytes to a file, and opens it with `be.read`."""

    def write_and_read(content, name="x.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return be.read(tmp_path / name, **options)

    return write_and_read


def save_in_random_dialect(random):
    """Return `FRAME` as the bytes of a CSV file, and a name for the file."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    delimiter, end = pick(*",;\t|"), pick("\n", "\r\n", "\r")
    pad, missing = pick("", " "), pick(*MISSING)
    quoting, trailing = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick("", "all", "header", "rows")
    frame = FRAME.assign(day=FRAME["day"].dt.strftime(pick("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y")))
    clean = frame.to_csv(index=False, sep=";", decimal=pick(".", ","), na_rep=missing)
    rows = [
        [f"{pad}{cell}{pad}" for cell in row]
        for row in csv.reader(io.StringIO(clean), delimiter=";")
    ]
    out = io.StringIO()
    out.write(pick("", "\ufeff") + (pick(*TITLES).format(d=delimiter) + "\n").replace("\n", end))
    writer = csv.writer(out, delimiter=delimiter, lineterminator=end, quoting=quoting)
    for number, row in enumerate(rows):
        writer.writerow(row + [""] * (trailing in ("all", "rows" if number else "header")))
        if random.random() < 0.02:
            out.write(pick("", "  ", delimiter * 4) + end)
    content = out.getvalue().removesuffix(pick("", end)).encode()
    return pick((content, "x.csv"), (content, "x.txt"), (gzip.compress(content), "x.csv.gz"))


@pytest.mark.filterwarnings("ignore:Skipped rows")
@pytest.mark.parametrize("seed", range(120))
def test_any_dialect_gives_the_same_table(read, seed, monkeypatch):
    monkeypatch.setattr(parser, "MAX_LINE_BYTES", 2000 if seed % 2 else 1 << 20)
    table = read(*save_in_random_dialect(np.random.default_rng(seed)))
    assert table.columns == list(FRAME)
    if seed % 3:
        assert len(table) == len(FRAME)  # This reads all columns at once.
    for name in ("count", "size, cm", "weight"):
        assert_array_equal(table[name], FRAME[name].to_numpy(), strict=True)
    assert_array_equal(table["day"], FRAME["day"].to_numpy())
    assert table["city"].tolist() == [city if city == city else None for city in FRAME["city"]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (",a,b\n0,1,2.5\n1,3,\n", {}),
        ('"a", "b"\n1, "2.5"\n+3, None', {}),
        ("a,b\r\r\n1,2.5\r\r\n3,-\r\r\n", {}),
        ("Title\na;b\n1;2,5\n3;.\n", {}),
        ("a\tb\n1\t2.5\n3\t\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("a:b\n1:2.5\n3:\n", {"delimiter": ":"}),
        ('x,y\n"\na,b\n1,2.5\n3,\n', {"skip_rows": 2}),
        (",,Sales,\n,,,\n,,a,b\n,,1,2.5\n,,3,\n", {}),
        ('"a","b"\n"1",1,2.5\n"2",3,NA\n', {}),
        ("a,b\n1,2.5,,\n3,,,\n", {}),
        (pa.compress(b"a|b\n1|2.5\n3|\n", "zstd", asbytes=True), {"name": "x.csv.zst"}),
    ],
)
def test_small_files(read, content, options):
    table = read(content, **options)
    assert table.columns == ["a", "b"]
    assert_array_equal(table.to_numpy(), [[1, 2.5], [3, np.nan]])


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234.5", "12", "2,000,000"], {}, [1234.5, 12, 2e6]),
        (["1.234,5", "-0,25", "1e3"], {}, [1234.5, -0.25, 1000]),
        (["1,234", "12"], {"decimal": "."}, [1234, 12]),
        (["1,234", "12"], {"decimal": ","}, [1.234, 12]),
        (["1.234", "1.5"], {}, [1.234, 1.5]),
        (["1.234", "12"], {"decimal": "."}, [1.234, 12]),
        (["YES", "NA", "NO"], {}, ["YES", None, "NO"]),
        ([">50K", ">50K", "<=50K"], {}, [">50K", ">50K", "<=50K"]),
        (["12 Oak Street"], {}, ["12 Oak Street"]),
        (["4 Mar 2024", "14 October 2024"], {}, [datetime(2024, 3, 4), datetime(2024, 10, 14)]),
        (["Oct 4, 2024, 12:30 am"], {}, [datetime(2024, 10, 4, 0, 30)]),
        (["04-OCT-24"], {}, [datetime(2024, 10, 4)]),
        (["31.12.24", "01.02.24 12:00"], {}, [datetime(2024, 12, 31), datetime(2024, 2, 1, 12)]),
        (["2024-03-04 05:06:07.25 UTC"], {}, [datetime(2024, 3, 4, 5, 6, 7, 250_000)]),
        (["3/4/2024 5:06"], {"date_format": "%d/%m/%Y"}, [datetime(2024, 4, 3, 5, 6)]),
        (["3/4/2024"], {"date_format": "%d/%m/%Y %H:%M"}, [datetime(2024, 4, 3)]),
        (["20240304", ""], {"date_format": "%Y%m%d"}, [datetime(2024, 3, 4), None]),
        (["123456", "202411"], {"date_format": "%Y%m%d"}, [123456, 202411]),
        (["1.234", "12"], {"decimal": ","}, [1234, 12]),
        (["0x1F", "0xFF"], {}, ["0x1F", "0xFF"]),
        (["TRUE", "false"], {}, [True, False]),
        (["1", "2", "3+", "NA", ""], {"text": "a"}, ["1", "2", "3+", "NA", None]),
        (["DE", "NA", "APAC", "N/A"], {}, ["DE", "NA", "APAC", None]),
        (["None", "Attached", "NA", "-"], {}, ["None", "Attached", None, "-"]),
        (["9th", "Masters", "HS-grad", "Masters"], {}, ["9th", "Masters", "HS-grad", "Masters"]),
        (["2024-03-04 05:06", "NA"], {}, [datetime(2024, 3, 4, 5, 6), None]),
        (["2024-03-04T05:06:00+01:00"], {}, [datetime(2024, 3, 4, 4, 6)]),
        (["3/14/24 1:05 PM"], {}, [datetime(2024, 3, 14, 13, 5)]),
        (["03/04/2024"], {"date_format": "%d/%m/%Y"}, [datetime(2024, 4, 3)]),
        (["4 Mar 2024"], {"date_format": "%d %b %Y"}, [datetime(2024, 3, 4)]),
    ],
)
def test_type_inference(read, cells, options, expected):
    table = read("a;b\n" + "".join(f"{cell};x\n" for cell in cells), **options)
    assert table["a"].tolist() == expected


@pytest.mark.filterwarnings("ignore:Skipped rows")
@pytest.mark.parametrize("early", ["12", "2.5"])
@pytest.mark.parametrize(
    "late",
    [
        *("", " ", "NA", "nan", " NaN", "-", "inf", "-Infinity", "+5", " 7 ", '"8"', ' "8"', "-0"),
        *("0.1", ".5", "1e400", "0x1F", "1_000", '"1,234"', '"1\n"', "9" * 19, "true", "4 kg", "٣"),
    ],
)
def test_parallel_and_streaming_parsers_agree(read, early, late):
    """Most of a file's columns are read in parallel, and a few of them by streaming."""

    def outcome(table, n_columns):
        try:
            return repr(table.select(table.columns[:n_columns]).to_numpy()[:, 0].tolist())
        except ValueError as error:
            return str(error)

    content = "a,b\n" + f"{early},1\n" * 250 + f"{late},1\n,\n{early},1\n"
    assert outcome(read(content), 2) == outcome(read(content), 1)


def test_decimal_mark_is_inferred_from_other_columns(read):
    table = read("a;b;c\n1,5;1,234;1.234\n-;2;2\n")
    assert table["b"].tolist() == [1.234, 2]
    with pytest.raises(ValueError, match=r"'c' .* '1\.234' in row 1, .*decimal='\.'"):
        table["c"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["1", "2", "three"],
            r"Column 'a' of .*x\.csv has 'three' in row 3, among numbers.*text='a'",
        ),
        (["unknown", "unknown", "unknown", "1", "2"], "'unknown' in row 1, among numbers"),
        (["1", "4 kg"], "'4 kg' in row 2"),
        (["3 kg", "4 kg"], "'3 kg' in row 1"),
        (["$3", "$4.50"], r"'\$3' in row 1"),
        (["3%", "4%"], "'3%' in row 1"),
        *(([cell], "in row 1, among numbers") for cell in QUANTITIES),
        (["1.200", "12"], "where '.' may mark decimals or thousands"),
        (["1 200", "13 400"], "'1 200' in row 1"),
        (["1.5", "2.5", "3,5"], "'3,5' in row 3"),
        (
            ["1,234", "12"],
            "'1,234' in row 1, where ',' may mark decimals or thousands.*decimal=','",
        ),
        (["2024-01-01", "2024-01-02", "soon"], "'soon' in row 3, among dates"),
        (["2024-01-01", "2024-13-02"], "'2024-13-02' in row 2, among dates"),
        (["25/01/2024", "26/01/24"], "'26/01/24' in row 2, among dates"),
        (["25/01/2024", "31/02/2024"], "'31/02/2024' in row 2, among dates"),
        (["2023-02-28", "2023-02-29"], "'2023-02-29' in row 2, among dates"),
        (["30 Apr 2024", "31 Apr 2024 10:00"], "'31 Apr 2024 10:00' in row 2, among dates"),
        (["03/04/2024"], "day or the month may come first.*date_format='%d/%m/%Y'"),
    ],
)
def test_column_of_mostly_numbers_or_dates_raises_at_its_bad_cell(read, cells, message):
    table = read("a;b\n" + "".join(f"{cell};x\n" for cell in cells))
    assert table["b"].tolist() == ["x"] * len(cells)
    with pytest.raises(ValueError, match=message):
        table["a"]


@pytest.mark.parametrize(
    "cell", ["5 - Very good", "12 Mill Lane", "2020_01", "24/7", "10-19", "2nd"]
)
def test_text_may_start_with_a_number(read, cell):
    assert read(f"a;b\n{cell};x\n")["a"].tolist() == [cell]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1.5,2\n3,4\n", "Line 1 .* holds numbers, not column names.*skip_rows=0"),
        ("5.1,3.5,1.4,iris\n3,4,5,iris\n", "holds numbers, not column names"),
        ("39,State,Bachelors,Male\n50,Self,Masters,Male\n", "holds numbers, not column names"),
        ("1,,3\n4,5,6\n", "holds numbers, not column names"),
        ('a,b\n1,2\n3,"4\n5,6\n', "quote opens in line 3 .* never closed"),
        ('a,b,c\n1,"x,2\n3,y,4\n5,"z,6\n7,w,8\n', "quote opens in line 2"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n1,2\n\n3\n4,5\n", "Line 4 .* has 1 cells .* should be 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 1 .* has 2 cells, and line 2 has 3.*skip_rows=1"),
        ("a,b,\n1,2,\n4,5,6\n", "Column 3 .* has values, and no name"),
        ("a,b,\n1,2,\nlost,lost,ask\n3,4,\n", "Column 3 .* has values, and no name"),
        ("Names\nx,y\nz,w\n", "skip_rows=1"),
        ("Sales, Q3\nx,y\n1,2\n3,4\n", "'x' in row 1.*skip_rows"),
        ("a,b;c\nx,y;z\n", "separated by ',' or by ';'.*delimiter="),
        ("größe,b\n1,2\n".encode("cp1252"), "is not UTF-8 text.*encoding='cp1252'"),
        ("a,b\nKöln,2\n".encode("cp1252"), "Column 'a' .* is not UTF-8 text.*encoding="),
        ("a,b\n1,2\n".encode("utf-16"), "is not UTF-8 text.*encoding='utf-16'"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "compressed, end its name in .gz"),
        ('a,b\n1, "x,y"\n', "Remove the spaces between separators and quotes"),
        ("\n \n", "has no header"),
    ],
)
def test_malformed_file_raises_instead_of_dropping_rows(read, content, message):
    with pytest.raises(ValueError, match=message):
        table = read(content)
        table[table.columns[0]]


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "zip"},
        {"delimiter": ";;"},
        {"decimal": ";"},
        {"skip_rows": -1},
        {"date_format": "DD/MM"},
    ],
    ids=str,
)
def test_bad_options(read, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}="):
        read("a,b\n1,2\n", **options)


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "id,2000,2005", "9,8,7.5,7,6,5"])
def test_sorted_numbers_are_a_header(read, header):
    table = read(f"{header}\n{header}\n")
    assert (table.columns, len(table)) == (header.split(","), 1)


def test_skip_rows_forces_any_line_to_be_the_header(read):
    assert read("7,,3\n1,2,3\n", skip_rows=0).columns == ["7", "column 2", "3"]


def test_a_row_is_blank_only_if_all_its_columns_are(read):
    with pytest.warns(UserWarning, match="Skipped rows .* no values: 2 in all"):
        assert_array_equal(read("a,b\n1,2\n,3\n,\n4,\n,\n")["a"], [1, np.nan, 4])


def test_skipped_rows_are_reported_once(read):
    table = read("a,b,c\n1,2,3\n,,\n4,5,6\n")
    with pytest.warns(UserWarning, match="Skipped rows") as caught:
        assert [table[name].tolist() for name in "abc"] == [[1, 4], [2, 5], [3, 6]]
    assert len(caught) == 1


@pytest.mark.parametrize(("mark", "given"), [(",", ";"), ("\t", ","), (":", None), (" ", None)])
def test_a_header_read_as_one_name_suggests_its_delimiter(read, mark, given):
    content = "age,income,label\n1,2,3\n4,5,6\n".replace(",", mark)
    with pytest.raises(KeyError) as caught:
        read(content, delimiter=given)["label"]
    assert f"try delimiter={mark!r}" in caught.value.args[0]
    assert read(content, delimiter=mark)["label"].tolist() == [3, 6]


def test_single_column_distinguishes_missing_value_from_blank_line(read):
    with pytest.warns(UserWarning, match="have no values: 1"):
        assert_array_equal(read('a\n1\n""\n\n3\n\n')["a"], [1, np.nan, 3])


def test_cells_may_hold_line_breaks(read):
    assert read('a,b\n1,"x\n\ny, ""z"""\n2,w\n')["b"].tolist() == ['x\n\ny, "z"', "w"]


def test_quotes_that_join_whole_rows_warn(read):
    with pytest.warns(UserWarning, match="one row of lines 2 to 3"):
        assert read('a,b\n1,"x\n2,y"\n3,z\n')["a"].tolist() == [1, 3]


def test_title_may_have_two_cells(read):
    assert read("Exported,May 3,\na,b,c\n1,2,3\n").columns == ["a", "b", "c"]


def test_retry_after_a_long_line_neither_loses_nor_repeats_rows(read):
    cells = ["x" * 1000] * 9000 + ["y" * (9 << 20), "z"]
    table = read("a,b\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells)))
    assert table["a"].tolist() == list(range(len(cells))) and table["b"].tolist() == cells


@pytest.mark.parametrize("n_lines", [0, 300])
def test_header_only_file_has_no_rows(read, n_lines):
    assert read("a,b\n" + "\n" * n_lines).shape == (0, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_process_exits_cleanly_after_an_error_in_a_large_file(tmp_path, encoding):
    rows = "1.5,2\n" * 2000 + " \n"
    (tmp_path / "x.csv").write_text(f"a,b\n{rows}1,2,3\n{rows * 4000}")
    script = f"import breakeven as be; len(be.read('x.csv', encoding={encoding!r}))"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1 and "has 3 cells" in result.stderr


def test_files_beyond_the_limits_fail_quickly(read):
    start = time.perf_counter()
    with pytest.raises(ValueError, match="250,001 columns; the limit is 250,000"):
        read(",".join(map("c{}".format, range(layout.MAX_COLUMNS + 1))))
    long_line = "1," + "x" * (3 * lines.MAX_LINE_BYTES)
    for n_before in (0, 1000):
        with pytest.raises(ValueError, match=f"Line {n_before + 2:,} .* the limit is 16 MiB"):
            read("a,b\n" + "1,x\n" * n_before + long_line)["a"]
    assert time.perf_counter() - start < 20
