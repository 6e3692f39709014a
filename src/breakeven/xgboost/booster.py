"""XGBoost's `Booster`."""

import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from breakeven.base.export import Destination
from breakeven.base.onnx_graph import Graph
from breakeven.data.transfer import to_host
from breakeven.interop.importers import xgboost
from breakeven.interop.importers.estimators import ImportedModel
from breakeven.planner.report import Report
from breakeven.translation.metrics import score_on_host
from breakeven.translation.spec import Outlook
from breakeven.trees.onnx import sort_rows
from breakeven.utils.atomic_file import atomic_write
from breakeven.utils.pickling import pickled_by_stable_name
from breakeven.xgboost import document
from breakeven.xgboost.dmatrix import DMatrix
from breakeven.xgboost.errors import XGBoostError
from breakeven.xgboost.metrics import make_metrics, metric_names
from breakeven.xgboost.model import Model
from breakeven.xgboost.parameters import by_main_name, warn_of_unknown
from breakeven.xgboost.predictor import Predictor, shape_predictions
from breakeven.xgboost.session import Session, read_rows
from breakeven.xgboost.spec import check_supported, constraints_as_text

ModelSource = str | os.PathLike[str] | bytes | bytearray

# A configuration has these in another form, or not at all.
_ELSEWHERE = "base_score", "eval_metric", "num_class"


@pickled_by_stable_name
class Booster(Predictor):
    """A model that is being trained, or one from XGBoost's JSON or UBJSON format.

    Parameters
    ----------
    params : dict or list of pairs
    cache : list of DMatrix
        The matrices that it will be trained on and evaluated on.
    model_file : path, bytes or Booster

    Attributes
    ----------
    best_iteration, best_score
        After early stopping, the best round, counted from 0, and its metric. As in XGBoost,
        `predict` still uses all rounds.
    report_ : Report or None
        Where training ran, why, and where its time went.
    """

    def __init__(
        self,
        params: Any = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: "ModelSource | Booster | None" = None,
    ) -> None:
        self._params: dict[str, Any] = {}
        self._attributes: dict[str, str] = {}
        self._fitted: Model | None = None  # the rounds from before `_session`
        self._latest: Model | None = None  # all the rounds, until the next
        self._session: Session | None = None
        self._columns, self._cache, self._outlook = None, list(cache or ()), Outlook()
        self._report: Report | None = None
        if isinstance(model_file, Booster):
            other, self._report = model_file, model_file.report_
            self._params, self._attributes = dict(other._params), other.attributes()
            self._fitted, self._columns = (
                other._model if other._session else other._fitted,
                other._columns,
            )
        elif model_file is not None:
            self.load_model(model_file)
        for matrix in self._cache:
            if not isinstance(matrix, DMatrix):
                raise TypeError(f"Invalid cache item: {type(matrix).__name__}")
            self._columns = self._columns or matrix._columns
            self._validate_names(matrix.feature_names)
        self.set_param(params)

    # Training

    def set_param(self, params: Any, value: Any = None) -> None:
        """Change parameters for the rounds to come. Any but the learning rate reloads the data."""
        changes = by_main_name([(params, value)] if isinstance(params, str) else params)
        resolved = check_supported(self._params | changes)
        warn_of_unknown(changes)
        changed = changes.keys() & resolved.keys() - {"learning_rate"}
        if self._session and any(str(resolved[n]) != str(self._resolved[n]) for n in changed):
            self._pause()
        self._params, self._resolved = self._params | changes, resolved

    def update(
        self, dtrain: DMatrix, iteration: int, fobj: Callable[..., Any] | None = None
    ) -> None:
        """Add a round. `fobj` maps the margins and `dtrain` to gradients and hessians."""
        session = self._started(dtrain, is_custom=fobj is not None)
        if fobj is None:
            session.grow(self._resolved["learning_rate"])
            self._latest = None
        else:
            margins = shape_predictions(session.earlier, session.raw(0), is_margin=True)
            self.boost(dtrain, iteration, *fobj(margins, dtrain))

    def boost(self, dtrain: DMatrix, iteration: int, grad: Any, hess: Any) -> None:
        """Add a round from these gradients and hessians."""
        session = self._started(dtrain, is_custom=True)
        session.set_gradients(grad, hess, order="C")
        session.grow(self._resolved["learning_rate"])
        self._latest = None

    def eval_set(
        self,
        evals: Sequence[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: Callable[..., Any] | None = None,
        output_margin: bool = True,
    ) -> str:
        """Evaluate the metrics on each (matrix, name), and return them as a line of text."""
        results = self._evaluate(evals, feval, output_margin)
        return "\t".join([f"[{iteration}]", *(f"{n}-{m}:{value:.17f}" for n, m, value in results)])

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    def reset(self) -> Self:
        """Release the data and the device's memory."""
        self._pause()
        self._cache, self._outlook = [], Outlook()
        return self

    def num_boosted_rounds(self) -> int:
        n_earlier = self._fitted.n_rounds if self._fitted else 0
        return n_earlier + (self._session.n_rounds if self._session else 0)

    @property
    def report_(self) -> Report | None:
        return self._session.report if self._session else self._report

    # Attributes, which a file keeps

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    def set_attr(self, **kwargs: Any) -> None:
        """Set attributes as text. None deletes one."""
        merged = self._attributes | kwargs
        self._attributes = {key: str(value) for key, value in merged.items() if value is not None}

    @property
    def best_iteration(self) -> int:
        return int(self._early_stopping_result("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return float(self._early_stopping_result("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    # Files and copies

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        contents = document.Contents(
            self._model, self._known_columns, self._attributes, self._resolved
        )
        return bytearray(document.to_bytes(contents, raw_format))

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write JSON if the name ends in ".json", and otherwise UBJSON, whole or not at all."""
        content = self.save_raw("json" if Path(fname).suffix.lower() == ".json" else "ubj")
        with atomic_write(Path(fname).expanduser()) as draft:
            draft.write_bytes(content)

    def load_model(self, fname: ModelSource) -> None:
        try:
            content = (
                fname
                if isinstance(fname, bytes | bytearray)
                else Path(fname).expanduser().read_bytes()
            )
        except FileNotFoundError as error:  # Scripts catch XGBoostError, and then train.
            raise XGBoostError(f"There is no model file at {error.filename!r}.") from error
        contents = document.from_bytes(content)
        self._pause()
        self._fitted, self._columns, self._attributes, params = contents
        self.set_param(params)

    def to_onnx(self, path: Destination = None) -> Any:
        """Write all rounds as an ONNX model. Without a path, return that."""
        model, graph = self._as_imported(), Graph()
        outputs = model._onnx_outputs(model._onnx_matrix(graph))
        objective, n_outputs = self._model.objective, len(self._model.base_score)
        if objective == "multi:softmax":
            outputs["predict"] = outputs["predict"].argmax()
        elif objective == "reg:quantileerror" and n_outputs > 1:
            outputs["predict"] = sort_rows(outputs["predict"], n_outputs)
        return graph.finish(outputs, path)

    def save_config(self) -> str:
        """Return the parameters as JSON, in the sections in which XGBoost has the main ones."""
        params, model = self._resolved, self._model
        texts = {name: document.as_text(value) for name, value in params.items()}
        texts |= constraints_as_text(params, self._known_columns)
        texts = {n: text for n, text in texts.items() if text != "nan" and n not in _ELSEWHERE}
        objective = document.objective_section(params)
        texts |= {"eta": texts["learning_rate"], "gamma": texts["min_split_loss"]}
        booster = {
            "name": "gbtree",
            "gbtree_model_param": document.booster_section(model, params),
            "gbtree_train_param": {"tree_method": texts.pop("tree_method")},
        }
        learner = {
            "generic_param": {name: texts.pop(name) for name in ("device", "nthread", "seed")},
            "learner_model_param": document.model_section(model, params),
            "learner_train_param": {
                n: texts.pop(n) for n in ("booster", "multi_strategy", "objective")
            },
            "gradient_booster": booster | {"tree_train_param": texts},
            "metrics": [
                (objective if name.startswith("aft") else {}) | {"name": name}
                for name in metric_names(params)
            ],
            "objective": objective,
        }
        return json.dumps({"learner": learner, "version": document.VERSION})

    def load_config(self, config: str) -> None:
        learner = json.loads(config)["learner"]
        metrics = [metric["name"] for metric in learner["metrics"]]
        self.set_param(document.flatten(learner) | {"eval_metric": metrics})

    def copy(self) -> Self:
        return copy(self)

    def __copy__(self) -> Self:
        return type(self)(model_file=self)

    def __getitem__(self, rounds: Any) -> Self:
        """Return a Booster of one round, or of a slice of them."""
        if isinstance(rounds, tuple):
            raise ValueError("A Booster has only one dimension to slice, its rounds.")
        n_rounds = self.num_boosted_rounds()
        if isinstance(rounds, slice) and (rounds.stop or 0) > n_rounds:
            raise IndexError("Layer index out of range")
        if isinstance(rounds, slice) and min(rounds.start or 0, rounds.stop or 0) < 0:
            raise ValueError(f"Invalid slice {rounds}. Its start and stop must be >= 0.")
        if isinstance(rounds, slice) and rounds.step is not None and rounds.step < 1:
            raise ValueError(f"Invalid slice {rounds}. Its step must be >= 1.")
        chosen = range(n_rounds)[slice(None) if rounds is Ellipsis else rounds]
        if not (chosen := chosen if isinstance(chosen, range) else range(chosen, chosen + 1)):
            raise ValueError(f"Invalid slice {rounds}. Empty slice is not allowed.")
        part = copy(self)
        part._fitted = self._model.select_rounds(chosen)
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[number] for number in range(self.num_boosted_rounds()))

    def __getstate__(self) -> dict[str, Any]:
        """The model is stored in XGBoost's own format."""
        content = (
            np.frombuffer(self.save_raw(), np.uint8) if self._fitted or self._session else None
        )
        return {"params": dict(self._params), "model": content}

    def __setstate__(self, state: dict[str, Any]) -> None:
        content = state["model"]
        Booster.__init__(self, model_file=None if content is None else content.tobytes())
        self._params = dict(state["params"])
        self._resolved = check_supported(self._params)

    @classmethod
    def _from_stored(cls, state: dict[str, Any]) -> Self:
        (booster := object.__new__(cls)).__setstate__(state)
        return booster

    @property
    def _model(self) -> Model:
        if self._session is None and self._fitted is None and self._cache:
            self._started(self._cache[0], is_custom=False)
        if self._session is None:
            if self._fitted is None:
                raise ValueError("This Booster is empty. Train it, or call load_model.")
            return self._fitted
        self._latest = self._latest or self._session.model()
        return self._latest

    def _as_imported(self) -> ImportedModel:
        """The same trees as an estimator that reads labels, as `import_model` would give."""
        parsed = xgboost.from_document(xgboost.read_document(self.save_raw()))
        return ImportedModel()._load_trees(parsed)

    def _early_stopping_result(self, name: str) -> str:
        if (value := self.attr(name)) is None:
            raise AttributeError(f"`{name}` is only defined when early stopping is used.")
        return value

    def _started(self, dtrain: DMatrix, is_custom: bool) -> Session:
        if not isinstance(dtrain, DMatrix):
            raise TypeError(f"Invalid training matrix: {type(dtrain).__name__}")
        if (
            (session := self._session)
            and session.index_of(dtrain) == 0
            and session.is_custom == is_custom
        ):
            return session
        self._pause()
        self._validate_names(dtrain.feature_names)
        own, known = dtrain._columns, self._columns or dtrain._columns
        names, types = known.names or own.names, known.types or own.types
        self._columns = replace(known.including(own), names=names, types=types)
        others = (m for m in self._cache if m is not dtrain and m._has_labels)
        matrices = [dtrain, *dict.fromkeys(others)]
        self._session = Session(
            self._resolved, matrices, self._columns, self._fitted, self._outlook, is_custom
        )
        return self._session

    def _pause(self) -> None:
        """Take the session's trees and close it. The next round starts another from them."""
        if session := self._session:
            self._fitted, self._report = (
                self._model,
                session.report if session.n_rounds else self._report,
            )
            self._session = self._latest = None
            session.close()

    def _evaluate(
        self, evals: Sequence[tuple[DMatrix, str]], feval: Any, output_margin: bool
    ) -> list[tuple[str, str, float]]:
        results = []
        for matrix, name in evals:
            session = self._session
            if session and (index := session.index_of(matrix)) is not None:
                model, metrics, scores = (
                    session.earlier,
                    session.spec.metrics,
                    session.scores(index),
                )
                raw = session.raw(index) if feval else None
            elif not matrix.num_row():
                results += [(name, metric, math.nan) for metric in metric_names(self._resolved)]
                continue
            else:
                self._validate_names(matrix.feature_names)
                model, rows = self._model, read_rows(matrix, self._resolved, self._known_columns)
                metrics, raw = (
                    make_metrics(self._resolved, model.link, True),
                    to_host(self._margin(model, matrix)),
                )
                scores = score_on_host(metrics, rows, raw)
            pairs = [(metric.name, score) for metric, score in zip(metrics, scores, strict=True)]
            if feval:
                custom = feval(shape_predictions(model, raw, output_margin), matrix)
                pairs += custom if isinstance(custom, list) else [custom]
            results += [(name, metric, float(score)) for metric, score in pairs]
        return results
