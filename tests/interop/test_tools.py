"""scikit-learn's tools give the same results with our estimators as with scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, ensemble, model_selection, svm
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import breakeven as be
from tests.boosting.samples import regression_data

X, Y = regression_data(300, 4)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(sign=np.where(X[:, 2] > 0, "+", "-"))
# With these settings, no random draw or tie decides anything.
PAIRS = {
    "SVR": (svm, {"tol": 1e-7}),
    "HistGradientBoostingRegressor": (ensemble, {"max_iter": 5, "max_depth": 2}),
    "RandomForestRegressor": (
        ensemble,
        {"n_estimators": 2, "bootstrap": False, "max_depth": 2, "min_samples_leaf": 20},
    ),
}


@pytest.fixture(params=PAIRS)
def pair(request):
    """Our estimator and scikit-learn's, with equal parameters."""
    module, options = PAIRS[request.param]
    return [getattr(library, request.param)(**options) for library in (be, module)]


def test_pipelines_of_column_transformers_cross_validate_in_two_processes(pair):
    def scores(library, model, n_jobs):
        columns = (library.PCA(2), ["a", "b", "c"]), (OneHotEncoder(sparse_output=False), ["sign"])
        steps = make_pipeline(make_column_transformer(*columns), model).set_output(
            transform="pandas"
        )
        return model_selection.cross_val_score(steps, FRAME, Y, cv=2, n_jobs=n_jobs)

    ours = scores(be, pair[0], 2)
    assert_array_equal(ours, scores(be, pair[0], 1))
    assert_allclose(ours, scores(decomposition, pair[1], 1), atol=0.01)


def test_inspection(pair):
    models = [model.fit(X, Y) for model in pair]
    importances = (permutation_importance(m, X, Y, n_repeats=2, random_state=0) for m in models)
    assert_allclose(*(result.importances for result in importances), atol=1e-3)
    options = [{}, {"method": "brute"}]
    curves = [
        partial_dependence(m, X, [0, 1], grid_resolution=7, **o)
        for m, o in zip(models, options, strict=True)
    ]
    assert_allclose(*(curve["average"] for curve in curves), atol=1e-3)


def test_metadata_routing(pair):
    weights = np.random.default_rng(0).integers(1, 9, len(Y)) * 1.0
    params = {"fitting": weights, "scoring": weights[::-1], "groups": np.arange(len(Y)) % 3}

    def scores(library, model):
        model.set_fit_request(sample_weight="fitting")
        scorer = get_scorer("r2").set_score_request(sample_weight="scoring")
        options = {"scoring": scorer, "cv": model_selection.GroupKFold(3)}
        search = library.GridSearchCV(model, {}, **options).fit(X, Y, **params)
        folds = model_selection.cross_val_score(
            make_pipeline(model), X, Y, params=params, **options
        )
        return [search.best_score_, *folds]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(scores(be, pair[0]), scores(model_selection, pair[1]), atol=1e-3)
