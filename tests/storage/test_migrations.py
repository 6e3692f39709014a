"""Old state is upgraded before anything reads or checks it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import breakeven as be
from breakeven.base import migrations, state
from breakeven.storage import archive
from tests.storage.zoo import MIXED, NUMBERS, SAMPLES, Y, load_pickles, models


@pytest.mark.parametrize(("name", "key"), [("forest-regressor", "_ensemble"), ("svc", "_model")])
@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_migration_can_rename_any_part(name, key, way, tmp_path, monkeypatch):
    """The old key is the name of a method, so the file is refused if it is checked too early."""
    model, current = models()[f"{name}-numbers"], migrations.STATE_FORMAT
    old_state = model.__getstate__()
    old_state["predict"] = old_state.pop(key)
    with monkeypatch.context() as patch:
        patch.setattr(type(model), "__getstate__", lambda self: dict(old_state))
        be.save(model, tmp_path / "old")
        content = pickle.dumps(model)

    def rename(class_names, stored):
        stored[key] = stored.pop("predict")

    for module in (migrations, state, archive):
        monkeypatch.setattr(module, "STATE_FORMAT", current + 1)
    monkeypatch.setitem(migrations._MIGRATIONS, current, rename)
    loaded = be.load(tmp_path / "old") if way == "file" else pickle.loads(content)
    assert_array_equal(loaded.predict(NUMBERS), model.predict(NUMBERS))


def test_every_model_of_format_1_gets_the_current_attributes_and_saves_again(tmp_path):
    current = load_pickles(SAMPLES / str(migrations.STATE_FORMAT))
    for name, model in load_pickles(SAMPLES / "1").items():
        assert vars(model).keys() == vars(current[name]).keys()
        if hasattr(model, "get_params"):
            be.save(model, tmp_path / name)
            assert repr(be.load(tmp_path / name).get_params().keys()) == repr(
                model.get_params().keys()
            )


def test_boosters_of_format_1_export_and_continue_training():
    model = be.load(SAMPLES / "1" / "booster-regressor-mixed.be")
    assert "objective=gamma" in model.to_lightgbm()
    assert "num_leaves" in load_pickles(SAMPLES / "1")["lgb-booster-mixed"].model_to_string()
    before = model.predict(MIXED)
    model.set_params(warm_start=True, max_iter=5).fit(MIXED, Y + 9)
    assert_array_equal(np.array(list(model.staged_predict(MIXED)))[2], before)


@pytest.mark.parametrize("class_name", ["MyForest", "LGBMTrees"])
def test_a_users_subclass_is_migrated_as_its_base_whatever_its_name(class_name):
    subclass = type(class_name, (be.RandomForestRegressor,), {})
    old_state = {"_state_format": 1, "_ensemble": {}, "max_iter": 3}
    added = migrations.migrate(subclass, old_state).keys() - old_state.keys()
    assert added == {"_merged_in_float32"}
