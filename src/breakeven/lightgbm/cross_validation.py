"""LightGBM's `cv`, which grows all its folds side by side on one device."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import sklearn

from breakeven.base.export import write_or_return
from breakeven.lightgbm.aliases import main_name
from breakeven.lightgbm.booster import Booster
from breakeven.lightgbm.callbacks import Callback, EvalResult
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.objectives import objective_name
from breakeven.lightgbm.parameters import resolve_params
from breakeven.lightgbm.training import Script, checked_datasets, load_init_model
from breakeven.translation.spec import Outlook
from breakeven.translation.training import grow_together
from breakeven.utils.pickling import pickled_by_stable_name


@pickled_by_stable_name
class CVBooster:
    """The `boosters` of all folds. Any method of a Booster returns a list of their results."""

    _train_data_name = "train"

    def __init__(self, model_file: str | os.PathLike[str] | None = None) -> None:
        self.boosters: list[Booster] = []
        self.best_iteration = -1
        if model_file is not None:
            self.model_from_string(Path(model_file).read_text("utf-8"))

    def model_from_string(self, model_str: str) -> Self:
        content = json.loads(model_str)
        self.boosters = [Booster(model_str=text) for text in content["boosters"]]
        self.best_iteration = content["best_iteration"]
        return self

    def model_to_string(self, *args: Any, **kwargs: Any) -> str:
        texts = [booster.model_to_string(*args, **kwargs) for booster in self.boosters]
        return json.dumps({"boosters": texts, "best_iteration": self.best_iteration})

    def save_model(self, filename: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Self:
        write_or_return(self.model_to_string(*args, **kwargs), filename)
        return self

    def __getattr__(self, name: str) -> Callable[..., list[Any]]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: [getattr(b, name)(*args, **kwargs) for b in self.boosters]


def cv(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: Any = None,
    feval: Any = None,
    init_model: Any = None,
    fpreproc: Callable[..., Any] | None = None,
    seed: int = 0,
    callbacks: Sequence[Callback] | None = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """Cross-validate, on the same folds as LightGBM does. The other arguments are `train`'s.

    Parameters
    ----------
    folds : splitter or iterable of (train, test), optional
        Without it there are `nfold` folds, made with `stratified`, `shuffle` and `seed`. Ranking
        keeps each query whole.
    metrics : str or list of str, optional
        These replace the metrics in `params`.
    fpreproc : callable, optional
        It takes and returns each fold's training set, test set and parameters.

    Returns
    -------
    dict
        Keys such as "valid auc-mean" and "valid auc-stdv" have a value for each round, up to the
        best. With `return_cvbooster`, "cvbooster" has the models.
    """
    (train_set,) = checked_datasets("cv", [train_set])
    if metrics is not None:
        params = {key: value for key, value in params.items() if main_name(key) != "metric"}
        params["metric"] = metrics
    script, model = Script(params, train_set, num_boost_round, callbacks), CVBooster()
    if folds is None and objective_name(resolve_params(script.params)) == "lambdarank":
        folds = sklearn.model_selection.GroupKFold(nfold)
    splits = list(_split(train_set, folds, nfold, stratified, shuffle, seed))
    init, scored = load_init_model(init_model), range(not eval_train_metric, 2)
    for train, test in splits:
        parts = train_set.subset(train), train_set.subset(test), dict(script.params)
        training, held_out, own_params = fpreproc(*parts) if fpreproc else parts
        booster = script.make_booster(own_params, training, init).add_valid(held_out, "valid")
        booster._outlook = Outlook(script.n_rounds, scored, script.patience, len(splits))
        model.boosters.append(booster.set_train_data_name(model._train_data_name))
    history: dict[str, Any] = {}

    def run_round() -> list[EvalResult]:
        results = _grow_and_evaluate(model.boosters, script.fobj, feval, eval_train_metric)
        for dataset, metric, mean, _, deviation in results:
            history.setdefault(f"{dataset} {metric}-mean", []).append(mean)
            history.setdefault(f"{dataset} {metric}-stdv", []).append(deviation)
        return results

    if best := script.run(model, 0, run_round)[0]:
        model.best_iteration, history = best, {key: own[:best] for key, own in history.items()}
    for booster in model.boosters:
        booster.best_iteration = model.best_iteration
        booster._pause()
    return history | ({"cvbooster": model} if return_cvbooster else {})


def _split(
    data: Dataset, folds: Any, n_folds: int, stratified: bool, shuffle: bool, seed: int
) -> Iterable[tuple[Any, Any]]:
    n_rows, y, sizes = data.num_data(), data.get_label(), data.get_group()
    if hasattr(folds, "split"):
        groups = np.zeros(n_rows, int) if sizes is None else np.arange(len(sizes)).repeat(sizes)
        return folds.split(X=np.empty(n_rows), y=y, groups=groups)
    if folds is not None:
        return folds
    if stratified:
        options = {"shuffle": shuffle, "random_state": seed if shuffle else None}
        return sklearn.model_selection.StratifiedKFold(n_folds, **options).split(
            np.empty(n_rows), y
        )
    rows = np.random.RandomState(seed).permutation(n_rows) if shuffle else np.arange(n_rows)
    return ((np.setdiff1d(rows, test), test) for test in np.array_split(rows, n_folds))


def _grow_and_evaluate(
    boosters: list[Booster], fobj: Any, feval: Any, scores_training: bool
) -> list[EvalResult]:
    if not fobj:
        sessions = [booster._started() for booster in boosters]
        pairs = zip(sessions, boosters, strict=True)
        grow_together(sessions, [own.next_learning_rate(b._resolved) for own, b in pairs])
    by_fold = []
    for booster in boosters:
        booster._grow(fobj)
        training = booster.eval_train(feval) if scores_training else []
        by_fold.append(training + booster.eval_valid(feval))
    results = []
    for of_metric in zip(*by_fold, strict=True):
        (dataset, metric, _, maximize), values = of_metric[0], [r.metric_value for r in of_metric]
        mean, deviation = float(np.mean(values)), float(np.std(values))
        results.append(EvalResult(dataset, metric, mean, maximize, deviation))
    return results
