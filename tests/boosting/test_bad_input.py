"""Bad targets, groups, offsets and options: the error names them, and nothing is lost."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
from tests.boosting.samples import Classifier, Ranker, Regressor, query_data

X, GRADES, GROUPS = query_data(6)
ONES, VECTORS = np.ones(len(X)), {"multi_strategy": "multi_output_tree"}
TWO = np.c_[GRADES, GRADES]
CASES = [
    (Regressor("tweedie"), {"y": -ONES}, "'tweedie' requires non-negative y"),
    (
        Regressor("squared_log_error"),
        {"y": GRADES - 1},
        "'squared_log_error' requires non-negative",
    ),
    (Regressor("poisson"), {"y": TWO * [1, 0]}, "column 1 is 0"),
    (Regressor("cross_entropy"), {}, "requires y from 0 to 1, but y runs from 0.0 to 3.0"),
    (Regressor("absolute_percentage_error"), {}, "divides by y, but y has 0"),
    (Regressor("tweedie", tweedie_power=2), {}, "tweedie_power"),
    (Regressor("quantile", quantile=[0.9, 0.1]), {}, "quantile must list rising numbers"),
    (Regressor("quantile", quantile=[0.1, 0.9]), {"y": TWO}, "needs one target, and y has 2"),
    (Regressor("cox"), {"y": -ONES}, "every row of y is censored"),
    (Regressor("cox"), {"y": TWO}, "1 for an event or 0 for censoring"),
    (
        Regressor("aft"),
        {"y": np.c_[3 * ONES, ONES]},
        "lower and upper bound, but row 0 has 3.0 and 1",
    ),
    (Regressor("aft"), {}, "times must be positive"),
    (Regressor(), {"offset": ONES[1:]}, "rows, and offset has"),
    (Regressor(), {"offset": ONES * np.nan}, "offset contains NaN"),
    (Regressor(), {"offset": TWO}, "offset has 2 columns, and the model 1"),
    (Regressor(), {"offset": ONES, "X_val": X, "y_val": ONES}, "must all have an offset"),
    (Regressor(), {"eval_set": [(X, TWO)]}, "y_val has 2 columns, and y has 1"),
    (Regressor(), {"eval_set": (X, ONES)}, "eval_set must be a list"),
    (Regressor(), {"eval_metric": "r2"}, "eval_metric needs rows"),
    (Regressor(), {"eval_set": [(X, ONES)], "eval_metric": "r3"}, "No scorer is named 'r3'"),
    (Regressor(), {"eval_set": [(X, ONES)], "eval_metric": len}, "takes the names of scorers"),
    (Regressor("aft"), {"y": ONES, "eval_set": [(X, ONES)], "eval_metric": "r2"}, "survival and"),
    (Regressor(lambda y, raw: (ONES, 0 * ONES)), {}, "hessian of 0 for every row"),
    (Regressor(), {"offset": ONES, "init_model": Regressor(max_iter=1)}, "an offset in only one"),
    (Regressor("aft"), {"y": ONES, "init_model": Regressor("cox", max_iter=1)}, "'cox' in only"),
    (
        Classifier(scoring="roc_auc"),
        {"y": GRADES > 1, "eval_set": [(X, ONES > 0)]},
        "needs both classes",
    ),
    (Regressor(lambda y, raw: (raw[1:], ONES)), {}, r"gradient of shape \(\d+,\), and the raw"),
    (Regressor(lambda y, raw: (raw * np.nan, ONES)), {}, "gradient with NaN"),
    (Regressor(lambda y, raw: (raw, -ONES)), {}, "hessian of -1"),
    (Regressor(lambda y, raw: raw), {}, r"must return \(gradient, hessian\)"),
    (Regressor(lambda y, raw: (raw, ONES), early_stopping=True), {}, "no loss to stop on"),
    (Regressor(learning_rate=[0.1]), {}, "and max_iter is 100"),
    (Regressor(learning_rate=lambda i: 1 - i / 2), {}, "is 0.0 in round 2"),
    (Regressor(max_bins=[9, 9]), {}, "and X has 5 columns"),
    (Regressor(max_bins={"age": 9}), {}, r"max_bins names \['age'\]"),
    (Regressor(max_bins={0: 1}), {}, "from 2 to 65535"),
    (Regressor(boosting_type="rf"), {}, "would all be the same"),
    (Regressor(data_sample_strategy="goss", subsample=0.5), {}, "GOSS chooses the rows"),
    (Regressor("quantile", quantile=[0.1, 0.9], **VECTORS), {}, "cannot take loss='quantile'"),
    (Classifier(max_bins=300, path_smooth=1, **VECTORS), {}, "path_smooth or max_bins over 255"),
    (Classifier(), {"y": TWO}, "must hold only 0 and 1"),
    (Classifier(class_subsample={7: 0.5}), {}, r"class_subsample has \[7\]"),
    (Classifier(), {"offset": ONES}, "changes no probability"),
    (Regressor("gamma"), {"y": ONES, "init_model": Regressor(max_iter=1)}, "link 'identity'"),
    (Classifier(), {"y": GRADES + 1, "init_model": Classifier(max_iter=1)}, "has the classes"),
    (Ranker(), {"groups": None}, "A ranker needs groups"),
    (Ranker(), {"groups": np.bincount(GROUPS)}, "For the sizes of queries"),
    (Ranker(), {"groups": GROUPS % 3}, "the id 0 starts in row 0 and again in row"),
    (Ranker(), {"groups": GROUPS * np.nan}, "groups contains NaN"),
    (Ranker(), {"groups": np.arange(len(X))}, "No query has rows of different grades"),
    (Ranker(), {"y": GRADES - 1}, "Grades must be from 0 to 31"),
    (Ranker(), {"sample_weight": GRADES + 1}, "must be equal within each"),
    (Ranker(), {"X_val": X, "y_val": GRADES}, "needs groups_val"),
    (Ranker(scoring="r2", early_stopping=True), {}, "A ranker's metrics are"),
    (
        Ranker(),
        {"X": np.zeros((10_001, 1)), "y": np.ones(10_001), "groups": np.ones(10_001)},
        "at most 10,000",
    ),
]


@pytest.mark.parametrize(("model", "arguments", "message"), CASES, ids=range(len(CASES)))
def test_the_error_names_the_cause_and_the_earlier_model_stays(model, arguments, message):
    good = {"X": X, "y": GRADES} | ({"groups": GROUPS} if isinstance(model, Ranker) else {})
    if "init_model" in arguments:
        arguments["init_model"].fit(X, GRADES + 7)
    earlier = type(model)(max_iter=2).fit(**good)
    expected = earlier.predict(X)
    with pytest.raises(ValueError, match=message):
        earlier.set_params(**model.get_params()).fit(**good | arguments)
    assert_array_equal(earlier.predict(X), expected)


def test_another_librarys_model_must_be_imported_first():
    with pytest.raises(TypeError, match="import_model"):
        Regressor().fit(X, GRADES, init_model=lightgbm.LGBMRegressor())


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"boosting_type": "rf"}, {}, "boosting_type='rf'"),
        ({"num_parallel_tree": 2}, {}, "more or fewer trees"),
        ({}, {"y": TWO}, "another number of outputs"),
        ({}, {"offset": ONES}, "an offset in only one"),
    ],
)
def test_a_warm_start_must_go_on_as_it_began(changes, arguments, message):
    model = Regressor(max_iter=1, warm_start=True, subsample=0.5).fit(X, GRADES)
    with pytest.raises(ValueError, match=f"warm_start cannot go on with {message}"):
        model.set_params(max_iter=2, **changes).fit(**{"X": X, "y": GRADES} | arguments)


def test_exported_labels_are_imported_as_labels():
    model = Classifier(max_iter=2).fit(X, X[:, :3] > 0)
    exported = lightgbm.Booster(model_str=model.to_lightgbm())
    assert_allclose(exported.predict(X), model.predict_proba(X))
    assert_array_equal(be.import_model(exported).predict(X), model.predict(X))
