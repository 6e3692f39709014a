"""What the planner learns from a sample of the rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import breakeven as be
from breakeven.data.inputs import as_source
from breakeven.planner.sampling import sample_values
from breakeven.planner.work import SampledValues

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(20_000, 16))


def cpu_seconds(model, *data):
    plan = be.explain(model, *data)
    return plan.seconds["cpu"] - plan.phases["cpu"]["start-up"]


@pytest.mark.parametrize("form", [np.asarray, lambda X: pa.table(pd.DataFrame(X).add_prefix("x"))])
def test_bins_and_categories_are_counted(form):
    values = np.c_[X[:, :8], X[:, 8:14] > 0, RANDOM.integers([20, 3000], size=(len(X), 2))]
    found = sample_values(as_source(form(values)), [14, 15], None)
    assert found == SampledValues(2, 20 + 256, 1, (256 + 2) / 2 / 256, 1)


def test_a_rare_class_or_few_values_make_a_cheaper_plan():
    forest, booster = be.RandomForestClassifier(), be.HistGradientBoostingClassifier()
    assert cpu_seconds(forest, X, X[:, 0] > 2.5) < 0.7 * cpu_seconds(forest, X, X[:, 0] > 0)
    assert cpu_seconds(booster, X[:2000] > 0) < 0.7 * cpu_seconds(booster, X[:2000])


def test_many_categories_make_a_dearer_plan():
    few, many = (pd.DataFrame(X).assign(c=(np.arange(len(X)) % n).astype(str)) for n in (9, 900))
    model = be.HistGradientBoostingClassifier()
    assert cpu_seconds(model, many, range(8)) > 1.2 * cpu_seconds(model, few, range(8))


def test_a_file_is_not_read(as_parquet):
    assert sample_values(as_source(as_parquet(X > 0)), [], None) == SampledValues()
