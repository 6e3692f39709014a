"""`breakeven pca`."""

import csv
import errno
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import scale

from breakeven import cli
from tests.oracles import assert_close, exact_pca, with_spectrum

X = with_spectrum(60, 4)


@pytest.fixture
def write_input(tmp_path):
    """A function that writes in.parquet, with the columns a to d and any others."""

    def write_input(values=X, **others):
        columns = dict(zip("abcd", map(pa.array, values.T), strict=True))
        pq.write_table(pa.table(columns | others), tmp_path / "in.parquet")

    return write_input


def svg_texts(svg):
    return {"".join(text.itertext()) for text in ElementTree.parse(svg).findall(".//{*}text")}


def test_scores_match_scikit_learn(breakeven, write_input, device):
    with_nan, groups = X.copy(), [2**60 + 1, None, 3] * 20
    with_nan[::7, 1] = np.nan
    write_input(with_nan, id=[f"row {i}" for i in range(60)], age=range(60), group=groups)
    status, out, err = breakeven(
        "pca in.parquet -k 3 -o out.parquet --drop id --drop age --color group --scale "
        f"--missing mean --plot pcs.png --device {device}"
    )
    assert (status, err) == (0, "")
    standard = scale(SimpleImputer().fit_transform(with_nan))
    expected, result = exact_pca(standard, 3), pq.read_table("out.parquet")
    assert result.column_names == ["PC1", "PC2", "PC3", "group"]
    assert_close(np.column_stack(result.columns[:3]), expected.transform(standard), 1e-9)
    assert result["group"].to_pylist() == groups
    assert f"Ran on {device}" in out
    assert f"{expected.explained_variance_ratio_[2]:.2%}" in out
    assert Path("pcs.png").read_bytes().startswith(b"\x89PNG")


def test_control_characters_and_formulas_in_labels_are_escaped(breakeven, write_input):
    labels = ["=1+1", "$a_b$ & <i>", "_hidden", 'say "hi",\nbye', "\x1b[2J", None]
    write_input(**{"@name": labels * 10})
    assert breakeven("pca in.parquet --color @name -o out.csv --plot pcs.svg").status == 0
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["PC1", "PC2", "'@name"]
    assert [row[2] for row in rows[:6]] == ["'=1+1", *labels[1:5], ""]
    assert_close(np.array([row[:2] for row in rows], float), exact_pca(X, 2).transform(X), 1e-9)
    assert svg_texts("pcs.svg") >= {"@name", *labels[:3], r"\x1b[2J", "(missing)"}


@pytest.mark.parametrize(
    ("values", "shown", "not_shown"),
    [
        ([f"id{i}" for i in range(40)] + ["common"] * 20, {"common", "(other)"}, "id39"),
        ([*np.linspace(1000.5, 2000.5, 59), None], {"1200", "1800"}, "1000.5"),
        ([0.5, np.nan, 1.5] * 20, {"0.5", "1.5", "nan"}, "(other)"),
        ([True, False] * 30, {"True", "False"}, "(missing)"),
        (pa.array(["u", "v"] * 30).dictionary_encode(), {"u", "v"}, "(missing)"),
        (pa.nulls(60), {"(missing)"}, "(other)"),
    ],
)
def test_the_colour_column_gets_a_legend_or_a_colour_bar(
    breakeven, write_input, values, shown, not_shown
):
    write_input(group=values)
    assert breakeven("pca in.parquet --color group --plot pcs.svg").status == 0
    assert svg_texts("pcs.svg") & {*shown, "group", not_shown} == {*shown, "group"}


@pytest.mark.parametrize("codes", [["007", "12", None], ["1" * 20, "2", "3"], [7, 12, None]])
def test_codes_keep_their_digits(breakeven, codes):
    rows = (f"{row},{row**2},{code or ''}" for row, code in enumerate(codes))
    Path("in.csv").write_text("\n".join(["a,b,id", *rows]))
    assert breakeven("pca in.csv --color id -o out.parquet").status == 0
    assert pq.read_table("out.parquet")["id"].to_pylist() == codes


def test_scores_cannot_be_written_into_the_input_folder(breakeven, write_input):
    write_input()
    assert "would be read as a part of ." in breakeven("pca . -o out.parquet").err


def test_a_libsvm_label_among_the_features_gets_a_warning(breakeven):
    Path("in.svm").write_text("1 1:2 2:1\n0 1:3\n1 2:5\n")
    assert "Warning: LIBSVM's label" in breakeven("pca in.svm").err
    assert not breakeven("pca in.svm --color label").err


def test_one_component_is_plotted_against_the_row(breakeven):
    np.save("in.npy", X)
    assert breakeven("pca in.npy -k 1 --plot pcs.svg").status == 0
    assert "row" in svg_texts("pcs.svg")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gone.parquet", "gone.parquet matches no file"),
        ("empty.csv", "empty.csv is empty"),
        ("cut.parquet", "Cannot read cut.parquet as Parquet"),
        ("in.parquet", r"column 'word' of in.parquet holds text: '\x1b[2J' in row 1"),
        ("in.parquet --drop word", "--missing mean"),
        ("in.parquet --drop wrd", "no column 'wrd'. Did you mean 'word'?"),
        ("in.parquet --color wrd", "no column 'wrd'"),
        ("in.parquet --drop word -k 9", "-k 9 must be between 1 and 5"),
        ("in.parquet --drop word --device cuda", "--device cuda is not usable: no NVIDIA driver"),
        ("in.parquet --drop word --device gpu", "got 'gpu'"),
        ("in.parquet --drop word --color PC1", "would clash"),
        ("in.parquet -o in.parquet", "it is an input file"),
        ("i*.parquet -o in.parquet", "it is an input file"),
        ("in.parquet --color pairs", "column 'pairs' is list"),
        ("in.parquet --color latin", "UTF-8 text, and column 'latin'"),
        ("in.parquet -o out.xlsx", "must end in .parquet or .csv"),
        ("in.parquet -o no/out.csv", "there is no folder no"),
        ("in.parquet --plot pcs.txt", "must end in .png"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(
    breakeven, write_input, no_gpu, line, message
):
    write_input(word=["\x1b[2J"] * 60, PC1=[1.0, None] * 30)
    if "pairs" in line or "latin" in line:
        write_input(pairs=[[1, 2]] * 60, latin=[b"\xe9"] * 60)
    Path("empty.csv").touch()
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-20])
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = breakeven(f"pca -o out.csv {line}")
    assert (status, err.count("\n")) == (1, 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk_leaves_the_earlier_output(breakeven, write_input, monkeypatch):
    def fail(writer, table):
        raise OSError(errno.ENOSPC, "full")

    write_input()
    Path("out.parquet").write_text("earlier")
    monkeypatch.setattr(pq.ParquetWriter, "write_table", fail)
    status, _, err = breakeven("pca in.parquet -o out.parquet")
    assert (status, err) == (1, "Error: Cannot write out.parquet: No space left on device.\n")
    assert sorted(path.name for path in Path().iterdir()) == ["in.parquet", "out.parquet"]
    assert Path("out.parquet").read_text() == "earlier"


def test_a_plot_without_matplotlib_names_the_extra(breakeven, write_input, monkeypatch):
    write_input()
    monkeypatch.delattr(cli, "plot", raising=False)
    monkeypatch.delitem(sys.modules, "breakeven.cli.plot", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "`plot` extra" in breakeven("pca in.parquet --plot pcs.png").err
