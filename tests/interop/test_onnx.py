"""ONNX Runtime gives every model's own predictions."""

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import breakeven as be
import breakeven.lightgbm as lgb
import breakeven.xgboost as xgb


def draw(n_rows, seed, n_towns=300):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    town, size = rng.integers(n_towns, size=n_rows), rng.integers(6, size=n_rows)
    y = X[:, 0] * X[:, 1] + np.sin(town) + size % 3 + 0.1 * rng.normal(size=n_rows)
    frame = pd.DataFrame(X, columns=["a", "net size", "é", "d"])
    frame = frame.assign(town=[f"Århus {i}" for i in town], rooms=10 * size)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    rooms = frame.rooms.astype("Int64").astype("category")
    return X, frame.assign(town=frame.town.astype("category"), rooms=rooms), y


(X, FRAME, Y), (NEW, NEW_FRAME, _) = draw(3000, 0), draw(400, 1, n_towns=330)
NAMES = np.array(["low", "mid", "high", "top"])[np.digitize(Y, [0, 1, 2])]
CODES, TWO = np.digitize(Y, [0, 1.5]), np.c_[Y > 1, X[:, 0] > 0].astype(int)
BOOSTER = {"max_iter": 8}


def run(model, rows, **more):
    proto = model.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    if isinstance(rows, pd.DataFrame):
        kinds = {
            own.name: object if "string" in own.type else float for own in session.get_inputs()
        }
        feed = {name: rows[name].astype(kinds[name]).to_numpy() for name in rows}
    else:
        feed = {"X": rows}
    names = [own.name for own in session.get_outputs()]
    return dict(zip(names, session.run(None, feed | more), strict=True))


def assert_same_outputs(model, rows, tolerance=1e-11, **more):
    outputs = run(model, rows, **more)
    methods = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
    assert all(name in outputs or f"{name}_0" in outputs for name in methods)
    for name, found in outputs.items():
        expected = getattr(model, name.rstrip("_01"))(rows, **more)
        expected = expected[int(name[-1])] if name[-1].isdigit() else expected
        assert found.shape == expected.shape
        if expected.dtype.kind == "f":
            assert_allclose(found, expected, tolerance, tolerance)
        else:
            assert_array_equal(found, expected)


TREES = [
    (be.HistGradientBoostingRegressor(**BOOSTER), Y),
    (be.HistGradientBoostingRegressor("poisson", **BOOSTER), abs(Y)),
    (be.HistGradientBoostingRegressor("quantile", quantile=[0.49, 0.5, 0.51], **BOOSTER), Y),
    (be.HistGradientBoostingRegressor(min_samples_leaf=2000, **BOOSTER), Y),
    (be.HistGradientBoostingRegressor(multi_strategy="multi_output_tree", **BOOSTER), X[:, :2]),
    (be.HistGradientBoostingClassifier(**BOOSTER), Y > 1),
    (be.HistGradientBoostingClassifier(**BOOSTER), NAMES),
    (be.HistGradientBoostingClassifier("one_vs_rest", **BOOSTER), CODES),
    (be.HistGradientBoostingClassifier(**BOOSTER), TWO),
    (be.RandomForestClassifier(3), NAMES),
    (be.ExtraTreesClassifier(3), np.c_[CODES, Y > 1]),
    (be.RandomForestRegressor(3), Y),
    (be.ExtraTreesRegressor(3), X[:, :2]),
    (lgb.LGBMRegressor(n_estimators=5, objective="tweedie"), abs(Y)),
    (lgb.LGBMClassifier(n_estimators=5, sigmoid=2), Y > 1),
    (lgb.LGBMClassifier(n_estimators=5), NAMES),
    (
        xgb.XGBRegressor(n_estimators=5, objective="reg:quantileerror", quantile_alpha=[0.5, 0.51]),
        Y,
    ),
    (xgb.XGBClassifier(n_estimators=5), CODES),
    (xgb.XGBClassifier(n_estimators=5), TWO),
    (xgb.XGBRFClassifier(n_estimators=3), TWO[:, 0]),
]


@pytest.mark.parametrize(("rows", "new"), [(X, NEW), (FRAME, NEW_FRAME)], ids=["matrix", "frame"])
@pytest.mark.parametrize(("model", "y"), TREES, ids=lambda own: type(own).__name__)
def test_trees(model, y, rows, new):
    is_float32 = isinstance(model, xgb.XGBModel)
    assert_same_outputs(model.fit(rows, y), new, 1e-6 if is_float32 else 1e-11)


def test_a_ranker_and_an_offset():
    ranker = be.HistGradientBoostingRanker(**BOOSTER).fit(X, CODES, groups=np.arange(len(X)) // 20)
    assert_same_outputs(ranker, NEW)
    model = be.HistGradientBoostingRegressor("poisson", **BOOSTER).fit(X, abs(Y), offset=X[:, 3])
    assert_same_outputs(model, NEW, offset=NEW[:, 3].copy())


def test_an_imported_model_reads_codes_by_its_librarys_rules():
    data = lgb.Dataset(
        abs(X * 9).round(), Y + abs(X[:, 2] * 9).round() % 3, categorical_feature=[2]
    )
    model = be.import_model(lightgbm.Booster(model_str=lgb.train({}, data, 5).model_to_string()))
    assert_same_outputs(model, np.where(NEW > 1.5, np.nan, NEW * 12))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (be.SVC(probability=True), NAMES),
        (be.SVC(kernel="poly", coef0=1, break_ties=True), CODES),
        (be.SVC(kernel="linear", decision_function_shape="ovo"), NAMES),
        (be.NuSVC(kernel="sigmoid", probability=True), Y > 1),
        (be.SVR(), Y),
        (be.SVR(epsilon=100), Y),
        (be.NuSVR(kernel="linear"), Y),
        (be.OneClassSVM(), Y),
    ],
    ids=lambda own: str(own)[:30],
)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_svms(model, y, form):
    assert_same_outputs(model.fit(form(X[:300]), y[:300]), NEW, 1e-9)


@pytest.mark.parametrize(
    ("model", "y"),
    [(be.LinearSVC(), NAMES), (be.LinearSVC(fit_intercept=False), Y > 1), (be.LinearSVR(), Y)],
    ids=lambda own: str(own)[:30],
)
def test_linear_svms(model, y):
    assert_same_outputs(model.fit(X, y), NEW)


def test_a_precomputed_kernel_is_the_input_and_a_callable_one_is_refused():
    rows = X[:100]
    assert_same_outputs(be.SVC(kernel="precomputed").fit(rows @ rows.T, CODES[:100]), NEW @ rows.T)
    with pytest.raises(ValueError, match="callable kernel"):
        be.SVR(kernel=lambda a, b: a @ b.T).fit(rows, Y[:100]).to_onnx()


def test_pca():
    assert_same_outputs(be.PCA(2).fit(X + 1e6), NEW + 1e6, 1e-8)
    model = be.PCA(3, whiten=True, scale=True, missing="mean").fit(FRAME.iloc[:, :4])
    assert_same_outputs(model, NEW_FRAME.iloc[:, :4])


def test_truncated_svd():
    assert_same_outputs(be.TruncatedSVD(2).fit(scipy.sparse.csr_array(X + 3)), NEW)


def test_a_column_cannot_take_an_outputs_name():
    with pytest.raises(ValueError, match="column named 'transform'"):
        be.PCA(1).fit(pd.DataFrame(X[:, :2], columns=["a", "transform"])).to_onnx()
