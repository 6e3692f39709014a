"""`patch_sklearn`: which fits run in breakeven, which fall back, and what the summary says."""

import os
import pickle
import re
import subprocess
import sys
import textwrap
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, ensemble, model_selection, svm
from sklearn.inspection import partial_dependence
from sklearn.utils.validation import check_is_fitted

import breakeven as be
from tests.boosting.samples import regression_data

X, Y = regression_data(200)
WEIGHTS = np.r_[-0.1, np.ones(199)]  # Only scikit-learn takes a negative one.
ORIGINAL = ensemble.RandomForestRegressor


@pytest.fixture
def patch():
    with be.patch_sklearn() as patch:
        yield patch


def test_a_patch_replaces_every_class_until_it_is_undone(capsys):
    import_module("sklearn.experimental.enable_halving_search_cv")
    modules = decomposition, ensemble, svm, model_selection
    names = {name: module for module in modules for name in set(module.__all__) & set(be.__all__)}
    before = [getattr(module, name) for name, module in names.items()]
    with be.patch_sklearn() as patch:
        assert be.patch_sklearn() is patch
        assert len(names) == 19
        for name, module in names.items():
            assert issubclass(getattr(module, name), getattr(be, name))
        assert isinstance(ORIGINAL(), ensemble.RandomForestRegressor)
        assert not isinstance(ORIGINAL(), be.RandomForestRegressor)
        decomposition.PCA(1).fit_transform(X)
    assert [getattr(module, name) for name, module in names.items()] == before
    assert ["PCA", "cpu", "1"] in [row.split()[:3] for row in capsys.readouterr().err.splitlines()]
    assert "BREAKEVEN_JOURNAL" not in os.environ


def test_a_halving_search_is_patched_as_a_script_imports_it(patch):
    import_module("sklearn.experimental.enable_halving_search_cv")
    forest = ensemble.RandomForestRegressor(3, random_state=0)
    search = model_selection.HalvingGridSearchCV(forest, {"max_depth": [1, 2, 6]}, random_state=0)
    assert isinstance(search.fit(X, Y), be.HalvingGridSearchCV)
    assert "HalvingGridSearchCV" in str(patch.summary())


def test_a_supported_fit_runs_in_breakeven(patch, tmp_path):
    model = ensemble.RandomForestRegressor(5, random_state=0).fit(X, Y)
    expected = be.RandomForestRegressor(5, random_state=0).fit(X, Y).predict(X)
    be.save(model, tmp_path / "model")
    for restored in (model, pickle.loads(pickle.dumps(model)), be.load(tmp_path / "model")):
        assert_array_equal(restored.predict(X), expected)
    assert type(model.to_sklearn()) is ORIGINAL
    assert partial_dependence(model, X, [0])["average"].shape == (1, 100)
    assert not hasattr(svm.SVC(), "predict_proba")
    assert "scikit-learn" not in repr(patch.summary())


def test_a_refused_fit_goes_to_scikit_learn_and_the_summary_says_why(patch, tmp_path):
    options = {"n_estimators": 30, "bootstrap": False, "random_state": 0}
    model, original = (cls(**options) for cls in (ensemble.RandomForestRegressor, ORIGINAL))
    assert model.fit(X, Y, WEIGHTS) is model
    original.fit(X, Y, WEIGHTS)
    check_is_fitted(model)
    for restored in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(restored.predict(X), original.predict(X))
        assert_array_equal(restored.feature_importances_, original.feature_importances_)
        assert len(restored) == 30
    assert re.search("RandomForestRegressor on scikit-learn: .*egative", repr(patch.summary()))
    assert_allclose(be.import_model(original).predict(X), original.predict(X))
    with pytest.raises(TypeError, match="cannot hold"):
        be.save(model, tmp_path / "model")
    assert model.fit(X, Y).report_.device == "cpu"
    assert (model.feature_importances_ != original.feature_importances_).any()


def test_no_fallback_for_an_unpatched_class_or_with_a_parameter_that_scikit_learn_lacks(patch):
    for model in (be.LinearSVC(), svm.LinearSVC(device="cpu")):
        with pytest.raises(ValueError, match="'crammer_singer' is not supported"):
            model.set_params(multi_class="crammer_singer").fit(X, Y > 0)


def test_bad_input_raises_scikit_learns_error_and_the_old_model_stays(patch):
    model = svm.SVR().fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="SVR does not accept missing values"):
        model.fit(X * np.nan, Y)
    assert_array_equal(model.predict(X), before)


def test_a_search_is_still_one_batch_and_its_candidates_fall_back_alone(patch):
    search = model_selection.GridSearchCV(svm.SVR(), {"C": [1, 2]}).fit(X, Y)
    assert "other fits" not in search.report_.phases
    grid = {"multi_class": ["ovr", "crammer_singer"]}
    search = model_selection.GridSearchCV(svm.LinearSVC(), grid, cv=2).fit(X, X[:, 0] > X[:, 1])
    assert (search.cv_results_["mean_test_score"] > 0.9).all()


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_scripts_subclass_keeps_its_parameters_and_attributes(patch, weights):
    class Stumps(ensemble.RandomForestRegressor):
        def __init__(self):
            super().__init__(3, max_depth=1, bootstrap=False)

        def fit(self, X, y):
            self.n_rows_ = len(y)
            return super().fit(X, y, weights)

    model = Stumps().fit(X, Y)
    assert (model.n_rows_, [tree.get_depth() for tree in model.estimators_]) == (200, [1, 1, 1])
    assert hasattr(model, "report_") == (weights is None)


def test_a_patched_forest_reads_categories_as_numbers_and_refuses_new_trees(patch):
    rows = pd.DataFrame({"a": pd.Categorical(X[:, 0])})
    model = ensemble.RandomForestRegressor(2).fit(rows, Y)
    assert model.is_categorical_ is None
    with pytest.raises(AttributeError, match="cannot be set"):
        model.estimators_ = model.estimators_[:1]


def run_python(tmp_path, script, *command):
    """Write the script as script.py, and run Python with these arguments beside it."""
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    return subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)


def test_the_command_runs_a_script_and_counts_its_workers_fits(tmp_path):
    (tmp_path / "beside.py").write_text("FOLDS = 3")
    script = """
        import sys
        from beside import FOLDS
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import cross_val_score
        from sklearn.svm import SVC

        X, y = load_iris(return_X_y=True)
        print(__name__, sys.argv, cross_val_score(SVC(), X, y, cv=FOLDS, n_jobs=2).min() > 0.9)
        RandomForestClassifier(2, bootstrap=False).fit(X, y, X[:, 0] - 4.5)
        raise ValueError("from the script")
    """
    done = run_python(
        tmp_path, script, "-m", "breakeven", "run", "script.py", "--device", "x", "--help"
    )
    assert done.stdout == "__main__ ['script.py', '--device', 'x', '--help'] True\n"
    assert done.returncode == 1
    assert f'last):\n  File "{tmp_path / "script.py"}", line 12' in done.stderr
    rows = [line.split()[:3] for line in done.stderr.splitlines()]
    assert ["SVC", "cpu", "3"] in rows
    assert ["RandomForestClassifier", "scikit-learn", "1"] in rows


def test_the_extension_ends_each_cell_with_its_fits(tmp_path):
    script = """
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext breakeven")
        shell.run_cell("from sklearn.decomposition import PCA; _ = PCA().fit([[0, 1], [1, 3]])")
        shell.run_cell("print('nothing')")
        shell.run_cell("%unload_ext breakeven")
        shell.run_cell("from sklearn.decomposition import PCA; print(PCA.__module__)")
    """
    lines = run_python(tmp_path, script, "script.py").stdout.splitlines()
    assert lines.count("breakeven: what ran where") == 1
    assert lines[-2:] == ["nothing", "sklearn.decomposition._pca"]


@pytest.mark.parametrize(
    ("module", "name", "grid"),
    [
        (svm, "SVC", {"C": [1e-4, 1, 10]}),
        (svm, "NuSVC", {"nu": [0.2, 0.6], "tol": [1e-6]}),
        (svm, "SVR", {"C": [1e-4, 1]}),
        (svm, "NuSVR", {"C": [0.1, 1]}),
        (ensemble, "HistGradientBoostingRegressor", {"max_iter": [1, 9]}),
        (decomposition, "PCA", {"n_components": [1, 3]}),
    ],
)
def test_a_patched_search_gives_scikit_learns_scores(module, name, grid):
    def scores():
        search = model_selection.GridSearchCV(getattr(module, name)(), grid, error_score="raise")
        return search.fit(X, Y > 0 if name.endswith("C") else Y).cv_results_["mean_test_score"]

    expected = scores()
    with be.patch_sklearn():
        assert_allclose(scores(), expected, atol=2e-3)
