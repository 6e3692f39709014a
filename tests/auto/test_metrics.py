import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from breakeven.auto.automl.selection import RowScorer
from breakeven.auto.metrics import Metric, TargetSummary
from breakeven.trees.link import probabilities


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_auc_is_scikit_learns_with_ties(n_classes, is_weighted):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(n_classes, size=300), rng.integers(4, size=300) / 3
    raw = (rng.integers(3, size=(300, n_classes)) + np.eye(n_classes)[y])[:, n_classes == 2 :]
    weights, scores = weights if is_weighted else None, probabilities(raw)
    scores = scores[:, 1] if n_classes == 2 else scores
    expected = roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr")
    scorer = RowScorer(Metric.auc, y, weights, TargetSummary(np.bincount(y)))
    assert scorer.measure(raw) == pytest.approx(expected, abs=1e-12)
