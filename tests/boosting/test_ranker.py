"""The ranker: its scores, and that nothing cuts a query in two."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score, ndcg_score
from sklearn.model_selection import GroupKFold

import breakeven as be
from breakeven.boosting import preparation
from tests.boosting.samples import Ranker, assert_same_model, query_data

X, GRADES, GROUPS = query_data()
WEIGHTS = 1 + GROUPS % 3


def mean_by_query(metric, scores, weights=None):
    queries = [np.flatnonzero(query == GROUPS) for query in np.unique(GROUPS)]
    values = [
        metric(GRADES[q], scores[q]) if GRADES[q].any() and len(q) > 1 else 1 for q in queries
    ]
    return np.average(values, weights=None if weights is None else [weights[q[0]] for q in queries])


def ndcg_at(k):
    return lambda grades, scores: ndcg_score([2**grades - 1], [scores], k=k)


def average_precision(grades, scores):
    return average_precision_score(grades > 0, scores)


@pytest.mark.parametrize("loss", ["ndcg", "map", "pairwise"])
def test_scores_and_metrics_equal_scikit_learns(device, loss):
    model, rounds = Ranker(loss, max_iter=2, max_leaf_nodes=5, eval_at=4, device=device), []
    watched = {"X": X, "y": GRADES, "groups": GROUPS, "sample_weight": WEIGHTS}
    options = {"eval_set": [watched], "eval_metric": ["ndcg@7", "map"], "callback": rounds.append}
    scores = model.fit(X, GRADES, groups=GROUPS, **options).predict(X)
    own = average_precision if loss == "map" else ndcg_at(4)
    assert_allclose(model.score(X, GRADES, groups=GROUPS), mean_by_query(own, scores))
    assert_allclose(1 - rounds[-1].train_loss, mean_by_query(own, scores))
    assert_allclose(1 - rounds[-1].validation_loss, mean_by_query(own, scores, WEIGHTS))
    (recorded,) = model.evals_result_
    assert_allclose(recorded["ndcg@7"][-1], mean_by_query(ndcg_at(7), scores, WEIGHTS))
    assert_allclose(recorded["map"][-1], mean_by_query(average_precision, scores, WEIGHTS))


def test_rows_that_come_best_first_do_not_stop_the_fit():
    order = np.lexsort([-GRADES, GROUPS])
    model = Ranker(early_stopping=True, random_state=0).fit(X[order], GRADES[order], groups=GROUPS)
    assert model.validation_score_[0] < model.validation_score_.max() - 0.2


def test_held_out_rows_are_whole_queries(monkeypatch):
    splits, split_rows = [], preparation.split_rows
    monkeypatch.setattr(
        preparation, "split_rows", lambda p: splits.append(split_rows(p)) or splits[0]
    )
    Ranker(max_iter=1, early_stopping=True, validation_fraction=0.25).fit(X, GRADES, groups=GROUPS)
    held, kept = (set(GROUPS[rows]) for rows in (splits[0].is_held_out, ~splits[0].is_held_out))
    assert (len(held), len(kept)) == (10, 30) and not held & kept


def test_query_ids_may_be_any_labels_in_any_order():
    labels = np.array([f"q{query * 7 % 40}" for query in GROUPS], object)
    assert_same_model(*(Ranker(max_iter=2).fit(X, GRADES, groups=ids) for ids in (GROUPS, labels)))


def test_a_search_splits_and_scores_by_query():
    search = be.GridSearchCV(Ranker(), {"max_iter": [1, 5]}, cv=3).fit(X, GRADES, groups=GROUPS)
    train, test = next(GroupKFold(3).split(X, groups=GROUPS))
    model = Ranker(max_iter=5).fit(X[train], GRADES[train], groups=GROUPS[train])
    assert search.cv_results_["split0_test_score"][1] == model.score(
        X[test], GRADES[test], groups=GROUPS[test]
    )
    assert_array_equal(
        search.predict(X), Ranker(max_iter=5).fit(X, GRADES, groups=GROUPS).predict(X)
    )
