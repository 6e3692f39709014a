"""Fixtures that make the automatic models small."""

import numpy as np
import pytest

from breakeven.auto.automl import portfolio, recipes


@pytest.fixture
def few_rounds(monkeypatch):
    monkeypatch.setattr(recipes, "_MAX_ROUNDS", 8)
    monkeypatch.setattr(recipes, "_N_FOREST_TREES", 3)


@pytest.fixture
def every_recipe(few_rounds, monkeypatch):
    """Blend all candidates, each with another weight."""

    def rising_weights(predictions, scorer):
        return (weights := np.arange(1, len(predictions) + 1)) / weights.sum()

    monkeypatch.setattr(portfolio, "select_weights", rising_weights)
    monkeypatch.setattr(portfolio.PortfolioSearch, "_promising", lambda self, batch, folds: batch)
