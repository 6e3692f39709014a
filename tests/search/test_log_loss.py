"""The quick log loss scores, warns and fails as scikit-learn's does."""

import warnings

import numpy as np
import pytest
from sklearn import metrics

from breakeven.search.log_loss import log_loss

RANDOM = np.random.default_rng(0)
TWO, THREE = (RANDOM.dirichlet([0.05] * n, 200) for n in (2, 3))
LABELS = RANDOM.integers(3, size=200)
CASES = {
    "two classes": (LABELS % 2, TWO),
    "booleans with ties": (LABELS > 0, TWO.round()),
    "three classes": (LABELS, THREE),
    "other labels": (2 * (LABELS % 2) - 1, TWO),
    "text": (LABELS.astype(str), THREE),
    "a class is absent": (LABELS // 2 * 2, THREE),
    "one class": (0 * LABELS, TWO),
    "float32": (LABELS % 2, TWO.astype(np.float32)),
    "no sum of one": (LABELS, THREE / 2),
    "above one": (LABELS % 2, TWO * 2),
    "NaN": (LABELS % 2, np.where(LABELS[:, None], TWO, np.nan)),
    "another length": (LABELS[1:] % 2, TWO),
}


def outcome(function, y, predicted, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            score = function(y, predicted, **options)
        except ValueError as error:
            return str(error)
    return score, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("options", [{}, {"sample_weight": RANDOM.random(200)}])
@pytest.mark.parametrize("case", CASES)
def test_the_outcome_is_scikit_learns(case, options):
    y, table = CASES[case]
    for predicted in (table, table[:, 1]):
        expected = outcome(metrics.log_loss, y, predicted, **options)
        assert outcome(log_loss, y, predicted, **options) == expected
