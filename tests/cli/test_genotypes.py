"""`breakeven pca` and `breakeven predict` on PLINK files."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.genotypes import populations, write_bed

X = populations(90, 120)
PCS = ["PC1", "PC2", "PC3"]


def test_scores_loadings_and_a_model_for_new_samples(breakeven, tmp_path):
    write_bed(tmp_path / "old.bed", X, chromosomes=[1] * 110 + ["X"] * 10)
    result = breakeven("pca old.bed -k 3 -o old.parquet --loadings loadings.csv --save pcs.be")
    assert result.status == 0
    assert "Left out 10 variants on chromosome X" in result.err
    scores, loadings = pd.read_parquet("old.parquet"), pd.read_csv("loadings.csv")
    assert scores.iloc[7, :2].to_dict() == {"FID": "f7", "IID": "007"}
    by_hand = np.nan_to_num((X[:, :110] - loadings["mean"].values) / loadings["scale"].values)
    assert_allclose(scores[PCS], by_hand @ loadings[PCS].values, atol=1e-4)

    ids = [f"rs{j}" for j in reversed(range(120))]
    write_bed(tmp_path / "new.bed", 2 - X[:9, ::-1], ids, ["GA"] * 120)
    assert breakeven("predict pcs.be new.bed -o new.parquet").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet("new.parquet"), scores[:9], atol=1e-4)


def test_eigenvectors_are_those_of_the_relationship_matrix(breakeven, tmp_path):
    write_bed(tmp_path / "a.bed", X)
    assert breakeven("pca a.bed -k 3 -o a.eigenvec").status == 0
    vectors, values = pd.read_table("a.eigenvec")[PCS].values, np.loadtxt("a.eigenval")
    p = np.nanmean(X, axis=0) / 2
    Z = np.nan_to_num((X - 2 * p) / np.sqrt(2 * p * (1 - p)))
    assert_allclose(Z @ Z.T @ vectors / 120, vectors * values, atol=1e-4)
    assert_allclose(vectors.T @ vectors, np.eye(3), atol=1e-5)


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
def test_they_equal_plinks(breakeven, tmp_path):
    write_bed(tmp_path / "a.bed", X)
    subprocess.run(["plink2", "--bfile", "a", "--pca", "3", "meanimpute", "--out", "b"], check=True)
    assert breakeven("pca a.bed -k 3 -o a.eigenvec").status == 0
    ours, theirs = (pd.read_table(f"{name}.eigenvec", index_col=[0, 1]).abs() for name in "ab")
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)
    assert_allclose(np.loadtxt("a.eigenval"), np.loadtxt("b.eigenval"), rtol=1e-4)


def test_a_saved_model_projects_a_table_too(breakeven):
    pd.DataFrame(np.nan_to_num(X[:, :4]), columns=list("abcd")).to_csv("a.csv", index=False)
    assert breakeven("pca a.csv -o fitted.csv --save pcs.be").status == 0
    assert breakeven("predict pcs.be a.csv -o projected.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("projected.csv"), pd.read_csv("fitted.csv"))


@pytest.mark.parametrize(
    ("chromosomes", "left_out"),
    [
        ([23, 26], "20 variants on chromosome 23, 26."),
        ([23, "MT"], "20 variants on chromosome 23, MT."),
        ([26, "X"], "10 variants on chromosome X."),
        ([26, "MT"], "10 variants on chromosome MT."),
    ],
)
def test_numbers_past_22_are_autosomes_only_in_other_species(
    breakeven, tmp_path, chromosomes, left_out
):
    write_bed(tmp_path / "a.bed", X, chromosomes=[1] * 100 + chromosomes * 10)
    assert f"Left out {left_out}" in breakeven("pca a.bed").err


def test_a_variant_at_a_negative_position_is_left_out(breakeven, tmp_path):
    bim = write_bed(tmp_path / "a.bed", X).with_suffix(".bim")
    bim.write_text(bim.read_text().replace("\t7\t", "\t-7\t"))
    assert "at a negative position" in breakeven("pca a.bed --loadings loadings.csv").err
    assert set(pd.read_csv("loadings.csv").iloc[:, 0]) == {f"rs{j}" for j in range(120)} - {"rs6"}


def test_a_pattern_that_the_shell_expanded(breakeven):
    assert "quote their pattern" in breakeven("pca chr1.bed chr2.bed").err
