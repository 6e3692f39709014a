"""`GridSearchCV` and `RandomizedSearchCV`: scikit-learn's classes with a different `fit`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn import model_selection

from breakeven.compat import sklearn_search
from breakeven.search.base import BaseSearch, with_shared_sections


@with_shared_sections
@sklearn_search.with_device_constraint
class GridSearchCV(BaseSearch, model_selection.GridSearchCV):
    """Exhaustive search over a grid of parameters, cross-validated as one job.

    A replacement for scikit-learn's class of this name, with the same results.

    Parameters
    ----------
    estimator : estimator or Pipeline
    param_grid : dict or list of dicts
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import breakeven as be
    >>> from sklearn.datasets import load_iris
    >>> search = be.GridSearchCV(be.SVC(), {"C": [0.01, 10]}).fit(*load_iris(return_X_y=True))
    >>> search.best_params_
    {'C': 10}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(self.param_grid)


@with_shared_sections
@sklearn_search.with_device_constraint
class RandomizedSearchCV(BaseSearch, model_selection.RandomizedSearchCV):
    """Search over parameters drawn at random, cross-validated as one job.

    A replacement for scikit-learn's class of this name, with the same draws and results.

    Parameters
    ----------
    estimator : estimator or Pipeline
    param_distributions : dict or list of dicts
    n_iter : int, default=10
    random_state : int, RandomState or None, default=None
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        random_state: int | np.random.RandomState | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
