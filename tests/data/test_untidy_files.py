"""Files with words among their numbers, with units, and in Excel's format."""

import datetime
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import breakeven as be


@pytest.fixture
def read(tmp_path):
    """Read a column `x` of these cells, beside one of labels."""

    def read(cells, **options):
        (path := tmp_path / "x.csv").write_text(
            "x,label\n" + "".join(f'"{cell}",unknown\n' for cell in cells), "utf-8"
        )
        return be.read(path, skip_rows=0, **options)

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$3", "$-4", "($5.25)", "$(6)", "7", ""], [1200.5, -3, -4, -5.25, -6, 7]),
        (["1 200,5 €", "\N{MINUS SIGN}3 €", "4€", "NA"], [1200.5, -3, 4]),
        (["12 kg", "0.5kg", "13", "-"], [12, 0.5, 13]),
        (["45%", "7.5 %", "0", ""], [45, 7.5, 0]),
        (["850 sq ft", "1'200 sq ft", ""], [850, 1200]),
        (["USD 12", "USD 13", ""], [12, 13]),
        (["$9/month", "$12/month", ""], [9, 12]),
        (["1e3", "2", ""], [1000, 2]),
    ],
)
def test_one_unit_is_taken_off(read, cells, expected):
    assert_array_equal(read(cells, strip_units="x")["x"], [*expected, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5 kg", "6 kg", "300 g"], "'300 g' in row 3, where the numbers have the unit 'kg'"),
        (["$5", "$6", "€7"], "'€7' in row 3"),
        (["$900", "$800", "$1.2K"], r"'\$1.2K' in row 3"),
        (["1.2K", "3K", "900"], "'900' in row 3"),
        (["2 Mio. €", "3 Mio. €", "900"], "'900' in row 3"),
        (["€1.200", "€950"], "may mark decimals or thousands"),
        (["5%", "6%", "0.07"], "'0.07' in row 3"),
        (["5 kg", "<1 kg", "6 kg"], "'<1 kg' in row 2, among numbers"),
        (["5 kg", "6-7 kg", "6 kg"], "'6-7 kg' in row 2, among numbers"),
    ],
)
def test_numbers_in_different_units_are_refused(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells, strip_units="x")["x"]


def test_na_values_are_missing_in_every_column_but_text(read):
    table = read(["1", " unknown", "-999", "-999.0", "2"], na_values=["unknown", -999])
    assert_array_equal(table["x"], [1, np.nan, np.nan, np.nan, 2])
    assert np.isnan(table["label"]).all()
    assert_array_equal(
        read(["1", "-999"], na_values=-999).drop("label").to_numpy(), [[1], [np.nan]]
    )
    assert set(read(["1"], na_values="unknown", text="label")["label"]) == {"unknown"}


def test_the_error_has_every_column_and_the_options_that_keep_its_numbers(tmp_path):
    (path := tmp_path / "x.csv").write_text(
        "age,pay,day\n31,$5,2024-01-02\nrefused,$6,2024-01-03\n40,TBD,soon\nunsure,$7,2024-01-04\n"
    )
    with pytest.raises(ValueError) as raised:
        be.read(path).dtypes  # noqa: B018
    age, pay, day = str(raised.value).splitlines()
    assert "pass na_values=['refused', 'unsure'] if those mean missing, or text='age'" in age
    assert "strip_units='pay' to keep the numbers and na_values=['TBD']" in pay
    assert "na_values=['soon']" in day
    table = be.read(path, na_values=["refused", "unsure", "TBD", "soon"], strip_units="pay")
    assert [dtype.kind for dtype in table.dtypes.values()] == ["f", "f", "M"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)  # Its first sheet is empty.
    return path


HEADER = ["count", "price", "city", "sold", "paid"]
ROWS = [
    [i, 0.1 * i + 1e-9, f'Köln, "{i % 2}"', datetime.datetime(2024, 1, i, i - 1), i % 2 == 0]
    for i in range(1, 9)
]


@pytest.mark.parametrize("margin", [[], [None]])
@pytest.mark.filterwarnings("ignore:Left out|Skipped")
def test_a_sheet_with_a_title_and_totals_reads_like_a_clean_table(tmp_path, margin):
    total = [36, sum(row[1] for row in ROWS), "Total"]
    rows = [["Sales in 2024"], [], HEADER, *ROWS, total]
    table = be.read(workbook(tmp_path / "x.xlsx", data=[margin + row for row in rows]))
    assert table.columns == HEADER and table["count"].dtype == np.int64
    for name, expected in zip(HEADER, zip(*ROWS, strict=True), strict=True):
        found = table[name].astype("M8[s]" if name == "sold" else object).tolist()
        assert found == (pytest.approx(expected, 1e-14) if name == "price" else list(expected))


def test_a_workbook_of_several_sheets_needs_a_choice(tmp_path):
    path = workbook(tmp_path / "x.xlsx", old=[HEADER, *ROWS], new=[HEADER, *ROWS[:3]])
    with pytest.raises(ValueError, match=r"'old', 'new'\. Choose one, as in sheet='old'"):
        be.read(path)
    with pytest.raises(ValueError, match="no sheet 'New'"):
        be.read(path, sheet="New")
    assert len(be.read(path, sheet="new")) == 3


def test_a_workbook_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    path = workbook(tmp_path / "x.xlsx", data=[HEADER, *ROWS])
    (cut := tmp_path / "cut.xlsx").write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"Cannot read .*cut\.xlsx as Excel"):
        be.read(cut)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ValueError, match="`excel` extra"):
        be.read(path)


@pytest.mark.parametrize(("odd", "is_offered"), [("1OT", False), ("$1", True)])
def test_a_rare_suffix_is_not_taken_for_a_unit(read, odd, is_offered):
    with pytest.raises(ValueError) as raised:
        read(["1", "2", "3", odd])["x"]
    assert ("strip_units" in str(raised.value)) == is_offered


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [("5 kg", "6", True), ("5", "6 kg", True), ("5 kg", "6 g", False), ("5", "6K", False)],
)
def test_a_folders_files_must_agree_on_a_unit(tmp_path, first, second, agree):
    for name, cell in [("a", first), ("b", second)]:
        (tmp_path / f"{name}.csv").write_text(f"x,y\n{cell},u\n")
    if agree:
        assert_array_equal(be.read(tmp_path, strip_units="x")["x"], [5, 6])
    else:
        with pytest.raises(ValueError, match="in another file"):
            be.read(tmp_path, strip_units="x")["x"]


def test_a_total_with_a_unit_is_left_out(tmp_path):
    (path := tmp_path / "x.csv").write_text("item,x\nu,4 kg\nv,5 kg\nw,8 kg\nTotal,17 kg\n")
    with pytest.warns(UserWarning, match="Left out the last row"):
        assert_array_equal(be.read(path, strip_units="x")["x"], [4, 5, 8])


def test_a_missing_number_has_the_columns_decimal_mark(read):
    table = read(["1,0", "1.000,0", "-9,5", "2,5"], decimal=",", na_values=["1.000", -9.5])
    assert_array_equal(table["x"], [1, np.nan, np.nan, 2.5])


@pytest.mark.parametrize(
    "options", [{"na_values": -9}, {"strip_units": "x"}, {"sheet": "a"}, {"na_values": {"x": -9}}]
)
def test_an_option_that_would_be_ignored_is_refused(tmp_path, options):
    pq.write_table(pa.table({"x": [1, -9]}), path := tmp_path / "x.parquet")
    with pytest.raises(ValueError, match=r"is for (CSV|Excel)|Pass a list"):
        be.read(path, **options)


def test_a_sheets_text_and_values_make_one_column(tmp_path):
    day, noon = datetime.date(2024, 3, 4), datetime.datetime(2024, 3, 4, 12)
    rows = [
        ["x", "day", "at", "took"],
        [1.234, day, noon, datetime.timedelta(hours=30)],
        ["1.234,5", "05/03/2024", day, datetime.timedelta(minutes=1)],
    ]
    table = be.read(workbook(tmp_path / "x.xlsx", data=rows), decimal=",", date_format="%d/%m/%Y")
    assert_array_equal(table["x"], [1.234, 1234.5])
    assert_array_equal(table["day"], np.array(["2024-03-04", "2024-03-05"], "M8[s]"))
    assert_array_equal(table["at"], np.array([noon, day], "M8[s]"))
    assert_array_equal(table["took"], [108_000, 60])


def test_merged_cells_hidden_sheets_and_lock_files(tmp_path):
    book = openpyxl.Workbook()
    for row in [["city", "x"], ["Oslo", 1], [None, 2], [None, 3], ["Rome", 4]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    (hidden := book.create_sheet("lists")).append(["a"])
    hidden.sheet_state = "hidden"
    book.save(tmp_path / "x.xlsx")
    (tmp_path / "~$x.xlsx").write_bytes(b"\x05owner")
    assert be.read(tmp_path)["city"].tolist() == ["Oslo", "Oslo", None, "Rome"]
