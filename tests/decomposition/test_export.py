import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import breakeven as be

X = pd.DataFrame(np.random.default_rng(0).normal(5, [1, 2, 3, 9], (50, 4)), columns=list("abcd"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("missing", ["error", "mean"])
@pytest.mark.parametrize("scale", [False, True])
def test_scikit_learn_gets_the_same_components(scale, missing):
    rows = X.mask(X > 9) if missing == "mean" else X
    model = be.PCA(2, whiten=True, scale=scale, missing=missing).fit(rows)
    theirs = model.to_sklearn()
    assert type(theirs).__module__.startswith("sklearn.")
    assert_allclose(theirs.transform(rows), model.transform(rows), atol=1e-13)
    assert_allclose(theirs.score_samples(rows), model.score_samples(rows), rtol=1e-12)
    assert theirs.get_feature_names_out().tolist() == ["pca0", "pca1"]
    if missing == "error":
        assert_allclose(theirs.inverse_transform(np.eye(2)), model.inverse_transform(np.eye(2)))
