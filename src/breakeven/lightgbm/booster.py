"""LightGBM's `Booster`."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from breakeven.data.transfer import to_host
from breakeven.interop.importers import lightgbm
from breakeven.interop.importers.parsed_model import damage_errors
from breakeven.lightgbm.aliases import by_main_name, main_name
from breakeven.lightgbm.callbacks import EvalResult
from breakeven.lightgbm.dataset import Dataset, compute_dask
from breakeven.lightgbm.errors import refuse_attribute
from breakeven.lightgbm.metrics import make_metrics
from breakeven.lightgbm.objectives import Params, make_loss, objective_name
from breakeven.lightgbm.parameters import parse_recorded, warn_of_unknown
from breakeven.lightgbm.predictor import Predictor
from breakeven.lightgbm.refit import refit_leaves
from breakeven.lightgbm.session import Session
from breakeven.lightgbm.spec import check_supported
from breakeven.lightgbm.trees import LGBMTrees
from breakeven.translation.metrics import predictions_of, score_on_host
from breakeven.translation.parameters import as_list
from breakeven.translation.spec import Outlook
from breakeven.trees.link import identity
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.utils.validation import check_int, require


@pickled_by_stable_name
class Booster(Predictor):
    """A model that is being trained on `train_set`, or one from LightGBM's text format.

    `category_columns` means what it does in `breakeven.import_model`.

    Attributes
    ----------
    best_iteration : int
        The best round, counted from 1, which is how many rounds the methods use by default. It is
        0 after `train` without early stopping, and otherwise -1.
    best_score : dict
        The value of each metric on each dataset, at the best round or else at the last.
    report_ : Report
        Where training ran, why, and where its time went.
    """

    _train_data_name = "training"
    _fitted: LGBMTrees | None = None  # the trees from before `_session`
    # A stored Booster has none of the rest.
    _session: Session | None = None
    _datasets: Sequence[Dataset] = ()  # the training set, and then the validation sets
    _valid_names: Sequence[str] = ()
    _outlook = Outlook()
    _latest: LGBMTrees | None = None  # all the trees, until the next round

    def __init__(
        self,
        params: dict[str, Any] | None = None,
        train_set: Dataset | None = None,
        model_file: str | os.PathLike[str] | None = None,
        model_str: str | None = None,
        *,
        category_columns: Sequence[int | str] | None = None,
    ) -> None:
        self.params, self.best_iteration = dict(params or {}), -1
        self.best_score: dict[str, dict[str, float]] = {}
        if train_set is not None:
            if not isinstance(train_set, Dataset):
                kind = type(train_set).__name__
                raise TypeError(f"Training data should be Dataset instance, met {kind}")
            self._datasets = compute_dask([train_set])
            self.params = _overridden(train_set.params, self.params)
            self._resolved = check_supported(self.params)
            warn_of_unknown(self.params)
        elif model_file is not None:
            self._load(Path(model_file).read_text("utf-8-sig"), category_columns)
        elif model_str is not None:
            self._load(model_str, category_columns)
        else:
            raise TypeError("A Booster needs train_set, model_file or model_str.")

    def update(
        self, train_set: Dataset | None = None, fobj: Callable[..., Any] | None = None
    ) -> bool:
        """Add a round, and return whether none of its trees could split.

        `fobj` takes the raw predictions and the Dataset, and returns gradients and hessians.
        """
        if train_set is not None and train_set not in self._datasets[:1]:
            self._pause()
            self._datasets = [*compute_dask([train_set]), *self._datasets[1:]]
            self._resolved = check_supported(self.params)
        self._grow(fobj)
        session = self._started()
        return bool((np.diff(session.trees().roots)[-session.trees_per_round :] == 1).all())

    def rollback_one_iter(self) -> Self:
        """Drop the last round."""
        self._pause()
        if (trees := self._fitted) is not None:
            self._fitted = trees._slice_rounds(0, n) if (n := trees._n_rounds - 1) else None
        return self

    def reset_parameter(self, params: dict[str, Any]) -> Self:
        """Change parameters for the rounds to come. Any but the learning rate reloads the data."""
        merged = _overridden(self.params, params)
        resolved = check_supported(merged)
        changed = by_main_name(params).keys() & resolved.keys() - {"learning_rate"}
        if self._session and any(str(resolved[n]) != str(self._resolved[n]) for n in changed):
            self._pause()
        self.params, self._resolved = merged, resolved
        return self

    def add_valid(self, data: Dataset, name: str) -> Self:
        if not isinstance(data, Dataset):
            raise TypeError(
                f"Validation data should be Dataset instance, met {type(data).__name__}"
            )
        self._require_dataset()
        self._pause()
        self._datasets = [*self._datasets, *compute_dask([data])]
        self._valid_names = [*self._valid_names, name]
        return self

    def set_train_data_name(self, name: str) -> Self:
        self._train_data_name = name
        return self

    def eval_train(self, feval: Any = None) -> list[EvalResult]:
        return self._evaluate(0, self._train_data_name, feval)

    def eval_valid(self, feval: Any = None) -> list[EvalResult]:
        named = enumerate(self._valid_names, 1)
        return [result for index, name in named for result in self._evaluate(index, name, feval)]

    def eval(self, data: Dataset, name: str, feval: Any = None) -> list[EvalResult]:
        """Evaluate the metrics on any Dataset. `feval` is as for `train`."""
        if data in self._datasets:
            return self._evaluate(list(self._datasets).index(data), name, feval)
        params, trees, (data,) = self._model_params(), self._trees, compute_dask([data])
        loss, rows = make_loss(params), data._rows(params["num_class"])
        raw = to_host(trees._predict(rows.X, identity, params["num_class"]))
        raw = trees._raw_predictions(raw) + (0 if rows.offset is None else rows.offset)
        metrics = make_metrics(params, loss)
        scores = zip(metrics, score_on_host(metrics, rows, raw), strict=True)
        results = [EvalResult(name, m.name, value, m.is_higher_better) for m, value in scores]
        return results + _call_fevals(feval, lambda: predictions_of(raw, loss.link), data, name)

    def refit(
        self,
        data: Any,
        label: Any,
        decay_rate: float = 0.9,
        reference: Dataset | None = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        dataset_params: dict[str, Any] | None = None,
        free_raw_data: bool = True,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> "Booster":
        """Return a Booster with these splits, whose leaves keep `decay_rate` of their values."""
        if validate_features:
            self.predict(data, num_iteration=1, validate_features=True)
        (dataset,) = compute_dask([Dataset(data, label, weight=weight, init_score=init_score)])
        params, refitted = self._model_params(), copy(self)
        rows = dataset._rows(params["num_class"])
        refitted._fitted = refit_leaves(self._trees, params, rows, decay_rate)
        return refitted

    def set_leaf_output(self, tree_id: int, leaf_id: int, value: float) -> Self:
        self._pause()
        (values := self._trees._leaf_values())[tree_id][leaf_id] = value
        self._fitted = self._trees._with_leaf_values(values)
        return self

    def model_from_string(self, model_str: str) -> Self:
        self._pause()
        self._load(model_str, None)
        return self

    def current_iteration(self) -> int:
        n_earlier = self._fitted._n_rounds if self._fitted else 0
        return n_earlier + (self._session.n_rounds if self._session else 0)

    def num_trees(self) -> int:
        return self.current_iteration() * self.num_model_per_iteration()

    def free_dataset(self) -> Self:
        """End training, and release the data and the device's memory."""
        self._pause()
        self._datasets, self._valid_names, self._outlook = (), (), Outlook()
        return self

    @property
    def train_set(self) -> Dataset:
        return self._datasets[0] if self._datasets else refuse_attribute(self, "train_set")

    __getattr__ = refuse_attribute

    def __getstate__(self) -> dict[str, Any]:
        state = {name: copy(value) for name, value in vars(self).items() if name[0] != "_"}
        trees = self._trees if self.current_iteration() else None
        return state | {"_fitted": trees, "_train_data_name": self._train_data_name}

    @classmethod
    def _from_stored(cls, state: dict[str, Any]) -> Self:
        require(isinstance(state["_fitted"], LGBMTrees), "it has no trees")
        booster = cls._from_trees(state["_fitted"], dict(state["params"]))
        booster.best_iteration = check_int(state["best_iteration"], "best_iteration", -1)
        booster.best_score = dict(state["best_score"])
        return booster

    @classmethod
    def _from_trees(cls, trees: LGBMTrees, params: dict[str, Any]) -> Self:
        booster = object.__new__(cls)
        booster.params, booster.best_iteration, booster.best_score = params, -1, {}
        booster._fitted = trees
        return booster

    @property
    def _trees(self) -> LGBMTrees:
        if self._fitted and not (self._session and self._session.n_rounds):
            return self._fitted
        self._latest = self._latest or self._started().model()
        return self._latest

    def _load(self, text: str, category_columns: Sequence[int | str] | None) -> None:
        self._fitted = LGBMTrees()._load_trees(lightgbm.from_text(text, category_columns))
        self._fitted._objective = lightgbm.objective_of(text)
        with damage_errors(lightgbm.LIBRARY):
            self.params = _overridden(parse_recorded(lightgbm.read_parameters(text)), self.params)

    def _model_params(self) -> Params:
        """The resolved parameters. A loaded model's header stands in for any that it lacks."""
        header = lightgbm.read_sections(self.model_to_string(1))[0]
        implied = {"objective": header["objective"].split()[0], "num_class": header["num_class"]}
        return check_supported(_overridden(implied, self.params))

    def _require_dataset(self) -> Dataset:
        if not self._datasets:
            raise ValueError("This Booster has no training set. Use keep_training_booster=True.")
        return self._datasets[0]

    def _started(self) -> Session:
        if self._session is None:
            self._require_dataset()
            datasets = list(self._datasets)
            self._session = Session(self._resolved, datasets, self._fitted, self._outlook)
        return self._session

    def _pause(self) -> None:
        """Take the session's trees and close it. The next round starts another from them."""
        if session := self._session:
            if session.n_rounds:
                self._fitted = self._trees
            self._session = self._latest = None
            session.close()

    def _grow(self, fobj: Callable[..., Any] | None) -> None:
        self._require_dataset()
        if fobj and objective_name(self._resolved) != "custom":
            self.reset_parameter({"objective": "none"})
        session = self._started()
        if fobj:
            raw = session.raw(0)
            gradient, hessian = fobj(raw if raw.shape[1] > 1 else raw[:, 0], self._datasets[0])
            session.set_gradients(gradient, hessian, order="F")
        elif session.spec.loss.objective is None:
            raise ValueError("Cannot update due to null objective function: pass fobj.")
        session.grow(session.next_learning_rate(self._resolved))
        self._latest = None

    def _evaluate(self, index: int, name: str, feval: Any) -> list[EvalResult]:
        session = self._started()
        scores = zip(session.spec.metrics, session.scores(index), strict=True)
        results = [EvalResult(name, m.name, value, m.is_higher_better) for m, value in scores]

        def predict() -> Any:
            return predictions_of(session.raw(index), session.spec.loss.link)

        return results + _call_fevals(feval, predict, self._datasets[index], name)


def _overridden(params: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge parameters, so that a change wins whichever alias each of them uses."""
    changed = by_main_name(changes)
    return {
        name: value for name, value in params.items() if main_name(name) not in changed
    } | changes


def _call_fevals(
    feval: Any, predict: Callable[[], Any], data: Dataset, name: str
) -> list[EvalResult]:
    results = []
    for function in filter(None, as_list(feval)):
        returned = function(predict(), data)
        results += [
            EvalResult(name, *item)
            for item in (returned if isinstance(returned, list) else [returned])
        ]
    return results
