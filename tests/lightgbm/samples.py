"""Data on which LightGBM and breakeven grow the same trees."""

import numpy as np

from tests.boosting.samples import regression_data


def _without_interactions(n_rows, seed):
    """Draw an additive target.

    LightGBM stops trying a column in a whole subtree if it gains too little at the subtree's root.
    With an interaction, the two libraries would therefore choose different splits.
    """
    X, _ = regression_data(n_rows, seed=seed)
    noise = np.random.default_rng(seed).normal(size=n_rows)
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.3 * noise


(X, Y), (X_VAL, Y_VAL) = _without_interactions(2000, 0), _without_interactions(500, 1)
