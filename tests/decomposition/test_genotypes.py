"""PCA of genotypes, compared with an SVD of the standardized calls in float64."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import breakeven as be
from breakeven.decomposition import cost, genotypes
from tests.genotypes import populations, write_bed

X = populations(203, 301)
X[:, 5], X[:, 6], X[:, 7] = 0, 2, np.nan


def standardized(calls, reference=X):
    p = np.ma.masked_invalid(reference).mean(axis=0).filled(0) / 2
    scale = np.sqrt(2 * p * (1 - p))
    return np.nan_to_num((calls - 2 * p) / np.where(scale > 0, scale, 1))


def assert_exact(model, scores, calls=X):
    left, values, _ = np.linalg.svd(standardized(calls, calls), full_matrices=False)
    assert_allclose(model.singular_values_, values[: scores.shape[1]], rtol=1e-5)
    expected = left[:, :3] * values[:3]
    signs = np.sign((expected * scores[:, :3]).sum(axis=0))
    assert_allclose(scores[:, :3] * signs, expected, atol=2e-3)


@pytest.fixture
def table(tmp_path):
    return be.read(write_bed(tmp_path / "cohort.bed", X))


@pytest.fixture
def model(table):
    return be.PCA(3, scale="allele", device="cpu").fit(table)


@pytest.mark.parametrize("budget", [0, 1000], ids=["gram", "lanczos"])
def test_components_are_exact(device, table, budget, monkeypatch):
    monkeypatch.setattr(cost, "lanczos_budget", lambda *_: budget)
    model = be.PCA(3, scale="allele", device=device)
    assert_exact(model, model.fit_transform(table))
    assert_exact(model, model.transform(table))


def test_many_components_of_some_samples_of_several_streamed_files(device, tmp_path, monkeypatch):
    for part in (range(17), range(17, 301)):
        write_bed(tmp_path / f"{part.start}.bed", X[:, part], [f"rs{j}" for j in part])
    monkeypatch.setattr(genotypes, "MAX_RESIDENT_FRACTION", 0)
    model = be.PCA(18, scale="allele", device=device)
    assert_exact(model, model.fit_transform(be.read(tmp_path)[1::2]), X[1::2])


def test_a_file_of_several_tiles_and_chunks(tmp_path):
    calls = np.tile(populations(230, 2100), (23, 1))
    table = be.read(write_bed(tmp_path / "a.bed", calls))
    model = be.PCA(3, scale="allele", device="cpu").fit(table[:230])
    expected = model.transform(table[:230]), model.singular_values_ * 23**0.5
    tracemalloc.start()
    scores = model.fit_transform(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < calls.size
    assert_allclose(scores, np.tile(expected[0], (23, 1)), atol=2e-3)
    assert_allclose(model.singular_values_, expected[1], rtol=1e-5)


def test_an_array_of_counts_is_scaled_alike(device):
    model = be.PCA(3, scale="allele", device=device)
    assert_exact(model, model.fit_transform(X))
    with pytest.raises(ValueError, match=r"from 0 to 2, and there is -9\.0 in column"):
        model.fit(np.nan_to_num(X, nan=-9))


def test_new_samples_are_matched_by_id_and_allele(device, model, tmp_path):
    new, order = populations(50, 301, seed=1), np.random.default_rng(0).permutation(301)
    is_swapped = np.arange(301) % 3 == 0
    calls = np.c_[np.where(is_swapped, 2 - new, new)[:, order], new[:, 0]]
    alleles = [("GA" if is_swapped[j] else "TC" if j % 7 == 0 else "AG") for j in order]
    path = write_bed(
        tmp_path / "new.bed", calls, [*(f"rs{j}" for j in order), "x"], [*alleles, "AG"]
    )
    scores = model.set_params(device=device).transform(be.read(path))
    assert_allclose(scores, standardized(new) @ model.components_.T, atol=1e-4)


def test_absent_variants_do_not_shrink_the_scores(model, table):
    with pytest.warns(UserWarning, match="has 200 of the model's 301 variants: 101 ids are abs"):
        scores = model.transform(table.select(table.columns[:200]))
    expected = np.linalg.lstsq(model.components_[:, :200].T, standardized(X)[:, :200].T)[0].T
    assert_allclose(scores, expected, atol=1e-4)
    with pytest.raises(ValueError, match="too few shared variants"):
        model.transform(table.select(table.columns[:100]))


@pytest.mark.filterwarnings("ignore:.*of the model's 301 variants")
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_variants", [301, 250])
def test_many_missing_calls_do_not_shrink_a_samples_scores(table, tmp_path, whiten, n_variants):
    model = be.PCA(3, scale="allele", whiten=whiten).fit(table)
    calls = X[:6, :n_variants].copy()
    calls[1, 120:], calls[4, :100], calls[5] = np.nan, np.nan, np.nan
    scores = model.transform(be.read(write_bed(tmp_path / "merged.bed", calls)))
    scores *= np.sqrt(model.explained_variance_) if whiten else 1
    basis, values = model.components_[:, :n_variants].T, standardized(calls, X[:, :n_variants])
    for row in range(5):
        kept = ~np.isnan(calls[row]) if row in (1, 4) else slice(None)
        assert_allclose(scores[row], np.linalg.lstsq(basis[kept], values[row, kept])[0], atol=1e-4)
    assert not scores[5].any()


def test_alleles_that_a_change_of_strand_makes_ambiguous_are_left_out(tmp_path):
    old = write_bed(tmp_path / "old.bed", X[:, :4], alleles=["AG", "AG", "AG", "AT"])
    new = write_bed(tmp_path / "new.bed", X[:, :4], alleles=["TC", "AG", "AC", "TA"])
    with pytest.warns(UserWarning, match="2 have alleles that cannot be matched"):
        be.PCA(1, scale="allele").fit(be.read(old)).transform(be.read(new))


@pytest.mark.parametrize("has_ids", [True, False])
def test_the_other_strand_of_a_file_that_knows_one_allele(tmp_path, has_ids):
    ids = None if has_ids else ["."] * 4
    old = be.read(write_bed(tmp_path / "old.bed", X[:, :4], ids, ["AG", "AG", "AG", "AT"]))
    calls = np.c_[np.nan_to_num(X[:9, :2]), np.full((9, 2), 2)]
    new = be.read(write_bed(tmp_path / "new.bed", calls, ids, ["TC", "AG", "T0", "T0"]))
    model = be.PCA(1, scale="allele").fit(old)
    with pytest.warns(UserWarning, match="has 3 of .* 1 have alleles that cannot be matched"):
        scores = model.transform(new)
    basis, values = model.components_[:, :3].T, standardized(calls[:, :3], X[:, :3])
    assert_allclose(scores, np.linalg.lstsq(basis, values.T)[0].T, atol=1e-4)
