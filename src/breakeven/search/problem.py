"""The checked inputs of one search."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from breakeven.utils.arrays import HostArray


class FitKey(NamedTuple):
    """Identifies one fit, by its positions in the lists of candidates and of splits."""

    candidate: int
    split: int


class SearchProblem(NamedTuple):
    """Everything that running a search's fits needs. A worker gets this in place of the search.

    On a cluster's client, y, the splits and the values of the parameters may be `RemoteValue`s.
    """

    X: Any
    y: Any
    candidates: list[dict[str, Any]]
    splits: list[tuple[HostArray, HostArray]]
    scorer: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    # The remaining fields are copies of the search's parameters.
    estimator: Any
    error_score: float | str
    return_train_score: bool
    n_jobs: int | None
    pre_dispatch: int | str
    verbose: int

    def map_row_values(self, function: Callable[[Any], Any]) -> Self:
        """Replace everything that may be remote by a function of it."""
        fit_params, score_params = (
            {name: function(value) for name, value in params.items()}
            for params in (self.fit_params, self.score_params)
        )
        y, splits = function(self.y), function(self.splits)
        return self._replace(y=y, splits=splits, fit_params=fit_params, score_params=score_params)

    def all_fits(self) -> list[FitKey]:
        """Return every fit, ordered by candidate and then by split."""
        return [FitKey(i, j) for i in range(len(self.candidates)) for j in range(len(self.splits))]


# The names of the fields that are copied from the search's parameters.
SEARCH_OPTIONS = SearchProblem._fields[SearchProblem._fields.index("estimator") :]


def clone_with(estimator: Any, params: dict[str, Any]) -> Any:
    """Clone an estimator and set parameters. Those are cloned too, as they may be estimators."""
    return clone(estimator).set_params(**clone(params, safe=False))


def last_step(model: Any) -> Any:
    """Return a pipeline's last step, or any other model itself."""
    return model.steps[-1][1] if type(model) is Pipeline and model.steps else model
