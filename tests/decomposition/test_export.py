"""Tests of `PCA.to_sklearn`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import breakeven as be

X = pd.DataFrame(np.random.default_rng(0).normal(5, [1, 2, 3, 9], (50, 4)), columns=list("abcd"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("missing", ["error", "mean"])
@pytest.mark.parametrize("scale", [False, True])
def test_the_exported_model_gives_the_same_results(scale, missing):
    rows = X.mask(X > 9) if missing == "mean" else X
    model = be.PCA(2, whiten=True, scale=scale, missing=missing).fit(rows)
    exported = model.to_sklearn()
    assert type(exported).__module__.startswith("sklearn.")
    assert_allclose(exported.transform(rows), model.transform(rows), atol=1e-13)
    assert_allclose(exported.score_samples(rows), model.score_samples(rows), rtol=1e-12)
    assert exported.get_feature_names_out().tolist() == ["pca0", "pca1"]
    if missing == "error":
        assert_allclose(exported.inverse_transform(np.eye(2)), model.inverse_transform(np.eye(2)))
