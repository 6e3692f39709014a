"""Target statistics need the categories of all rows, wherever those lie."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import breakeven as be
from tests.distributed.clusters import assert_same_trees, on_all, spread


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:Warm-start fitting")
@pytest.mark.parametrize("client", ["cpu"], indirect=True)
def test_a_forest_is_the_same_as_on_one_machine(client):
    rng = np.random.default_rng(0)
    codes, x = np.sort(rng.integers(400, size=1500)), rng.normal(size=1500)
    frame = pd.DataFrame({"x": x, "town": [f"town {code}" for code in codes]})
    y, weights = rng.normal(size=400)[codes] + x, rng.exponential(size=1500)
    model = be.RandomForestRegressor(4, oob_score=True, warm_start=True, random_state=0)
    expected = clone(model).set_params(device="cpu").fit(frame, y, weights)
    assert expected.feature_importances_[1] > 0.2
    for n_workers in 3, 1:  # The second fit has no trees to divide, and only scores.
        with on_all(client):
            model.fit(spread(client, frame, [400, 0, 500, 600]), y, weights)
        assert model.report_.workers == n_workers
        assert_same_trees(model, expected)
        np.testing.assert_array_equal(model.oob_prediction_, expected.oob_prediction_)
