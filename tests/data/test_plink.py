"""Reading PLINK filesets."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
import breakeven.lightgbm as lgb
import breakeven.xgboost as xgb
from tests.genotypes import populations, write_bed

X = populations(37, 20)


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "cohort.bed", X)


def test_the_example_of_the_formats_documentation(tmp_path):
    path = write_bed(tmp_path / "test.bed", np.zeros((6, 3)))
    path.write_bytes(bytes.fromhex("6c 1b 01 dc 0f e7 0f 6b 01"))
    expected = [[2, 0, np.nan, 0, 0, 0], [0, np.nan, 1, 0, 0, 0], [0, 1, 1, np.nan, np.nan, 2]]
    assert_array_equal(be.read(path).to_numpy().T, expected)


def test_a_table_has_the_calls_and_the_ids_as_text(bed):
    table = be.read(bed)
    assert_array_equal(table.to_numpy(), X)
    assert_array_equal(table["rs3"], X[:, 3])
    assert table.samples["IID"].to_pylist()[:2] == ["000", "001"]
    for rows in (slice(4, 30), slice(3, None), [36, 0, 0, 5], X[:, 0] > 0):
        part = table[rows].select(["rs9", "rs2"])
        assert_array_equal(part.to_numpy(), X[rows][:, [9, 2]])
        assert part.samples["FID"].to_pylist() == [f"f{i}" for i in np.arange(37)[rows]]
        assert part.variants["position"].to_pylist() == ["10", "3"]


def test_one_file_for_each_chromosome(tmp_path):
    for number, columns in ((2, range(7)), (10, range(7, 20))):
        write_bed(tmp_path / f"chr{number}.bed", X[:, columns], [f"rs{j}" for j in columns])
    for files in (tmp_path, tmp_path / "chr*.bed"):
        assert_array_equal(be.read(files).to_numpy(), X)
    (tmp_path / "chr2.fam").write_text((tmp_path / "chr2.fam").read_text().replace("f3 ", "g3 "))
    with pytest.raises(ValueError, match="same samples in the same order"):
        be.read(tmp_path)


def test_variants_without_their_own_id_are_named_by_place(tmp_path):
    path = write_bed(tmp_path / "a.bed", X[:, :4], [".", "rs1", "rs1", "rs2"], ["GA"] * 4)
    assert be.read(path).columns == ["1:1:A:G", "1:2:A:G", "1:3:A:G", "rs2"]


def test_windows_line_ends_and_blank_lines(bed):
    for path in (bed.with_suffix(".fam"), bed.with_suffix(".bim")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    assert_array_equal(be.read(bed).to_numpy(), X)


def without_last_lines(count):
    return lambda text: b"".join(text.splitlines(keepends=True)[:-count])


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda data: data[:-7], "Probably it is truncated"),
        (".bed", lambda data: b"\x6c\x1b\x00" + data[3:], "sample-major.*plink2 --bfile"),
        (".bim", without_last_lines(1), "holds 20 variants, so the .bim file is wrong"),
        (".fam", without_last_lines(6), "37 to 40 samples, so the .fam file is wrong"),
        (".fam", lambda text: text[:-6], "Line 37 of .*fam has 4 fields"),
        (".bim", lambda text: b"", "bim is empty"),
    ],
)
def test_an_error_says_which_file_is_wrong(bed, suffix, change, message):
    bed.with_suffix(suffix).write_bytes(change(bed.with_suffix(suffix).read_bytes()))
    with pytest.raises(ValueError, match=message):
        be.read(bed)


def test_a_fam_file_that_lacks_one_line(tmp_path):
    fam = write_bed(tmp_path / "a.bed", X[:36]).with_suffix(".fam")
    fam.write_bytes(without_last_lines(1)(fam.read_bytes()))
    with pytest.raises(ValueError, match="holds more than the 35 samples"):
        be.read(tmp_path / "a.bed")


def test_a_fam_file_with_an_extra_line(tmp_path):
    path = write_bed(tmp_path / "a.bed", populations(38, 300))
    assert be.read(path).shape == (38, 300)
    fam = path.with_suffix(".fam")
    fam.write_text(fam.read_text() + "f38 038 0 0 0 -9\n")
    with pytest.warns(UserWarning, match="has no extra lines"):
        be.read(path)


def test_files_that_are_absent_or_have_changed(bed):
    table = be.read(bed)
    os.utime(bed, ns=(0, 0))
    with pytest.raises(ValueError, match="has changed since it was opened"):
        table.to_numpy()
    bed.with_suffix(".bim").unlink()
    with pytest.raises(FileNotFoundError, match=r"needs cohort\.bim"):
        be.read(bed)


@pytest.mark.parametrize(
    ("name", "start", "option"),
    [("a.pgen", b"\x6c\x1b\x10\0", "--pfile"), ("a.vcf", b"##fileformat=VCFv4.2\n", "--vcf")],
)
def test_other_genotype_formats_get_the_command_that_converts_them(tmp_path, name, start, option):
    (tmp_path / name).write_bytes(start)
    with pytest.raises(ValueError, match=f"plink2 {option} .* --make-bed"):
        be.read(tmp_path / name)


def test_a_header_in_the_fam_file_is_not_a_sample(bed):
    fam = bed.with_suffix(".fam")
    fam.write_text("FID IID PAT MAT SEX PHENO\n" + fam.read_text())
    assert be.read(bed).samples["IID"].to_pylist() == [f"00{i}" for i in range(37)]


def test_variants_without_ids_match_whatever_the_spelling(tmp_path):
    old = write_bed(tmp_path / "a.bed", X, ["."] * 20)
    new = write_bed(tmp_path / "b.bed", 2 - X, ["."] * 20, ["ga"] * 20, ["chr1"] * 20)
    model = be.PCA(2, scale="allele").fit(be.read(old))
    np.testing.assert_allclose(*(model.transform(be.read(p)) for p in (new, old)), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cohort.bim", "Open .*cohort.bed"),
        ("cohort", "Did you mean .*cohort.bed"),
        ("other.ped", "plink2 --pedmap .*other --max"),
        ("other.bcf", "plink2 --bcf .*other.bcf"),
    ],
)
def test_a_related_file_gets_advice(bed, name, message):
    if name.startswith("other"):
        bed.with_name(name).write_text("1 2\n")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        be.read(bed.with_name(name))


@pytest.mark.parametrize(
    "call",
    [
        lambda table, y: be.AutoClassifier().fit(table, y),
        lambda table, y: lgb.LGBMClassifier(n_estimators=1).fit(table, y).predict(table),
        lambda table, y: xgb.XGBClassifier(n_estimators=1).fit(table, y).predict(table),
        lambda table, y: be.PCA(1, missing="mean").fit(X).transform(table),
    ],
    ids=["auto", "lightgbm", "xgboost", "fitted on an array"],
)
def test_a_model_that_keeps_no_alleles_refuses_a_fileset(bed, call):
    with pytest.raises(ValueError, match="cannot tell which allele"):
        call(be.read(bed), np.arange(37) % 2)


def test_a_search_takes_a_fileset(bed, device):
    model = be.RandomForestClassifier(2, device=device, random_state=0)
    searches = (be.GridSearchCV(model, {"max_depth": [1, 2]}, cv=2) for _ in range(2))
    found = [s.fit(rows, X[:, 0] > 0) for s, rows in zip(searches, (be.read(bed), X), strict=True)]
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in found))
    assert_array_equal(found[0].predict(be.read(bed)), found[1].predict(X))
