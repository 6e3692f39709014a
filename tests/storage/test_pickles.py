"""New pickles name no private module, and old ones load though their modules have moved."""

import copy
import inspect
import pickle
import pickletools
import pydoc
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
import breakeven.lightgbm as lgb
import breakeven.xgboost as xgb
from breakeven.base.migrations import STATE_FORMAT
from breakeven.interop.patch.estimators import PATCHED_CLASSES
from breakeven.storage import moved_names
from breakeven.storage.moved_names import MOVED_NAMES
from breakeven.utils.class_names import CLASS_PATHS, find_class
from tests.storage.zoo import NUMBERS, SAMPLES, Y, load_pickles

# Each file holds a dictionary of the objects, other than estimators, that users are given. It was
# written by the release whose format is in its name, and never changes.
OLD_OBJECTS = sorted(Path(__file__).with_name("old_objects").iterdir())
PATCHED = [cls for classes in PATCHED_CLASSES.values() for cls in classes]


def names_of_ours(content):
    """Every string in a pickle that starts with the package's name. That covers its modules."""
    strings = (text for _, text, _ in pickletools.genops(content) if isinstance(text, str))
    return {text.split(" ")[0] for text in strings if text.startswith("breakeven")}


def load_old(path):
    return joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_new_pickles_name_only_public_modules(protocol):
    searches = PATCHED_CLASSES["model_selection"]
    objects = [
        *load_pickles(SAMPLES / str(STATE_FORMAT)).values(),
        *load_old(OLD_OBJECTS[-1]).values(),
        be.TreeExplainer(be.RandomForestRegressor(1).fit([[0], [1]], [0, 1])),
        *(lgb.LGBMModel(), lgb.CVBooster(), lgb.EvalResult("valid", "l2", 1.0, False)),
        *(lgb.reset_parameter(learning_rate=[0.1]), xgb.XGBModel(), xgb.Booster()),
        *(cls([[1.0]]) for cls in (xgb.DMatrix, xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix)),
        *(xgb.callback.EarlyStopping(1), xgb.callback.EvaluationMonitor()),
        *(xgb.callback.LearningRateScheduler([0.1]), xgb.callback.TrainingCheckPoint(".")),
        *(cls(be.SVC(), {}) if cls in searches else cls() for cls in PATCHED),
    ]
    # The classes that are not here themselves are inside a plan, a Booster and an automatic model.
    inner = set(map(find_class, ["Plan.Curves", "LGBMTrees", "SvmBlend"]))
    assert set(map(type, objects)) | inner >= set(map(find_class, CLASS_PATHS))
    for original in objects:
        content = pickle.dumps(original, protocol)
        assert names_of_ours(content) in ({"breakeven"}, {"breakeven", "breakeven.lightgbm"})
        assert type(pickle.loads(content)) is type(original)


def test_the_call_that_pickles_make_never_changes():
    content = b"cbreakeven\n_new_instance\n(V%b\ntR."
    assert type(pickle.loads(content % b"SVC")) is be.SVC
    with pytest.raises(ValueError, match="newer breakeven"):
        pickle.loads(content % b"FutureModel")


class UsersSVC(be.SVC):
    pass


def test_a_users_subclass_keeps_its_class():
    assert type(copy.deepcopy(UsersSVC())) is UsersSVC
    assert b"UsersSVC" in pickle.dumps(UsersSVC())


@pytest.mark.parametrize("cls", [be.PCA, be.Report, lgb.Booster])
def test_source_and_help_are_still_found(cls):
    assert f"class {cls.__name__}" in inspect.getsource(cls)
    assert inspect.getdoc(cls).splitlines()[0] in pydoc.render_doc(cls)


@pytest.mark.parametrize("path", OLD_OBJECTS, ids=lambda path: path.name)
def test_old_pickles_of_other_objects_still_work(path):
    loaded = load_old(path)
    forest = be.load(SAMPLES / path.stem.removeprefix("format-") / "forest-regressor-numbers.be")
    for old in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert old["report"] == old["forest"].report_
        assert old["plan"].reason in repr(old["plan"])
        assert old["plan"].plot().lines
        assert_array_equal(old["forest"].predict(NUMBERS), forest.predict(NUMBERS))
        assert len(old["trees"]) == 2 and old["trees"][0].get_depth() == 3
        assert old["booster"].num_trees() == 3
        assert_array_equal(old["dataset"].get_label(), Y)
        assert old["stop"].best_iteration == old["stop"].args[0] == 4
        assert old["env"].evaluation_result_list == [old["result"]]
        assert old["result"].metric_name == "l2"

        callbacks = [old["early stopping"], old["log"], old["record"]]
        valid = [old["dataset"].create_valid(NUMBERS[:9], Y[:9])]
        lgb.train({"min_data_in_leaf": 4}, old["dataset"], 2, valid, callbacks=callbacks)
        assert len(old["record"].eval_result["valid_0"]["l2"]) == 2


def unpickle_class(module, stable_name):
    return pickle.loads(f"c{module}\n{stable_name.rpartition('.')[2]}\n.".encode())


@pytest.mark.parametrize("module", MOVED_NAMES)
def test_every_moved_name_gives_its_class(module):
    for name in MOVED_NAMES[module]:
        assert unpickle_class(module, name) is find_class(name)
    assert not hasattr(import_module(module), "absent")


@pytest.mark.parametrize("has_real_module", [False, True])
@pytest.mark.parametrize("module", MOVED_NAMES)
def test_a_moved_name_works_whatever_became_of_its_module(
    module, has_real_module, tmp_path, monkeypatch
):
    """The old package is pointed at a folder that is empty, or has the module without the class."""
    package, _, stem = module.rpartition(".")
    classes = {name: find_class(name) for name in MOVED_NAMES[module]}
    monkeypatch.setattr(moved_names, "find_class", classes.get)
    monkeypatch.setattr(import_module(package), stem, import_module(module))
    monkeypatch.setattr(import_module(package), "__path__", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, module)
    if has_real_module:
        (tmp_path / f"{stem}.py").write_text("is_real = True")
    invalidate_caches()
    for name, cls in classes.items():
        assert unpickle_class(module, name) is cls
    assert hasattr(sys.modules[module], "is_real") == has_real_module


def test_an_old_pickle_loads_in_a_process_that_has_not_imported_breakeven():
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)['patched-svc-numbers']))"
    content = (SAMPLES / "1" / "models-18.pickle").read_bytes()
    result = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True)
    assert result.stdout.decode().strip() == str(find_class("patched.SVC")), result.stderr
