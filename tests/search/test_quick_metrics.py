"""The quick log loss and AUC score, warn and fail as scikit-learn's do."""

import warnings

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from breakeven.search.quick_metrics import with_quick_metrics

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


class Echo(ClassifierMixin, BaseEstimator):
    def __init__(self, n_classes):
        self.n_classes, self.classes_ = n_classes, np.arange(n_classes)

    def predict_proba(self, X):
        return X


def outcome(scorer, y, predicted, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            score = scorer(Echo(predicted.shape[1]), predicted, y, **options)
        except ValueError as error:
            return np.nan, [str(error)]
    return score, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("options", [{}, {"sample_weight": RANDOM.random(200)}])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", ["neg_log_loss", "roc_auc"])
def test_the_outcome_is_scikit_learns(name, case, options):
    scorer = get_scorer(name)
    score, messages = outcome(with_quick_metrics(scorer), *CASES[case], **options)
    expected, expected_messages = outcome(scorer, *CASES[case], **options)
    assert score == pytest.approx(expected, rel=1e-14, nan_ok=True)
    assert messages == expected_messages
